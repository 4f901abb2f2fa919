"""The architectures that a project's Make or CMake build asks for by itself, and the lines that set them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.adopt.own_builds import LISTS, default_build, scripts_in
from harness.adopt.recipe import architectures_named, read_arguments
from harness.adopt.tree import Tree, joined
from harness.model.cell import Cell, architecture_number
from harness.model.results import Finding
from harness.model.settings import Case
from harness.model.verdicts import Stage
from harness.pipeline.coverage import is_excluded
from harness.pipeline.job import Job
from harness.stages.building.builders import builder_for
from harness.stages.building.dry_run import DryRun
from harness.stages.building.mirror import BUILD_SCRIPT, ONLY_FOR_COMPILERS
from harness.stages.building.probes import ToolkitProbe
from harness.text import lazy_regex

REFUSED_ARCHITECTURE = lazy_regex(r"(?:Unsupported gpu architecture|Value) '((?:sm|compute)_\d+)")
_NUMBER = lazy_regex(r"(?<![\d.])(\d{1,2})(\.?)(\d)(?![\d.])")
_OVERRIDDEN = lazy_regex(r"CUDA_ARCHITECTURES|CUDAARCHS|\bSMS\b")
_MOST_LINES_TRIED = 12


class Shown(Struct, frozen=True):
    """An architecture such as sm_70, or else an option with its value, and where the repository gives it."""

    words: tuple[str, ...]
    file: str
    line: int | None
    # The architectures of the same command.
    beside: tuple[str, ...] = ()


class OwnArchitectures:
    def __init__(self, tree: Tree, probe: ToolkitProbe, job: Job) -> None:
        self._tree, self._probe, self._job = tree, probe, job

    def shown(self, sources: Sequence[Path], exclude: Sequence[str]) -> Iterator[Shown]:
        """Of the case's own build, or else of the nearest that compiles its sources."""
        own, names = builder_for(self._job.cell.case).build_settings(), set(map(self._tree.name, sources))
        for script, case in self._builds(sources):
            if is_excluded(script, exclude):
                continue
            cell = Cell(case, self._job.cell.toolkit, None)
            run = self._probe.dry_run(cell)
            commands = [each for each in run.commands if own or names.intersection(each.sources)]
            if own and own.target:
                commands = next((each.commands for each in run.products if each.cmake_target == own.target), commands)
            by_nvcc = [each.words for each in commands if each.compiler == "nvcc"]
            refused = tuple(REFUSED_ARCHITECTURE.findall(run.log))
            for listed in dict.fromkeys([*map(architectures_named, by_nvcc), refused]):
                yield from self._placed(listed, script, cell)
            for words in () if own else by_nvcc:
                yield from (Shown(option, script, None) for option in read_arguments(words, self._tree.root).options)
            if commands or refused:
                return
            if run.error:
                message = f"the architectures that {script} asks for by itself, since it fails: {run.error}"
                self._job.obstacles.append(Finding(stage=Stage.BUILD, message=message))

    def _builds(self, sources: Sequence[Path]) -> Iterator[tuple[str, Case]]:
        """Each with its script, and without the arguments that name the cell's architecture."""
        case, tree = self._job.cell.case, self._tree
        if own := builder_for(case).build_settings():
            is_make, folder = own.system == "make", joined(tree.root / case.folder, own.folder)
            args = tuple(arg for arg in own.args if not re.search(r"\{(cc|arch)\}", arg))
            default = replace(own, args=args, target=own.target if is_make else None, program="")
            script = next((each for each in scripts_in(tree, folder) if (each.name != LISTS) == is_make), folder)
            # A build that passed has shown its architectures, unless the cell's could have taken their place.
            scripts = [path for path in tree.with_suffix("") if BUILD_SCRIPT.search(path.name)]
            inputs = self._job.built.build.inputs.files if self._job.built.build else ()
            scripts += [tree.root / name for name in inputs if Path(name).suffix not in ONLY_FOR_COMPILERS]
            if (
                not self._job.program
                or args != own.args
                or any(_OVERRIDDEN.search(tree.text(each)) for each in scripts)
            ):
                yield tree.name(script), replace(case, build=default, code=(), run=True, sanitize=())
            return
        for folder in tree.folders_above(sources[0]) if sources else ():
            for script in scripts_in(tree, folder):
                needing, default = default_build(tree, script)
                yield tree.name(script), replace(needing, build=default, packages=case.packages)

    def _placed(self, listed: tuple[str, ...], script: str, cell: Cell) -> Iterator[Shown]:
        known = set(map(architecture_number, self._probe.toolkit(cell).architectures))
        numbers = set(map(architecture_number, listed))
        # One that is too new is no failure beside older ones, so it is not worth a dry run for each line.
        refused = {each for each in numbers - known if each < max(known) or min(numbers) > max(known)}
        for name in listed:
            number = architecture_number(name)
            places = list(self._lines_that_set(number, refused, min(known), cell)) if number in refused else []
            yield from [Shown((name,), *place, listed) for place in places] or [Shown((name,), script, None, listed)]

    def _lines_that_set(self, number: int, refused: set[int], other: int, cell: Cell) -> Iterator[tuple[str, int]]:
        """A line sets an architecture if the build asks for it less often once the line has `other` in its place."""

        def changed(match: re.Match[str]) -> str:
            return f"{other // 10}{match[2]}{other % 10}" if int(match[1] + match[3]) in refused else match[0]

        before, tried = self._probe.dry_run(cell), 0
        for file in (name for name in before.scripts if Path(name).suffix not in ONLY_FOR_COMPILERS):
            lines = self._tree.text(self._tree.root / file).split("\n")
            for at, line in enumerate(lines):
                found = (int(tens + ones) for tens, _, ones in _NUMBER.findall(line.partition("#")[0]))
                if number in found and (tried := tried + 1) <= _MOST_LINES_TRIED:
                    text = "\n".join([*lines[:at], _NUMBER.sub(changed, line), *lines[at + 1 :]])
                    after = self._probe.dry_run(cell, {file: text})
                    if _times_asked(number, after) < _times_asked(number, before) and (before.error or not after.error):
                        yield file, at + 1


def _times_asked(number: int, run: DryRun) -> int:
    words = [*(word for command in run.commands for word in command.words), *REFUSED_ARCHITECTURE.findall(run.log)]
    return len(re.findall(rf"(?:sm|compute)_{number}(?!\d)", " ".join(word for word in words if word[:2] != "-D")))
