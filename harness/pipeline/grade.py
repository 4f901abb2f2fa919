"""`grade`: the check of one cell for each submission, with the solution as its baseline."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from copy import copy
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable, UsageError
from harness.judge.buffers.pieces import Bytes, Piece
from harness.judge.buffers.results import checked_results
from harness.judge.grade import Solution, useful_sanitizers
from harness.judge.verdict import missed_by
from harness.machine.runners.confined import ConfinedRunner
from harness.machine.secrets import Secrets
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.grades import Grade
from harness.model.records import Buffers, Evidence
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.cell_check import CellCheck, holding_the_machine
from harness.pipeline.job import Job, Workspace, padding
from harness.pipeline.machine import Machine
from harness.pipeline.prepare import prepare
from harness.pipeline.submissions import Exercise
from harness.progress import Progress
from harness.project.axes import targets_of, undeclared_target
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.readers.shell import SOURCE_SUFFIXES
from harness.stages.buffers import NO_FILL, POISON, ZERO, digested_run
from harness.stages.building.builders import builder_for
from harness.text import first_few

# The digest library then keeps the data of every result.
_EVERY_SIZE = [0]


def cell_to_grade(project: Project, selection: Selection, machine: Machine) -> Cell:
    """With the last of the toolkits, for the GPU that is present."""
    cells = plan(project, selection)
    if len(names := {cell.case.name for cell in cells}) > 1:
        raise UsageError("one case is graded at a time", f"choose from {', '.join(sorted(names)[:10])}")
    if not cells[0].case.gpu:
        return cells[-1]
    for gpu in machine.gpus:
        if suited := [each for each in cells if each.target and targets_of(gpu.product, gpu.arch, [each.target])]:
            return suited[-1]
    present = [undeclared_target(gpu.product, gpu.arch) for gpu in machine.gpus[:1] if not selection.targets]
    return plan(project, selection, present)[-1]


class Grader:
    """Builds and runs the solution. Raises a HarnessError where nothing could be graded against it."""

    def __init__(self, project: Project, cell: Cell, submissions: Sequence[Path], machine: Machine) -> None:
        self._project, self._machine = project, machine
        case = _without_secrets(cell.case, project.root, machine.progress)
        if case.setup or case.expect or not case.runs or builder_for(case).written_files():
            raise UsageError(
                f"{case.name} cannot be graded", "choose a case that runs, with no setup, expect or notebook"
            )
        self._runner = machine.runner_for(cell)
        if self._runner.name == "host" and machine.options.runner != "host":
            raise UsageError("a system toolkit runs on the host", "choose another toolkit, or pass --runner host")
        if case.runs_on_nvidia and builder_for(case).compiles:
            case = replace(case, sanitize=tuple(dict.fromkeys((*case.sanitize, "memcheck", "racecheck"))))
        self._cell = replace(cell, case=case, target=cell.target and replace(cell.target, declared=True))
        own = replace(self._cell, case=replace(case, claims={}, values={}, profile=None))
        [self._job] = prepare(project, [own], machine, required=True)
        check = self._check(replace(self._job, baseline=Baseline()), project.root, machine)
        result = check.finish()
        for stage, outcome in result.stages.items():
            if outcome.verdict in (Verdict.FAILED, Verdict.INCOMPLETE, Verdict.SKIPPED):
                if stage not in (Stage.INSPECT, Stage.SANITIZE):
                    raise Unavailable(f"the solution's {stage} stage: {outcome.reason}", "nothing was graded")
                machine.notes.append(f"not checked, because of the solution's {stage} stage: {outcome.reason}")
        self._exercise = Exercise(project.root, self._job, submissions)
        if given := self._exercise.given:
            machine.notes.append(f"each submission was given {', '.join(first_few(given, 20))}")
        buffers = result.observed.buffers
        self._fill = NO_FILL if buffers and buffers.unfilled else ZERO
        pieces = _digest(check, self._fill)[1] if buffers and checked_results(buffers, case.buffers) else []
        self._solution = Solution(result, case, pieces, is_driven=self._exercise.has_driver)

    def grade(self, submissions: dict[str, Path]) -> list[Grade]:
        """All are built side by side, and then each has the machine to itself. Any fault costs only its row."""
        grades, pool = [Grade(name=name) for name in submissions], ThreadPoolExecutor(self._machine.options.jobs)
        try:
            wait(builds := [pool.submit(self._build, path) for path in submissions.values()])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        with self._machine.progress.task("grading", len(builds)) as advance:
            for grade, build in zip(grades, builds, strict=True):
                began = time.monotonic()
                try:
                    self._run(grade, submissions[grade.name], *build.result())
                except Exception as error:
                    verdict = Verdict.FAILED if isinstance(build.exception(), UsageError) else Verdict.INCOMPLETE
                    grade.add(Stage.BUILD, verdict, str(error))
                grade.seconds = round(time.monotonic() - began, 2)
                advance(1)
        return grades

    def _build(self, submission: Path) -> tuple[Job, Path, Machine]:
        """In folders, and so in containers, of its own."""
        machine, folder = copy(self._machine), self._machine.scratch_folder()
        root = (folder / "project" / padding([*self._exercise.answer, *self._exercise.given])).resolve()
        runner = ConfinedRunner(self._runner, folder, [*map(Path, self._job.mounts), *self._exercise.outside])
        machine.work, machine.runs = folder / "work", folder / "work" / "runs"
        machine.runner_for = lambda cell: runner  # type: ignore[method-assign]
        machine.options, machine.progress = replace(machine.options, use_cache=False, jobs=1), Progress()
        machine.work.mkdir()
        files, case = self._exercise.lay_out(submission, root), self._solution.case_for(runner.name)
        named = [name for name in case.sources if (root / case.folder / name).is_file()]
        further = [os.path.relpath(path, root / case.folder) for path in files if path.name.endswith(SOURCE_SUFFIXES)]
        further = [f"./{name}" for name in further if case.sources and name not in map(os.path.normpath, named)]
        # Further sources are often backups or tests, so they are compiled only where something is missing.
        for sources in (named or further, named + further):
            cell = replace(self._cell, case=replace(case, sources=tuple(sources)))
            [job] = prepare(replace(self._project, root=root), [cell], machine, required=True)
            if not (named and further and "undefined reference" in _errors(job.built)):
                break
        runner.readable = None
        return job, root, machine

    def _run(self, grade: Grade, submission: Path, job: Job, root: Path, machine: Machine) -> None:
        solution = self._solution
        job.before, job.baseline = self._job, solution.baseline
        job.cell = replace(job.cell, case=useful_sanitizers(job.cell.case, job.built.inspect))
        job.missed.setdefault(Stage.BUFFERS, missed_by(NotApplicable("its results are compared piece by piece")))
        check = self._check(job, root, machine)
        result = check.finish()
        if result.verdict is Verdict.FAILED and (
            doubt := self._exercise.doubt(submission, root, _errors(result.observed))
        ):
            raise Unavailable(doubt)
        solution.mark(grade, result)
        if solution.wanted and result.ran and grade.correct is not False:
            fills = [self._fill, POISON if solution.survives_poison else self._fill]
            # racecheck takes as long as four runs, and stands in for one of the two looks for a race.
            for again, fill in enumerate(fills[1:] if "racecheck" in job.cell.case.sanitize else fills):
                if problem := solution.check_results(*_digest(check, fill)):
                    hint = ", in a second run; look for a race or uninitialised memory" if again else ""
                    grade.add(Stage.BUFFERS, problem[0], problem[1] + hint)
                    break

    def _check(self, job: Job, root: Path, machine: Machine) -> CellCheck:
        machine.runs.mkdir(exist_ok=True)
        workspace = Workspace(root=root, limits=self._project.settings.limits, reports=machine.work / "profiles")
        return CellCheck(job, workspace, machine, [job.cell.target] if job.cell.target else [])


def _without_secrets(case: Case, root: Path, progress: Progress) -> Case:
    """A submission could print one encoded. The solution goes without too, so that no mark depends on it."""
    secrets = Secrets.of(case, root, in_build=True)
    withheld = [name for name in case.pass_env if secrets.mask_text(value := os.environ.get(name, "")) != value]
    for name in withheld:
        progress.note(f"{name} may be a secret, so no graded program gets it; if it is none, set it in env")
    return replace(case, pass_env=tuple(name for name in case.pass_env if name not in withheld))


def _errors(seen: Evidence) -> str:
    """One on each line."""
    compiled = [" ".join(str(each).split()) for each in seen.build.errors] if seen.build else []
    return "\n".join(compiled + (seen.run.samples[0].stderr if seen.run else []))


def _digest(check: CellCheck, fill: str) -> tuple[Buffers, list[Piece]]:
    """One more run, with the data of its results."""
    launch, so_far = check.launch, check.seen.observed
    assert launch
    with holding_the_machine(launch), digested_run(launch, so_far, fill, _EVERY_SIZE) as (run, folder):
        if run.gap:
            raise Unavailable(f"the kernels' results could not be read: {run.gap}")
        return run.record, [Piece(each, _load(folder / (name or ""), each.bytes)) for each, name in run.pieces]


def _load(path: Path, size: int) -> Bytes:
    """A mapping outlasts its file's name, but holds the file open, so only large ones are mapped."""
    if not path.is_file() or path.stat().st_size != size:
        return np.empty(0, np.uint8)
    return np.memmap(path, np.uint8, mode="r") if size > 1 << 24 else np.fromfile(path, np.uint8)
