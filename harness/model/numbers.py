"""A number that a stage observed, and a difference from a baseline. Claims and reports know no other kind of either."""

from collections.abc import Hashable, Iterable, Sequence
from enum import IntEnum
from statistics import median
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.model.records import Place
from harness.model.verdicts import Stage


class Band(NamedTuple):
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Number(Struct, frozen=True, kw_only=True):
    """One quantity, with a sample for each run."""

    stage: Stage
    # A key of NUMBER_KINDS.
    kind: str
    name: str
    # In words, with its kernel where it has one.
    label: str
    unit: str = ""
    samples: Sequence[float]
    # The values that raise no alarm. A band of no width makes the number a fact, and with none it is not checked.
    band: Band | None = None
    kernel: str | None = None
    launch: int | None = None
    arch: str | None = None
    # What it is about if not a kernel, such as a direction of copying.
    subject: str | None = None
    # A time or a rate, which a slower machine would move too.
    timed: bool = False
    # A count of events. Evidence that lacks it saw none.
    counts_events: bool = False
    place: Place | None = None

    @property
    def full_name(self) -> str:
        return f"{self.subject} {self.name}" if self.subject else self.name

    @property
    def key(self) -> Hashable:
        """Equal for the same number in other evidence."""
        return self.kind, self.kernel, self.launch, self.arch, self.subject, self.name

    @property
    def is_fact(self) -> bool:
        return self.band is not None and self.band.low == self.band.high


class NumberPair(NamedTuple):
    """A number as the baseline has it, and today's samples of it. Either side may have none."""

    recorded: Number
    observed: Sequence[float] = ()

    @property
    def outside(self) -> bool:
        band = self.recorded.band
        return bool(band and self.recorded.samples and self.observed and not band.holds(median(self.observed)))


def pair_numbers(before: Iterable[Number], now: Iterable[Number]) -> list[NumberPair]:
    old, new = ({number.key: number for number in side} for side in (before, now))
    pairs = []
    for key, number in (new | old).items():
        absent = [0] if number.counts_events else []
        recorded = old.get(key) or replace(number, samples=absent, band=Band(0, 0) if absent else None)
        pairs.append(NumberPair(recorded, new[key].samples if key in new else absent))
    return pairs


class Severity(IntEnum):
    """Of the findings that have one verdict, those with a lower value are shown first."""

    # What the program computed or printed, or how it ended.
    RESULT = 0
    TIME = 1
    # Worse whatever it does to the time, such as a spill or a warning.
    REGRESSION = 2
    # Launches, copies and counters.
    WORK = 3
    CODE = 4


class Site(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The instructions of a kernel that a difference is about. Where none fits, it is about the whole kernel."""

    arch: str
    # Kinds of work with their opcodes or widths, and how many such instructions are new, if that is known.
    kinds: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    count: int = 0
    # Or one instruction, by its offset in the kernel.
    offset: int | None = None


class SourceLine(Struct, frozen=True):
    """A line of the user's source, and the SASS that came of it."""

    number: int
    text: str
    instructions: tuple[str, ...]


class Difference(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One way in which an observation is not like its baseline. `str` gives its sentence."""

    what: str = ""
    severity: Severity = Severity.RESULT
    kernel: str | None = None
    quantity: str | None = None
    old: float | None = None
    new: float | None = None
    unit: str | None = None
    band: Band | None = None
    place: Place | None = None
    # What to find the place of, and once that is found, the lines around it.
    site: Site | None = None
    source: tuple[SourceLine, ...] = ()
    # The old and the new value as the sentence has them, and the words that follow.
    shown: tuple[str, str] | None = None
    detail: str = ""
    # How far a measurement moved: 1 or more, whichever way it went.
    factor: float = 1.0
    # Enough runs agree for this to be more than one unlucky sample.
    confirmed: bool = True
    # A time, a rate or a ratio of them, which a slower host would move too. Any other number may be a wrong result.
    timed: bool = False

    def __str__(self) -> str:
        return self.what + (" {} → {}".format(*self.shown) if self.shown else "") + self.detail

    def prefixed(self, words: str) -> "Difference":
        return replace(self, what=words + self.what)


# A measurement that moves further than this is a change, whatever else is equal.
CHANGE_FACTOR = 2.0
