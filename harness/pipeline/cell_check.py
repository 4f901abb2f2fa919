"""One job from its build to its verdict."""

import datetime
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.judge.baseline import what_it_lacks
from harness.judge.blame import outside_cause
from harness.judge.cell import ends_the_cell, has_failed, judge_cell
from harness.judge.expressions import Expression
from harness.judge.reruns import samples_wanted
from harness.judge.run import unchecked_results
from harness.judge.verdict import missed_by
from harness.machine.gpu.device import Gpu
from harness.machine.gpu.lock import hold_gpu
from harness.machine.launch import Launch
from harness.machine.secrets import Secrets
from harness.model.cell import Target
from harness.model.records import Evidence, Provenance, Run, StageRecord
from harness.model.results import CellResult, Finding
from harness.model.scope import claims_for
from harness.model.verdicts import Stage, Verdict
from harness.pipeline import clock
from harness.pipeline.injection import pinning_for
from harness.pipeline.job import Job, Workspace
from harness.pipeline.machine import Machine
from harness.pipeline.placement import baseline_on, place
from harness.pipeline.setup import launch_in, side_of
from harness.pipeline.slowdown import explain_slowdowns
from harness.stages.registry import STAGES, stages_of
from harness.stages.run import observe_run

# C's time() reads a coarse clock, which trails the true one by a tick.
_CLOCK_LAG = 0.02
_POLL_SECONDS = 0.05
_ONLY_WHEN_PINNED = (
    "one run with free seeds passed: either the pinned random input shows a bug, or the program needs time() to give "
    'the true date; in that case, set seeds = "free"'
)


