"""Checking a project's cells on this machine."""

from collections.abc import Sequence

from harness.evidence.store import EvidenceStore
from harness.judge.results import CellResult, Results
from harness.locations import STATE_FOLDER, state_folder
from harness.pipeline.execute import execute
from harness.pipeline.launching import Site
from harness.pipeline.machine import Machine, open_machine
from harness.pipeline.options import Options
from harness.pipeline.prepare import prepare
from harness.plan.cell import Cell, Target
from harness.plan.selection import Selection, plan, unplanned_cases
from harness.plan.targets import targets_of, undeclared_target
from harness.progress import Progress
from harness.project.load import Project
from harness.text import in_words
from harness.verdicts import Stage


def check_project(project: Project, selection: Selection, options: Options, progress: Progress) -> Results:
    cells = plan(project, selection)
    notes = project_notes(project)
    with open_machine(options, progress) as machine:
        if options.command == "regenerate":
            cells = _outdated(project, cells, machine)
        elif not selection.targets and (strangers := undeclared_targets(project, cells, machine)):
            cells = plan(project, selection, strangers)
        jobs = prepare(project, cells, machine, required=bool(selection.targets))
        if any(cell.case.profile is not None for cell in cells) and options.reaches(Stage.PROFILE) and machine.gpus:
            state_folder(project.root)
        site = Site(root=project.root, limits=project.settings.limits, reports=project.root / STATE_FOLDER / "profiles")
        checked = execute(jobs, site, machine)
    return Results(command=options.command, cells=checked, notes=notes + stranger_notes(checked))


def project_notes(project: Project) -> list[str]:
    notes = []
    if orphans := EvidenceStore(project.root).orphans(project.cases):
        notes.append(f"evidence/ holds {in_words(orphans)}, which no case names; remove with: cuda-evidence prune")
    if unplanned := unplanned_cases(project):
        notes.append(f"no declared toolkit and target suit {in_words(unplanned)}, so nothing checks that")
    return notes


def stranger_notes(cells: Sequence[CellResult]) -> list[str]:
    runs = (result.observed.run for result in cells if result.claims_only)
    gpus = {(gpu.product, gpu.arch) for run in runs if run and (gpu := run.provenance.gpu)}
    return [
        f'to keep baselines for this GPU, declare it: [target.NAME] with arch = "{arch}" and gpu = "{product}"'
        for product, arch in sorted(gpus)
    ]


def undeclared_targets(project: Project, cells: Sequence[Cell], machine: Machine) -> list[Target]:
    """The GPU that is present, where no target of the project is."""
    if not machine.options.reaches(Stage.RUN) or not any(cell.case.gpu for cell in cells):
        return []
    if any(targets_of(gpu.product, gpu.arch, project.targets) for gpu in machine.gpus):
        return []
    return [undeclared_target(gpu.product, gpu.arch) for gpu in machine.gpus[:1]]


def _outdated(project: Project, cells: Sequence[Cell], machine: Machine) -> list[Cell]:
    from harness.pipeline.staleness import outdated_stages

    stale = outdated_stages(project, cells, lambda: machine.probed)
    return [cell for cell in cells if cell.key in stale]
