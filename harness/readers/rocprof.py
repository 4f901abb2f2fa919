"""The CSV files of rocprofv3 and of the older rocprof: kernel traces, counters, statistics and API traces."""

import csv
import io
import math
from collections.abc import Iterator

from harness.errors import UsageError
from harness.readers.device_symbols import readable_name
from harness.readers.profile_page import MetricValue, ProfiledLaunch, ProfilePage
from harness.text import lazy_regex, shorten

CALLS = "Calls"
DURATION = "Duration"

# rocprofv3's names, and each release's headings in lower case, as all headings are compared.
_RESOURCES = {
    "VGPR_Count": ("vgpr_count", "arch_vgpr", "vgpr"),
    "Accum_VGPR_Count": ("accum_vgpr_count", "accum_vgpr"),
    "SGPR_Count": ("sgpr_count", "sgpr"),
    "LDS_Block_Size": ("lds_block_size", "group_segment_size", "lds_per_workgroup", "lds"),
    "Scratch_Size": ("scratch_size", "private_segment_size", "scratch_per_workitem", "scr"),
}
_NAMES = ("kernel_name", "kernelname")
_STARTS, _ENDS = ("start_timestamp", "beginns"), ("end_timestamp", "endns")
# Every other column of a dispatch is a counter.
_NOT_COUNTERS = lazy_regex(
    r".*[-_](?:id|index|timestamp)|(?:grid|workgroup|wave)_size(?:_[xyz])?|(?:dispatch|begin|end|complete|duration)ns"
    r"|counter_(?:name|value)|kernel_?name|index|kind|guid|[pt]id|grd|wgr|fbar|sig|obj|"
)
_UNITS = (
    (lazy_regex(r"FETCH_SIZE|WRITE_SIZE|FetchSize|WriteSize"), "byte", 1024),
    (lazy_regex(r"LDS_Block_Size|Scratch_Size"), "byte", 1),
    (lazy_regex(r"[A-Za-z]+Ns|StdDev"), "ns", 1),
    (lazy_regex(r"[A-Za-z\d]+(?:Busy|Stalled|Percent|Utilization|CacheHit|BankConflict|ByLDS)|Percentage"), "%", 1),
)
_DESCRIPTOR = lazy_regex(r"(?: \[clone \.kd\]| \(\.kd\)|\.kd)$")
# The digits of a 64-bit counter.
_LONGEST_WHOLE = 20
_REMEDY = "give the whole file as rocprof wrote it"


class _Row:
    def __init__(self, headings: list[str], cells: list[str], line: int) -> None:
        if len(cells) != len(headings):
            raise UsageError(f"line {line} has {len(cells)} fields under {len(headings)} headings", _REMEDY)
        self.headings = headings
        self._cells = {heading.lower(): cell.strip() for heading, cell in zip(headings, cells, strict=True)}
        self._line = line

    def text(self, *headings: str) -> str | None:
        return next((self._cells[heading] for heading in headings if heading in self._cells), None)

    def number(self, *headings: str) -> float | None:
        """Whole numbers stay exact: a timestamp has more digits than a float."""
        if not (text := self.text(*headings)):
            return None
        try:
            return int(text) if text.isdecimal() and len(text) <= _LONGEST_WHOLE else float(text)
        except ValueError:
            raise UsageError(f"line {self._line} has {shorten(text)!r} in place of a number", _REMEDY) from None

    @property
    def duration(self) -> float | None:
        start, end = self.number(*_STARTS), self.number(*_ENDS)
        return end - start if start and end and end >= start else None


def read_rocprof(text: str) -> ProfilePage | None:
    """None where the text is not rocprof's. Raises UsageError for a row that is cut short or has a bad number."""
    text = text.lstrip()
    heading_line = text[:65536].partition("\n")[0]
    headings = [heading.strip().strip('"') for heading in heading_line.split(",")]
    known = {heading.lower() for heading in headings}
    if known.intersection(_NAMES) and known & {"grd", "workgroup_size", "workgroup_size_x"}:
        interpret = _dispatches
    elif known >= {"name", "calls", "totaldurationns", "averagens"}:
        interpret = _statistics
    elif known >= {"domain", "function", "start_timestamp", "end_timestamp"}:
        interpret = _calls
    else:
        return None
    table = csv.reader(io.StringIO(text, newline=""), strict=True)
    try:
        next(table)
        rows = [_Row(headings, cells, table.line_num) for cells in table if any(map(str.strip, cells))]
    except csv.Error as error:
        raise UsageError(f"line {table.line_num} cannot be read: {error}", _REMEDY) from error
    return ProfilePage(launches=list(interpret(rows)))


