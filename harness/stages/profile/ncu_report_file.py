"""ncu's binary reports, read with NVIDIA's ncu-report package, or else through an installed ncu."""

import os
import tempfile
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.machine.toolkits.cuda.tools import OVERRIDES, machine_programs
from harness.readers.ncu import read_ncu
from harness.readers.ncu_values import plain_number
from harness.readers.profile_page import MetricValue, ProfiledLaunch, ProfilePage
from harness.text import decode_output, lazy_regex

_MAGIC = b"NVR\0"
_COMPRESSED_MAGIC = b"\x28\xb5\x2f\xfd"
_SUFFIXES = (".ncu-rep", ".ncu-repz", ".nsight-cuprof-report")
# Rules mark up their text for the GUI, like `@section:Occupancy:the Occupancy section@`.
_LINK = lazy_regex(r"@section:\w+:([^@]*)@|@url:([^:@]*):[^@]*@|@metric:[^:@]*:([^@]*)@")


def is_report(path: Path, data: bytes) -> bool:
    return data.startswith(_MAGIC) or (
        path.suffix in _SUFFIXES and (not data or b"\0" in data or data.startswith(_COMPRESSED_MAGIC))
    )


def read_report(data: bytes) -> ProfilePage:
    # Both readers want a file with the right suffix, which a pipe or a renamed report lacks.
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.ncu-repz" if data.startswith(_COMPRESSED_MAGIC) else "report.ncu-rep")
        report.write_bytes(data)
        try:
            launches = _read_with_package(report)
        except ImportError:
            launches = _read_with_ncu(report)
    # The package opens a damaged report without complaint, and finds nothing in it.
    if not launches:
        raise UsageError(
            "the report holds no kernel: it is empty, cut short, or from a newer ncu than its reader",
            "profile again, or upgrade ncu-report",
        )
    return ProfilePage(launches=launches)


def _read_with_package(report: Path) -> list[ProfiledLaunch]:
    import ncu_report

    try:
        return [_launch(action) for stream in ncu_report.load_report(str(report)) for action in stream]
    except RuntimeError as error:
        raise UsageError(f"the report cannot be read: {error}", "profile again, or upgrade ncu-report") from error


def _launch(action: Any) -> ProfiledLaunch:
    launch = ProfiledLaunch(name=action.name(action.NameBase_DEMANGLED))
    for name in sorted(action.metric_names()):
        value = action[name].value()
        launch.add(name, MetricValue(plain_number(value) if isinstance(value, float) else value, action[name].unit()))
    launch.grid, launch.block = _size(launch, "grid"), _size(launch, "block")
    messages = (rule.get("rule_message", {}).get("message", "") for rule in action.rule_results_as_dicts())
    launch.advice = [_LINK.sub(r"\1\2\3", message) for message in messages if message]
    return launch


def _size(launch: ProfiledLaunch, kind: str) -> str:
    numbers = launch.numbers
    sides = [numbers.get(f"launch__{kind}_dim_{axis}") for axis in "xyz"]
    return "" if None in sides else f"({', '.join(map(str, sides))})"


def _read_with_ncu(report: Path) -> list[ProfiledLaunch]:
    program = os.environ.get(OVERRIDES["ncu"]) or next(map(str, machine_programs("ncu")), None)
    if program is None:
        raise UsageError(
            "reading a .ncu-rep needs NVIDIA's ncu-report package or an installed ncu",
            "run `pip install ncu-report`, or save the report as CSV with `ncu --import REPORT --csv --page raw`",
        )
    launches = _import_page(program, report, "raw")
    for launch, detailed in zip(launches, _import_page(program, report, "details"), strict=False):
        launch.advice = detailed.advice
    return launches


def _import_page(program: str, report: Path, page: str) -> list[ProfiledLaunch]:
    import subprocess  # slow to import, and every command loads this module

    done = subprocess.run(
        (program, "--import", report, "--csv", "--page", page, "--print-units", "base"),
        cwd=report.parent,
        env={"PATH": os.environ.get("PATH", os.defpath), "HOME": str(report.parent), "LC_ALL": "C"},
        capture_output=True,
        check=False,
    )
    printed = read_ncu(decode_output(done.stdout + done.stderr)) or ProfilePage()
    if done.returncode:
        raise UsageError(
            f"ncu cannot read the report: {' '.join(printed.errors)}", "it may be cut short, or from a newer ncu"
        )
    return printed.launches
