"""Trying a repository's own architectures and commands with each toolkit, since a case builds with the harness's."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.adopt.cmake import BuildTarget, read_cmake
from harness.adopt.cmake_script import LISTS, architectures_in, statements
from harness.adopt.hints import Hints
from harness.adopt.recipe import architectures_named
from harness.adopt.tree import Tree, joined
from harness.errors import HarnessError, NotApplicable
from harness.judge.stages import check_stage
from harness.model.cell import Cell, architecture_number
from harness.model.records import Build, Diagnostic, Provenance
from harness.model.results import CommandPolicy, Finding
from harness.model.settings import Case, ExternalBuild
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.coverage import is_excluded
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine
from harness.project.load import Project
from harness.readers.notebook import cell_name, split_cell_name
from harness.readers.shell import SOURCE_SUFFIXES
from harness.stages.building.builders import builder_for
from harness.stages.building.probes import FlagProbe
from harness.stages.registry import stages_of
from harness.text import lazy_regex

# nvcc's other complaints, such as of a word of prose, say nothing about the author's options.
_REFUSED_OPTION = lazy_regex(r"Unknown option '|is not defined for option")
_SETS_ARCHITECTURES = lazy_regex(r"^(?!\s*REMOVE)[\s\S]*(?:\b(?:CMAKE_)?CUDA_ARCHITECTURES\b|-gencode|-arch)")
_REFUSED_ARCHITECTURE = lazy_regex(r"(?:Unsupported gpu architecture|Value) '(?:sm|compute)_(\d+)")


class _Shown(Struct, frozen=True):
    """An architecture such as sm_70, or else an option with its value, and where the repository gives it."""

    words: tuple[str, ...]
    file: str
    line: int
    # The architectures of the same command.
    beside: tuple[str, ...] = ()
    # For what a CMake script names: whether it is given to the compiler outside every `if`.
    unconditional: bool | None = None


def add_rejected_flags(project: Project, machine: Machine, jobs: Sequence[Job]) -> None:
    """Gives an `own_build` to each job whose toolkit rejects an option in the repository's own commands."""
    commands = _OwnCommands(project, FlagProbe(project.root, machine.runner_for, machine.work, machine.progress))
    for job in jobs:
        commands.try_for(job, machine.options.policy)


