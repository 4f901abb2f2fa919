"""Numbers in base units, spelled for people."""

import math
from typing import NamedTuple

_DIGITS = 4
_DECIMAL = ("", "k", "M", "G", "T", "P")
# Each name is a thousand times the one before it.
_LADDERS = {
    "ns": ("ns", "µs", "ms", "s"),
    "byte": ("bytes", "KB", "MB", "GB", "TB"),
    "byte/s": ("B/s", "KB/s", "MB/s", "GB/s", "TB/s"),
    "flop/s": tuple(f"{prefix.upper()}FLOPS" for prefix in _DECIMAL),
    **dict.fromkeys(("Hz", "hz"), tuple(f"{prefix}Hz" for prefix in _DECIMAL)),
}


class Scale(NamedTuple):
    """`size` is that of one `unit`, in the base unit."""

    size: float
    unit: str

    def number(self, value: float) -> str:
        """Four significant digits; the digits before the point are never rounded away."""
        scaled = value / self.size
        return f"{scaled:,.0f}" if 10 ** (_DIGITS - 1) <= abs(scaled) < 1e18 else f"{scaled:.{_DIGITS}g}"

    def format(self, value: float) -> str:
        return f"{self.number(value)}{'' if self.unit in ('', '%', 'x') else ' '}{self.unit}"


def scale_for(value: float, unit: str) -> Scale:
    """The multiple of a base unit that suits a value."""
    names = _LADDERS.get(unit, (unit,))
    step = min(int(math.log10(abs(value))) // 3, len(names) - 1) if 1 <= abs(value) < math.inf else 0
    return Scale(1000.0**step, names[step])


def quantity(value: float, unit: str) -> str:
    return scale_for(value, unit).format(value)


def microseconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1000:,.0f}" if nanoseconds >= 1e6 else f"{nanoseconds / 1000:.4g}"
