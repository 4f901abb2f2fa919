"""One number through all the recorded runs, and which kind of number it is."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct

from harness.judge.bands import Band, band_of
from harness.judge.noise.vocabulary import TIMED, names_speed, sounds_constant, sounds_measured
from harness.readers.labels import Context
from harness.readers.transcript import Field
from harness.readers.units import Dimension

# Sums of floats in another order differ by less than this; results drawn at random seldom do.
_WOBBLE = 1e-4
_LEAST_TOLERANCE = 1e-5
_TOLERATED_SPREADS = 10
_EPOCH_SECONDS = Band(1.6e9, 2.2e9)
# An overhead of 2% is the difference of two timings, and their noise easily makes it 4%.
_PERCENTAGE_POINTS = 5.0
# Ratios of sizes, such as the share of a cache line that a stride uses.
_COMPUTED_PERCENTAGES = (100, 50, 25, 12.5, 6.25, 3.125)
# This many runs that print the same text show that something is steady.
TELLING_RUNS = 3


class Kind(Enum):
    FACT = auto()
    # A floating-point result that moves in its last digits.
    WOBBLE = auto()
    MEASUREMENT = auto()
    # The standard deviation of a measurement, which is itself too noisy for a band.
    SPREAD = auto()
    # It varies, and nothing says that it measures speed.
    RANDOM = auto()
    INCIDENTAL = auto()


class Series(Struct):
    """`index` is the field's position in the first run's line. Numbers are given in that field's unit."""

    index: int
    fields: Sequence[Field]
    context: Context
    kind: Kind = Kind.FACT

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
        """The worth of the last digit. `%g` drops trailing zeros, so the finest counts."""
        finest = min(field.step * self._scale_of(field) for field in self.fields)
        if self.kind is Kind.MEASUREMENT and self.dimension is Dimension.PERCENT:
            return max(finest, _PERCENTAGE_POINTS)
        return finest

    def value_of(self, field: Field) -> float:
        return field.value * self._scale_of(field)

    def _scale_of(self, field: Field) -> float:
        ours = self.fields[0].unit
        return field.unit.scale / ours.scale if field.unit and ours else 1.0

    def band(self, width: float | None) -> Band:
        return band_of(self.samples, step=self.step, width=width)

    def tolerated(self, tolerance: float | None) -> Band:
        """The range for a result that wobbles."""
        least, most = min(self.samples), max(self.samples)
        size = max(-least, most)
        learned = max((most - least) * _TOLERATED_SPREADS, size * _LEAST_TOLERANCE)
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


def is_number(field: Field) -> bool:
    return field.step > 0 and abs(field.value) < 1e300


def classify(series: Series, around: Surroundings) -> Kind:
    if any(field.incidental for field in series.fields):
        return Kind.INCIDENTAL
    if not series.numeric:
        return Kind.FACT if series.steady else Kind.RANDOM
    if series.steady:
        measured = sounds_measured(series.context) and _steady_by_chance(series, around)
        return _measured_kind(series) if measured else Kind.FACT
    if sounds_measured(series.context) or series.dimension is Dimension.FREQUENCY:
        return _measured_kind(series)
    return Kind.WOBBLE if _wobbles(series) else Kind.RANDOM


def _measured_kind(series: Series) -> Kind:
    return Kind.SPREAD if series.context.spread else Kind.MEASUREMENT


def _steady_by_chance(series: Series, around: Surroundings) -> bool:
    """A number that sounds measured and did not vary: is it a coarse measurement, or a constant?"""
    field = series.fields[0]
    if sounds_constant(series.context, field.whole):
        return False
    told = len(series.fields) >= TELLING_RUNS
    if series.dimension is Dimension.RATE:
        too_exact = field.significant_digits >= (4 if around.deterministic else 5)
        return not (told and too_exact and not around.near_time)
    if series.dimension in (*TIMED, Dimension.SENSOR, Dimension.FREQUENCY):
        return True
    if series.dimension is Dimension.PERCENT:
        return field.value not in _COMPUTED_PERCENTAGES and (around.timed or not around.deterministic)
    if field.whole:
        return False
    if series.dimension is Dimension.RATIO:
        return around.timed or (names_speed(series.context) and not around.deterministic)
    return not around.deterministic and not (told and field.significant_digits >= 5)


def _wobbles(series: Series) -> bool:
    least, most = min(series.samples), max(series.samples)
    close = most - least <= max(-least, most) * _WOBBLE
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
    return enough_digits and most - least <= series.step * 1.001 and len(series.fields) >= TELLING_RUNS
