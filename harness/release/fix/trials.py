"""Building and running a project's cells, as they are or with edits, through the ordinary pipeline."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from harness.errors import HarnessError
from harness.machine.toolkits.provide import provide
from harness.model.compatibility import capability
from harness.model.records import Evidence
from harness.model.results import CellResult
from harness.model.verdicts import RUN_STAGES, Stage
from harness.pipeline.check import prepare
from harness.pipeline.execute import execute
from harness.pipeline.job import Workspace
from harness.pipeline.machine import Options, open_machine
from harness.progress import Progress
from harness.project.load import Project, load_project
from harness.project.selection import Selection, plan
from harness.release.fix.checkout import Checkout
from harness.release.fix.edits import Edit
from harness.release.own_commands import add_rejected_flags
from harness.stages.building.probes import FlagProbe
from harness.stages.registry import stages_of

# By the keys of their cells.
Checked = dict[str, CellResult]


class Trials:
    def __init__(
        self, project: Project, selection: Selection, checkout: Checkout, options: Options, progress: Progress
    ) -> None:
        self.options = options
        self.root = project.root
        self.project = project
        self._selection = selection
        self._checkout = checkout
        self._progress = progress
        # Every file that a cell was seen to need.
        self.needed: set[str] = set()

    def build(self, edits: Sequence[Edit], keys: Collection[str] | None = None) -> Checked:
        """Cells that no edit touches come from the build cache."""
        options = replace(self.options, until=Stage.INSPECT, use_cache=self.options.use_cache or bool(edits))
        return self._check(edits, keys, options, {})

    def record(self, keys: Collection[str]) -> Checked:
        """The original, with as many samples as a baseline has. Nothing is stored."""
        return self._check([], keys, replace(self.options, command="record", use_cache=True), {})

    def run(self, edits: Sequence[Edit], keys: Collection[str], against: Checked) -> Checked:
        baselines = {key: result.observed.only(RUN_STAGES) for key, result in against.items()}
        return self._check(edits, keys, replace(self.options, use_cache=True), baselines)

    def has_gpu(self) -> bool:
        with open_machine(self.options, self._progress) as machine:
            return bool(machine.gpus)

    def oldest_architecture(self) -> int:
        """The number of the oldest that every toolkit's own compiler lists."""
        cells = {cell.toolkit: cell for cell in plan(self.project, self._selection) if cell.toolkit}
        oldest = [0]
        with open_machine(self.options, self._progress) as machine:
            for spec, cell in cells.items():
                # If a toolkit is unavailable, its cells report that later.
                with suppress(HarnessError):
                    toolkit = provide(spec, (), machine.runner_for(cell), self.project.root, self._progress)
                    listed = filter(None, map(capability, toolkit.architectures))
                    oldest.append(min((major * 10 + minor for major, minor in listed), default=0))
        return max(oldest)

    def _check(
        self, edits: Sequence[Edit], keys: Collection[str] | None, options: Options, baselines: Mapping[str, Evidence]
    ) -> Checked:
        project = load_project(self._checkout.copy_with(edits, self.needed)) if edits else self.project
        self.root = project.root
        compiled = (cell for cell in plan(project, self._selection) if Stage.BUILD in stages_of(cell.case))
        cells = [cell for cell in compiled if keys is None or cell.key in keys]
        with open_machine(options, self._progress) as machine:
            jobs = prepare(project, cells, machine, required=False)
            for job in jobs:
                job.baseline = baselines.get(job.cell.key, Evidence())
                self.needed.update(job.data, [job.cell.case.file], *(each.files for each in job.inputs.values()))
            workspace = Workspace(root=project.root, limits=project.settings.limits, reports=machine.work / "profiles")
            results = execute(jobs, workspace, machine)
            if keys is None:
                # As in `release`, a toolkit must also take the repository's own commands.
                probe = FlagProbe(project.root, machine.runner_for, machine.work, self._progress)
                results = add_rejected_flags(project, results, probe)
        return {result.cell.key: result for result in results}
