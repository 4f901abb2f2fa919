"""ncu's output as people save it: CSV or text, with the program's output and ncu's own messages mixed in."""

import re
from itertools import dropwhile

from harness.readers.ncu_csv import KERNEL_COLUMNS, read_csv
from harness.readers.ncu_text import read_text
from harness.readers.ncu_values import NumberStyle, PrintedLaunch
from harness.readers.profile_page import ProfiledLaunch, ProfilePage
from harness.text import lazy_regex, strip_colour

_MESSAGE = lazy_regex(r"==(PROF|WARNING|ERROR)== ?(.*)")
# Every page holds one of these. `compare` asks about each transcript, and a long one is slow to read by lines.
_CLUES = (*KERNEL_COLUMNS, "==prof==", "==warning==", "==error==", ", stream ", "invocation", "metric name", "--- ")


def read_ncu(text: str) -> ProfilePage | None:
    """None where the text is not ncu's. Raises UsageError for a row that is cut short or a number in doubt."""
    if not any(map(text.lower().__contains__, _CLUES)):
        return None
    lines = re.split(r"\r\n?|\n", strip_colour(text))
    messages = [match.groups() for line in lines if (match := _MESSAGE.search(line))]
    tabulated = read_csv(lines)
    printed = (tabulated or []) + read_text(lines)
    if tabulated is None and not printed and not messages:
        return None
    style = NumberStyle(metric.value for launch in printed for metric in launch.metrics)
    launches = [_interpret(launch, style) for launch in printed]
    return ProfilePage(
        launches=launches,
        passed_over=_available_kernels(lines),
        errors=list(dict.fromkeys(message.strip() for level, message in messages if level == "ERROR")),
        warnings=list(dict.fromkeys(message.strip() for level, message in messages if level == "WARNING")),
        notes=style.doubts[:1],
    )


def _available_kernels(lines: list[str]) -> list[str]:
    listing = dropwhile(lambda line: line != "Available Kernels:", lines)
    return [match[1] for line in listing if (match := re.fullmatch(r"\d+\. (.+)", line))]


def _interpret(printed: PrintedLaunch, style: NumberStyle) -> ProfiledLaunch:
    launch = ProfiledLaunch(name=printed.name, grid=printed.grid, block=printed.block, advice=printed.advice)
    for metric in printed.metrics:
        launch.add(metric.name, style.read(metric), metric.section)
    return launch
