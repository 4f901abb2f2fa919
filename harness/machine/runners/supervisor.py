"""The harness's side of supervisor.sh. A command costs a fork in there, and no call to the engine."""

import os
import re
import secrets
import signal
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.files import read_text
from harness.machine.runners.base import STDERR, STDOUT, Command, Completed, Output
from harness.machine.runners.engine import Connection
from harness.text import decode_output, last_line, lazy_regex, shorten

_SECONDS_TO_STOP = 10
_LONGEST_WAIT = 60
_NEEDS_ESCAPE = lazy_regex(rb"[^ -\[\]-~]")
_SIGNALLED = 128


class ContainerLost(Exception):
    """The container ended, or stopped answering, in the middle of a command."""


def supervisor_argv(owner: str, driver_folder: str, writable: Iterable[Path]) -> tuple[str, ...]:
    script = read_text(Path(__file__).with_suffix(".sh"))
    return ("/bin/sh", "-c", script, "sh", owner, driver_folder, *map(str, writable))


def run_supervised(connection: Connection, command: Command, env: Mapping[str, str]) -> Completed:
    """When this returns, all of the command's processes have ended and the container is free for another."""
    mark = secrets.token_hex(16).encode()
    output = Output(command)
    streams = _MarkedStreams(mark, output)
    try:
        connection.send(_request(command, env, mark))
        while not streams.is_whole and output.within_limits:
            streams.take(connection.receive(min(output.seconds_left, _LONGEST_WAIT)))
        if streams.is_whole:
            return output.completed(streams.returncode)
        _stop(connection, streams)
    except (OSError, EOFError) as error:
        raise ContainerLost(streams.last_words or "the connection to it closed") from error
    return output.completed(None)


def _request(command: Command, env: Mapping[str, str], mark: bytes) -> bytes:
    words = (command.cwd, command.stdin or os.devnull, *map("=".join, env.items()), "--", *command.argv)
    escaped = (_NEEDS_ESCAPE.sub(lambda byte: b"\\0%03o" % ord(byte[0]), os.fsencode(word)) for word in words)
    return b"".join(b":%s\n" % word for word in escaped) + b"!%s\n" % mark


def _stop(connection: Connection, streams: "_MarkedStreams") -> None:
    connection.send(b"\n")
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while not streams.is_whole:
        if (seconds_left := deadline - time.monotonic()) <= 0:
            raise ContainerLost("it did not stop its command when told to")
        streams.take(connection.receive(seconds_left))


class _MarkedStreams:
    """Passes each stream on to the output, up to the line with the mark."""

    def __init__(self, mark: bytes, output: Output) -> None:
        self._last_line = re.compile(mark + rb" (\d+) (exit|signal)\n")
        self._longest_line = len(mark + b" 255 signal\n")
        self._output = output
        # The end of each unfinished stream is held back, as the mark may come in two pieces.
        self._held = {STDOUT: b"", STDERR: b""}
        self._last_error = b""
        self.returncode: int | None = None

    @property
    def is_whole(self) -> bool:
        return not self._held

    @property
    def last_words(self) -> str:
        return shorten(last_line(decode_output(self._last_error)), 400)

    def take(self, piece: tuple[int, bytes] | None) -> None:
        if piece is None or piece[0] not in self._held:
            return
        stream, data = piece[0], self._held.pop(piece[0]) + piece[1]
        if stream == STDERR:
            self._last_error = (self._last_error + piece[1])[-2000:]
        if line := self._last_line.search(data):
            status = int(line[1])
            signalled = line[2] == b"signal" and _SIGNALLED < status < _SIGNALLED + signal.NSIG
            self.returncode = _SIGNALLED - status if signalled else status
            self._output.add(stream, data[: line.start()])
        else:
            self._output.add(stream, data[: -self._longest_line])
            self._held[stream] = data[-self._longest_line :]