class CellCheck:
    def __init__(self, job: Job, workspace: Workspace, machine: Machine, targets: Sequence[Target]) -> None:
        """`targets` are all that are being checked, since a GPU belongs to the one that names it most exactly."""
        self._job = job
        self._machine = machine
        self._stages = stages_of(job.cell.case)
        self._taken: Counter[Stage] = Counter()
        self._first_second = 0
        # Only a traced run shows them, so all of the cell's records share this one table.
        self._frameworks: dict[str, str] = {}
        self.seen = replace(job.observation(machine.options.policy), baseline=baseline_on(job, None))
        self._gpu = self._admit(targets)
        self.launch = self._make_launch(workspace) if self._pending() else None

    def proceed(self) -> CellResult | None:
        """None where the last run must wait for the clock's next second; call again then."""
        result = self._observe(self.launch) if self.launch else self.judge()
        if result and (run := self.seen.observed.run) and result.observed.run:
            varied = unchecked_results(self._job.cell.case, run) if len(run.samples) > 1 else []
            run.unchecked = result.observed.run.unchecked = varied
        return result

    def judge(self) -> CellResult:
        return judge_cell(self.seen)

    def finish(self) -> CellResult:
        """Like `proceed`, but waits for the clock if it must."""
        while (result := self.proceed()) is None:
            clock.sleep(_POLL_SECONDS)
        return result

    def _pending(self) -> list[Stage]:
        seen = self.seen
        return [stage for stage in self._stages if stage not in seen.missed and seen.observed.get(stage) is None]

    def _give_up(self, error: HarnessError, stages: Sequence[Stage]) -> None:
        for stage in stages:
            self.seen.missed[stage] = missed_by(error)
            setattr(self.seen.observed, stage, None)

    def _admit(self, targets: Sequence[Target]) -> Gpu | None:
        """Rule out the stages that cannot follow, and choose the GPU for the rest."""
        options = self._machine.options
        if self.seen.observed.build and (reason := ends_the_cell(self.seen, Stage.BUILD)):
            self._give_up(NotApplicable(reason), self._pending())
        # An inspection that is still to be done is a command's, which takes the tracer.
        needed = {stage: Stage.TRACE if stage is Stage.INSPECT else stage for stage in self._pending()}
        if left_out := [stage for stage in needed if not options.reaches(needed[stage])]:
            self._give_up(NotApplicable(options.why_stopped), left_out)
        if unknown := [stage for stage in self._pending() if stage not in self._job.inputs]:
            self._give_up(NotApplicable("the bundle is from an earlier version, which lacks this stage"), unknown)
        if not self._pending():
            return None
        try:
            gpu = place(self._job, self._machine, targets)
            self.seen.runner = self._machine.runner_for(self._job.cell).name
        except (NotApplicable, Unavailable) as error:
            self._give_up(error, self._pending())
            return None
        self.seen.baseline = baseline_on(self._job, gpu)
        if Stage.INSPECT in self._pending() and (lack := self._why_not_by_code()):
            self._give_up(NotApplicable(lack), [Stage.INSPECT])
        if gpu:
            self.seen.arch, self.seen.features = gpu.arch, gpu.features
        return gpu

    def _why_not_by_code(self) -> str | None:
        """A command is traced as its baseline was, or their kernels would not match."""
        stored = self._job.baseline
        if stored.run and not (
            stored.revision or self.seen.policy.records_afresh or (stored.trace and stored.trace.by_code)
        ):
            return f"the baseline {what_it_lacks(Stage.INSPECT)}"
        return None if any(name.startswith("tracer") for name in self._job.injected) else "it could not be traced"

    def _make_launch(self, workspace: Workspace) -> Launch | None:
        job, machine = self._job, self._machine
        try:
            launch = launch_in(side_of(job, workspace, machine), job, self._gpu, workspace, machine)
            pinning = pinning_for(job, machine.options.policy, launch.command.env)
        except HarnessError as error:
            self._give_up(error, self._pending())
            return None
        _mask_stored(job.baseline.run, launch.secrets)
        self.seen.secret_names = launch.secrets.names
        stored = None if self.seen.policy.records_afresh else job.baseline.buffers
        return replace(
            launch,
            pinning=pinning,
            by_code=job.cell.case.inspects_loaded_code and Stage.INSPECT in self._pending(),
            unpooled=stored.unpooled if stored else not job.program,
            known_code=None if self.seen.policy.stores else job.baseline.inspect,
            may_be_stored=not machine.options.against,
        )

    def _observe(self, launch: Launch) -> CellResult | None:
        full = {stage: STAGES[stage].samples(launch.cell.case) for stage in self._stages if STAGES[stage].repeatable}
        with holding_the_machine(launch):
            if self._pending():
                self._first_pass(launch)
            while more := self._wanted(result := self.judge(), full):
                for stage, goal in more.items():
                    if stage is Stage.RUN and goal == full[stage]:
                        self._sample(launch, stage, goal - 1)
                        if self._still_in_first_second() and self.seen.observed.run:
                            return None
                    self._sample(launch, stage, goal)
            return result if self.seen.policy.stores else explain_slowdowns(self.seen, result, launch)

    def _wanted(self, result: CellResult, full: dict[Stage, int]) -> dict[Stage, int]:
        run_failed = result.verdict is Verdict.FAILED and has_failed(self.seen, Stage.RUN)
        return samples_wanted(result, self._taken, full, recording=self.seen.policy.full_samples, run_failed=run_failed)

    def _first_pass(self, launch: Launch) -> None:
        self._sample(launch, Stage.RUN, 1)
        self._first_second = int(clock.now())
        # Where other code is the baseline, the hint is not worth a second timeout.
        may_retry = launch.pinning and not (self._job.before and self._hung())
        if may_retry and has_failed(self.seen, Stage.RUN) and self._passes_with_free_seeds(launch):
            self.seen.obstacles.append(Finding(stage=Stage.RUN, verdict=Verdict.FAILED, message=_ONLY_WHEN_PINNED))
        if self._pending() and (reason := ends_the_cell(self.seen, Stage.RUN)):
            explicable = has_failed(self.seen, Stage.RUN) and not self._hung()
            useless = [stage for stage in self._pending() if not (explicable and STAGES[stage].explains_failures)]
            self._give_up(NotApplicable(reason), [stage for stage in useless if not self._is_claimed(stage)])
        # A command's code is inspected from its trace.
        for stage in sorted(self._pending(), key=lambda stage: stage is not Stage.TRACE):
            self._sample(launch, stage, 1)

    def _passes_with_free_seeds(self, launch: Launch) -> bool:
        try:
            run = observe_run(replace(launch, pinning={}), Evidence())
        except HarnessError:
            return False
        return not has_failed(replace(self.seen, observed=replace(self.seen.observed, run=run)), Stage.RUN)

    def _is_claimed(self, stage: Stage) -> bool:
        """A program that only printed its expected failure can be observed like any other."""
        case, run = self.seen.cell.case, self.seen.observed.run
        claims = claims_for(self.seen.cell, self.seen.toolkit_version).values()
        is_sound = run and run.samples[0].exit == 0 and not has_failed(self.seen, Stage.RUN)
        return bool(is_sound) and any(stage in Expression(claim.check, case.values).stages for claim in claims)

    def _sample(self, launch: Launch, stage: Stage, goal: int) -> None:
        seen, observe = self.seen, STAGES[stage].observe
        assert observe
        try:
            while self._taken[stage] < goal and stage not in seen.missed and not self._hung():
                earlier = seen.observed.get(stage)
                record = observe(launch, seen.observed)
                self._frameworks |= record.provenance.frameworks
                setattr(seen.observed, stage, self._stamped(record, stage, launch))
                self._taken[stage] += 1
                if fault := self._outside_cause(stage):
                    setattr(seen.observed, stage, earlier)
                    # A program that checks no error shows only in its trace that it could not run here.
                    if stage is Stage.TRACE and earlier is None:
                        self._give_up(fault, [Stage.RUN, *self._pending()])
                    raise fault
        except HarnessError as error:
            # A fault in a rerun must not wipe out a failure that was already seen.
            if seen.observed.get(stage) and self.judge().stages[stage].verdict is Verdict.FAILED:
                self._taken[stage] = goal
            else:
                self._give_up(error, [stage])

    def _stamped(self, record: StageRecord, stage: Stage, launch: Launch) -> StageRecord:
        gpu, build = self._gpu, self._job.built.build
        provenance = replace(
            build.provenance if build else Provenance(),
            date=datetime.datetime.now(datetime.UTC).date().isoformat(),
            runner=launch.runner.name,
            image=launch.runner.image_id(self._job.image),
            gpu=gpu.identity if gpu else None,
            driver=gpu.driver if gpu else None,
            driver_api=gpu.driver_api if gpu else None,
            tool=record.provenance.tool,
            commands=record.provenance.commands,
            frameworks=self._frameworks,
        )
        inputs, digest = self._job.inputs[stage], self.seen.fingerprints[stage]
        return replace(record, inputs=inputs, fingerprint=digest, provenance=provenance)

    def _hung(self) -> bool:
        """One hang is enough: nothing is sampled after it."""
        run = self.seen.observed.run
        return bool(run and run.samples[-1].stopped)

    def _still_in_first_second(self) -> bool:
        """A program that seeds from the clock looks steady until the second in which it first ran is over."""
        return int(clock.now() - _CLOCK_LAG) <= self._first_second <= clock.now()

    def _outside_cause(self, stage: Stage) -> HarnessError | None:
        if self._gpu is None or stage not in (Stage.RUN, Stage.TRACE):
            return None
        return outside_cause(self.seen, stage, self._gpu.arch, self._gpu.driver_api)


def _mask_stored(run: Run | None, secrets: Secrets) -> None:
    """Evidence may hold a value that was not masked when it was recorded."""
    for sample in run.samples if run else ():
        for lines in (sample.stdout, sample.stderr, *(file.lines or [] for file in sample.outputs.values())):
            lines[:] = map(secrets.mask_text, lines)


@contextmanager
def holding_the_machine(launch: Launch) -> Iterator[None]:
    """Keeps other timed programs off the GPU, and clears the scratch folder afterwards."""
    with ExitStack() as stack:
        if launch.sandbox.gpu:
            stack.enter_context(hold_gpu(launch.sandbox.gpu, launch.progress))
        if launch.staged is not None:
            stack.callback(shutil.rmtree, launch.scratch, ignore_errors=True)
        yield
