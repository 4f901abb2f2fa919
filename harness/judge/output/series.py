"""One number through all the recorded runs, and which kind of number it is."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct

from harness.judge.bands import DEVIATIONS, band_of
from harness.judge.output.fields import Field
from harness.judge.output.labels import Context
from harness.judge.output.vocabulary import (
    describes_the_machine,
    is_plainly_speed,
    names_speed,
    sounds_constant,
    sounds_measured,
)
from harness.model.numbers import Band, Number
from harness.model.verdicts import Stage
from harness.readers.units import Dimension

# Sums of floats in another order differ by less than this; results drawn at random seldom do.
ROUNDING = 1e-4
_LEAST_TOLERANCE = 1e-5
# The range of two or three distinct values says little of the next, and runs seeded from the clock often give only two.
_TOLERATED_SPREADS = {2: 100, 3: 20}
_USUAL_TOLERATED_SPREADS = 10
_EPOCH_SECONDS = Band(1.6e9, 2.2e9)
# An overhead of 2% is the difference of two timings, and their noise easily makes it 4%.
_PERCENTAGE_POINTS = 5.0
# Ratios of sizes, such as the share of a cache line that a stride uses.
_COMPUTED_PERCENTAGES = (100, 50, 25, 12.5, 6.25, 3.125)
# This many runs that print the same text show that something is steady.
ENOUGH_RUNS = 3


class SeriesKind(Enum):
    FACT = auto()
    # A floating-point result that moves in its last digits.
    ROUNDING = auto()
    MEASUREMENT = auto()
    # The standard deviation of a measurement, which is itself too noisy for a band.
    SPREAD = auto()
    # It varies, and nothing says that it measures speed.
    RANDOM = auto()
    INCIDENTAL = auto()


class SharedRange(Struct, eq=False):
    """What the random numbers of one list or column have in common."""

    largest: float
    has_zero: bool
    # Nearly all of them stayed close together, so those that did are not just lucky.
    is_tight: bool
    # Chance could make them all equal.
    may_be_flat: bool


class Series(Struct):
    """`index` is the field's position in the first run's line. Numbers are given in that field's unit."""

    index: int
    fields: Sequence[Field]
    context: Context
    kind: SeriesKind = SeriesKind.FACT
    # It is a time or a rate, or is derived from one.
    timed: bool = False
    # The case's settings say what it is.
    declared: bool = False
    pool: SharedRange | None = None

    @property
    def steady(self) -> bool:
        return len({field.spelling for field in self.fields}) == 1

    @property
    def dimension(self) -> Dimension | None:
        return self.context.unit.dimension if self.context.unit else None

    @property
    def unit(self) -> str:
        return self.context.unit.name if self.context.unit else ""

    @property
    def numeric(self) -> bool:
        return all(map(is_number, self.fields))

    @property
    def samples(self) -> list[float]:
        return [self.value_of(field) for field in self.fields]

    @property
    def step(self) -> float:
        """The place value of the last digit. `%g` drops trailing zeros, so the finest counts."""
        finest = min(field.step * self._scale_of(field) for field in self.fields)
        if self.kind is SeriesKind.MEASUREMENT and self.dimension is Dimension.PERCENT:
            return max(finest, _PERCENTAGE_POINTS)
        return finest

    def value_of(self, field: Field) -> float:
        return field.value * self._scale_of(field)

    def _scale_of(self, field: Field) -> float:
        ours = self.fields[0].unit
        if Dimension.COUNT in (field.unit and field.unit.dimension, ours and ours.dimension):
            return (field.unit.scale if field.unit else 1.0) / (ours.scale if ours else 1.0)
        return field.unit.scale / ours.scale if field.unit and ours else 1.0

    def number(self, label: str, width: float | None, deviations: float = DEVIATIONS) -> Number:
        """As a measurement, with its band."""
        return Number(
            stage=Stage.RUN,
            kind="measurement",
            name=label,
            label=label,
            unit=self.unit,
            samples=self.samples,
            band=band_of(self.samples, step=self.step, width=width, deviations=deviations),
            timed=self.timed,
        )

    def tolerated(self, tolerance: float | None) -> Band:
        """The range for a result that varies by rounding."""
        least, most = min(self.samples), max(self.samples)
        size = max(-least, most)
        spreads = _TOLERATED_SPREADS.get(len(set(self.samples)), _USUAL_TOLERATED_SPREADS)
        learned = max((most - least) * spreads, size * _LEAST_TOLERANCE)
        if _in_last_digit(self):
            learned = max(self.step * 2.001, size * _LEAST_TOLERANCE)
        reach = learned if tolerance is None else size * tolerance
        return Band(least - reach, most + reach)


