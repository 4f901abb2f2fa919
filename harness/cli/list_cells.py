"""`list`: the plan, or the part of it that needs recording again."""

import argparse
from collections.abc import Sequence
from functools import cache

from harness.cli.selecting import add_selection_options, selection_of
from harness.evidence.store import EvidenceStore
from harness.model.cell import NO_AXIS, Cell
from harness.model.compatibility import driver_api_of, predict
from harness.model.verdicts import Stage
from harness.project.load import Project, load_project
from harness.project.selection import plan
from harness.reports.json_output import add_json_option, cell_axes, emit
from harness.stages.registry import stages_of
from harness.text import count, visible

EXAMPLES = (
    "cuda-evidence list",
    "cuda-evidence list --stale --driver 595.84",
    "cuda-evidence list --target t4 --driver 550.54",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection_options(parser)
    parser.add_argument("--stale", action="store_true", help="only cells recorded with other inputs or drivers")
    parser.add_argument("--driver", metavar="V", help="assume this driver, such as 580.65, or one for CUDA 13.0")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    project = load_project()
    cells = plan(project, selection_of(args))
    entries = (_stale if args.stale else _planned)(project, cells, args.driver)
    rows = [(*_axes(cell), remark) for cell, remark, _ in entries]
    lines = [*_aligned(rows), count(len(rows), "cell") + (" to record again" if args.stale else "")]
    if args.stale:
        from harness.pipeline.staleness import project_notes

        lines += [f"note: {note}" for note in project_notes(project, any_stale=bool(rows))]
    document = {"cells": [cell_axes(cell) | more for cell, _, more in entries]}
    emit(args.json, document, "\n".join(map(visible, lines)))
    return 0


Entry = tuple[Cell, str, dict[str, object]]


def _planned(project: Project, cells: Sequence[Cell], driver: str | None) -> list[Entry]:
    store, driver_api = EvidenceStore(project.root), driver_api_of(driver) if driver else None
    entries: list[Entry] = []
    for cell in cells:
        stages = stages_of(cell.case)
        remark, outcome = " ".join(stages), None
        if cell.case.gpu and Stage.BUILD in stages and cell.toolkit and cell.target and cell.case.toolchain == "cuda":
            outcome = predict(cell.code, cell.target.arch, cell.toolkit.version, driver_api).outcome
            remark += f"  ({outcome})"
        if imported := store.is_imported(cell.key):
            remark += "  (imported baseline)"
        entries.append((cell, remark, {"stages": stages, "prediction": outcome, "imported": imported}))
    return entries


def _stale(project: Project, cells: Sequence[Cell], driver: str | None) -> list[Entry]:
    from harness.machine.gpu.probe import find_gpus
    from harness.pipeline.staleness import outdated_stages

    if driver:
        driver_api_of(driver)  # refuses what is no driver, though no evidence is there to compare it with
    outdated = outdated_stages(project, cells, cache(find_gpus), driver)
    return [
        (cell, f"{', '.join(stages)}: {'; '.join(dict.fromkeys(sum(stages.values(), [])))}", {"stale": stages})  # noqa: RUF017
        for cell in cells
        if (stages := outdated.get(cell.key))
    ]


def _axes(cell: Cell) -> tuple[str, str, str]:
    return cell.case.name, cell.target.name if cell.target else NO_AXIS, cell.toolkit.name if cell.toolkit else NO_AXIS


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    # Importing tabulate would take longer than all the rest of this command.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
