"""`diff`: the last check against the baselines, or stored evidence against other stored evidence."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.cli.selecting import add_selection_options, selection_of
from harness.errors import Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.diff import diff_evidence, diff_result
from harness.model.cell import Cell
from harness.model.records import Evidence
from harness.model.verdicts import Verdict
from harness.pipeline.results_file import read_last, read_results
from harness.project.axes import find_target
from harness.project.load import Project, load_project
from harness.project.selection import Selection, narrow, plan
from harness.reports.json_output import add_json_option, cell_axes, emit
from harness.reports.terminal import indented
from harness.text import count

EXAMPLES = (
    "cuda-evidence diff transpose                       the last verify against the baseline",
    "cuda-evidence diff transpose --between 12.6 13.0   two toolkits",
    "cuda-evidence diff transpose --between t4 h100     two targets",
    "cuda-evidence diff --rev HEAD~3                    an earlier commit against today's evidence",
)


# A cell, a title, and the lines under each heading.
_Diff = tuple[Cell, str, dict[str, list[str]]]


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection_options(parser)
    against = parser.add_mutually_exclusive_group()
    against.add_argument(
        "--between", nargs=2, metavar=("A", "B"), help="compare the evidence of two toolkits or targets"
    )
    against.add_argument("--rev", metavar="REVISION", help="compare a git revision's evidence with today's")
    against.add_argument(
        "--results", type=Path, metavar="FILE", help="read this results file instead of the last verify"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    project, selection = load_project(), selection_of(args)
    if args.between:
        diffs = _between(project, selection, args.between)
    elif args.rev:
        diffs = _since(project, selection, args.rev)
    else:
        diffs = _pending(project, selection, args.results)
    found, lines = [(cell, title, sections) for cell, title, sections in diffs if sections], []
    for _, title, sections in found:
        lines += indented(title, "")
        for heading, body in sections.items():
            lines += indented("\n".join([f"{heading}:", *body]))
        lines.append("")
    lines.append(f"{count(len(found), 'cell')} with differences" if found else "no differences")
    cells = [cell_axes(cell) | {"title": title, "differences": sections} for cell, title, sections in found]
    emit(args.json, {"cells": cells}, "\n".join(lines))
    return 0


def _pending(project: Project, selection: Selection, path: Path | None) -> Iterator[_Diff]:
    """Cells that are `same` differ by noise alone, and are shown only when they are asked for by name."""
    results = read_results(path) if path else read_last(project.root)
    store = EvidenceStore(project.root)
    keys = {cell.key for cell in narrow([result.cell for result in results.cells], selection)}
    for result in results.cells:
        cell = result.cell
        if cell.key in keys and (selection.cases or result.verdict not in (Verdict.SAME, Verdict.SKIPPED)):
            stages = result.observed.records()
            stored, then = store.read(cell.key).only(stages), result.baseline.only(stages)
            # Evidence may have been stored since the check.
            is_current = then.revision or stored.records() == then.records()
            sections = diff_result(result) if is_current else diff_evidence(cell, stored, result.observed)
            yield cell, f"{cell.title}: {then.revision or 'baseline'} → pending", sections


def _since(project: Project, selection: Selection, revision: str) -> Iterator[_Diff]:
    from harness.evidence.git import evidence_at

    cells, store = plan(project, selection), EvidenceStore(project.root)
    earlier = evidence_at(project.root, revision, {cell.key for cell in cells})
    for cell in cells:
        sections = diff_evidence(cell, earlier.get(cell.key, Evidence()), store.read(cell.key))
        yield cell, f"{cell.title}: {revision} → today", sections


def _between(project: Project, selection: Selection, names: Sequence[str]) -> Iterator[_Diff]:
    try:
        find_target(names[0], project.settings.target)
        sides = [plan(project, replace(selection, targets=[name])) for name in names]
        others = {(cell.case.name, cell.toolkit): cell for cell in sides[1]}
        twins = [(cell, others.get((cell.case.name, cell.toolkit))) for cell in sides[0]]
    except UsageError:
        sides = [plan(project, replace(selection, toolkits=[name])) for name in names]
        rivals = {(cell.case.name, cell.target): cell for cell in sides[1]}
        twins = [(cell, rivals.get((cell.case.name, cell.target))) for cell in sides[0]]
    store, compared = EvidenceStore(project.root), 0
    for first, second in twins:
        if second and second.key != first.key:
            before, now = store.read(first.key), store.read(second.key)
            compared += bool(before.records() and now.records())
            yield first, f"{first.title} → {second.title}", diff_evidence(first, before, now)
    if not compared:
        raise Unavailable(f"no selected case has evidence for both {names[0]} and {names[1]}", "record them first")
