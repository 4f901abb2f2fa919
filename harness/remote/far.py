"""A place that `--on` can name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from harness.gpu.device import Gpu
from harness.remote.shipment import Shipment
from harness.text import decode_output, split_lines

_LINES_QUOTED = 6


class Far(ABC):
    """Making one checks its address and touches nothing. `open` and `deliver` raise Unavailable on a fault."""

    name: str
    # Known after `open`, where the machine can be asked before anything is built.
    gpus: Sequence[Gpu] = ()

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def deliver(self, shipment: Shipment, work: Path) -> None:
        """Return once every job is answered or given up. `work` is a folder on this machine."""

    @abstractmethod
    def close(self) -> None:
        """Stop all that still runs there, and leave nothing behind."""


def with_last_words(cause: str, output: bytes) -> str:
    """A fault's cause, followed by the end of what a program printed."""
    lines = [line for line in split_lines(decode_output(output)) if line.strip()]
    return "\n".join([cause, *lines[-_LINES_QUOTED:]])
