"""The first commit at which a case is worse than at a good one, found by git's own bisection in a clone."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.evidence.git import git
from harness.evidence.revisions import differing_files, find_commit, top_of, write_out
from harness.model.results import CellResult
from harness.model.verdicts import Verdict
from harness.pipeline.against import lend_ignored_data, load_revision, pair_jobs
from harness.pipeline.execute import execute
from harness.pipeline.job import Workspace
from harness.pipeline.machine import Machine, Options, open_machine
from harness.pipeline.prepare import prepare
from harness.progress import Progress
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.text import decode_output


class BisectStep(Struct):
    commit: str
    subject: str
    verdict: Literal["good", "bad", "skip"]
    cells: list[CellResult]


class Bisection(Struct):
    """`suspects` has one commit, unless those before it could not be judged; none if the last commit is good."""

    steps: list[BisectStep]
    suspects: list[str]


def bisect(project: Project, selection: Selection, bad: str, options: Options, progress: Progress) -> Bisection:
    """`options.against` is the good revision."""
    top, good = top_of(project.root), options.against or ""
    first, last = find_commit(top, good), find_commit(top, bad)
    if first == last or git(top, "rev-list", "--count", f"{last}..{first}").strip() != b"0":
        raise UsageError(f"{good} is not an earlier commit than {bad}", "name one of its ancestors with --good")
    with open_machine(options, progress) as machine:
        judge = _Judge(project, selection, machine, first)
        if (step := judge.step(last)).verdict == "good":
            return Bisection([step], [])
        steps, clone = [step], machine.work / "clone"
        git(top, "clone", "--quiet", "--shared", "--no-checkout", str(top), str(clone))
        git(clone, "bisect", "start", "--no-checkout", last, first)
        while _unjudged(clone, steps):
            steps.append(step := judge.step(git(clone, "rev-parse", "BISECT_HEAD").decode().strip()))
            # git ends with a status of its own once only skipped commits are left.
            with suppress(UsageError):
                git(clone, "bisect", step.verdict, step.commit)
        return Bisection(steps, _suspects(clone))


def _suspects(clone: Path) -> list[str]:
    """The last bad commit first."""
    return git(clone, "rev-list", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*").decode().split()


def _unjudged(clone: Path, steps: Sequence[BisectStep]) -> bool:
    judged = {step.commit for step in steps}
    return (
        not judged.issuperset(_suspects(clone))
        and git(clone, "rev-parse", "BISECT_HEAD").decode().strip() not in judged
    )


class _Judge:
    def __init__(self, project: Project, selection: Selection, machine: Machine, good: str) -> None:
        self._top, self._project, self._selection, self._machine = top_of(project.root), project, selection, machine
        self._cells = plan(project, selection)
        self._good = self._load(good, "good")
        absent = [cell.case.name for cell in self._cells if not self._good or cell.case.name not in self._good.cases]
        if absent:
            raise UsageError(f"{machine.options.against} has no case {absent[0]}", "name a later commit with --good")

    def _load(self, commit: str, name: str) -> Project | None:
        folder = self._machine.work / name / self._top.name
        shutil.rmtree(folder, ignore_errors=True)
        write_out(self._top, commit, folder)
        earlier = load_revision(folder / self._project.root.relative_to(self._top), commit[:12])
        if earlier:
            lend_ignored_data(self._project, earlier, differing_files(self._top, commit))
        return earlier

    def step(self, commit: str) -> BisectStep:
        subject = decode_output(git(self._top, "log", "-1", "--format=%s", "--no-show-signature", commit)).strip()
        try:
            cells = self._check(commit)
        except UsageError as error:
            self._machine.progress.note(f"{commit[:12]} cannot be checked: {error.cause}")
            cells = []
        step = BisectStep(commit, subject, _verdict(cells), cells)
        self._machine.progress.note(f"{commit[:12]} {step.verdict}: {subject}")
        return step

    def _check(self, commit: str) -> list[CellResult]:
        machine, project = self._machine, self._load(commit, "tried")
        if project is None or any(cell.case.name not in project.cases for cell in self._cells):
            return []
        cells = [replace(cell, case=project.cases[cell.case.name]) for cell in self._cells]
        build = partial(prepare, machine=machine, required=bool(self._selection.targets))
        jobs = pair_jobs(project, self._good, cells, machine.options.against or "", build)
        return execute(
            jobs, Workspace(root=project.root, limits=project.settings.limits, reports=machine.work), machine
        )


def _verdict(cells: Sequence[CellResult]) -> Literal["good", "bad", "skip"]:
    """A commit that does not build is passed over. A fault of the machine would mislead at every step."""
    if fault := next((cell for cell in cells if cell.verdict is Verdict.INCOMPLETE), None):
        raise Unavailable(f"{fault.cell.title} could not be checked: {fault.reason}")
    built = [cell for cell in cells if not (cell.observed.build and cell.observed.build.exit != 0)]
    if any(cell.verdict in (Verdict.FAILED, Verdict.CHANGED) for cell in built):
        return "bad"
    sure = len(built) == len(cells) and all(cell.verdict is not Verdict.DRIFT for cell in cells)
    return "good" if sure and any(cell.verdict is Verdict.SAME for cell in cells) else "skip"
