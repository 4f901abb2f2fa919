"""The first commit at which a case is worse than at a good one, found by git's own bisection in a clone."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.evidence.git import git
from harness.evidence.revisions import find_commit, top_of
from harness.files import PROJECT_FILE
from harness.model.results import CellResult
from harness.model.verdicts import RANK, Verdict
from harness.pipeline.against import load_revision, pair_jobs
from harness.pipeline.changes import Changes
from harness.pipeline.execute import execute
from harness.pipeline.job import Origin, Workspace
from harness.pipeline.machine import Machine, Options, open_machine
from harness.progress import Progress
from harness.project.load import Project
from harness.project.predecessors import Predecessors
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
        judge.prove_good()
        if (step := judge.step(last)).verdict == "good":
            return Bisection([step], [])
        steps, clone = [step], machine.work / "clone"
        git(top, "clone", "--quiet", "--shared", "--no-checkout", str(top), str(clone))
        git(clone, "bisect", "start", "--no-checkout", last, first)
        while (commit := _next_commit(clone, {each.commit for each in steps})) is not None:
            steps.append(step := judge.step(commit))
            # git ends with a status of its own once only skipped commits are left.
            with suppress(UsageError):
                git(clone, "bisect", step.verdict, step.commit)
        return Bisection(steps, _suspects(clone))


def _suspects(clone: Path) -> list[str]:
    """The last bad commit first."""
    return git(clone, "rev-list", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*").decode().split()


def _next_commit(clone: Path, judged: set[str]) -> str | None:
    if judged.issuperset(_suspects(clone)):
        return None
    commit = git(clone, "rev-parse", "BISECT_HEAD").decode().strip()
    return None if commit in judged else commit


class _Judge:
    def __init__(self, project: Project, selection: Selection, machine: Machine, good: str) -> None:
        self._top, self._project, self._selection, self._machine = top_of(project.root), project, selection, machine
        self._cells = plan(project, selection)
        self._commit, name = good, machine.options.against or ""
        self._good = load_revision(project, good, name, machine)
        if absent := [cell.case.name for cell in self._cells if not Predecessors(project, self._good).of(cell)]:
            raise UsageError(f"{name} has no case {absent[0]}", "name a later commit with --good")

    def prove_good(self) -> None:
        """Against a revision that fails, or that differs from itself, any commit would look bad."""
        cells = self._check(self._commit)
        if _verdict(cells) != "good":
            why = min(cells, key=lambda cell: RANK[cell.verdict]).reason if cells else "it lacks the case"
            cause = f"{self._machine.options.against} does not pass against itself in a copy of the checkout: {why}"
            raise Unavailable(cause, "name a revision that passes with --good")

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
        machine, top = self._machine, self._top
        project = load_revision(self._project, commit, commit[:12], machine)
        try:
            cells = [twin for cell in self._cells if (twin := Predecessors(self._project, project).of(cell))]
            is_unusable = project.settings is self._project.settings and (project.root / PROJECT_FILE).is_file()
            if is_unusable or len(cells) < len(self._cells):
                return []
            # A program that was built in the working tree is of neither commit if its sources differ from either's.
            changed = Changes(self._project, project, commit).sources
            changed |= Changes(self._project, self._good, self._commit).sources
            origin = Origin(top=str(top), changed=sorted(map(str, changed)))
            jobs = pair_jobs(project, self._good, cells, machine, origin)
            for job in jobs:
                job.origin, job.required = origin, bool(self._selection.targets)
                # It looks for what got worse, under the stricter rules, and not for who loosened them.
                job.obstacles = [each for each in job.obstacles if each.verdict is not Verdict.CHANGED]
            workspace = Workspace(root=project.root, limits=project.settings.limits, reports=machine.work)
            return execute(jobs, replace(workspace, explains_slowdowns=False), machine)
        finally:
            shutil.rmtree(top_of(project.root), ignore_errors=True)


def _verdict(cells: Sequence[CellResult]) -> Literal["good", "bad", "skip"]:
    """A commit that does not build is passed over. A fault of the machine would mislead at every step."""
    if fault := next((cell for cell in cells if cell.verdict is Verdict.INCOMPLETE), None):
        raise Unavailable(f"{fault.cell.title} could not be checked: {fault.reason}")
    built = [cell for cell in cells if not (cell.observed.build and cell.observed.build.exit != 0)]
    if any(cell.verdict in (Verdict.FAILED, Verdict.CHANGED) for cell in built):
        return "bad"
    sure = len(built) == len(cells) and all(cell.verdict is not Verdict.DRIFT for cell in cells)
    return "good" if sure and any(cell.verdict is Verdict.SAME for cell in cells) else "skip"
