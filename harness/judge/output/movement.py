"""Which measurements left their bands, allowing for a machine that is a little faster or slower throughout."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from harness.judge.bands import DEVIATIONS, LEAST_FACTOR, is_noisy, move_of
from harness.judge.output.series import ENOUGH_RUNS, Series, SeriesKind
from harness.judge.output.vocabulary import names_a_quality, sounds_like_discrepancy
from harness.model.numbers import Difference, NumberPair, Severity
from harness.readers.units import Dimension

# Random results seldom lie this close together, and timings with no unit usually do.
_TIGHT = 1.1
_TIGHT_FOR_TWO = 1.01
# An accuracy or a loss is meant to come out alike, so it may spread further and still get a band.
_TIGHT_QUALITY = 1.5
# It takes this many noisy timings, with a median that moved this far, to show that the machine differs.
_LEAST_TIMINGS = 2
_LEAST_SHIFT = 1.015
# Noise comes from the host, so noisy timings move most on another host. Missing a slowdown is the worse mistake.
_DEVIATIONS_WHEN_SLOWER = 12
_DEVIATIONS_WHEN_FASTER = 24


class ObservedSeries(NamedTuple):
    """What the candidate runs printed for a series, in its unit."""

    label: str
    series: Series
    values: Sequence[float]

    @property
    def growth(self) -> float:
        """The logarithm of new over old, or 0 where there is none."""
        old, new = median(self.series.samples), median(self.values)
        return math.log(new) - math.log(old) if old > 0 and new > 0 else 0.0


def has_band(series: Series) -> bool:
    """Besides measurements, unexplained fractions get one where they lie as close together as timings do."""
    if series.kind is not SeriesKind.RANDOM or not series.numeric:
        return series.kind is SeriesKind.MEASUREMENT
    is_quality = names_a_quality(series.context)
    if len(series.fields) < (2 if is_quality else ENOUGH_RUNS + 1) or (series.fields[0].whole and not is_quality):
        return False
    if sounds_like_discrepancy(series.context) or (series.pool and not series.pool.is_tight):
        return False
    values = set(series.samples)
    if is_quality:
        tight = _TIGHT_QUALITY if len(values) > ENOUGH_RUNS else _TIGHT
    else:
        tight = _TIGHT if len(values) > 2 else _TIGHT_FOR_TWO
    return min(values) >= series.step * 10 and max(values) <= min(values) * tight


def moves(observed: Sequence[ObservedSeries], width: float | None) -> list[tuple[ObservedSeries, Difference]]:
    slowing, found = _slowing(observed), []
    for one in observed:
        series, deviations = one.series, _deviations(one, slowing)
        # Most stay well inside the narrowest band, and learning their own is slow.
        if width is None and min(series.samples) > 0 and 0 < abs(one.growth) < math.log(LEAST_FACTOR):
            continue
        number = replace(series.number(one.label, width, deviations), label=f'"{one.label}"')
        if move := move_of(NumberPair(number, one.values), _style(one), series.unit, step=series.step):
            found.append((one, replace(move, severity=Severity.TIME if series.timed else Severity.RESULT)))
    return found


def _slowing(observed: Sequence[ObservedSeries]) -> float:
    """How the noisy timings that stayed near their baselines moved together: above 0 is slower, 0 is not at all."""
    noisy = (
        one.growth
        for one in observed
        if one.series.dimension is Dimension.TIME and is_noisy(one.series.samples, one.series.step)
    )
    growths = [growth for growth in noisy if abs(growth) < math.log(LEAST_FACTOR)]
    shift = median(growths) if len(growths) >= _LEAST_TIMINGS else 0.0
    return shift if abs(shift) > math.log(_LEAST_SHIFT) else 0.0


def _deviations(one: ObservedSeries, slowing: float) -> float:
    """A measurement gets more room where it moved the way that the whole machine did."""
    if one.series.dimension in (Dimension.TIME, Dimension.CYCLES):
        follows = one.growth * slowing > 0
    elif one.series.dimension is Dimension.RATE:
        follows = one.growth * slowing < 0
    else:
        # A ratio of two timings may go either way, and so may a number of unknown meaning.
        follows = slowing != 0 or one.series.dimension is not None
    if not follows:
        return DEVIATIONS
    return _DEVIATIONS_WHEN_FASTER if slowing < 0 else _DEVIATIONS_WHEN_SLOWER


def _style(one: ObservedSeries) -> Callable[[float], str]:
    """Formats a number as the program printed it, unless a change of unit has made it tiny."""
    recorded = one.series.fields[0]
    if "e" in recorded.text.lower() or len(recorded.text) > 12 or 0 < abs(median(one.values)) < recorded.step:
        return "{:.4g}".format
    return f"{{:.{min(len(recorded.text.partition('.')[2]), 9)}f}}".format
