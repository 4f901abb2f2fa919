"""ncu's numbers and units. Its numbers follow the locale, even in CSV."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct, field

from harness.errors import UsageError
from harness.readers.profile_page import MetricValue
from harness.text import lazy_regex

# Spaces of any width, a Swiss apostrophe, or a no-break space of a legacy code page as `decode_file` spells it.
_BLANK_GROUPING = lazy_regex(r"(?<=\d)(?:[\s'’]|\\xa0)(?=\d{3}(?!\d))")
# `(!)` flags a doubtful value; the values of a metric's instances, or their count, may follow it.
_DECORATION = lazy_regex(r"^\(!\)\s*|(?<=\d)(?: \(.*| ?\{\d+\}| ?%)$")
_NUMBER_BY_DECIMAL_MARK = {
    mark: lazy_regex(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})(?:[{mark}]\d+)?(?<=\d)(?:[eE][-+]?\d{{1,2}})?"
    )
    for mark, group in (".,", ",.")
}
_NOT_FINITE = lazy_regex(r"[-+]?(?:nan(?:\(ind\))?|inf(?:inity)?)", re.IGNORECASE)
_ABSENT = frozenset({"", "n/a", "#n/a", "no data"})

_POWERS = {"": 0, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_NANOSECONDS = {"n": 1, "u": 10**3, "µ": 10**3, "μ": 10**3, "m": 10**6, "": 10**9}
_TIME = lazy_regex(r"([nuµμm]?)(?:s|second)")
_SCALED = lazy_regex(r"([kKMGTP]?)(byte|B|[hH]z|cycle|inst|sector|request|thread|warp)")
_SPELLINGS = {"B": "byte", "Hz": "hz", "cycle/s": "hz"}


class PrintedMetric(Struct, frozen=True):
    name: str
    unit: str
    value: str
    section: str = ""


class PrintedLaunch(Struct, kw_only=True):
    """A launch whose numbers are still text: only the whole file tells which mark is the decimal one."""

    name: str
    grid: str = ""
    block: str = ""
    metrics: list[PrintedMetric] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def base_unit(unit: str) -> tuple[Decimal, str]:
    """What to multiply by, and the unit then: times are in `ns`, and rates are for each second."""
    above, slash, below = unit.strip().partition("/")
    factor = Decimal(1)
    if time := _TIME.fullmatch(above):
        factor, above = Decimal(_NANOSECONDS[time[1]]), "ns"
    elif scaled := _SCALED.fullmatch(above):
        factor, above = Decimal(10) ** _POWERS[scaled[1]], _SPELLINGS.get(scaled[2], scaled[2])
    if time := _TIME.fullmatch(below):
        factor, below = factor * _NANOSECONDS[""] / _NANOSECONDS[time[1]], "s"
    base = above + slash + below
    return factor, _SPELLINGS.get(base, base)


def plain_number(value: Decimal | float) -> float:
    """Whole numbers as integers, so that a count keeps every digit."""
    return int(value) if math.isfinite(value) and value == int(value) else float(value)


class NumberStyle:
    """How one file writes its numbers, learnt from those that can be read in one way only."""

    def __init__(self, values: Iterable[str]) -> None:
        readings = (_interpretations(_bare(value)) for value in set(values))
        marks = {next(iter(ways)) for ways in readings if len(ways) == 1}
        self._mark = marks.pop() if len(marks) == 1 else None
        self.doubts: list[str] = []

    def read(self, metric: PrintedMetric) -> MetricValue:
        text = _bare(metric.value)
        factor, unit = base_unit(metric.unit)
        if text.lower() in _ABSENT:
            return MetricValue(None, unit)
        if _NOT_FINITE.fullmatch(text):
            return MetricValue(math.nan, unit)
        ways = _interpretations(text)
        if not ways:
            return MetricValue(metric.value.strip(), unit)
        if len(set(ways.values())) == 1:
            number = next(iter(ways.values()))
        elif self._mark:
            number = ways[self._mark]
        else:
            number = self._settle(metric, ways, counted=factor == 1 and unit != "%")
        return MetricValue(plain_number(number * factor), unit)

    def _settle(self, metric: PrintedMetric, ways: dict[str, Decimal], *, counted: bool) -> Decimal:
        """ncu never prints three decimals, but a spreadsheet may, so only a count can safely be read as whole."""
        fraction, whole = sorted(ways.values(), key=abs)
        doubt = f"the separator in {metric.value.strip()!r} ({metric.name}) is ambiguous"
        if not counted or metric.name.endswith((".ratio", ".pct")):
            raise UsageError(
                f"{doubt}: it may mean {whole} or {fraction}, and no other number in the file shows which",
                "save the file again with LC_ALL=C and --print-units base",
            )
        self.doubts.append(f"{doubt}; it is read as {whole}, since ncu never prints three decimals")
        return whole


def _bare(value: str) -> str:
    return _BLANK_GROUPING.sub("", _DECORATION.sub("", value.strip())).replace("−", "-")


def _interpretations(text: str) -> dict[str, Decimal]:
    """The number under each decimal mark that makes sense of it."""
    return {
        mark: Decimal(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(text)
    }
