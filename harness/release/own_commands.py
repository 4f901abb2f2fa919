"""Trying a repository's own architectures and commands with each toolkit, since a case builds with the harness's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from harness.adopt.hints import Hints
from harness.adopt.recipe import architectures_named
from harness.adopt.tree import Tree, joined
from harness.errors import HarnessError, NotApplicable
from harness.judge.stages import check_stage
from harness.model.cell import architecture_number
from harness.model.records import Build, Diagnostic, Provenance
from harness.model.results import Finding
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict
from harness.model.versions import parse_version
from harness.pipeline.coverage import is_excluded
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine
from harness.project.load import Project, source_reader
from harness.readers.notebook import cell_name, split_cell_name
from harness.readers.shell import SOURCE_SUFFIXES
from harness.release.diagnosis import diagnose
from harness.release.own_architectures import REFUSED_ARCHITECTURE, OwnArchitectures, Shown
from harness.stages.building.batch import Toolkits
from harness.stages.building.builders import builder_for
from harness.stages.building.probes import ToolkitProbe
from harness.stages.registry import stages_of
from harness.text import lazy_regex

# nvcc's other complaints, such as of a word of prose, say nothing about the author's options.
_REFUSED_OPTION = lazy_regex(r"Unknown option '|is not defined for option")


def add_rejected_flags(project: Project, machine: Machine, jobs: Sequence[Job]) -> None:
    """Gives an `own_build` to each job whose toolkit rejects the repository's own commands, or breaks a skeleton."""
    toolkits = Toolkits(project.root, machine.runner_for, machine.progress)
    commands = _OwnCommands(project, ToolkitProbe(toolkits, machine.work, use_cache=machine.options.use_cache))
    expected = defaultdict(list)
    for job in jobs:
        if (build := job.built.build) and check_stage(job.observation(machine.options.policy), Stage.BUILD).expected:
            expected[job.cell.case.name, job.cell.target].append((build, job))
        else:
            commands.try_for(job)
    for series in expected.values():
        (oldest, _), *newer = sorted(series, key=lambda pair: parse_version(pair[0].provenance.cuda or ""))
        for build, job in newer:
            if errors := _new_errors(oldest, build, job.cell.case, project.root):
                job.cell = replace(job.cell, case=replace(job.cell.case, expect=()))
                job.own_build = replace(build, errors=errors)


def _new_errors(older: Build, build: Build, case: Case, root: Path) -> list[Diagnostic]:
    """Of two builds that fail as expected, the errors that only the newer gives. Compilers reword theirs."""
    places, messages = {(each.file, each.line) for each in older.errors}, {each.message for each in older.errors}
    wanted = [each.error for each in case.expect if each.stage == "build" and each.error]

    def is_new(error: Diagnostic) -> bool:
        if error.message in messages or any(text in error.message for text in wanted):
            return False
        found = diagnose([error], build.provenance.cuda or "", source_reader(root))
        return (error.file, error.line) not in places or any(each.since for each in found)

    return list(filter(is_new, build.errors))


class _OwnCommands:
    def __init__(self, project: Project, probe: ToolkitProbe) -> None:
        self._project = project
        self._probe = probe

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._project.root)

    @cached_property
    def _hints(self) -> Hints:
        return Hints(self._tree)

    def try_for(self, job: Job) -> None:
        if Stage.BUILD not in stages_of(job.cell.case) or job.cell.case.toolchain != "cuda":
            return
        if (missed := job.missed.get(Stage.BUILD)) and missed.verdict is Verdict.INCOMPLETE:
            return
        try:
            if refusals := list(dict.fromkeys(self._refusals(job, self._shown(job)))):
                job.own_build = _refused_build(job.built.build, refusals, self._probe.toolkit(job.cell).version)
        except NotApplicable:
            pass
        except HarnessError as error:
            message = f"the repository's own commands were not tried: {error}"
            job.obstacles.append(Finding(stage=Stage.BUILD, verdict=Verdict.INCOMPLETE, message=message))

    def _shown(self, job: Job) -> list[Shown]:
        case, tree = job.cell.case, self._tree
        sources = self._sources(job)
        shown = [each for source in sources for each in self._in_commands(source)]
        shown += OwnArchitectures(tree, self._probe, job).shown(sources, self._project.settings.exclude)
        for file, cell, line, words in builder_for(case).own_commands(tree.root):
            names = architectures_named(words)
            shown += [Shown((name,), cell_name(file, cell), line, names) for name in names]
        exclude = self._project.settings.exclude
        return [each for each in dict.fromkeys(shown) if not is_excluded(split_cell_name(each.file)[0], exclude)]

    def _sources(self, job: Job) -> list[Path]:
        builder, root = builder_for(job.cell.case), self._project.root
        build = job.built.build
        names = [*builder.source_files(), *(build.inputs.files if build else ())]
        sources = [joined(root, name) for name in names if name.endswith(SOURCE_SUFFIXES) and ".ipynb:" not in name]
        return [path for path in dict.fromkeys(sources) if path.is_relative_to(root)]

    def _in_commands(self, source: Path) -> Iterator[Shown]:
        for recipe in self._hints.shipped(source):
            options = [(name,) for name in recipe.architectures] + list(recipe.options)
            for words in options:
                assert recipe.origin
                file, line = self._tree.name(recipe.origin), self._hints.line_of(recipe, words[-1])
                yield Shown(words, file, line, recipe.architectures)

    def _refusals(self, job: Job, shown: Sequence[Shown]) -> Iterator[tuple[str, str, int | None]]:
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
                place = f"{each.file}:{each.line}" if each.line else each.file
                remark = f"{place} also asks for {name}, which is newer than the toolkit"
                job.obstacles.append(Finding(stage=Stage.BUILD, message=remark))
            elif message := self._probe.refusal(cell, [f"-arch={name}"]):
                yield message, each.file, each.line


def _refused_numbers(errors: Sequence[Diagnostic]) -> set[int]:
    return {architecture_number(name) for error in errors for name in REFUSED_ARCHITECTURE.findall(error.message)}


def _refused_build(built: Build | None, refusals: Sequence[tuple[str, str, int | None]], version: str) -> Build:
    errors = [Diagnostic(message=message, file=file, line=line, tool="nvcc") for message, file, line in refusals]
    build = built or Build(provenance=Provenance(cuda=version))
    # The build may have met the same refusal, for which nvcc names no place.
    placed = _refused_numbers(errors)
    others = [error for error in build.errors if not _refused_numbers([error]) & placed]
    return replace(build, exit=build.exit or 1, errors=[*errors, *others])
