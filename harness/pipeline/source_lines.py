"""Giving findings their lines of source, once a cell is judged and has something to explain."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from harness.errors import HarnessError
from harness.judge.places import with_place
from harness.machine.launch import MODULES
from harness.model.cell import Cell
from harness.model.numbers import Difference
from harness.model.results import CellResult
from harness.pipeline.machine import Machine
from harness.project.load import source_reader
from harness.readers.sass import PlacedKernels
from harness.stages.building.batch import Toolkits
from harness.stages.building.source_lines import build_with_lines
from harness.stages.loaded_code import loaded_with_lines


class SourceLines:
    def __init__(self, root: Path, machine: Machine) -> None:
        self._root, self._machine, self._text_of = root, machine, source_reader(root)
        self._toolkits = Toolkits(root, machine.runner_for, machine.progress)
        # For each compilation, which several cells may share.
        self._kernels: dict[str, PlacedKernels] = {}

    def find(self, cell: Cell, differences: Iterable[Difference]) -> dict[Difference, Difference]:
        """Each of them that is about SASS, with its place. Nothing is built if there is none."""
        sites = ((each, each.site) for each in differences if each.site)
        keys = {each: (each.kernel or "", site.arch) for each, site in sites if site.arch.startswith("sm_")}
        try:
            kernels = self._placed(cell, set(keys.values())) if keys else {}
        except (HarnessError, OSError) as error:
            self._machine.progress.note(f"the findings of {cell.title} have no source lines: {error}")
            return {}
        return {each: with_place(each, kernels[key], self._text_of) for each, key in keys.items()}

    def _placed(self, cell: Cell, wanted: set[tuple[str, str]]) -> PlacedKernels:
        machine = self._machine
        if cell.case.inspects_loaded_code:
            return loaded_with_lines(cell, self._root, machine.runner_for(cell), machine.runs / MODULES, wanted)
        compilation = self._toolkits.for_cell(cell)
        kernels = self._kernels.setdefault(compilation.key, {})
        if missing := wanted - kernels.keys():
            kernels |= {key: [] for key in missing} | build_with_lines(compilation, machine.work, missing)
        return kernels

    def add_to(self, result: CellResult) -> CellResult:
        """Changes the result's words, and never its verdict."""
        if result.observed.inspect is None or self._machine.options.policy.stores:
            return result
        found = self.find(result.cell, (each.difference for each in result.findings if each.difference))
        for index, finding in enumerate(result.findings):
            if finding.difference and (placed := found.get(finding.difference)) and (place := placed.place):
                words = finding.message.replace(str(finding.difference), str(placed), 1)
                result.findings[index] = replace(
                    finding, message=words, file=place.file, line=place.line, difference=placed
                )
                if result.stages[finding.stage].reason == finding.message:
                    result.stages[finding.stage] = replace(result.stages[finding.stage], reason=words)
        return result
