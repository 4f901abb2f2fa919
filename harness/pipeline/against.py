"""`verify --against`: each cell's jobs in both revisions, under the stricter side's rules."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable, UsageError
from harness.evidence.copies import detach, redirect_scripts, relocated
from harness.evidence.git import commits_changing
from harness.evidence.revisions import absent_submodules, copy_checkout, files_naming, find_base, top_of, write_out
from harness.files import PROJECT_FILE
from harness.judge.cell import has_failed
from harness.judge.rules import stricter
from harness.judge.verdict import missed_by
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.results import Finding
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.changes import Changes
from harness.pipeline.coverage import add_uncompiled_templates
from harness.pipeline.job import MOVED, Job, Origin
from harness.pipeline.machine import Machine
from harness.pipeline.opened import opened_among
from harness.pipeline.own_code import shared_inputs
from harness.pipeline.prepare import prepare
from harness.project.load import Project, load_project
from harness.project.predecessors import Predecessors
from harness.project.selection import Selection, narrow, plan
from harness.project.tables import located
from harness.stages.building.builders import builder_for
from harness.stages.building.mirror import BUILD_SCRIPT
from harness.stages.inputs import checked_data
from harness.stages.registry import stages_of


def jobs_for(project: Project, cells: Sequence[Cell], selection: Selection, machine: Machine) -> list[Job]:
    """With their baselines, which are stored ones or another revision's."""
    is_paired = machine.options.against
    jobs = _paired_jobs(project, cells, selection, machine) if is_paired else prepare(project, cells, machine)
    add_uncompiled_templates(project.root, jobs)
    return [replace(job, required=bool(selection.targets)) for job in jobs]


def _paired_jobs(project: Project, cells: Sequence[Cell], selection: Selection, machine: Machine) -> list[Job]:
    revision, force = machine.options.against or "HEAD", machine.options.force
    commit, is_merge_base = find_base(project.root, revision)
    if is_merge_base:
        machine.notes.append(f"{revision} is not an ancestor, so this is compared with the merge base, {commit[:12]}")
    earlier = load_revision(project, commit, revision, machine)
    changes, predecessors = Changes(project, earlier, commit), Predecessors(project, earlier)
    added = {*project.toolkits, *project.targets} - {*earlier.toolkits, *earlier.targets}
    force |= earlier.settings is project.settings

    def is_forced(cell: Cell) -> bool:
        return force or not added.isdisjoint((cell.toolkit, cell.target))

    touched = [
        cell
        for cell in cells
        if is_forced(cell) or not (twin := predecessors.of(cell)) or changes.may_touch(cell, twin)
    ]
    origin = Origin(top=str(top_of(project.root)), changed=sorted(map(str, changes.sources)))
    paired = pair_jobs(project, earlier, touched, machine, origin)
    _build_controls(project, paired, machine)
    jobs = {
        job.cell.key: job for job in paired if is_forced(job.cell) or job.obstacles or not changes.has_same_inputs(job)
    }
    same = f"its inputs are the same as at {revision}; --force checks it anyway"
    jobs = {cell.key: jobs.get(cell.key) or _left_out(cell, same, machine) for cell in cells}
    for cell in _deleted(project, earlier, cells, selection, predecessors):
        job = jobs.setdefault(cell.key, _left_out(cell, f"only {revision} has it", machine))
        job.obstacles.append(_loosened(cell, "this cell is deleted"))
    return list(jobs.values())


def load_revision(project: Project, commit: str, name: str, machine: Machine) -> Project:
    """The project at a commit, in a scratch folder. One with no usable project file gets today's cases."""
    top = top_of(project.root)
    redirect_scripts(top, then := write_out(top, commit, machine.scratch_folder()), BUILD_SCRIPT.search)
    root, lack = then / project.root.relative_to(top), f"no {PROJECT_FILE}"
    moved = [path.parent for path in then.rglob(PROJECT_FILE) if not (top / path.relative_to(then)).exists()]
    root = moved[0] if len(moved) == 1 and not (root / PROJECT_FILE).exists() else root
    cases = dict(project.cases)
    if (root / PROJECT_FILE).is_file():
        try:
            return load_project(root)
        except UsageError as error:
            lack = f"an unusable project file ({error.cause})"
        # If today's fails in a copy too, the base is not broken, and its rules must not be dropped.
        with located("in a copy of the checkout's tracked files"):
            load_project(copy_checkout(project.root, machine.scratch_folder(), untracked=False))
        cases |= _last_usable_cases(project, commit, machine)
    root.mkdir(parents=True, exist_ok=True)
    whose = "the working tree's cases" if cases == project.cases else "the last cases that loaded"
    machine.notes.append(f"{name} has {lack}, so it is checked with {whose}")
    return replace(project, root=root, cases={n: case for n, case in cases.items() if not _lack(root, case)})


