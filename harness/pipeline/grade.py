"""`grade`: the check of one cell for each submission, with the solution as its baseline."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable, UsageError
from harness.judge.buffers.pieces import Bytes, Piece, Problem
from harness.judge.buffers.results import checked_results
from harness.judge.cell import has_failed
from harness.judge.grade import Solution, grade_of, ungraded, useful_sanitizers
from harness.judge.judgement import Judgement
from harness.judge.verdict import missed_by
from harness.machine.runners.confined import ConfinedRunner
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.grades import Grade
from harness.model.records import Buffers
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
from harness.stages.buffers import NO_FILL, POISON, ZERO, digested_run
from harness.stages.building.builders import builder_for
from harness.text import first_few

# The digest library then keeps the data of every result.
_EVERY_SIZE = [0]
_MOST_BUILD_SECONDS = 300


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
        self._project, self._machine, case = project, machine, cell.case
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
        if self._exercise.given:
            machine.notes.append(f"each submission was given {', '.join(first_few(self._exercise.given, 20))}")
        buffers = result.observed.buffers
        self._fill = NO_FILL if buffers and buffers.unfilled else ZERO
        pieces = _digest(check, self._fill)[1] if buffers and checked_results(buffers, case.buffers) else []
        self._solution = Solution(result, case, pieces, is_driven=self._exercise.has_driver)

    def grade(self, submissions: dict[str, Path]) -> list[Grade]:
        """All are built side by side, and then each has the machine to itself. Any fault costs only its row."""
        progress, grades, pool = self._machine.progress, [], ThreadPoolExecutor(self._machine.options.jobs)
        try:
            built = list(pool.map(self._build, submissions, submissions.values()))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        with progress.task("grading", len(built)) as advance:
            for name, each in zip(submissions, built, strict=True):
                began = time.monotonic()
                try:
                    grades.append(each if isinstance(each, Grade) else self._run(name, *each))
                except Exception as error:
                    grades.append(ungraded(name, Verdict.INCOMPLETE, str(error)))
                grades[-1].seconds = round(time.monotonic() - began, 2)
                advance(1)
        return grades

    def _build(self, name: str, submission: Path) -> tuple[Job, Path, Machine] | Grade:
        """In folders, and so in containers, of its own."""
        machine, folder = copy(self._machine), self._machine.scratch_folder()
        root = (folder / "project" / padding([*self._exercise.answer, *self._exercise.given])).resolve()
        included = [path for path in self._cell.case.include_dirs if path.startswith("/")]
        shown = [path for path in map(Path, included) if not self._project.root.is_relative_to(path)]
        runner = ConfinedRunner(self._runner, folder, [*map(Path, self._job.mounts), *shown])
        machine.work, machine.runs = folder / "work", folder / "work" / "runs"
        machine.runner_for = lambda cell: runner  # type: ignore[method-assign]
        machine.options, machine.progress = replace(machine.options, use_cache=False, jobs=1), Progress()
        try:
            machine.work.mkdir()
            case = self._solution.case_for(self._exercise.lay_out(submission, root), on_host=runner.name == "host")
            # The variable keeps its build apart from the solution's in the cache.
            env, timeout = case.build_env | {"CUDA_EVIDENCE_SUBMISSION": "1"}, _MOST_BUILD_SECONDS
            cell = replace(
                self._cell, case=replace(case, build_env=env, build_timeout=min(case.build_timeout, timeout))
            )
            [job] = prepare(replace(self._project, root=root), [cell], machine, required=True)
        except Exception as error:
            return ungraded(name, Verdict.FAILED if isinstance(error, UsageError) else Verdict.INCOMPLETE, str(error))
        if needed := self._exercise.withheld_from(job):
            return ungraded(name, Verdict.INCOMPLETE, f"it needs {needed}, which is kept back unless `answer` is set")
        runner.readable = None
        return job, root, machine

    def _run(self, name: str, job: Job, root: Path, machine: Machine) -> Grade:
        solution, buffers = self._solution, Judgement(Stage.BUFFERS)
        job.before, job.baseline = self._job, solution.baseline
        job.cell = replace(job.cell, case=useful_sanitizers(job.cell.case, job.built.inspect))
        job.missed.setdefault(Stage.BUFFERS, missed_by(NotApplicable("its results are compared piece by piece")))
        check = self._check(job, root, machine)
        result = check.finish()
        if solution.wanted and result.ran and not has_failed(check.seen, Stage.RUN):
            if problem := self._check_results(check, self._fill):
                buffers.add(*problem)
            elif problem := self._check_results(check, POISON if solution.survives_poison else self._fill):
                buffers.add(problem[0], f"{problem[1]}, in a second run; look for a race or uninitialised memory")
        return grade_of(name, solution, result, buffers.findings)

    def _check_results(self, check: CellCheck, fill: str) -> Problem | None:
        try:
            return self._solution.check_results(*_digest(check, fill))
        except Unavailable as error:
            return Verdict.INCOMPLETE, error.cause

    def _check(self, job: Job, root: Path, machine: Machine) -> CellCheck:
        machine.runs.mkdir(exist_ok=True)
        workspace = Workspace(root=root, limits=self._project.settings.limits, reports=machine.work / "profiles")
        return CellCheck(job, workspace, machine, [job.cell.target] if job.cell.target else [])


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
