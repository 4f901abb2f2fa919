"""The profile stage: a run under a profiler, or a file that one saved. Published timings never come from it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.errors import UsageError
from harness.files import read_bytes
from harness.machine.launch import Launch
from harness.model.records import ALTERNATIVE, Evidence, KernelProfile, Metric, Profile
from harness.model.settings import Case, ProfileSettings
from harness.project.tables import located
from harness.readers.profile_page import ProfilePage
from harness.readers.rocprof import read_rocprof
from harness.stages.profile import ncu, rocprof
from harness.stages.profile.ncu_failures import explain
from harness.stages.profile.profiler import Profiler, kernel_profiles
from harness.text import decode_file, shorten

PROFILERS = {
    "cuda": Profiler(ncu.collect, ncu.read),
    "hip": Profiler(rocprof.collect, lambda path, data: read_rocprof(decode_file(data))),
}


def read_page(path: Path, data: bytes) -> ProfilePage | None:
    """None where the file is no profiler's. Raises UsageError where it is, but holds no value."""
    with located(str(path)):
        pages = (profiler.read(path, data) for profiler in PROFILERS.values())
        page = next(filter(None, pages), None)
    if page and all(reading.value is None for launch in page.launches for reading in launch.readings.values()):
        raise _why_empty(path, page)
    return page


def load_profile(path: Path) -> Profile | None:
    """A file to compare; None where it is no profiler's. One with an error in it is refused: it may be partial."""
    page = read_page(path, read_bytes(path))
    if page is None:
        return None
    if page.errors:
        raise UsageError(f"{path} is the profile of a run that failed: {' '.join(page.errors)}", explain(page.errors))
    if not any(launch.numbers for launch in page.launches):
        raise _why_empty(path, page)
    return Profile(kernels=kernel_profiles(page.launches))


def merge_profiles(profiles: Sequence[Profile]) -> Profile:
    """Several runs as one, with the first one's provenance. A launch that some runs lack has fewer samples."""
    runs: dict[tuple[str, int], list[KernelProfile]] = {}
    for profile in profiles:
        for kernel in profile.kernels:
            runs.setdefault((kernel.name, kernel.launch), []).append(kernel)
    return replace(profiles[0], kernels=[_merge_launch(runs[key]) for key in sorted(runs)])


def _merge_launch(runs: list[KernelProfile]) -> KernelProfile:
    metrics: dict[str, Metric] = {}
    for run in runs:
        for name, metric in run.metrics.items():
            metrics.setdefault(name, Metric(unit=metric.unit)).samples.extend(metric.samples)
    return replace(
        runs[0],
        grid=_alternatives(run.grid for run in runs),
        block=_alternatives(run.block for run in runs),
        metrics=dict(sorted(metrics.items())),
    )


def _alternatives(sizes: Iterable[str]) -> str:
    return ALTERNATIVE.join(sorted({one for size in sizes for one in size.split(ALTERNATIVE) if one}))


def _why_empty(path: Path, page: ProfilePage) -> UsageError:
    if page.errors:
        return UsageError(f"{path} holds no profile, only errors: {' '.join(page.errors)}", explain(page.errors))
    if names := sorted({name for launch in page.launches for name in launch.readings}):
        return UsageError(
            f"{path} holds no number: every metric is n/a or NaN ({shorten(', '.join(names))})",
            "check each name and its suffix with `ncu --query-metrics` or `rocprofv3 -L` for that GPU",
        )
    if said := [warning for warning in page.warnings if warning.startswith("No ")]:
        return UsageError(f"{path} holds no profile: {' '.join(said)}", "check the kernel filter and the program")
    return UsageError(
        f"{path} holds no profile: no kernel's metrics are in it",
        "if the profiler wrote a report file, read that instead",
    )


def profile_settings(case: Case) -> dict[str, str]:
    """Those that decide what is collected."""
    asked = case.profile or ProfileSettings()
    collected = (asked.sets, asked.metrics, asked.sections, asked.kernels, asked.skip, asked.launches)
    return {"profile": msgspec.json.encode(collected).decode()}


def observe_profile(launch: Launch, so_far: Evidence) -> Profile:
    launch.scratch.mkdir(parents=True, exist_ok=True)
    profile = profile_once(launch, launch.reports / launch.cell.key / "profile.ncu-rep")
    return merge_profiles([so_far.profile, profile]) if so_far.profile else profile


def profile_once(launch: Launch, keep_report: Path) -> Profile:
    """One sample of each metric. The profiler's own report is kept as `keep_report`, with its suffix added.

    Raises Unavailable for a fault of the machine, and ProfileFailed for one of the case.
    """
    case = launch.cell.case
    return PROFILERS[case.toolchain].collect(launch, case.profile or ProfileSettings(), keep_report)
