"""What is asked of any profiled run: that it ended, and that it holds the kernels that the case names."""

from harness.errors import perhaps
from harness.profilers.base import ProfileFailed
from harness.project.profile import ProfileSettings
from harness.readers.kernel_names import normalise, select_kernels, short_name
from harness.readers.profile_page import ProfiledLaunch, ProfilePage
from harness.runners.base import Completed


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
