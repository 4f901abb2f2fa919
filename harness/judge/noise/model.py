"""All that the recorded runs teach about a program's output."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from harness.judge.noise.layout import Layout
from harness.judge.noise.rows import Row, RowReader, Slot, picks
from harness.judge.noise.series import TELLING_RUNS, Kind, Series, Surroundings, classify
from harness.judge.noise.vocabulary import TIMED, may_be_timed
from harness.model.settings import CompareSettings
from harness.readers.labels import Context, contexts, headings
from harness.readers.transcript import Field
from harness.readers.units import Dimension

# A number with no more digits than this can repeat by chance.
_FEW_DIGITS = 4
_NEARBY_LINES = 3


class Model:
    """Lines are classified when first asked for: a long steady transcript needs few of them."""

    def __init__(self, samples: Sequence[Sequence[str]], settings: CompareSettings) -> None:
        self.settings = settings
        self.reader = RowReader(settings)
        self.runs = [self.reader.read(sample) for sample in samples]
        self.layout = Layout(self.runs, settings)
        self.slots = [Slot(rows) for rows in zip(*map(self.layout.arrange, self.runs), strict=True)]
        self._series: dict[int, list[Series]] = {}

    def series(self, position: int) -> list[Series]:
        """The held fields of the slot at this position."""
        found = self._classified(position)
        for series in found:
            if series.kind is Kind.FACT and not picks(self.settings.facts, *self._place(position, series)):
                series.kind = self._kind_of_its_column(position, series)
        return found

    def irregular_rows(self, run: Sequence[Row]) -> Iterator[Row]:
        return (row for row in run if row.line.shape in self.layout.irregular)

    def _place(self, position: int, series: Series) -> tuple[str, Field]:
        return self.slots[position].row.line.text, series.fields[0]

    @cached_property
    def _headings(self) -> list[str]:
        return headings([slot.row.line for slot in self.slots])

    def _contexts(self, position: int) -> list[Context]:
        return contexts(self.slots[position].row.line, self._headings[position])

    def _has(self, position: int, dimensions: Sequence[Dimension]) -> bool:
        line = self.slots[position].row.line
        if not line.fields or not may_be_timed(f"{self._headings[position]}\n{line.text}"):
            return False
        return any(context.unit and context.unit.dimension in dimensions for context in self._contexts(position))

    @cached_property
    def _times(self) -> set[int]:
        return {position for position in range(len(self.slots)) if self._has(position, [Dimension.TIME])}

    @cached_property
    def timed(self) -> bool:
        return bool(self._times) or any(self._has(position, TIMED) for position in range(len(self.slots)))

    @cached_property
    def _deterministic(self) -> bool:
        return len(self.runs) >= TELLING_RUNS and all(slot.steady for slot in self.slots)

    def _classified(self, position: int) -> list[Series]:
        if position not in self._series:
            slot = self.slots[position]
            nearby = range(position - _NEARBY_LINES, position + _NEARBY_LINES + 1)
            around = Surroundings(self.timed, self._deterministic, not self._times.isdisjoint(nearby))
            found = self._contexts(position)
            columns = slot.columns([row.line for row in slot.rows])
            held = slot.held(slot.row.line)
            line = [Series(index, fields, found[index]) for index, fields in zip(held, columns, strict=True)]
            for series in line:
                series.kind = self._overridden(position, series, classify(series, around))
            self._series[position] = line
        return self._series[position]

    def _overridden(self, position: int, series: Series, kind: Kind) -> Kind:
        place = self._place(position, series)
        if picks(self.settings.facts, *place):
            kind = Kind.FACT
        elif series.numeric and picks(self.settings.measurements, *place):
            return Kind.MEASUREMENT
        if self.settings.tolerance is None or not series.numeric or kind not in (Kind.FACT, Kind.RANDOM):
            return kind
        least, most = min(series.samples), max(series.samples)
        within = most - least <= max(-least, most) * self.settings.tolerance
        is_count = series.steady and series.fields[0].whole
        return Kind.WOBBLE if within and not is_count else kind

    def _column(self, position: int, series: Series) -> Hashable:
        """Alike for the numbers that one statement prints, line after line."""
        line = self.slots[position].row.line
        last_word = series.context.label.split()[-1:] if series.index else []
        return self._headings[position], len(line.fields), series.index, series.unit, *last_word

    @cached_property
    def _columns(self) -> dict[Hashable, list[Series]]:
        """The numbers of the lines that vary, by column."""
        columns = defaultdict(list)
        for position, slot in enumerate(self.slots):
            for series in () if slot.steady else self._classified(position):
                columns[self._column(position, series)].append(series)
        return columns

    @cached_property
    def _noisy_columns(self) -> dict[Hashable, Kind]:
        noisy: dict[Hashable, Kind] = {}
        for column, members in self._columns.items():
            kinds = [series.kind for series in members if not series.steady]
            if len(kinds) >= max(2, len(members) / 2) and kinds[0] in (Kind.MEASUREMENT, Kind.RANDOM):
                noisy[column] = kinds[0]
        return noisy

    def _kind_of_its_column(self, position: int, series: Series) -> Kind:
        """A short fraction on a noisy line, in a column that varies elsewhere, was steady by chance."""
        field = series.fields[0]
        if self.slots[position].steady or not series.numeric or field.whole or field.significant_digits > _FEW_DIGITS:
            return Kind.FACT
        return self._noisy_columns.get(self._column(position, series), Kind.FACT)
