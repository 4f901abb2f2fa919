"""An engine that is driven through its command-line program."""

import csv
import io
import os
import select
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from harness.errors import Unavailable
from harness.machine.runners.engine import Connection
from harness.machine.runners.output import CHUNK, STDERR, STDOUT
from harness.text import decode_output, shorten

_SECONDS_TO_LEAVE = 10


class Client:
    def __init__(self, name: str) -> None:
        program = shutil.which(name)
        if program is None:
            raise Unavailable(f"{name} is not on PATH", "install it, or use --runner host")
        self._name = name
        self._program = program

    def call(self, arguments: Sequence[str], action: str, stdin: bytes = b"") -> str:
        """The output of a call that must succeed."""
        done = subprocess.run([self._program, *arguments], input=stdin, capture_output=True)
        if done.returncode:
            reason = shorten(decode_output(done.stderr).strip().rpartition("\n")[2], 400)
            raise Unavailable(f"{self._name} cannot {action}: {reason}", "fix that, or use --runner host")
        return decode_output(done.stdout).strip()

    def connect(
        self, arguments: Sequence[str], env: Mapping[str, str], afterwards: Callable[[], None] = lambda: None
    ) -> Connection:
        return _ClientProcess([self._program, *arguments], env, afterwards)


def mount_option(*fields: str) -> str:
    """Both Podman and Apptainer read --mount as CSV, so a path may hold commas and colons."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(filter(None, fields))
    return f"--mount={line.getvalue()}"


class _ClientProcess(Connection):
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], afterwards: Callable[[], None]) -> None:
        self._afterwards = afterwards
        # Unlike a pipe, a socket can be shut by one thread while another writes to it.
        self._input, theirs = socket.socketpair()
        with theirs:
            # A session of its own keeps Ctrl-C from ending the client before it has removed its container.
            self._process = subprocess.Popen(
                argv,
                env=env,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        pipes = {STDOUT: self._process.stdout, STDERR: self._process.stderr}
        self._streams = {pipe.fileno(): stream for stream, pipe in pipes.items() if pipe}
        self._events = select.poll()
        for descriptor in self._streams:
            self._events.register(descriptor, select.POLLIN)

    def send(self, data: bytes) -> None:
        # A client that has ended leaves its reason on standard error, for `receive` to find.
        with suppress(ConnectionError):
            self._input.sendall(data)

    def receive(self, seconds: float) -> tuple[int, bytes] | None:
        for descriptor, _ in self._events.poll(seconds * 1000):
            if data := os.read(descriptor, CHUNK):
                return self._streams[descriptor], data
            self._events.unregister(descriptor)
            del self._streams[descriptor]
        if not self._streams:
            raise EOFError
        return None

    def hang_up(self) -> None:
        with suppress(OSError):
            self._input.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.hang_up()
        with self._input, self._process:
            try:
                self._process.communicate(timeout=_SECONDS_TO_LEAVE)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
        self._afterwards()
