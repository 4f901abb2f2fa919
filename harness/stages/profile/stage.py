"""The profile stage: a run under the toolchain's profiler. Timings for the run stage never come from it."""

from pathlib import Path

import msgspec

from harness.machine.launch import Launch
from harness.model.records import Evidence, Inputs, Profile
from harness.model.settings import Case, ProfileSettings
from harness.stages.definition import StageDefinition
from harness.stages.inputs import with_settings
from harness.stages.profile.saved import PROFILERS, merge_profiles


class ProfileStage(StageDefinition[Launch]):
    repeatable = True

    def applies(self, case: Case) -> bool:
        return case.profile is not None

    def inputs(self, case: Case, of_build: Inputs, of_run: Inputs) -> Inputs:
        asked = case.profile or ProfileSettings()
        collected = (asked.sets, asked.metrics, asked.sections, asked.kernels, asked.skip, asked.launches)
        return with_settings(of_run, {"profile": msgspec.json.encode(collected).decode()})

    def samples(self, case: Case) -> int:
        return (case.profile or ProfileSettings()).samples

    def observe(self, subject: Launch, so_far: Evidence) -> Profile:
        subject.scratch.mkdir(parents=True, exist_ok=True)
        profile = profile_once(subject, subject.reports / subject.cell.key / "profile.ncu-rep")
        return merge_profiles([so_far.profile, profile]) if so_far.profile else profile


def profile_once(launch: Launch, keep_report: Path) -> Profile:
    """One sample of each metric. The profiler's own report is kept as `keep_report`, with its suffix added.

    Raises Unavailable for a fault of the machine, and ProfileFailed for one of the case.
    """
    case = launch.cell.case
    return PROFILERS[case.toolchain].collect(launch, case.profile or ProfileSettings(), keep_report)
