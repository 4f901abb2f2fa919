"""One run under Nsight Compute. Its output is checked, because ncu often exits 0 without having profiled anything."""

import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.machine.launch import Launch
from harness.machine.runners.base import Completed
from harness.machine.toolkits.cuda.tools import Release, Tool, ToolFailed, with_tool
from harness.model.machine_errors import machine_fault, printed_errors
from harness.model.metrics import INSTRUCTIONS, SETS, name_on_chip, set_on_chip
from harness.model.records import Profile, Provenance
from harness.model.settings import ProfileSettings
from harness.readers.kernel_names import normalise
from harness.readers.ncu import read_ncu
from harness.readers.profile_page import ProfiledLaunch, ProfilePage
from harness.stages.profile.ncu_failures import diagnose
from harness.stages.profile.ncu_report_file import is_report, read_report
from harness.stages.profile.profiler import ProfileFailed, check_limits, kernel_profiles, wanted_launches
from harness.text import decode_file, decode_output, shorten

# ncu gives advice only on sections, and this section's advice names a kernel's bottleneck.
_DEFAULT_SECTION = "SpeedOfLight"
# A user's own ncu files must not steer the run. Each option came with the release beside it.
_NO_USER_FILES = (((2023, 1), ("--config-file", "off")), ((2024, 2), ("--rename-kernels", "off")))
_PAGE = ("--page", "details", "--csv", "--print-units", "base", "--print-metric-name", "name")
_REPORT_SUFFIX = ".ncu-rep"
_METRIC_REMEDY = "check the name and its suffix (such as .sum) with `ncu --query-metrics`; names differ between chips"


class NcuRequest(Struct, frozen=True):
    """`metrics` maps the name on this chip to the name in evidence, which is the same on every chip."""

    settings: ProfileSettings
    metrics: dict[str, str]
    sections: tuple[str, ...]

    @classmethod
    def of(cls, settings: ProfileSettings, arch: str) -> "NcuRequest":
        sets, metrics, sections = settings.sets, settings.metrics, settings.sections
        if not (sets or metrics or sections):
            sets, metrics, sections = tuple(SETS), (INSTRUCTIONS,), (_DEFAULT_SECTION,)
        names = [*(metric for name in sets for metric in set_on_chip(name, arch)), *metrics]
        return cls(settings, {name_on_chip(name, arch): name for name in names}, sections)

    def options(self, release: Release) -> list[str]:
        options = without_user_files(release)
        options += ["--clock-control", "none", "--kernel-name-base", "demangled", "--kernel-id", self._kernel_id()]
        if self.metrics:
            options += ["--metrics", ",".join(self.metrics)]
        for section in self.sections:
            options += ["--section", section]
        return [*options, *_PAGE]

    def _kernel_id(self) -> str:
        """Unlike --launch-count, an invocation number counts the launches of each kernel separately."""
        first = self.settings.skip + 1
        numbers = "|".join(map(str, range(first, first + self.settings.launches)))
        return f"::{_name_filter(self.settings.kernels)}:{numbers if numbers.isdigit() else f'^({numbers})$'}"


def without_user_files(release: Release) -> list[str]:
    return [word for since, words in _NO_USER_FILES if release >= since for word in words]


def output_options(log: Path, report: Path) -> list[str]:
    """With both, one call writes the report and prints its page, apart from the program's output."""
    log_name, report_name = (str(path).replace("%", "%%") for path in (log, report))
    return ["--log-file", log_name, "--force-overwrite", "--export", report_name]


def _name_filter(patterns: Sequence[str]) -> str:
    """Matches at least the kernels that the globs match. It uses one word of each, as ncu spells names differently."""
    words = []
    for pattern in patterns:
        function = re.split(r"[<(\[]", pattern)[0]
        candidates = re.findall(r"[A-Za-z_]\w*", function, re.ASCII)
        if not candidates:
            return ""
        words.append(max(candidates, key=len))
    return "regex:" + "|".join(dict.fromkeys(words)) if words else ""


def collect(launch: Launch, settings: ProfileSettings, keep_report: Path) -> Profile:
    return with_tool("ncu", launch, lambda tool: _collect(tool, launch, settings, keep_report))


