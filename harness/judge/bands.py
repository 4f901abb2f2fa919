"""The range that a measurement may move in, from its recorded samples."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from harness.judge.judgement import Move
from harness.model.results import Amounts
from harness.text import count

# Copies and host code differ by up to 30% between machines with the same GPU, however steady they are on each.
LEAST_FACTOR = 1.33
# A noisy measurement gets this many deviations of its samples' logarithms, where that is more.
DEVIATIONS = 5
# However noisy the samples, a value this many times beyond them all has moved.
MOST_FACTOR = 2.0
CONFIRMING_RUNS = 3


class Band(NamedTuple):
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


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
    import numpy as np

    deviation = float(np.std(np.log(samples), ddof=1))
    return max(LEAST_FACTOR, math.exp(min(deviation * deviations, 10)))


def find_move(
    label: str,
    baseline: Sequence[float],
    candidate: Sequence[float],
    *,
    step: float = 0.0,
    width: float | None = None,
    deviations: float = DEVIATIONS,
    unit: str = "",
    show: Callable[[float], str] = "{:,.6g}".format,
) -> Move | None:
    """How the candidate's median left the baseline's band, if it did. All samples must be finite."""
    old, new = median(baseline), median(candidate)
    least, most = min(baseline), max(baseline)
    if least <= new <= most or (width is None and least > 0 and old / LEAST_FACTOR < new < old * LEAST_FACTOR):
        return None
    if band_of(baseline, step=step, width=width, deviations=deviations).holds(new):
        return None
    agreeing = sum(value > most if new > old else value < least for value in candidate)
    confirmed = agreeing >= max(CONFIRMING_RUNS, len(candidate) * 0.6)
    recorded = show(least) if show(least) == show(most) else f"{show(least)}–{show(most)}"
    runs = f"{'confirmed' if confirmed else 'seen'} in {count(agreeing, 'run')}"
    suffix = unit if unit in ("", "x", "%") else f" {unit}"
    return Move(
        message=f"{label} {show(old)}{suffix} → {show(new)}{suffix} (recorded {recorded}, {runs})",
        factor=_factor(old, new, step),
        confirmed=confirmed,
        amounts=Amounts(quantity=label.strip('"'), old=old, new=new, unit=unit),
    )


def _factor(old: float, new: float, step: float) -> float:
    """Finite even where one side is zero, so that it can be stored as JSON."""
    smaller, larger = sorted((abs(old), abs(new)))
    return max(1.0, larger / max(smaller, step / 2, larger * 1e-9)) if larger else 1.0
