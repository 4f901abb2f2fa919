"""Taking samples of a job's program, and stamping them with where they came from."""

import datetime
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from harness.evidence.records import Evidence, Provenance, Run, StageRecord
from harness.pipeline.job import Job
from harness.pipeline.launching import Site
from harness.stages.inputs import fingerprint
from harness.stages.launch import Launch
from harness.stages.run import run_once
from harness.verdicts import Stage

# C's time() reads a coarse clock, which trails the true one by a tick.
_CLOCK_LAG = 0.02


class Observer:
    """Adds to `observed`; each method raises a HarnessError where its stage can give no record."""

    def __init__(self, job: Job, launch: Launch, site: Site, observed: Evidence) -> None:
        self._job = job
        self._launch = launch
        self._site = site
        self._observed = observed
        self.counts = dict.fromkeys((Stage.RUN, Stage.PROFILE, Stage.SANITIZE), 0)
        self._first_second = 0

    @property
    def hung(self) -> bool:
        """One hang is enough: nothing is sampled after it."""
        return bool(self._observed.run and self._observed.run.samples[-1].stopped)

    @property
    def still_in_first_second(self) -> bool:
        """A program that seeds from the clock looks steady until the second in which it first ran is over."""
        return int(time.time() - _CLOCK_LAG) <= self._first_second <= time.time()

    @contextmanager
    def holding_the_machine(self) -> Iterator[None]:
        """Keeps other timed programs off the GPU, and clears the scratch folder afterwards."""
        with ExitStack() as stack:
            if gpu := self._launch.sandbox.gpu:
                from harness.gpu.lock import hold_gpu

                stack.enter_context(hold_gpu(gpu, self._launch.progress))
            if self._launch.staged is not None:
                stack.callback(shutil.rmtree, self._launch.scratch, ignore_errors=True)
            yield

    def sample(self, stage: Stage) -> None:
        if stage is Stage.RUN:
            self._run()
        else:
            self._launch.scratch.mkdir(parents=True, exist_ok=True)
            self._profile() if stage is Stage.PROFILE else self._sanitize()
        self.counts[stage] += 1

    def _run(self) -> None:
        sample = run_once(self._launch, self._site.limits)
        if self._observed.run is None:
            self._first_second = int(time.time())
            command = shlex.join(map(self._launch.scrub, self._launch.command.argv))
            self._observed.run = Run(provenance=Provenance(commands=[command]))
            self._stamp(self._observed.run, Stage.RUN)
        self._observed.run.samples.append(sample)

    def _profile(self) -> None:
        from harness.profilers.saved import merge_profiles
        from harness.stages.profile import profile_once

        profile = profile_once(self._launch, self._report())
        if earlier := self._observed.profile:
            profile = replace(earlier, kernels=merge_profiles([earlier, profile]).kernels)
        self._observed.profile = profile
        self._stamp(profile, Stage.PROFILE)

    def _report(self) -> Path:
        return self._site.reports / self._job.cell.key / "profile.ncu-rep"

    def _sanitize(self) -> None:
        from harness.stages.sanitize import sanitize

        self._observed.sanitize = sanitize(self._launch)
        self._stamp(self._observed.sanitize, Stage.SANITIZE)

    def _stamp(self, record: StageRecord, stage: Stage) -> None:
        gpu, runner, build = self._launch.sandbox.gpu, self._launch.runner, self._job.built.build
        record.inputs = self._job.inputs[stage]
        record.fingerprint = fingerprint(record.inputs)
        record.provenance = replace(
            build.provenance if build else Provenance(),
            date=datetime.datetime.now(datetime.UTC).date().isoformat(),
            runner=runner.name,
            image=runner.image_id(self._job.image),
            gpu=gpu.identity if gpu else None,
            driver=gpu.driver if gpu else None,
            driver_api=gpu.driver_api if gpu else None,
            tool=record.provenance.tool,
            commands=record.provenance.commands,
        )
