"""`verify --against`: which cells a change can have touched, and their jobs in both revisions."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from harness.errors import NotApplicable
from harness.evidence.revisions import differing_files, find_commit, top_of, write_out
from harness.files import EVIDENCE_FOLDER, PROJECT_FILE
from harness.judge.verdict import missed_by
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.scope import applies
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine
from harness.project.load import Project, load_project
from harness.project.tables import located
from harness.stages.building.builders import builder_for
from harness.stages.inputs import build_inputs, data_files
from harness.stages.registry import stages_of
from harness.text import in_words

Prepare = Callable[[Project, Sequence[Cell]], list[Job]]
# No build reads these, and a run only if its case names them.
_PROSE = (".md", ".markdown", ".rst")


def paired_jobs(project: Project, cells: Sequence[Cell], machine: Machine, prepare: Prepare) -> list[Job]:
    revision = machine.options.against or "HEAD"
    top, commit = top_of(project.root), find_commit(project.root, revision)
    folder = Path(tempfile.mkdtemp(prefix="revision-", dir=machine.work)) / top.name
    write_out(top, commit, folder)
    earlier = load_revision(folder / project.root.relative_to(top), revision)
    if earlier is None:
        machine.notes.append(f"{revision} has no {PROJECT_FILE} here, so every case is new")
    elif gone := [name for name in earlier.cases if name not in project.cases]:
        machine.notes.append(f"only {revision} has {in_words(gone)}, so nothing checks that now")
    differing = differing_files(top, commit)
    if earlier:
        lend_ignored_data(project, earlier, differing)
    touched = _Touched(project, earlier, {folder / path.relative_to(top): path for path in differing})
    checked = [cell for cell in cells if machine.options.force or touched.may_differ(cell)]
    jobs = {job.cell.key: job for job in pair_jobs(project, earlier, checked, revision, prepare)}
    return [jobs.get(cell.key) or _untouched(cell, revision) for cell in cells]


def _untouched(cell: Cell, revision: str) -> Job:
    """Its claims and expectations hold or fail as they did at the revision, so they do not count as unchecked."""
    reason = missed_by(NotApplicable(f"its inputs are the same as at {revision}; --force checks it anyway"))
    bare = replace(cell, case=replace(cell.case, claims={}, expect=()))
    return Job(cell=bare, missed=dict.fromkeys(stages_of(cell.case), reason), baseline=Baseline(revision=revision))


def lend_ignored_data(project: Project, earlier: Project, differing: Collection[Path]) -> None:
    """Data that git ignores belongs to no revision, so the earlier one gets today's."""
    for name in {name for case in project.cases.values() for name in data_files(project.root, case)}:
        today, then = project.root / name, earlier.root / name
        if today.is_file() and today not in differing and not then.exists() and ".." not in name.split("/"):
            then.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(today, then)


def load_revision(root: Path, revision: str) -> Project | None:
    with located(f"at {revision}"):
        return load_project(root) if (root / PROJECT_FILE).is_file() else None


def pair_jobs(
    project: Project, earlier: Project | None, cells: Sequence[Cell], revision: str, prepare: Prepare
) -> list[Job]:
    """Today's jobs, each with the earlier project's. No evidence is kept, so any GPU will do as a target."""
    jobs = prepare(project, cells)
    twins = [twin for cell in cells if earlier and (twin := _twin(earlier, cell))]
    with located(f"at {revision}"):
        befores = {job.cell.key: job for job in prepare(earlier, twins)} if earlier else {}
    for job in jobs:
        job.baseline, job.cell = Baseline(revision=revision), _declared(job.cell)
        before = befores.get(job.cell.key)
        first = before.missed.get(stages_of(before.cell.case)[0]) if before else None
        if earlier and before and not (first and first.verdict is Verdict.SKIPPED):
            job.before = replace(before, cell=_declared(before.cell), root=str(earlier.root))
            job.baseline = Baseline.of(before.built, revision)
    return jobs


def _declared(cell: Cell) -> Cell:
    return replace(cell, target=cell.target and replace(cell.target, declared=True))


def _twin(earlier: Project, cell: Cell) -> Cell | None:
    """The earlier case with today's toolkit and target. It is only a baseline, so it has no checks of its own."""
    if (case := earlier.cases.get(cell.case.name)) is None:
        return None
    case = replace(case, trace=cell.case.trace, buffers=cell.case.buffers)
    twin = replace(cell, case=replace(case, claims={}, values={}, profile=None, sanitize=()))
    same_kind = (Stage.BUILD in stages_of(case)) == (Stage.BUILD in stages_of(cell.case))
    return twin if same_kind and case.toolchain == cell.case.toolchain and applies(case, twin) else None


class _Touched:
    """Told from the sources' text, so that what is untouched costs no build. In doubt, a cell is checked."""

    def __init__(self, project: Project, earlier: Project | None, differing: dict[Path, Path]) -> None:
        """`differing` has each file as the earlier project would name it, and as today's does."""
        self._project, self._earlier = project, earlier
        self._differing = {*differing, *differing.values()}
        self._known: dict[str, set[Path] | None] = {}
        settings = {project.root / name for name in (PROJECT_FILE, *(case.file for case in project.cases.values()))}
        self._sources = {
            path
            for path in differing.values()
            if path.suffix not in _PROSE and path not in settings
            if not path.is_relative_to(project.root / EVIDENCE_FOLDER)
        }

    def may_differ(self, cell: Cell) -> bool:
        case, earlier = cell.case, self._earlier
        if earlier is None or earlier.cases.get(case.name) != case:
            return True
        today, then = ({*each.toolkits, *each.targets} for each in (self._project, earlier))
        if not (today - then).isdisjoint((cell.toolkit, cell.target)):
            return True
        roots = (self._project.root, earlier.root)
        if build_inputs(roots[0], cell, ()) != build_inputs(roots[1], cell, ()):
            return True
        if any(self._differs(root / name) for root in roots for name in data_files(root, case)):
            return True
        if (inputs := self._inputs(case)) is not None:
            return any(map(self._differs, inputs))
        # A command that names toolkits compiles CUDA sources, which may be those of another case.
        if Stage.BUILD in stages_of(case) or case.toolkits:
            return bool(self._sources)
        # A command may import what its case does not name, but hardly a file that another case is known to read.
        return bool(self._sources - self._claimed)

    def _differs(self, path: Path) -> bool:
        real = path.resolve()
        return not self._differing.isdisjoint((path, real, *path.parents, *real.parents))

    def _inputs(self, case: Case) -> set[Path] | None:
        if case.name not in self._known:
            assert self._earlier
            today, then = (builder_for(case).all_inputs(each.root) for each in (self._project, self._earlier))
            self._known[case.name] = None if today is None or then is None else today | then
        return self._known[case.name]

    @cached_property
    def _claimed(self) -> set[Path]:
        return {path for case in self._project.cases.values() for path in self._inputs(case) or ()}
