"""ncu's text pages, from the 2019 layout on."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from harness.errors import UsageError
from harness.readers.ncu_values import PrintedLaunch, PrintedMetric
from harness.text import lazy_regex

_SIZE = r"\(\d+, ?\d+, ?\d+\)"
_LAUNCH = lazy_regex(
    r"(?>(?P<name>\S.*?)"
    rf"(?: (?P<grid>{_SIZE})x(?P<block>{_SIZE})|, \d{{4}}-\w+-\d+ [\d:]+|, Block Size \d+, Grid Size \d+)?"
    r", (?:(?P<context>Context \d)|Device \d+, (?:CC [\d.]+, )?(?:Invocations \d+|\d+ invocations?)))"
    r"(?(context).*, Stream \d).*"
)
_RULER = lazy_regex(r"-{3,}(?: +-{3,}){2,}")
_ADVICE = lazy_regex(r"(?:OPT|INF|WRN|ERR) {2,}(.*)")
_FIELD_GAP = lazy_regex(r"\s{2,}|\t")
_OLD_NAME_WIDTH = 70
_UNNAMED = "(unnamed kernel)"


def read_text(lines: Sequence[str]) -> list[PrintedLaunch]:
    page = _Page()
    for line in lines:
        page.take(line.rstrip())
    if lines and page.was_cut_in(lines[-1].rstrip()):
        raise UsageError(f"line {len(lines)} is cut short", "save the profile again")
    return [launch for launch in page.launches if launch.metrics or launch.advice]


class _Page:
    def __init__(self) -> None:
        self.launches: list[PrintedLaunch] = []
        self._section = ""
        # Where each column of the table being read ends; empty outside a table.
        self._edges: list[int] = []
        self._rows = 0
        self._expecting_table = False
        self._advising = False

    def take(self, line: str) -> None:
        text = line.strip()
        if not text:
            self._advising = False
        elif _RULER.fullmatch(text):
            self._take_ruler(line)
        elif re.match(r"==\w+==", text):
            return
        elif launch := ("Stream " in text or "nvocation" in text) and _LAUNCH.fullmatch(text):
            self.launches.append(
                PrintedLaunch(name=launch["name"], grid=launch["grid"] or "", block=launch["block"] or "")
            )
            self._open_section("")
        elif text.startswith("Section: "):
            self._open_section(text.removeprefix("Section: "))
        elif text.startswith("Metric Name "):
            self._take_header(text)
        elif self._edges:
            self._take_row(line)
        elif self.launches:
            self._take_advice(text)

    def was_cut_in(self, last_line: str) -> bool:
        """Values are flush right, so a last row that stops early has lost digits."""
        return bool(self._edges) and 0 < len(last_line) < self._edges[-1] and "---" not in last_line

    def _open_section(self, title: str) -> None:
        self._section, self._edges, self._expecting_table, self._advising = title, [], True, False

    def _take_header(self, text: str) -> None:
        self._expecting_table = "Metric Unit" in text
        # A table pasted without its kernel's line is known by this header alone.
        if self._expecting_table and not self.launches:
            self.launches.append(PrintedLaunch(name=_UNNAMED))

    def _take_ruler(self, line: str) -> None:
        """Rulers stand above a table, under its header, and below it. Other tables are the program's or a rule's."""
        if self._edges and self._rows:
            self._edges, self._expecting_table = [], False
        elif self._expecting_table and self.launches:
            self._edges, self._rows = [dashes.end() for dashes in re.finditer("-+", line)], 0

    def _take_row(self, line: str) -> None:
        whole = len(line) > self._edges[-2] or len(line) == self._edges[1]
        if whole and all(line[edge : edge + 1] in ("", " ") for edge in self._edges):
            cells = [line[start:end].strip() for start, end in pairwise([0, *self._edges])]
        else:
            # The row was re-indented, or a wide separator pushed it out of line.
            cells = _FIELD_GAP.split(line.strip())
        if len(cells) < 2:
            self._continue_name(cells[0])
            return
        # A summary has a minimum and a maximum before the average.
        name, unit, value = cells[0], cells[1] if len(cells) >= len(self._edges) else "", cells[-1]
        self._rows += 1
        if name:
            self.launches[-1].metrics.append(PrintedMetric(name, unit, value, self._section))

    def _continue_name(self, text: str) -> None:
        """Older releases wrap a name that is too long for its column."""
        metrics = self.launches[-1].metrics if self._rows else []
        if metrics and len(metrics[-1].name) == _OLD_NAME_WIDTH and re.fullmatch(r"[\w.]+", text):
            metrics[-1] = replace(metrics[-1], name=metrics[-1].name + text)

    def _take_advice(self, text: str) -> None:
        advice = self.launches[-1].advice
        if opening := _ADVICE.fullmatch(text):
            advice.append(opening[1])
            self._advising, self._expecting_table = True, False
        elif text.startswith("-----"):
            self._advising = False
        elif self._advising:
            advice[-1] += f" {text}"
