"""The profile stage: a run under the toolchain's profiler. Timings for the run stage never come from it."""

from pathlib import Path

from harness.evidence.records import Profile
from harness.profilers.registry import PROFILERS
from harness.project.profile import ProfileSettings
from harness.stages.launch import Launch


def profile_once(launch: Launch, keep_report: Path) -> Profile:
    """One sample of each metric. The profiler's own report is kept as `keep_report`, with its suffix added.

    Raises Unavailable for a fault of the machine, and ProfileFailed for one of the case.
    """
    case = launch.cell.case
    return PROFILERS[case.toolchain].collect(launch, case.profile or ProfileSettings(), keep_report)