def _last_usable_cases(project: Project, commit: str, machine: Machine) -> Mapping[str, Case]:
    """A change that mends the project file must not choose its own rules either."""
    top = top_of(project.root)
    for older in commits_changing(
        project.root, commit, {PROJECT_FILE, *(each.file for each in project.cases.values())}
    ):
        with suppress(UsageError):
            return load_project(write_out(top, older, machine.scratch_folder()) / project.root.relative_to(top)).cases
    return {}


def _lack(root: Path, case: Case) -> UsageError | None:
    try:
        checked_data(root, case)
    except UsageError as error:
        return error
    return None


def _left_out(cell: Cell, reason: str, machine: Machine) -> Job:
    """Its claims and expectations are not at stake, so they do not count as unchecked."""
    return Job(
        cell=replace(cell, case=replace(cell.case, claims={}, expect=())),
        missed=dict.fromkeys(stages_of(cell.case), missed_by(NotApplicable(reason))),
        baseline=Baseline(revision=machine.options.against),
        approved=machine.options.approved,
    )


def _loosened(cell: Cell, words: str) -> Finding:
    return Finding(stage=stages_of(cell.case)[0], verdict=Verdict.CHANGED, message=f"loosened: {words}")


def _deleted(
    project: Project, earlier: Project, cells: Sequence[Cell], selection: Selection, predecessors: Predecessors
) -> Iterator[Cell]:
    """The selected cells of the earlier project that none of today's succeeds."""
    today = list(cells)
    with suppress(Unavailable):
        today += plan(project, Selection())
    twins = [twin for cell in today if (twin := predecessors.of(cell))]
    kept = {key for twin in twins for key in (twin.key, replace(twin, target=None).key)}
    selected = {each.case.name for cell in cells for each in (cell, predecessors.of(cell)) if each}
    with suppress(Unavailable):
        for cell in narrow(plan(earlier, Selection()), replace(selection, cases=())):
            name = cell.case.name
            is_named = any(
                fnmatchcase(each, text) for text in selection.cases for each in (name, name.partition("@")[0])
            )
            if cell.key not in kept and (is_named or name in selected or not selection.cases):
                yield cell


def pair_jobs(project: Project, earlier: Project, cells: Sequence[Cell], machine: Machine, origin: Origin) -> list[Job]:
    """Today's jobs, each with the earlier project's. No evidence is kept, so any GPU will do as a target."""
    options, predecessors = machine.options, Predecessors(project, earlier)
    revision, then = options.against or "HEAD", top_of(earlier.root)
    twins = {cell.key: twin for cell in cells if (twin := predecessors.of(cell))}
    cases = {cell.key: cell.case for cell in cells}
    rules = {key: stricter(twin.case, cases[key], approved=options.approved) for key, twin in twins.items()}
    cells = [replace(cell, case=rules[cell.key][0]) if cell.key in rules else cell for cell in cells]
    if options.reaches(Stage.RUN) and any(not builder_for(twin.case).compiles for twin in twins.values()):
        for folder in {top_of(project.root), then} - {Path(origin.top)}:
            detach(Path(origin.top), folder)
    jobs = prepare(project, cells, machine)
    baselines = [_as_baseline(twin, rules[key][0], Path(origin.top), then) for key, twin in twins.items()]
    with located(f"at {revision}"):
        befores = _prepare_base(earlier, baselines, machine, origin)
    for job in jobs:
        job.baseline, job.cell, job.approved = Baseline(revision=revision), _declared(job.cell), options.approved
        if (twin := twins.get(job.cell.key)) is None:
            job.baseline = Baseline(revision=revision, lacks_program=predecessors.is_new(job.cell.case))
            continue
        job.obstacles += [_loosened(job.cell, words) for words in rules[job.cell.key][1]]
        before = befores[twin.key]
        first = before.missed.get(stages_of(before.cell.case)[0])
        if not (first and first.verdict is Verdict.SKIPPED):
            job.before = replace(before, cell=_declared(before.cell), root=str(earlier.root), origin=origin)
            job.baseline, job.doubt = Baseline.of(before.built, revision), _doubt(twin, job.cell, then)
            job.obstacles += [*before.obstacles, *shared_inputs(job.before, revision)]
            if twin.title != job.cell.title:
                machine.notes.append(f"{job.cell.title} is compared with {twin.title} at {revision}")
    return jobs


