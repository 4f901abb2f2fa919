"""Samples beside their band: as words, and as the positions in a small plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from harness.judge.bands import Band
from harness.reports.quantities import Scale, quantity

PLOT_WIDTH = 220
_MARGIN = 8


def format_change(old: float, new: float) -> str:
    if old == new:
        return "="
    if old == 0:
        return "from 0"
    return f"×{Scale(1, '').number(round(new / old, 1))}" if new / old >= 2 else f"{(new - old) / abs(old):+.1%}"


def finite(samples: Sequence[float]) -> list[float]:
    return [sample for sample in samples if math.isfinite(sample)]


@dataclass(frozen=True)
class Plot:
    """Distances from the left edge."""

    band: tuple[int, int]
    recorded: list[int]
    observed: list[int]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Either side may have no samples. A value with no `band` is not checked, and one of no width is a fact."""

    label: str
    unit: str
    recorded: list[float]
    observed: list[float]
    band: Band | None
    in_base_units: bool = False
    # A counter's exact name, where `label` gives it in words.
    name: str = ""

    @property
    def is_fact(self) -> bool:
        return self.band is not None and self.band.low == self.band.high

    @property
    def outside(self) -> bool:
        return bool(self.band and self.recorded and self.observed and not self.band.holds(median(self.observed)))

    @property
    def distance(self) -> float:
        """How far a value outside its band has moved: from 0 for no move, to 1 for a change of sign or from 0."""
        if not self.outside:
            return 0
        old, new = median(self.recorded), median(self.observed)
        return abs(new - old) / (abs(new) + abs(old) or 1)

    @property
    def change(self) -> str:
        return format_change(median(self.recorded), median(self.observed)) if self.recorded and self.observed else ""

    def format(self, value: float) -> str:
        return quantity(value, self.unit) if self.in_base_units else Scale(1, self.unit).format(value)

    def middle(self, samples: Sequence[float]) -> str:
        return self.format(median(samples)) if samples else "n/a"

    @property
    def plot(self) -> Plot | None:
        if self.band is None:
            return None
        every = [*self.band, *self.recorded, *self.observed]
        least, span = min(every), max(every) - min(every)
        if not 0 < span < math.inf:
            return None

        def place(value: float) -> int:
            return round(_MARGIN + (value - least) / span * (PLOT_WIDTH - 2 * _MARGIN))

        recorded, observed = (sorted(set(map(place, samples))) for samples in (self.recorded, self.observed))
        return Plot((place(self.band.low), place(self.band.high)), recorded, observed)