def _dispatches(rows: list[_Row]) -> Iterator[ProfiledLaunch]:
    """In the order of launching. rocprofv3 gives each counter of a dispatch a row; the older tool, a column."""
    groups: dict[tuple[float, object, object], list[_Row]] = {}
    for position, row in enumerate(rows):
        order = row.number("dispatch_id", "index", "correlation_id")
        identity = row.text("process_id") if row.text("counter_name") else position
        groups.setdefault((position if order is None else order, row.text(*_NAMES), identity), []).append(row)
    for key in sorted(groups, key=lambda key: key[0]):
        yield _dispatch(groups[key])


def _dispatch(rows: list[_Row]) -> ProfiledLaunch:
    first = rows[0]
    grid, block = _sizes(first)
    launch = ProfiledLaunch(name=_kernel_name(first.text(*_NAMES) or ""), grid=grid, block=block)
    if (duration := first.duration) is not None:
        launch.add(DURATION, MetricValue(duration, "ns"))
    for name, spellings in _RESOURCES.items():
        if first.text(*spellings):
            launch.add(name, _reading(name, first.number(*spellings)))
    for heading in first.headings:
        column = heading.lower()
        if not (_NOT_COUNTERS.fullmatch(column) or any(column in spellings for spellings in _RESOURCES.values())):
            launch.add(heading, _reading(heading, first.number(column)))
    # A counter that has an instance in each part of the chip may have a row for each.
    instances: dict[str, list[float | None]] = {}
    for row in rows:
        if counter := row.text("counter_name"):
            instances.setdefault(counter, []).append(row.number("counter_value"))
    for counter, values in instances.items():
        launch.add(counter, _reading(counter, None if None in values else sum(filter(None, values))))
    return launch


def _sizes(row: _Row) -> tuple[str, str]:
    """AMD counts a grid in threads, and here it is in blocks. Files of counters give only the totals."""
    threads = [row.number(f"grid_size_{axis}") for axis in "xyz"]
    block = [row.number(f"workgroup_size_{axis}") for axis in "xyz"]
    if not all(block):
        threads, block = [row.number("grid_size", "grd")], [row.number("workgroup_size", "wgr")]
    pairs = [(whole, part) for whole, part in zip(threads, block, strict=True) if whole and part]
    if len(pairs) < len(block) or not all(math.isfinite(whole / part) and math.isfinite(part) for whole, part in pairs):
        return "", ""
    return (
        f"({', '.join(str(math.ceil(whole / part)) for whole, part in pairs)})",
        f"({', '.join(str(int(part)) for _, part in pairs)})",
    )


def _statistics(rows: list[_Row]) -> Iterator[ProfiledLaunch]:
    """One entry for each kernel or API function."""
    for row in rows:
        columns = (heading for heading in row.headings if heading.lower() != "name")
        readings = {heading: _reading(heading, row.number(heading.lower())) for heading in columns}
        yield ProfiledLaunch(name=_kernel_name(row.text("name") or ""), readings=readings)


def _calls(rows: list[_Row]) -> Iterator[ProfiledLaunch]:
    """An API trace, summed up as rocprof's own statistics would be."""
    durations: dict[str, list[float]] = {}
    for row in rows:
        durations.setdefault(row.text("function") or "", []).append(row.duration or 0)
    for function, times in durations.items():
        values = {CALLS: len(times), "TotalDurationNs": sum(times), "AverageNs": sum(times) / len(times)}
        yield ProfiledLaunch(name=function, readings={name: _reading(name, value) for name, value in values.items()})


def _reading(name: str, value: float | None) -> MetricValue:
    unit, scale = next(((unit, scale) for names, unit, scale in _UNITS if names.fullmatch(name)), ("", 1))
    return MetricValue(None if value is None else value * scale, unit)


def _kernel_name(printed: str) -> str:
    """A dispatch names the kernel's descriptor, which some releases leave mangled."""
    name = _DESCRIPTOR.sub("", printed)
    return readable_name(name) if name.startswith("_Z") else name
