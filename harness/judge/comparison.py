"""What every comparison of an observation with its baseline gives."""

from msgspec import Struct, field


class Move(Struct, frozen=True, kw_only=True):
    """A measurement that left its band. `factor` is 1 or more, whichever way it went."""

    message: str
    factor: float
    # Enough runs agree for this to be more than one unlucky sample.
    confirmed: bool


class Comparison(Struct, kw_only=True):
    """`changes` are facts that differ; `unchecked` is what could not be held to anything."""

    changes: list[str] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    # Some fact was steady in the baseline and varies among the candidates: only a case setting may excuse that.
    unsteady: bool = False
