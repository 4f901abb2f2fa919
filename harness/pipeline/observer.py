"""Taking samples of a job's program, and stamping them with where they came from."""

import datetime
import shlex
from pathlib import Path

from msgspec.structs import replace

from harness.evidence.records import Evidence, Provenance, Run, StageRecord
from harness.pipeline.job import Job
from harness.pipeline.launching import Site
from harness.stages.inputs import fingerprint
from harness.stages.launch import Launch
from harness.stages.run import run_once
from harness.verdicts import Stage


class Observer:
    """Adds to `observed`; each method raises a HarnessError where its stage can give no record."""

    def __init__(self, job: Job, launch: Launch, site: Site, observed: Evidence) -> None:
        self._job = job
        self._launch = launch
        self._site = site
        self._observed = observed
        self.counts = dict.fromkeys((Stage.RUN, Stage.PROFILE, Stage.SANITIZE), 0)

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
