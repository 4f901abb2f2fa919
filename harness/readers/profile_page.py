"""What a profiler's output holds, whatever its format."""

import math

from msgspec import Struct, field


class MetricValue(Struct, frozen=True):
    """One metric in base units. `value` is None where the profiler printed `n/a` or nothing, and may be NaN."""

    value: float | str | None
    unit: str = ""


class ProfiledLaunch(Struct, kw_only=True):
    """One launch, named as the file names it. `grid` and `block` are like `(32, 8, 1)`, or empty."""

    name: str
    grid: str = ""
    block: str = ""
    readings: dict[str, MetricValue] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)

    @property
    def numbers(self) -> dict[str, float]:
        """The readings that are finite numbers."""
        values = ((name, reading.value) for name, reading in self.readings.items())
        return {name: value for name, value in values if isinstance(value, int | float) and math.isfinite(value)}

    def add(self, name: str, reading: MetricValue, section: str = "") -> None:
        """Sections reuse labels: `Memory Throughput` is a share in one and a rate in another. The first keeps it."""
        base = f"{name} ({section})" if section else name
        key, number = name, 1
        while key in self.readings and self.readings[key] != reading:
            key = base if number == 1 else f"{base} #{number}"
            number += 1
        self.readings[key] = reading


class ProfilePage(Struct, kw_only=True):
    """`errors` and `warnings` are the profiler's own; `notes` are the reader's doubts."""

    launches: list[ProfiledLaunch] = field(default_factory=list)
    # Kernels that were launched, where the profiler lists them because its filter let none through.
    passed_over: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
