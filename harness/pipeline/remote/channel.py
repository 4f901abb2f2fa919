"""Messages over a pair of pipes, where neither end waits for ever on one that has gone."""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import Unavailable
from harness.pipeline.remote.messages import Beat, Message, frame, take_message

# As long as sshd gives a person to log in.
SILENCE_SECONDS = 120.0
_BEATS_IN_A_SILENCE = 12
_READ_SIZE = 1 << 20
_MOST_TEXT = 1 << 16


class Closed(Unavailable):
    """The other end has gone, or has stopped answering."""


class Channel:
    """Any thread may send; one may receive."""

    def __init__(self, reader: int, writer: int, silence: float = SILENCE_SECONDS) -> None:
        os.set_blocking(writer, False)
        self._reader = reader
        self._writer = writer
        self._silence = silence
        self._buffer = bytearray()
        self._sending = threading.Lock()

    @property
    def stray_text(self) -> bytes:
        """What has arrived outside any message since the last one."""
        return bytes(self._buffer[-_MOST_TEXT:]) if b"\0" not in self._buffer else b""

    def send(self, message: Message) -> None:
        data = memoryview(frame(message))
        with self._sending:
            while data:
                self._await(self._writer, select.POLLOUT)
                try:
                    data = data[os.write(self._writer, data) :]
                except BlockingIOError:
                    continue
                except OSError as error:
                    raise Closed("the connection was closed") from error

    def hang_up(self) -> None:
        """End the other end's input. The descriptor stays taken, so that a late beat cannot land in another file."""
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), self._writer, inheritable=False)

    def receive(self) -> Message:
        while (message := take_message(self._buffer)) is None or isinstance(message, Beat):
            if message is None:
                self._read()
        return message

    def _read(self) -> None:
        self._await(self._reader, select.POLLIN)
        try:
            data = os.read(self._reader, _READ_SIZE)
        except BlockingIOError:  # sshd may give one socket for both directions
            return
        except OSError:
            data = b""
        if not data:
            raise Closed("the connection was closed")
        self._buffer += data

    def _await(self, descriptor: int, event: int) -> None:
        events = select.poll()
        events.register(descriptor, event)
        if not events.poll(self._silence * 1000):
            raise Closed(f"the connection was silent for {self._silence:g} s")

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Keep the other end from taking this one's long work for a dead connection."""
        ended = threading.Event()

        def beat() -> None:
            with suppress(Closed):
                while not ended.wait(self._silence / _BEATS_IN_A_SILENCE):
                    self.send(Beat())

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
