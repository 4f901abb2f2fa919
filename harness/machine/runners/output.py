"""A command's output and ending, gathered within its limits."""

import signal
import time

from harness.machine.runners.base import Command, Completed

STDOUT, STDERR = 1, 2
CHUNK = 1 << 16
COULD_NOT_START = 127


class Output:
    """Starts the command's clock. Each stream keeps its first `output_limit` bytes."""

    def __init__(self, command: Command) -> None:
        self._limit = command.output_limit
        self._deadline = time.monotonic() + command.timeout
        self._streams = {STDOUT: bytearray(), STDERR: bytearray()}
        self.overflowed = False

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def within_limits(self) -> bool:
        return not self.overflowed and self.seconds_left > 0

    def add(self, stream: int, data: bytes) -> None:
        kept = self._streams[stream]
        room = self._limit - len(kept)
        kept += data[:room]
        self.overflowed |= len(data) > room

    def completed(self, returncode: int | None) -> Completed:
        """`returncode` is negative for a signal, as in subprocess, and None where a limit stopped the command."""
        stdout, stderr = bytes(self._streams[STDOUT]), bytes(self._streams[STDERR])
        if self.overflowed or returncode is None:
            return Completed(
                exit=None, overflowed=self.overflowed, timed_out=not self.overflowed, stdout=stdout, stderr=stderr
            )
        if returncode < 0:
            return Completed(exit=None, signal=_signal_name(-returncode), stdout=stdout, stderr=stderr)
        return Completed(exit=returncode, stdout=stdout, stderr=stderr)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