class _OwnCommands:
    def __init__(self, project: Project, probe: FlagProbe) -> None:
        self._project = project
        self._probe = probe

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._project.root)

    @cached_property
    def _hints(self) -> Hints:
        return Hints(self._tree, certain_only=True)

    @cached_property
    def _targets(self) -> dict[Path, BuildTarget]:
        return read_cmake(self._tree).owners()

    def try_for(self, job: Job, policy: CommandPolicy) -> None:
        if Stage.BUILD not in stages_of(job.cell.case) or job.cell.case.toolchain != "cuda":
            return
        if (missed := job.missed.get(Stage.BUILD)) and missed.verdict is Verdict.INCOMPLETE:
            return
        if (job.built.build and check_stage(job.observation(policy), Stage.BUILD).expected) or not (
            shown := self._shown(job)
        ):
            return
        try:
            if refusals := list(dict.fromkeys(self._refusals(job, shown))):
                job.own_build = _refused_build(job.built.build, refusals, self._probe.toolkit(job.cell).version)
        except NotApplicable:
            pass
        except HarnessError as error:
            message = f"the repository's own commands were not tried: {error}"
            job.obstacles.append(Finding(stage=Stage.BUILD, verdict=Verdict.INCOMPLETE, message=message))

    def _shown(self, job: Job) -> list[_Shown]:
        case, tree = job.cell.case, self._tree
        sources = self._sources(job)
        shown = [each for source in sources for each in self._in_commands(source)]
        if cmake := self._cmake_case(case, sources):
            shown += self._in_cmake(cmake, sources)
        for file, cell, line, words in builder_for(case).own_commands(tree.root):
            names = architectures_named(words)
            shown += [_Shown((name,), cell_name(file, cell), line, names) for name in names]
        exclude = self._project.settings.exclude
        return [each for each in dict.fromkeys(shown) if not is_excluded(split_cell_name(each.file)[0], exclude)]

    def _sources(self, job: Job) -> list[Path]:
        builder, root = builder_for(job.cell.case), self._project.root
        build = job.built.build
        names = [*builder.source_files(), *(build.inputs.files if build else ())]
        sources = [joined(root, name) for name in names if name.endswith(SOURCE_SUFFIXES) and ".ipynb:" not in name]
        if not sources and not builder.written_files() and _refused_numbers(build):
            # Make stopped before it compiled anything.
            folders = [joined(root, name) for name in builder.source_folders()]
            sources = [path for path in self._tree.sources if any(map(path.is_relative_to, folders))]
        return [path for path in dict.fromkeys(sources) if path.is_relative_to(root)]

    def _in_commands(self, source: Path) -> Iterator[_Shown]:
        for recipe in self._hints.shipped(source):
            options = [(name,) for name in recipe.architectures] + list(recipe.options)
            for words in options:
                file, line = self._hints.place_of(recipe, words[-1])
                yield _Shown(words, self._tree.name(file), line, recipe.architectures)

    def _cmake_case(self, case: Case, sources: Sequence[Path]) -> Case | None:
        """The case as its author's CMake would build it."""
        settings = builder_for(case).cmake_settings()
        if settings:
            args = tuple(arg for arg in settings.args if not re.search(r"CUDA_ARCHITECTURES.*\{(cc|arch)\}", arg))
            folder, settings = case.folder, replace(settings, args=args)
        elif target := next(filter(None, map(self._targets.get, sources)), None):
            folder, settings = (
                ".",
                ExternalBuild(system="cmake", folder=self._tree.name(target.project), program="none"),
            )
        else:
            return None
        kept = {key: getattr(case, key) for key in ("name", "libraries", "packages", "build_env", "build_timeout")}
        return Case(build=settings, folder=folder, **kept)

    def _in_cmake(self, case: Case, sources: Sequence[Path]) -> Iterator[_Shown]:
        tree = self._tree
        [project] = (joined(tree.root, name) for name in builder_for(case).source_folders())
        declaring = [target.lists for target in filter(None, map(self._targets.get, sources))]
        above = [folder / LISTS for path in (*declaring, *sources) for folder in tree.folders_above(path)]
        scripts = [project / LISTS, *above, *tree.with_suffix(".cmake")]
        for script in (path for path in dict.fromkeys(scripts) if path.is_relative_to(project)):
            for statement in statements(tree, script):
                numbers = architectures_in(statement.name, statement.text)
                names = tuple(f"sm_{number}" for number in numbers)
                is_direct = script.name == LISTS and _SETS_ARCHITECTURES.search(statement.text) is not None
                is_sure = is_direct and not statement.conditional
                for name, lines in zip(names, numbers.values(), strict=True):
                    yield _Shown((name,), tree.name(script), statement.line + lines, names, is_sure)

    def _refusals(self, job: Job, shown: Sequence[_Shown]) -> Iterator[tuple[str, str, int]]:
        cell = job.cell
        known = self._probe.toolkit(cell).architectures
        newest = max(map(architecture_number, known))
        for each in shown:
            name = each.words[0]
            if name.startswith("-"):
                if (message := self._probe.refusal(cell, each.words)) and _REFUSED_OPTION.search(message):
                    yield message, each.file, each.line
            elif name.replace("compute_", "sm_") in known:
                continue
            elif architecture_number(name) > newest >= min(map(architecture_number, (name, *each.beside))):
                _leave_unchecked(job, f"{each.file}:{each.line} also asks for {name}, which is newer than the toolkit")
            elif (message := self._probe.refusal(cell, [f"-arch={name}"])) and self._is_used(job, each):
                yield message, each.file, each.line

    def _is_used(self, job: Job, shown: _Shown) -> bool:
        """A CMake script may choose by the toolkit's version or by target, so CMake is asked."""
        number, cell = architecture_number(shown.words[0]), job.cell
        sources = self._sources(job)
        if shown.unconditional is None or number in _refused_numbers(job.built.build):
            return True
        case = self._cmake_case(cell.case, sources)
        assert case
        answer = self._probe.configure(Cell(case, cell.toolkit, cell.target))
        [project] = (joined(self._tree.root, name) for name in builder_for(case).source_folders())
        compiled = [
            words for each in answer.targets for name, words in each.sources.items() if joined(project, name) in sources
        ]
        # Where configuring fails, the log has the command with which CMake tried the compiler.
        said = " ".join(word for words in compiled for word in words) if compiled else answer.log
        if re.search(rf"\b(?:sm|compute)_{number}\b", said) and (compiled or _REFUSED_ARCHITECTURE.search(said)):
            return True
        if not compiled and not shown.unconditional:
            _leave_unchecked(job, f"{shown.file}:{shown.line} may ask for {shown.words[0]}; CMake could not confirm it")
        return not compiled and shown.unconditional


def _refused_numbers(build: Build | None) -> set[int]:
    errors = build.errors if build else ()
    return {int(number) for error in errors for number in _REFUSED_ARCHITECTURE.findall(error.message)}


def _leave_unchecked(job: Job, message: str) -> None:
    job.obstacles.append(Finding(stage=Stage.BUILD, message=message))


def _refused_build(built: Build | None, refusals: Sequence[tuple[str, str, int]], version: str) -> Build:
    errors = [Diagnostic(message=message, file=file, line=line, tool="nvcc") for message, file, line in refusals]
    build = built or Build(provenance=Provenance(cuda=version))
    # The build may have met the same refusal, for which nvcc names no place.
    placed = _refused_numbers(Build(errors=errors))
    others = [error for error in build.errors if not _refused_numbers(Build(errors=[error])) & placed]
    return replace(build, exit=build.exit or 1, errors=[*errors, *others])
