"""The range that a number may move in, from its recorded samples, and how it left that range."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from msgspec.structs import replace

from harness.model.numbers import Band, Difference, NumberPair, Severity
from harness.text import count

# Copies and host code differ by up to 30% between machines with the same GPU, however steady they are on each.
LEAST_FACTOR = 1.33
# A noisy measurement gets this many deviations of its samples' logarithms, where that is more.
DEVIATIONS = 5
# However noisy the samples, a value this many times beyond them all has moved.
MOST_FACTOR = 2.0
CONFIRMING_RUNS = 3


def band_of(
    samples: Sequence[float], *, step: float = 0.0, width: float | None = None, deviations: float = DEVIATIONS
) -> Band:
    """`step` is the worth of the last printed digit. A `width` of 0.1 allows 10% and replaces the learned one."""
    least, middle, most = min(samples), median(samples), max(samples)
    if most < 0:
        low, high = band_of([-sample for sample in samples], step=step, width=width, deviations=deviations)
        return Band(-high, -low)
    if least <= 0:
        reach = (most - least) * MOST_FACTOR + step * 2
        return Band(least - reach, most + reach)
    factor = 1 + width if width is not None else _learned_factor(samples, step, deviations)
    low = max((middle - step / 2) / factor, least / max(MOST_FACTOR, 1 + (width or 0)))
    high = min((middle + step / 2) * factor, most * max(MOST_FACTOR, 1 + (width or 0)))
    # The last digit may round either way; the excess keeps binary fractions from deciding.
    rounding = step * 1.001
    return Band(min(low, least - rounding), max(high, most + rounding))


def is_noisy(samples: Sequence[float], step: float) -> bool:
    """They differ by more than 1%, and by more than rounding."""
    return max(samples) - min(samples) > max(step * 1.001, min(samples) * 0.01)


def _learned_factor(samples: Sequence[float], step: float, deviations: float) -> float:
    if not is_noisy(samples, step):
        return LEAST_FACTOR
    return max(LEAST_FACTOR, math.exp(min(log_deviation(samples) * deviations, 10)))


def log_deviation(samples: Sequence[float]) -> float:
    """The standard deviation of their logarithms. `statistics.stdev` is exact, and too slow for 100,000 lines."""
    logs = list(map(math.log, samples))
    return math.dist(logs, [fmean(logs)] * len(logs)) / math.sqrt(max(len(logs) - 1, 1))


def move_of(pair: NumberPair, show: Callable[[float], str], unit: str = "", *, step: float = 0.0) -> Difference | None:
    """How a measurement's median left its band, if it did. `show` gives a value in `unit`."""
    if not pair.outside:
        return None
    number, candidate = pair
    old, new = median(number.samples), median(candidate)
    least, most = min(number.samples), max(number.samples)
    agreeing = sum(value > most if new > old else value < least for value in candidate)
    confirmed = agreeing >= max(CONFIRMING_RUNS, len(candidate) * 0.6)
    recorded = show(least) if show(least) == show(most) else f"{show(least)}–{show(most)}"
    suffix = unit if unit in ("", "x", "%") else f" {unit}"
    return replace(
        difference_of(pair, (show(old) + suffix, show(new) + suffix)),
        detail=f" (recorded {recorded}, {'confirmed' if confirmed else 'seen'} in {count(agreeing, 'run')})",
        factor=_factor(old, new, step),
        confirmed=confirmed,
    )


def difference_of(pair: NumberPair, shown: tuple[str, str]) -> Difference:
    number, observed = pair
    return Difference(
        what=number.label,
        severity=Severity.TIME if number.timed and number.unit == "ns" else Severity.WORK,
        kernel=number.kernel,
        quantity=number.full_name,
        old=median(number.samples),
        new=median(observed),
        unit=number.unit,
        # JSON has no infinity.
        band=number.band if number.band and all(map(math.isfinite, number.band)) else None,
        place=number.place,
        shown=shown,
        timed=number.timed,
    )


def _factor(old: float, new: float, step: float) -> float:
    """Finite even where one side is zero, so that it can be stored as JSON."""
    smaller, larger = sorted((abs(old), abs(new)))
    return max(1.0, larger / max(smaller, step / 2, larger * 1e-9)) if larger else 1.0
