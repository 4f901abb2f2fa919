"""The interface of a profiler, and what all profilers do with the launches that they saw."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from harness.errors import ExitStatus, HarnessError, perhaps
from harness.machine.launch import Launch
from harness.machine.runners.base import Completed
from harness.model.metrics import derive
from harness.model.records import KernelProfile, Metric, Profile
from harness.model.settings import ProfileSettings
from harness.readers.kernel_names import normalise, select_kernels, short_name
from harness.readers.profile_page import ProfiledLaunch, ProfilePage


class ProfileFailed(HarnessError):
    """The case, not the machine, is the reason that there is no profile, so the stage is `failed`."""

    status = ExitStatus.PROBLEM


class Profiler(NamedTuple):
    # Profiles one run. Raises Unavailable for the machine's faults and ProfileFailed for the case's.
    collect: Callable[[Launch, ProfileSettings, Path], Profile]
    # Reads a file that someone saved, given its path and data. None where it is not this profiler's.
    read: Callable[[Path, bytes], ProfilePage | None]


def check_limits(done: Completed, settings: ProfileSettings, tool: str) -> None:
    if done.timed_out:
        raise ProfileFailed(
            f"the program did not end within {settings.timeout:g} s under {tool}",
            "narrow profile.kernels, or raise profile.timeout",
        )
    if done.overflowed:
        raise ProfileFailed(f"the program printed more than the limit under {tool}", "raise limits.output_mib")


def wanted_launches(page: ProfilePage, settings: ProfileSettings) -> list[ProfiledLaunch]:
    names = {launch.name for launch in page.launches}
    after_skip = f" after skipping {settings.skip}" if settings.skip else ""
    chosen = set() if settings.kernels else names
    for pattern in settings.kernels:
        if not (matches := select_kernels(pattern, names)):
            raise ProfileFailed(
                f"no kernel was profiled for {pattern!r} in profile.kernels{after_skip}",
                _pattern_remedy(pattern, [*names, *page.passed_over]),
            )
        chosen.update(matches)
    if not chosen:
        raise ProfileFailed(
            f"no kernel was profiled{after_skip}",
            "lower profile.skip" if settings.skip else "make the program launch a kernel, or remove `profile`",
        )
    return [launch for launch in page.launches if launch.name in chosen]


def _pattern_remedy(pattern: str, launched: list[str]) -> str:
    if select_kernels(pattern, launched):
        return "lower profile.skip"
    if launched:
        return perhaps(pattern, {short_name(normalise(name)) for name in launched})
    return "check the pattern against the kernels that the program launches"


def kernel_profiles(launches: Iterable[ProfiledLaunch]) -> list[KernelProfile]:
    """The launches in order of name, each kernel's numbered from 0. A metric with no number has no samples."""
    seen: Counter[str] = Counter()
    kernels = []
    for launch in launches:
        name = normalise(launch.name)
        kernels.append(
            KernelProfile(
                name=name,
                launch=seen[name],
                grid=launch.grid,
                block=launch.block,
                metrics=_metrics(launch),
                advice=list(dict.fromkeys(launch.advice)),
            )
        )
        seen[name] += 1
    return sorted(kernels, key=lambda kernel: (kernel.name, kernel.launch))


def _metrics(launch: ProfiledLaunch) -> dict[str, Metric]:
    numbers = launch.numbers
    metrics = {
        name: Metric(unit=reading.unit, samples=[numbers[name]] if name in numbers else [])
        for name, reading in launch.readings.items()
        if not isinstance(reading.value, str)
    }
    metrics |= {name: Metric(samples=[value]) for name, value in derive(numbers).items()}
    return dict(sorted(metrics.items()))
