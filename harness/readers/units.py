"""The units that programs print, and their size in base units."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from harness.text import lazy_regex


class Dimension(StrEnum):
    TIME = "time"
    CYCLES = "cycles"
    RATE = "rate"
    RATIO = "ratio"
    PERCENT = "percent"
    SIZE = "size"
    FREQUENCY = "frequency"
    SENSOR = "sensor"
    # A bare multiplier, as in `12.5M`.
    COUNT = "count"


class Unit(NamedTuple):
    """One `name` is `scale` times `base`."""

    name: str
    dimension: Dimension
    base: str
    scale: float = 1.0


_NANOSECONDS = {
    name: scale
    for scale, names in (
        (1.0, "ns nsec nsecs nsecond nanos nanosec nanosecond nanoseconds"),
        (1e3, "us µs μs usec usecs µsec μsec usecond micros microsec microsecs microsecond microseconds"),
        (1e6, "ms msec msecs msecond millis millisec millisecs millisecond milliseconds"),
        (1e9, "s sec secs second seconds"),
        (6e10, "mins minute minutes"),
    )
    for name in names.split()
}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_PREFIXES |= {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_PREFIXES |= {"kilo": 1e3, "mega": 1e6, "giga": 1e9, "tera": 1e12, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_PREFIX = "|".join(sorted(_PREFIXES, key=len, reverse=True))

MULTIPLIERS = {name: Unit(name, Dimension.COUNT, "", _PREFIXES[name.lower()]) for name in "kKMGT"}

_SIZE = lazy_regex(rf"({_PREFIX})(?:b|bytes?)")
_FREQUENCY = lazy_regex(rf"({_PREFIX})hz")
_NAMED_RATE = lazy_regex(r"([kmgtp]?)(flop(?=s)|(?<=[gt])op(?=s)|(?<=[mg])(?:up|lup|tep)(?=s))s?")
_PER = lazy_regex(r" ?/ ?| per ")
_COUNTED = lazy_regex(r"((?i:kilo|mega|giga|tera|thousand|million|billion)|[kKMGT](?=[A-Z ]|$|[a-z]{2,})) ?(.*)")
# These begin with a letter that would otherwise be read as a prefix.
_PLAIN_NOUNS = ("key", "kernel", "token", "task", "thread", "tran", "tri", "texel", "mat", "mess", "grid", "graph")
_WHOLE = {
    "x": (Dimension.RATIO, "x"),
    "×": (Dimension.RATIO, "x"),
    "%": (Dimension.PERCENT, "%"),
    "fps": (Dimension.RATE, "frame/s"),
    "°c": (Dimension.SENSOR, "°C"),
    "watts": (Dimension.SENSOR, "W"),
} | dict.fromkeys(("cycle", "cycles", "clocks", "clks", "ticks", "clock cycles"), (Dimension.CYCLES, "cycle"))

_UP_TO_A_NUMBER = lazy_regex(r"\D{1,60}\d?")
_WORD = r"[^\W\d_]{1,20}"
# The spellings to try after a number, longest first: `M keys/s`, `ms per step`, `clock cycles`, `ms`.
_SPELLINGS = tuple(
    lazy_regex(rf"(?:{spelling})(?!\w|/[^\W\d])")
    for spelling in (
        rf"(?:[kKMGT]|[Mm]illion|[Bb]illion|thousand) {_WORD}(?: ?/ ?| per ){_WORD}",
        rf"{_WORD}(?: ?/ ?| per ){_WORD}",
        r"clock cycles|°C|[%×]",
        _WORD,
    )
)


@lru_cache(maxsize=4096)
def unit_named(name: str) -> Unit | None:
    lower = name.lower()
    if lower in _NANOSECONDS and name != "S":
        return Unit(name, Dimension.TIME, "ns", _NANOSECONDS[lower])
    if lower in _WHOLE:
        return Unit(name, *_WHOLE[lower])
    if name == "W":
        return Unit(name, Dimension.SENSOR, "W")
    if name != "b" and (match := _SIZE.fullmatch(lower)):
        return Unit(name, Dimension.SIZE, "byte", _PREFIXES[match[1]])
    if match := _FREQUENCY.fullmatch(lower):
        return Unit(name, Dimension.FREQUENCY, "Hz", _PREFIXES[match[1]])
    if match := _NAMED_RATE.fullmatch(lower):
        return Unit(name, Dimension.RATE, f"{match[2]}/s", _PREFIXES[match[1]])
    if match := re.fullmatch(r"(?i)([kmgt])(b)ps", name):
        return _rate(name, match[1].upper() + match[2], 1.0)
    return _quotient(name)


def unit_at(text: str, position: int) -> Unit | None:
    """The unit that is spelled from `position` on."""
    words = _UP_TO_A_NUMBER.match(text, position)
    return _unit_opening(words[0]) if words else None


@lru_cache(maxsize=4096)
def _unit_opening(words: str) -> Unit | None:
    for spelling in _SPELLINGS:
        if (match := spelling.match(words)) and (unit := unit_named(match[0])):
            return unit
    return None


def _quotient(name: str) -> Unit | None:
    parts = _PER.split(name)
    if len(parts) != 2:
        return None
    above, below = parts
    upper = unit_named(above)
    if upper and upper.dimension in (Dimension.TIME, Dimension.CYCLES):
        per = below.lower()
        return None if per in _NANOSECONDS else upper._replace(name=name, base=f"{upper.base}/{per}")
    # Metres and the like belong to what is simulated, not to how fast it ran.
    if below.lower() in _NANOSECONDS and above not in ("m", "km", "cm", "mm", "rad"):
        return _rate(name, above, 1e9 / _NANOSECONDS[below.lower()])
    return None


def _rate(name: str, counted: str, per_second: float) -> Unit:
    if match := re.fullmatch(r"([kKMGT])(?:b|bits?)", counted):
        return Unit(name, Dimension.RATE, "byte/s", _PREFIXES[match[1].lower()] * per_second / 8)
    if counted in ("Ki", "Mi", "Gi", "Ti"):
        return Unit(name, Dimension.RATE, "/s", _PREFIXES[counted.lower()] * per_second)
    if known := unit_named(counted):
        return Unit(name, Dimension.RATE, known.base.removesuffix("/s") + "/s", known.scale * per_second)
    prefix, noun = "", counted
    if not counted.lower().startswith(_PLAIN_NOUNS) and (match := _COUNTED.fullmatch(counted)):
        prefix, noun = match.groups()
    return Unit(name, Dimension.RATE, f"{noun.lower().removesuffix('s')}/s", _PREFIXES[prefix.lower()] * per_second)
