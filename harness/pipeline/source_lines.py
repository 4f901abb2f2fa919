"""Giving findings their lines of source, once a cell is judged and has something to explain."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.errors import HarnessError
from harness.judge.places import with_place
from harness.model.cell import Cell
from harness.model.results import CellResult, Finding
from harness.model.verdicts import Stage
from harness.pipeline.machine import Machine
from harness.readers.sass import PlacedInstruction
from harness.stages.building.batch import Toolkits
from harness.stages.building.builders import builder_for
from harness.stages.building.source_lines import build_with_lines
from harness.text import decode_file, split_lines


class SourceLines:
    def __init__(self, root: Path, machine: Machine) -> None:
        self._root, self._machine = root, machine
        self._toolkits = Toolkits(root, machine.runner_for, machine.progress)
        # For each compilation, which several cells may share.
        self._kernels: dict[str, dict[tuple[str, str], list[PlacedInstruction]]] = {}

    def add_to(self, result: CellResult) -> CellResult:
        """Changes the result's words, and never its verdict."""
        cell, keys = result.cell, list(map(_kernel_of, result.findings))
        wanted = set(filter(None, keys))
        if not (wanted and result.observed.build) or self._machine.options.policy.stores:
            return result
        try:
            compilation = self._toolkits.for_cell(cell)
            kernels = self._kernels.setdefault(compilation.key, {})
            if missing := wanted - kernels.keys():
                kernels |= {key: [] for key in missing} | build_with_lines(compilation, self._machine.work, missing)
        except (HarnessError, OSError) as error:
            result.findings.append(Finding(stage=Stage.BUILD, message=f"no source lines were found: {error}"))
            return result
        for index, (finding, key) in enumerate(zip(result.findings, keys, strict=True)):
            placed = with_place(finding, kernels[key] if key else [], lambda name: self._text(cell, name))
            result.findings[index] = placed
            if result.stages[finding.stage].reason == finding.message:
                result.stages[finding.stage] = replace(result.stages[finding.stage], reason=placed.message)
        return result

    def _text(self, cell: Cell, name: str) -> list[str]:
        with suppress(OSError):
            return split_lines(decode_file((self._root / name).read_bytes()))
        return split_lines(builder_for(cell.case).written_files().get(name, ""))


def _kernel_of(finding: Finding) -> tuple[str, str] | None:
    """Only SASS is given lines."""
    about = finding.difference
    return (
        (about.kernel, about.site.arch) if about and about.kernel and about.site and "sm_" in about.site.arch else None
    )
