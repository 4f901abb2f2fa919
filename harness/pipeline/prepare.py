"""The half of a check that needs no GPU: from cells to jobs that are built and ready to run."""

import os
from collections.abc import Sequence
from contextlib import suppress

from harness.errors import HarnessError, NotApplicable, Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.verdict import missed_by
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.baseline import Baseline, OtherTarget
from harness.model.cell import NO_AXIS, Cell
from harness.model.scope import unmet_capability
from harness.model.verdicts import Stage
from harness.pipeline.injection import Injector
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine
from harness.pipeline.staleness import follow_moves
from harness.project.load import Project
from harness.stages.building.batch import Toolkits, build_cells
from harness.stages.building.builders import compiles
from harness.stages.building.compiling import Built
from harness.stages.inputs import build_inputs, checked_data
from harness.stages.registry import stage_inputs, stages_of


def prepare(project: Project, cells: Sequence[Cell], machine: Machine, *, required: bool = False) -> list[Job]:
    """All that could be a usage error is read before the first slow step."""
    store, cases = EvidenceStore(project.root), {cell.case.name: cell.case for cell in cells}
    data = {name: checked_data(project.root, case) for name, case in cases.items()}
    jobs = [
        Job(cell=cell, baseline=_stored_baseline(store, cell, machine), data=data[cell.case.name], required=required)
        for cell in cells
    ]
    for job in jobs:
        _rule_out(job, machine)
    outcomes = _build(project, [job for job in jobs if compiles(job.cell.case) and not job.missed], machine)
    toolkits, injector = Toolkits(project.root, machine.runner_for, machine.progress), Injector(project, machine)
    for job in jobs:
        cell, outcome = job.cell, outcomes.get(job.cell.key)
        if isinstance(outcome, HarnessError):
            _give_up(job, outcome)
        elif outcome:
            _take(job, outcome)
            if job.program and cell.case.runs:
                injector.equip(job, outcome.toolkit)
            job.inputs = stage_inputs(project.root, cell, outcome.build.inputs, job.data)
        elif not compiles(cell.case):
            lends = cell.toolkit and not job.missed and machine.options.reaches(Stage.RUN)
            injector.equip(job, _lend_toolkit(job, toolkits) if lends else None)
            given = build_inputs(project.root, cell, ()) if cell.toolkit else None
            job.inputs = stage_inputs(project.root, cell, given, job.data)
        job.baseline = follow_moves(project, cell, job.baseline, job.inputs)
    return jobs


def _give_up(job: Job, error: HarnessError) -> None:
    job.missed = dict.fromkeys(stages_of(job.cell.case), missed_by(error))


def _lend_toolkit(job: Job, toolkits: Toolkits) -> Toolkit | None:
    """A command that names toolkits runs with each as the machine's CUDA."""
    try:
        toolkit = toolkits.for_cell(job.cell).toolkit
    except HarnessError as error:
        _give_up(job, error)
        return None
    _use_toolkit(job, toolkit)
    job.toolkit_env = toolkit.as_the_machines(job.cell.case.env.get("PATH") or os.environ.get("PATH", os.defpath))
    return toolkit


def _stored_baseline(store: EvidenceStore, cell: Cell, machine: Machine) -> Baseline:
    options, baseline = machine.options, Baseline()
    if options.against:
        return baseline
    if cell.target is None or cell.target.declared:
        baseline = Baseline.of(
            store.read(cell.key, unmerged_ok=options.policy.stores and not options.policy.only_outdated)
        )
    if baseline.buffers is None and options.reaches(Stage.BUFFERS) and Stage.BUFFERS in stages_of(cell.case):
        baseline.other_target = _other_target(store, cell)
    return baseline


def _other_target(store: EvidenceStore, cell: Cell) -> OtherTarget | None:
    """The case's latest results on another target, with the same toolkit if there are any."""
    _, target, toolkit = cell.key.split("/")
    found = []
    for key in (key for key in store.keys_with(cell.case.name, Stage.BUFFERS) if key.split("/")[1] != target):
        # It decides nothing here, so damage in it is for its own cell to report.
        with suppress(UsageError):
            if buffers := store.read(key).buffers:
                title = " · ".join(key.split("/")[1:]).replace("cuda-", "CUDA ").removesuffix(f" · {NO_AXIS}")
                found.append(((key.endswith(f"/{toolkit}"), buffers.provenance.date), OtherTarget(title, buffers)))
    return max(found, key=lambda each: each[0])[1] if found else None


def _rule_out(job: Job, machine: Machine) -> None:
    case, target = job.cell.case, job.cell.target
    try:
        # Code that needs a newer GPU often does not even compile for this one.
        if target and (need := unmet_capability(case.needs, target.arch)):
            raise NotApplicable(f"it needs {need}, and {target.name} is {target.arch}")
        if job.cell.toolkit:
            job.runner = machine.runner_for(job.cell).name
    except (NotApplicable, Unavailable) as error:
        _give_up(job, error)


def _build(project: Project, jobs: Sequence[Job], machine: Machine) -> dict[str, Built | HarnessError]:
    if not jobs:
        return {}
    options = machine.options
    # What is to become a baseline is read afresh.
    verified = () if options.policy.stores else jobs
    return build_cells(
        [job.cell for job in jobs],
        root=project.root,
        runner_for=machine.runner_for,
        work=machine.work,
        jobs=options.jobs,
        use_cache=options.use_cache,
        inspect=options.reaches(Stage.INSPECT),
        limits=project.settings.limits,
        progress=machine.progress,
        baselines={job.cell.key: job.baseline.inspect for job in verified if job.baseline.inspect},
    )


def _take(job: Job, built: Built) -> None:
    job.built.build = built.build
    if isinstance(built.inspect, HarnessError):
        job.missed[Stage.INSPECT] = missed_by(built.inspect)
    else:
        job.built.inspect = built.inspect
    if built.program:
        job.program, job.companions = str(built.program), built.companions
    _use_toolkit(job, built.toolkit)


def _use_toolkit(job: Job, toolkit: Toolkit) -> None:
    job.image = toolkit.image
    job.mounts = [str(mount.path) for mount in toolkit.mounts]
    job.library_path = [str(folder) for folder in toolkit.runtime_dirs]