class Surroundings(Struct, frozen=True):
    """What the rest of the output says of a number."""

    # Some line has a time or a rate.
    timed: bool
    # Every line was the same in enough runs to tell.
    deterministic: bool
    # A line close by has a time, from which a rate could be derived.
    near_time: bool
    # Its own line has a time or a rate.
    line_timed: bool


def is_number(field: Field) -> bool:
    return field.step > 0 and abs(field.value) < 1e300


def classify(series: Series, around: Surroundings) -> SeriesKind:
    kind = _kind(series, around)
    is_sensor = series.dimension in (Dimension.SENSOR, Dimension.FREQUENCY)
    series.timed = (
        kind is SeriesKind.MEASUREMENT and not is_sensor and (around.line_timed or is_plainly_speed(series.context))
    )
    return kind


def override(series: Series, is_fact: bool, is_measurement: bool, *, tolerance: float | None) -> None:
    """Apply `compare.facts`, `compare.measurements` and `compare.tolerance`."""
    series.declared = is_fact or is_measurement
    if is_fact:
        series.kind = SeriesKind.FACT
    elif is_measurement and series.numeric:
        series.kind = SeriesKind.MEASUREMENT
    if tolerance is not None and series.numeric and series.kind in (SeriesKind.FACT, SeriesKind.RANDOM):
        least, most = min(series.samples), max(series.samples)
        is_count = series.steady and series.fields[0].whole
        if most - least <= max(-least, most) * tolerance and not is_count:
            series.kind, series.declared = SeriesKind.ROUNDING, True


def _kind(series: Series, around: Surroundings) -> SeriesKind:
    if any(field.incidental for field in series.fields):
        return SeriesKind.INCIDENTAL
    if not series.numeric:
        return SeriesKind.FACT if series.steady else SeriesKind.RANDOM
    if series.steady:
        measured = sounds_measured(series.context) and _steady_by_chance(series, around)
        return _measured_kind(series) if measured else SeriesKind.FACT
    if sounds_measured(series.context) or series.dimension is Dimension.FREQUENCY:
        return _measured_kind(series)
    return SeriesKind.ROUNDING if _varies_by_rounding(series) else SeriesKind.RANDOM


def _measured_kind(series: Series) -> SeriesKind:
    return SeriesKind.SPREAD if series.context.spread else SeriesKind.MEASUREMENT


def _steady_by_chance(series: Series, around: Surroundings) -> bool:
    """A number that sounds measured and did not vary: is it a coarse measurement, or a constant?"""
    field = series.fields[0]
    if sounds_constant(series.context, field.whole):
        return False
    told = len(series.fields) >= ENOUGH_RUNS
    if series.dimension is Dimension.RATE:
        # A figure from a data sheet stands alone with its unit, and not in a table of rates.
        too_exact = field.unit and field.significant_digits >= (4 if around.deterministic else 5)
        return not (told and too_exact and not around.near_time)
    if series.dimension in (Dimension.TIME, Dimension.FREQUENCY):
        return True
    if series.dimension is Dimension.SENSOR:
        return describes_the_machine(series.context)
    if not (around.line_timed or is_plainly_speed(series.context)):
        # One run or two cannot show that a count of cycles or a bare ratio is steady.
        return not told and (
            series.dimension is Dimension.CYCLES
            or (series.dimension is Dimension.RATIO and around.timed and not field.whole)
        )
    if series.dimension is Dimension.CYCLES:
        return True
    if series.dimension is Dimension.PERCENT:
        return field.value not in _COMPUTED_PERCENTAGES and (around.timed or not around.deterministic)
    if field.whole:
        return False
    if series.dimension is Dimension.RATIO:
        return around.timed or (names_speed(series.context) and not around.deterministic)
    return not around.deterministic and not (told and field.significant_digits >= 5)


def _varies_by_rounding(series: Series) -> bool:
    least, most = min(series.samples), max(series.samples)
    close = most - least <= max(-least, most) * ROUNDING
    if all(field.whole for field in series.fields) or _EPOCH_SECONDS.holds(least):
        return close and all(map(_is_coarse_float, series.samples))
    return close or _in_last_digit(series)


def _is_coarse_float(value: float) -> bool:
    """A single-precision value too large to hold every integer. Counts, seeds and clocks use all their digits."""
    mantissa, exponent = math.frexp(value)
    return exponent > 24 and (mantissa * 2**24).is_integer()


def _in_last_digit(series: Series) -> bool:
    least, most = min(series.samples), max(series.samples)
    enough_digits = max(-least, most) >= series.step * 1000
    return enough_digits and most - least <= series.step * 1.001 and len(series.fields) >= ENOUGH_RUNS
