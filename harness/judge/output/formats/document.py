"""A program's output as named results, and the lines that are left as plain text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct, field

from harness.judge.output.fields import Field, names_data, parse_line, show_shape
from harness.judge.output.labels import combined
from harness.readers.units import Unit
from harness.text import strip_colour


class Role(Enum):
    # Its label, its unit and the recorded runs decide, as they do in plain text.
    VALUE = auto()
    # The format says that it is a time or a rate.
    TIMING = auto()
    # A benchmark's own counter, which may be a rate though it has no unit.
    COUNTER = auto()
    # How many tests passed, where they are not named.
    PASSES = auto()


class Item(Struct, frozen=True):
    """One value. `field` lies in the line at position `line`."""

    line: int
    field: Field
    role: Role = Role.VALUE


class Result(Struct):
    """A benchmark, a test or a record. `output` has the positions of the lines that a test printed."""

    items: dict[str, Item] = field(default_factory=dict)
    output: list[int] = field(default_factory=list)
    # It is a benchmark or a test, so adding another one does not count as a change.
    addable: bool = False

    def put(
        self, label: str, line: int, start: int, text: str, unit: Unit | None = None, role: Role = Role.VALUE
    ) -> None:
        """Add the text that stands at `start`. Numbers among words become items of their own."""
        parsed = parse_line(text)
        alone = len(parsed.fields) == 1 and " " not in parsed.shape
        if not alone:
            self.items[label] = Item(line, Field(start, start, show_shape(parsed.shape.split(" "))))
        for number, each in enumerate(parsed.fields, 1):
            placed = each._replace(start=start + each.start, end=start + each.end)
            if each.incidental == "address" and names_data(label):
                placed = placed._replace(incidental="")
            if alone:
                self.items[label] = Item(line, placed._replace(unit=combined(each.unit, unit)), role)
            else:
                self.items[f"{label} #{number}"] = Item(line, placed)


class Document:
    """A reader blanks the `lines` that it takes, so that several formats can share one output."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.original = lines
        self.formats: set[str] = set()
        self.results: dict[str, Result] = {}
        self.failures: list[str] = []
        # Values that may be verdicts: the line of each, `key: value` in plain words, and how to show it.
        self.statements: list[tuple[int, str, str]] = []
        # Headings that are left as text, and whose words do not report a failure.
        self.headings: set[int] = set()
        # Where a line's own text ends, if a format's mark follows it.
        self.cut: dict[int, int] = {}
        self.skipped: list[str] = []
        self.warnings: list[str] = []
        self._named: defaultdict[str, int] = defaultdict(int)

    @cached_property
    def printed(self) -> list[str]:
        """Positions are those in these lines, which have no colour."""
        return list(map(strip_colour, self.original))

    @cached_property
    def lines(self) -> list[str]:
        return list(map(str.rstrip, self.printed))

    def add(self, name: str, *, addable: bool = True) -> Result:
        """A name that comes again is numbered."""
        self._named[name] += 1
        result = Result(addable=addable)
        self.results[name if self._named[name] == 1 else f"{name} #{self._named[name]}"] = result
        return result

    def add_test(self, name: str, outcome: str, line: int) -> Result:
        result = self.add(name)
        result.items["outcome"] = Item(line, Field(0, 0, outcome))
        if outcome == "skipped":
            self.skipped.append(name)
        return result

    def add_totals(self, name: str, line: int, passed: int, skipped: int) -> None:
        """For a run that does not name its tests."""
        items = self.add(name, addable=False).items
        items["passed"] = Item(line, Field(0, 0, str(passed), passed, 1), Role.PASSES)
        items["skipped"] = Item(line, Field(0, 0, str(skipped), skipped, 1))
        if skipped:
            self.skipped.append(f"{skipped:,} of {name}")

    def take(self, positions: Iterable[int]) -> None:
        for position in positions:
            self.lines[position] = ""