def _declared(cell: Cell) -> Cell:
    return replace(cell, target=cell.target and replace(cell.target, declared=True))


def _as_baseline(twin: Cell, now: Case, top: Path, then: Path) -> Cell:
    """It is observed as today's case is, and has no checks of its own."""
    case = replace(twin.case, trace=now.trace, buffers=now.buffers, samples=now.samples, seeds=now.seeds)
    case = replace(case, setup=case.setup or now.setup, claims={}, values={}, profile=None, sanitize=())
    return replace(twin, case=msgspec.json.decode(relocated(msgspec.json.encode(case).decode(), top, then), type=Case))


def _doubt(twin: Cell, cell: Cell, then: Path) -> str | None:
    if cell.case.setup and not twin.case.setup:
        return "it has no setup of its own, and was given today's"
    return next((f"its submodule {name} is not checked out here" for name in absent_submodules(then)), None)


def _prepare_copy(project: Project, cells: Sequence[Cell], machine: Machine) -> dict[str, Job]:
    """A case whose files are not all there fails, without ending the command."""
    jobs = {
        cell.key: Job(cell=cell, missed=dict.fromkeys(stages_of(cell.case), missed_by(lack)))
        for cell in cells
        if (lack := _lack(project.root, cell.case))
    }
    whole = {cell.key: cell for cell in cells if cell.key not in jobs}
    return jobs | {job.cell.key: job for job in prepare(project, list(whole.values()), machine)}


def _prepare_base(earlier: Project, cells: Sequence[Cell], machine: Machine, origin: Origin) -> dict[str, Job]:
    """If the builds open a changed file of the working tree, each is made again alone, to see whether it does."""
    then = top_of(earlier.root)
    # The cache does not know what a build's own scripts read by absolute path.
    is_cached = not (
        any(builder_for(cell.case).build_settings() for cell in cells) and files_naming(then, [origin.top])
    )
    with opened_among(origin.foreign_to(then)) as opened:
        jobs = _prepare_copy(earlier, cells, machine if is_cached else _uncached(machine))
    for cell in (cell for cell in cells if opened and builder_for(cell.case).compiles):
        with opened_among(opened) as again:
            _prepare_copy(earlier, [cell], _uncached(machine))
        if again:
            message = f"{machine.options.against} was not compared: {origin.why_not(min(again))}"
            jobs[cell.key].obstacles.append(Finding(stage=Stage.BUILD, verdict=Verdict.INCOMPLETE, message=message))
    return jobs


def _uncached(machine: Machine) -> Machine:
    uncached = copy(machine)
    uncached.options = replace(machine.options, use_cache=False)
    return uncached


def _is_broken(job: Job, machine: Machine) -> bool:
    missed = any(each.verdict is Verdict.FAILED for each in job.missed.values())
    return missed or has_failed(job.observation(machine.options.policy), Stage.BUILD)


def _build_controls(project: Project, jobs: Sequence[Job], machine: Machine) -> None:
    """Where only the earlier side fails to build, today's is built in a copy too, to see if the copying is at fault."""
    mended = [job for job in jobs if job.before and _is_broken(job.before, machine) and not _is_broken(job, machine)]
    if not mended:
        return
    moved = replace(project, root=copy_checkout(project.root, machine.scratch_folder(), untracked=False))
    controls = _prepare_copy(moved, [job.cell for job in mended], _uncached(machine))
    for job in mended:
        if _is_broken(controls[job.cell.key], machine):
            job.doubt = MOVED
