"""Hold what the candidate runs printed for one number, or for a line such as `Fastest: tiled`, to what was recorded."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from harness.judge.bands import CONFIRMING_RUNS
from harness.judge.output.fields import Field, ParsedLine
from harness.judge.output.model import Model
from harness.judge.output.rows import Slot, contrast, extents, masked
from harness.judge.output.series import ENOUGH_RUNS, Series, SeriesKind, is_number
from harness.judge.output.vocabulary import TIMED, sounds_like_discrepancy
from harness.model.numbers import Difference, Severity
from harness.model.settings import CompareSettings
from harness.readers.units import Dimension
from harness.text import lazy_regex

Place = TypeVar("Place")

# Rounding errors of random inputs span two orders of magnitude; a wrong result is beyond that.
DIVERGED_FACTOR = 1000
_ANNOUNCES_A_WINNER = lazy_regex(
    r"(?i)\b(?:faster|slower|fastest|slowest|winner|(?:best|optimal|optimum)(?: \w+)?[ _]"
    r"(?:block|config|kernel|method|tile|strategy|variant|version|implementation|algorithm|thread|stream|chunk|perf))"
)
_WORD = lazy_regex(r"[^\W_]+")


def faults(series: Series, fields: Sequence[Field], settings: CompareSettings) -> list[Hashable]:
    """For each run, None where its field is acceptable. Runs that are wrong in the same way get equal items."""
    recorded = series.fields[0]
    if series.kind is SeriesKind.FACT:
        return [None if field.spelling == recorded.spelling else field.spelling for field in fields]
    if series.kind is SeriesKind.INCIDENTAL:
        # A random seed may look like a clock's value by chance.
        always = all(field.incidental and not field.text.isdigit() for field in series.fields)
        return ["lost" if always and not field.incidental else None for field in fields]
    is_identifier = series.kind is SeriesKind.RANDOM and all(field.whole for field in series.fields)
    if not series.numeric or (is_identifier and not all(map(is_number, fields))):
        return [None] * len(fields)
    if not all(map(is_number, fields)):
        return [None if is_number(field) else "no number" for field in fields]
    values = [series.value_of(field) for field in fields]
    if series.kind is SeriesKind.ROUNDING:
        band = series.tolerated(settings.tolerance)
        return [None if band.holds(value) else "beyond tolerance" for value in values]
    blown_up = _diverged(series, values)
    if any(blown_up):
        return ["blown up" if each else None for each in blown_up]
    return _vanished(series, values)


def _diverged(series: Series, values: Sequence[float]) -> list[bool]:
    """One run is enough, and no label is needed: a random result does not leave its range a thousandfold."""
    is_discrepancy = sounds_like_discrepancy(series.context)
    # A whole number that varies may be a seed or a process id, and a time may be a stall.
    plain = series.kind is SeriesKind.RANDOM and not all(field.whole for field in series.fields)
    if not plain and not (is_discrepancy and series.dimension not in TIMED):
        return []
    largest = max(map(abs, series.samples))
    if series.pool and not (is_discrepancy and largest):
        largest = series.pool.largest
    return [abs(value) > max(largest, series.step) * DIVERGED_FACTOR for value in values]


def flat_pools(seen: Iterable[tuple[Place, Series, Sequence[Field]]]) -> list[Place]:
    """The first place of each list or column of random numbers that some run filled with a single value."""
    members = defaultdict(list)
    for place, series, fields in seen:
        if series.pool and not series.pool.may_be_flat and not sounds_like_discrepancy(series.context):
            members[id(series.pool)].append((place, fields))
    return [
        found[0][0]
        for found in members.values()
        if len(found) > 2
        and any(len({field.value for field in run}) == 1 for run in zip(*(each for _, each in found), strict=True))
    ]


def _vanished(series: Series, values: Sequence[float]) -> list[Hashable]:
    """Zero where a real value stood, unless rounding or luck explains it."""
    is_time = series.dimension is Dimension.TIME
    zeros = [value <= 0 if is_time else value == 0 for value in values]
    smallest = min(series.samples if is_time else map(abs, series.samples))
    if not any(zeros) or smallest <= 0 or (series.pool and series.pool.has_zero):
        return [None] * len(values)
    chance = min(1.0, series.step / smallest) ** sum(zeros)
    if series.kind is SeriesKind.SPREAD or sounds_like_discrepancy(series.context):
        suspect = all(zeros) and len(zeros) >= ENOUGH_RUNS and chance < 0.001
    elif series.kind is SeriesKind.RANDOM:
        suspect = chance < 0.001
    else:
        # A run is seldom much faster than usual, but often much slower, which makes a rate small.
        suspect = chance < (0.3 if is_time else 0.05)
    return ["zero" if suspect and zero else None for zero in zeros]


def names_a_winner(text: str) -> bool:
    return bool(_ANNOUNCES_A_WINNER.search(text))


class WinnerLines:
    def __init__(self, model: Model) -> None:
        self._model = model

    def explains(self, slot: Slot, lines: Sequence[ParsedLine]) -> bool:
        """Some of these lines name another of the things that were timed, and none differs in any other way."""
        text = slot.row.line.text
        if slot.words_vary or not names_a_winner(text) or extents(self._model.settings.facts, text):
            return False
        recorded = _words(slot.row.line)
        rivals = [words for words in map(_words, lines) if words != recorded]
        return (
            bool(rivals)
            and self._model.timed
            and all(set(words) ^ set(recorded) <= self._timed_words for words in rivals)
            and all(slot.accepts(line) for line in lines if _words(line) == recorded)
        )

    @staticmethod
    def move(slot: Slot, lines: Sequence[ParsedLine]) -> Difference | None:
        rivals = [line for line in lines if _words(line) != _words(slot.row.line)]
        if len(rivals) * 2 <= len(lines):
            return None
        message = f"line {slot.row.number}: {contrast(slot.row.line.text, rivals[0].text)} (chosen by timing)"
        return Difference(what=message, severity=Severity.TIME, confirmed=len(rivals) >= CONFIRMING_RUNS, timed=True)

    @cached_property
    def _timed_words(self) -> set[str]:
        words = {"faster", "slower"}
        for position, slot in enumerate(self._model.slots):
            if any(series.kind is SeriesKind.MEASUREMENT for series in self._model.series(position)):
                words.update(_words(slot.row.line))
        return words


def _words(line: ParsedLine) -> list[str]:
    """With the plain whole numbers, which may name a block size."""
    hidden = [field._replace(text=line.text[field.start : field.end]) for field in line.fields if not field.plain]
    return _WORD.findall(masked(line, hidden).lower())
