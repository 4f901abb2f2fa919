"""One number of a case through the git history of its evidence."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from harness.model.records import StageRecord


class Commit(NamedTuple):
    hash: str
    short: str
    subject: str


class SeriesKey(NamedTuple):
    """What one line of a history follows."""

    target: str | None
    toolkit: str | None
    kernel: str | None
    launch: int | None
    arch: str | None


class Recording(Struct, frozen=True):
    """One recording. `position` orders the steps of all series; `causes` are what differs from the one before."""

    position: int
    commit: Commit | None
    record: StageRecord
    unit: str
    samples: Sequence[float]
    causes: list[str]


class History(Struct):
    case: str
    name: str
    kind: str
    series: dict[SeriesKey, list[Recording]]
    notes: list[str] = field(default_factory=list)
