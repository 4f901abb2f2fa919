"""ncu's CSV pages: details (a row a metric), raw (a column a metric), and summaries of either."""

import re
from collections.abc import Sequence

from harness.errors import UsageError
from harness.readers.ncu_values import PrintedLaunch, PrintedMetric
from harness.text import lazy_regex, split_csv_line

_DELIMITERS = ",;\t"
# The last two are the GUI's.
KERNEL_COLUMNS = ("kernel name", "demangled name", "function name")
_VALUE_COLUMNS = ("metric value", "average")
_LAUNCH_COLUMNS = ("id", "process id", "grid size", "block size", "device")
_METRIC_COLUMN = lazy_regex(
    r"(?P<name>(?>\S*?__)\S+|(?:memory|thread|inst|branch)_\w+)(?: \[(?P<unit>[^\]]*)\])?(?: \{\d+\})?"
)


def read_csv(lines: Sequence[str]) -> list[PrintedLaunch] | None:
    """The launches of every table among the lines; None where there is no table."""
    tables: list[_Table] = []
    for number, line in enumerate(lines, 1):
        if table := _Table.headed_by(line):
            tables.append(table)
        elif tables:
            tables[-1].take(line, number)
    return [launch for table in tables for launch in table.launches] if tables else None


class _Table:
    def __init__(self, header: list[str], delimiter: str) -> None:
        self.launches: list[PrintedLaunch] = []
        self._delimiter = delimiter
        self._columns = [cell.lower() for cell in header]
        self._kernel = self._first_of(KERNEL_COLUMNS)
        self._value = self._first_of(_VALUE_COLUMNS) if "metric name" in self._columns else ""
        matches = {index: _METRIC_COLUMN.fullmatch(cell) for index, cell in enumerate(header)}
        self._metrics = {index: match["name"] for index, match in matches.items() if match}
        self._units = {index: match["unit"] or "" for index, match in matches.items() if match}
        self._by_identity: dict[tuple[str, ...], PrintedLaunch] = {}
        self._taken: dict[tuple[str, ...], set[tuple[str, str]]] = {}

    @classmethod
    def headed_by(cls, line: str) -> "_Table | None":
        lowered = line.lower()
        if not any(name in lowered for name in KERNEL_COLUMNS):
            return None
        # A program that prints no final newline leaves its last words in front of the header.
        line = line[max(line.find('"ID","Process ID"'), 0) :].lstrip("\ufeff")
        tables = (cls(split_csv_line(line, delimiter), delimiter) for delimiter in _DELIMITERS)
        return next((table for table in tables if table._kernel and (table._value or table._metrics)), None)

    def _first_of(self, names: Sequence[str]) -> str:
        return next((name for name in names if name in self._columns), "")

    def take(self, line: str, number: int) -> None:
        """Add a row; any other line is the program's output or a message from ncu."""
        cells = split_csv_line(line, self._delimiter)
        row = dict(zip(self._columns, cells, strict=False))
        needed = self._columns.index(self._value) if self._value else max(self._metrics)
        if not row.get(self._kernel):
            if len(cells) > needed and not self.launches:
                self._units = {index: cells[index] or unit for index, unit in self._units.items()}
        elif self._is_row(row, complete=len(cells) > needed):
            if len(cells) <= needed or line.count('"') % 2:
                raise UsageError(f"line {number} is cut short", "save the profile again")
            if self._value:
                self._take_details(row)
            else:
                raw = (PrintedMetric(name, self._units[index], cells[index]) for index, name in self._metrics.items())
                self._start_launch(row).metrics.extend(raw)

    def _is_row(self, row: dict[str, str], *, complete: bool) -> bool:
        numbered = [row[column] for column in ("id", "process id") if column in row]
        if not all(re.fullmatch(r"\d[\d.,\s]*", cell) for cell in numbered):
            return False
        # Without these checks a program's own CSV, printed between two tables, could pass for a row.
        return not re.fullmatch(r"[-+.\deE]+", row[self._kernel]) and (complete or bool(numbered))

    def _start_launch(self, row: dict[str, str]) -> PrintedLaunch:
        launch = PrintedLaunch(name=row[self._kernel], grid=row.get("grid size", ""), block=row.get("block size", ""))
        self.launches.append(launch)
        return launch

    def _take_details(self, row: dict[str, str]) -> None:
        identity = tuple(row.get(column, "") for column in (self._kernel, *_LAUNCH_COLUMNS))
        name, section = row.get("metric name", ""), row.get("section name", "")
        launch = self._by_identity.get(identity)
        # Where the ID column was cut out, only a metric that comes again tells of the next launch.
        if launch is None or ("id" not in row and (name, section) in self._taken[identity]):
            launch = self._by_identity[identity] = self._start_launch(row)
            self._taken[identity] = set()
        if name:
            self._taken[identity].add((name, section))
            launch.metrics.append(PrintedMetric(name, row.get("metric unit", ""), row[self._value], section))
        elif description := row.get("rule description"):
            launch.advice.append(description)
