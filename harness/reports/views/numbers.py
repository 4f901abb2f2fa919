"""Samples beside their band: as words, and as the positions in a small plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from harness.model.metrics import shown_unit
from harness.model.numbers import NumberPair
from harness.model.quantities import Scale, quantity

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


class Reading:
    """A row of a table of numbers. Either side may have no samples."""

    def __init__(self, pair: NumberPair, label: str = "") -> None:
        self.number, self.band, self.outside = pair.recorded, pair.recorded.band, pair.outside
        self.label = label or self.number.label
        self.recorded, self.observed = finite(pair.recorded.samples), finite(pair.observed)

    @property
    def distance(self) -> float:
        """How far a value outside its band has moved: from 0 for no move, to 1 for a change of sign or from 0."""
        if not (self.outside and self.recorded and self.observed):
            return 0
        old, new = median(self.recorded), median(self.observed)
        return abs(new - old) / (abs(new) + abs(old) or 1)

    @property
    def change(self) -> str:
        return format_change(median(self.recorded), median(self.observed)) if self.recorded and self.observed else ""

    def format(self, value: float) -> str:
        return quantity(value, shown_unit(self.number.unit) if self.number.kind == "metric" else self.number.unit)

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