def _collect(tool: Tool, launch: Launch, settings: ProfileSettings, keep_report: Path) -> Profile:
    request = NcuRequest.of(settings, launch.sandbox.gpu.arch if launch.sandbox.gpu else "")
    options = request.options(tool.release)
    log, report = launch.scratch / "ncu.log", launch.scratch / f"profile{_REPORT_SUFFIX}"
    for leftover in (log, report):
        leftover.unlink(missing_ok=True)
    done = launch.start(
        (tool.program, *options, *output_options(log, report)),
        mounts=tool.mounts,
        env={"LC_ALL": "C.UTF-8"},
        timeout=settings.timeout,
        profiling=True,
    )
    _keep(report, keep_report)
    check_limits(done, settings, tool.name)
    page = _read_log(log, done, launch)
    launches = [_checked(one, request) for one in wanted_launches(page, settings)]
    provenance = Provenance(tool=tool.title, commands=[launch.command_line(tool.name, *options)])
    return Profile(provenance=provenance, kernels=kernel_profiles(launches))


def read(path: Path, data: bytes) -> ProfilePage | None:
    return read_report(data) if is_report(path, data) else read_ncu(decode_file(data))


def _keep(report: Path, destination: Path) -> None:
    """An earlier run's report must not pass for this one's, even where this run left none."""
    kept = destination.with_name(destination.name.removesuffix(_REPORT_SUFFIX) + _REPORT_SUFFIX)
    kept.unlink(missing_ok=True)
    if report.is_file():
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(report, kept)


def _read_log(log: Path, done: Completed, launch: Launch) -> ProfilePage:
    """Raises the diagnosis of a run that failed."""
    try:
        page = read_ncu(launch.scrub(decode_file(log.read_bytes()) if log.is_file() else "")) or ProfilePage()
    except UsageError as error:
        raise Unavailable(f"ncu's output cannot be read: {error.cause}", "check that the disk is not full") from error
    if not page.errors and done.exit == 0:
        return page
    # Some errors bypass the log: a bad option, or no driver.
    lines = launch.scrub(decode_output(done.stdout + b"\n" + done.stderr)).split("\n")
    errors = [*(line.partition("==ERROR== ")[2] for line in lines if "==ERROR== " in line), *page.errors]
    last = next((shorten(line.strip()) for line in reversed(lines) if line.strip() and "==ERROR== " not in line), "")
    failure = diagnose(errors or [f"it ended with {done.ending}. {last}".strip()], last)
    # ncu blames the program even where the program only reported a fault of the machine.
    if isinstance(failure, ProfileFailed) and (fault := machine_fault(printed_errors(lines))):
        raise fault
    raise failure


def _checked(launch: ProfiledLaunch, request: NcuRequest) -> ProfiledLaunch:
    """The launch with only its numeric metrics, under the names that evidence uses."""
    for name, reading in launch.readings.items():
        if isinstance(reading.value, float) and not math.isfinite(reading.value):
            raise ToolFailed(
                f"ncu gave NaN for {name} of {normalise(launch.name)}",
                "check that nothing else uses the GPU's counters, and try another ncu with CUDA_EVIDENCE_NCU",
            )
    numbers = launch.numbers
    for on_chip, asked in request.metrics.items():
        # A name with no suffix stands for all of its suffixes, and one with a prefix (`regex:`) for other names.
        if ":" not in on_chip and not any(name == on_chip or name.startswith(f"{on_chip}.") for name in numbers):
            raise _missing_metric(launch, on_chip, by_name=asked in request.settings.metrics)
    if not numbers:
        raise ProfileFailed(
            f"ncu gave no number for {normalise(launch.name)}", "check profile.metrics and profile.sections"
        )
    return replace(launch, readings={request.metrics.get(name, name): launch.readings[name] for name in numbers})


def _missing_metric(launch: ProfiledLaunch, metric: str, *, by_name: bool) -> ProfileFailed | Unavailable:
    reading = launch.readings.get(metric)
    if reading and isinstance(reading.value, str):
        return ProfileFailed(f"the metric {metric} is text, not a number", "remove it from profile.metrics")
    cause = f"ncu {'gave n/a for' if reading else 'left out'} the metric {metric}"
    if by_name:
        return ProfileFailed(cause, _METRIC_REMEDY)
    return Unavailable(
        f"{cause}, which is part of a metric set", "list the metrics that this GPU has in profile.metrics"
    )
