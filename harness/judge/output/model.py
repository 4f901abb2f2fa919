"""The model of a program's output that is learned from its recorded runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby

from harness.judge.output.labels import Context, contexts, headings
from harness.judge.output.layout import Layout
from harness.judge.output.pools import FEW_DIGITS, pool
from harness.judge.output.rankings import Rankings
from harness.judge.output.regions import Regions, words_in
from harness.judge.output.rows import Excerpt, Row, Slot, picks, row_reader, share_choices
from harness.judge.output.series import ENOUGH_RUNS, Series, SeriesKind, Surroundings, classify, override
from harness.judge.output.vocabulary import TIMED, may_be_timed
from harness.model.settings import CompareSettings
from harness.readers.units import Dimension

_NEARBY_LINES = 3


class Model:
    """Lines are classified when first asked for: a long steady transcript needs few of them."""

    def __init__(self, samples: Sequence[Excerpt], settings: CompareSettings, left_out: Mapping[int, int]) -> None:
        self.settings, self.left_out = settings, left_out
        self._rows_of = row_reader(settings)
        printed = [self._rows_of(sample) for sample in samples]
        self.regions = Regions(printed)
        blanked = list(map(self.regions.blanked, printed))
        self._rankings = Rankings(blanked[0])
        self.runs = list(map(self._rankings.in_recorded_order, blanked))
        self.layout = Layout(self.runs, settings)
        self.slots = [Slot(rows) for rows in zip(*map(self.layout.arrange, self.runs), strict=True)]
        share_choices(self.slots)
        self._series: dict[int, list[Series]] = {}

    def read(self, run: Excerpt) -> list[Row]:
        return self._rankings.in_recorded_order(self.regions.blanked(self._rows_of(run)))

    def series(self, position: int) -> list[Series]:
        """The compared fields of the slot at this position."""
        found = self._classified(position)
        for members in self._unsettled:
            pool(members)
        self._unsettled.clear()
        for series in found:
            if series.kind is SeriesKind.FACT and not series.declared:
                series.kind = self._kind_of_its_column(position, series)
        return found

    def irregular_rows(self, run: Sequence[Row]) -> Iterator[Row]:
        return (row for row in run if row.line.shape in self.layout.irregular)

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
        return len(self.runs) >= ENOUGH_RUNS and all(slot.steady for slot in self.slots)

    def _classified(self, position: int) -> list[Series]:
        if position not in self._series:
            slot = self.slots[position]
            nearby = range(position - _NEARBY_LINES, position + _NEARBY_LINES + 1)
            found = self._contexts(position)
            line_timed = any(each.unit and each.unit.dimension in (Dimension.TIME, Dimension.RATE) for each in found)
            around = Surroundings(self.timed, self._deterministic, not self._times.isdisjoint(nearby), line_timed)
            columns = slot.columns([row.line for row in slot.rows])
            held = slot.held(slot.row.line)
            line = [Series(index, fields, found[index]) for index, fields in zip(held, columns, strict=True)]
            for series in line:
                series.kind = classify(series, around)
                place, settings = (slot.row.line.text, series.fields[0]), self.settings
                is_fact, is_measurement = picks(settings.facts, *place), picks(settings.measurements, *place)
                override(series, is_fact, is_measurement, tolerance=settings.tolerance)
            self._series[position] = line
        return self._series[position]

    @cached_property
    def _unsettled(self) -> list[list[Series]]:
        """The columns of lines that read alike, and then the lists of numbers in neighbouring lines."""
        varying = {slot.row.line.shape for slot in self.slots if not slot.steady}
        columns: defaultdict[Hashable, list[Series]] = defaultdict(list)
        lists: list[list[Series]] = []
        for shape, stretch in groupby(range(len(self.slots)), lambda position: self.slots[position].row.line.shape):
            if shape in varying:
                positions = list(stretch)
                rows = [self._classified(position) for position in positions]
                # Lines of bare numbers read alike wherever they are, so only neighbours count.
                place = shape if words_in(shape) else positions[0]
                for series in (series for row in rows for series in row):
                    columns[place, series.index].append(series)
                lists += _lists(rows)
        return [*columns.values(), *lists]

    def _column(self, position: int, series: Series) -> Hashable:
        """A key that is equal for the numbers that one print statement gives in successive lines."""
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
    def _noisy_columns(self) -> dict[Hashable, SeriesKind]:
        noisy: dict[Hashable, SeriesKind] = {}
        for column, members in self._columns.items():
            kinds = [series.kind for series in members if not series.steady]
            if len(kinds) >= max(2, len(members) / 2) and kinds[0] in (SeriesKind.MEASUREMENT, SeriesKind.RANDOM):
                noisy[column] = kinds[0]
        return noisy

    def _kind_of_its_column(self, position: int, series: Series) -> SeriesKind:
        """A short fraction on a noisy line, in a column that varies elsewhere, was steady by chance."""
        field = series.fields[0]
        if self.slots[position].steady or not series.numeric or field.whole or field.significant_digits > FEW_DIGITS:
            return SeriesKind.FACT
        return self._noisy_columns.get(self._column(position, series), SeriesKind.FACT)


def _lists(rows: Sequence[Sequence[Series]]) -> Iterator[list[Series]]:
    """The numbers that no words separate, except any column that is steady beyond chance, such as an index."""
    moving = {series.index for row in rows for series in row if not series.steady}
    values = {field.text for row in rows for series in row for field in series.fields}
    by_chance = len(rows) < ENOUGH_RUNS or len(values) ** min(len(rows), 20) < 2000
    found = defaultdict(list)
    for row in rows:
        opening = 0
        for series in row:
            if words_in(series.context.label.strip()):
                opening = series.index
            if series.index in moving or by_chance:
                found[opening, series.unit, series.fields[0].whole].append(series)
    return (members for members in found.values() if len({series.index for series in members}) > 2)
