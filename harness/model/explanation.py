"""A judged cell in more detail than its findings give. The judge makes this, and a report only lays it out."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct, field

from harness.model.baseline import Baseline
from harness.model.numbers import NumberPair
from harness.model.results import CellResult


class Piece(NamedTuple):
    """`kind` is fact, measurement, unchecked, moved (a measurement outside its band) or differs (a fact)."""

    text: str
    kind: str


class DiffRow(NamedTuple):
    """`kind` is same, moved, removed, added, or gap for lines that are not shown."""

    kind: str
    pieces: list[Piece]


class MarkedTranscript(Struct):
    """The run numbered `shown`, from 1, of `runs`. Its measurements are in the units that were printed."""

    name: str
    runs: int
    shown: int = 1
    rows: list[DiffRow] = field(default_factory=list)
    measurements: list[NumberPair] = field(default_factory=list)


class Explanation(Struct, kw_only=True):
    # The records that were compared with. The numbers of any other stage stand as a baseline of their own would.
    baseline: Baseline
    # By kind.
    numbers: dict[str, list[NumberPair]]
    transcripts: list[MarkedTranscript]
    # A unified diff of the device code.
    listing: list[str]


Explain = Callable[[CellResult], Explanation]
