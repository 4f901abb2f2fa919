"""One job from its build to its verdict: run once, and repeat only what is in doubt."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.evidence.records import Sample
from harness.gpu.device import Gpu
from harness.judge.cell import GPU_STAGES, Observation, ends_the_cell, has_failed, judge_cell
from harness.judge.results import CellResult, Finding
from harness.judge.run import unchecked_results
from harness.pipeline.job import Job, missed_by
from harness.pipeline.launching import Site, make_launch
from harness.pipeline.machine import Machine
from harness.pipeline.observer import Observer
from harness.pipeline.placement import place, why_a_stranger
from harness.plan.cell import Target
from harness.plan.selection import stages_of
from harness.stages.inputs import fingerprint
from harness.verdicts import Stage, Verdict

# The fewest samples whose median one unlucky run cannot move.
_CONFIRMING_SAMPLES = 3


def full_count(result: CellResult, stage: Stage) -> int:
    """How many samples a baseline of this stage has."""
    case = result.cell.case
    if stage is Stage.PROFILE and case.profile is not None:
        return case.profile.samples
    return case.samples if stage is Stage.RUN else 1


class Examination:
    def __init__(self, job: Job, site: Site, machine: Machine, targets: Sequence[Target]) -> None:
        """`targets` are all that are being checked, since a GPU belongs to the one that names it most exactly."""
        self.job = job
        self.machine = machine
        self.runner = job.runner
        # Cells that share a build share its records, and the judge writes `expected` into them.
        built = replace(job.built, build=job.built.build and replace(job.built.build))
        self.seen = Observation(
            cell=job.cell,
            baseline=job.baseline,
            fingerprints={stage: fingerprint(inputs) for stage, inputs in job.inputs.items()},
            observed=built,
            missed=dict(job.missed),
            stranger=why_a_stranger(job, None),
        )
        self.gpu = self._admit(targets)
        self._observer: Observer | None = None
        if self.pending:
            self._observer = Observer(job, make_launch(job, self.gpu, site, machine), site, self.seen.observed)

    @property
    def pending(self) -> list[Stage]:
        seen = self.seen
        return [s for s in stages_of(self.job.cell.case) if s not in seen.missed and seen.observed.get(s) is None]

    def _give_up(self, error: HarnessError, stages: Sequence[Stage]) -> None:
        for stage in stages:
            self.seen.missed[stage] = missed_by(error)
            setattr(self.seen.observed, stage, None)

    def _admit(self, targets: Sequence[Target]) -> Gpu | None:
        """Rule out the stages that cannot follow, and choose the GPU for the rest."""
        options = self.machine.options
        if self.seen.observed.build and (reason := ends_the_cell(self.seen, Stage.BUILD)):
            self._give_up(NotApplicable(reason), self.pending)
        self._give_up(NotApplicable(options.why_stopped), [s for s in self.pending if not options.reaches(s)])
        if not self.pending:
            return None
        try:
            gpu = place(self.job, self.machine, targets)
            self.runner = self.machine.runner_for(self.job.cell).name
        except (NotApplicable, Unavailable) as error:
            self._give_up(error, self.pending)
            return None
        self.seen.stranger = why_a_stranger(self.job, gpu)
        self.seen.features = gpu.features if gpu else frozenset()
        return gpu

    def proceed(self) -> CellResult | None:
        """None where the last run must wait for the clock's next second; call again then."""
        result = self._observe(self._observer) if self._observer else judge_cell(self.seen)
        if result is None:
            return None
        result.runner = self.runner
        if run := self.seen.observed.run:
            run.unchecked = unchecked_results(self.job.cell.case, run) if len(run.samples) > 1 else []
            if self.gpu and result.stages[Stage.RUN].verdict is Verdict.FAILED:
                result.findings += self._explanations(run.samples[-1], self.gpu)
        return result

    def _observe(self, observer: Observer) -> CellResult | None:
        with observer.holding_the_machine():
            if self.pending:
                self._first_pass(observer, self.gpu)
            result = judge_cell(self.seen)
            while more := self._wanted(result, observer):
                for stage, goal in more.items():
                    if stage is Stage.RUN and goal == full_count(result, stage):
                        self._sample(observer, stage, goal - 1)
                        if observer.still_in_first_second and self.seen.observed.run:
                            return None
                    self._sample(observer, stage, goal)
                result = judge_cell(self.seen)
        return result

    def _first_pass(self, observer: Observer, gpu: Gpu | None) -> None:
        self._sample(observer, Stage.RUN, 1)
        if gpu and self.seen.observed.run and (excuse := self._excuse(gpu)):
            self._give_up(excuse, [Stage.RUN])
        if self.pending and (reason := ends_the_cell(self.seen, Stage.RUN)):
            # A crash is what the sanitizer explains best.
            explicable = has_failed(self.seen, Stage.RUN) and not observer.hung
            self._give_up(NotApplicable(reason), [s for s in self.pending if not (explicable and s is Stage.SANITIZE)])
        for stage in self.pending:
            self._sample(observer, stage, 1)

    def _sample(self, observer: Observer, stage: Stage, goal: int) -> None:
        try:
            while observer.counts[stage] < goal and stage not in self.seen.missed and not observer.hung:
                observer.sample(stage)
        except HarnessError as error:
            # A fault in a rerun must not wipe out a failure that was already seen.
            failed = self.seen.observed.get(stage) and judge_cell(self.seen).stages[stage].verdict is Verdict.FAILED
            if failed:
                observer.counts[stage] = goal
            else:
                self._give_up(error, [stage])

    def _wanted(self, result: CellResult, observer: Observer) -> dict[Stage, int]:
        """How many samples each stage should have by now, where that is more than it has."""
        broken = any(claim.holds is False and claim.stage in GPU_STAGES for claim in result.claims)
        if result.verdict is Verdict.FAILED and (not broken or has_failed(self.seen, Stage.RUN)):
            return {}
        verdicts = {stage.verdict for stage in result.stages.values()}
        unrecorded = not result.claims_only and (Verdict.NEW in verdicts or self.machine.options.recording)
        goals = {}
        for stage in (Stage.RUN, Stage.PROFILE):
            if self.seen.observed.get(stage) is None or result.stages[stage].verdict is Verdict.SKIPPED:
                continue
            # One stage's drift leaves the other's baseline whole, and a profile is dear.
            settled = Verdict.CHANGED in verdicts or result.stages[stage].verdict is Verdict.DRIFT
            goal = full_count(result, stage) if broken or settled or unrecorded else 1
            if broken or result.stages[stage].in_doubt:
                confirmed = observer.counts[stage] >= _CONFIRMING_SAMPLES
                goal = max(goal, full_count(result, stage) if confirmed else _CONFIRMING_SAMPLES)
            if goal > observer.counts[stage]:
                goals[stage] = goal
        return goals

    def _excuse(self, gpu: Gpu) -> HarnessError | None:
        """Why a failed run is no fault of the program: the driver is too old, or nobody built it for this GPU."""
        inspect = self.seen.observed.inspect
        if not inspect or not inspect.embedded or not has_failed(self.seen, Stage.RUN):
            return None
        from harness.judge.compatibility import predict

        prediction = predict(inspect.embedded, gpu.arch, self.seen.toolkit_version, gpu.driver_api)
        if prediction.error in (35, 222):
            return Unavailable(prediction.explanation, "update the driver, or choose an older toolkit")
        target = self.job.cell.target
        if prediction.error == 209 and target and not target.declared:
            return NotApplicable(prediction.explanation)
        return None

    def _explanations(self, sample: Sample, gpu: Gpu) -> list[Finding]:
        from harness.judge.compatibility import explain_error

        embedded = self.seen.observed.inspect.embedded if self.seen.observed.inspect else []
        lines = [*sample.stdout, *sample.stderr]
        explanation = explain_error(lines, embedded, gpu.arch, self.seen.toolkit_version, gpu.driver_api)
        return [Finding(stage=Stage.RUN, message=explanation)] if explanation else []
