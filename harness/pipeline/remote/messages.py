"""What the two ends of `--on` say to each other, and carrying it over pipes without waiting for an end that is gone."""

import os
import select
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.machine.runners.base import ready
from harness.model.results import CellResult
from harness.model.verdicts import Stage

PROTOCOL = 1
LARGEST_MESSAGE = 1 << 30

# A login shell may print anything before the first frame, so each begins with bytes that no text holds.
_MARK = b"\0\xffcuda-evidence\0"
_HEADER = struct.Struct(">HII")  # protocol, size, checksum
# As long as sshd gives a person to log in.
SILENCE_SECONDS = 120.0
_BEATS_IN_A_SILENCE = 12
_READ_SIZE = 1 << 20
_MOST_TEXT = 1 << 16


class _Tagged(msgspec.Struct, tag=True):
    pass


class Hello(_Tagged):
    """The far end's first message."""

    version: str
    gpus: list[Gpu]


class Request(_Tagged, kw_only=True):
    """How to check a bundle. Over ssh, the bundle's chunks come before it."""

    command: str
    runner: str
    jobs: int | None
    until: Stage
    deny: list[str]
    # Cells to run only if the far driver is another than their baseline's.
    if_driver_differs: frozenset[str] = frozenset()
    # Cells of the bundle that an earlier attempt has dealt with.
    answered: frozenset[str] = frozenset()


class Chunk(_Tagged):
    data: bytes


class Beat(_Tagged):
    """Tells a long run from a dead connection."""


class Note(_Tagged):
    text: str


class Checked(_Tagged):
    """A cell's result, less the baseline, and its profiler reports by file name."""

    result: CellResult
    reports: dict[str, bytes] = {}


class UpToDate(_Tagged):
    """The answer for a cell of `if_driver_differs` that did not have to run."""

    key: str


class Done(_Tagged):
    """The far end's last message, sent once it has cleaned up."""

    fault: str | None = None


Message = Hello | Request | Chunk | Beat | Note | Checked | UpToDate | Done
_DECODER = msgspec.msgpack.Decoder(Message)


def frame(message: Message) -> bytes:
    body = msgspec.msgpack.encode(message)
    return _MARK + _HEADER.pack(PROTOCOL, len(body), zlib.crc32(body)) + body


def take_message(buffer: bytearray) -> Message | None:
    """Remove the first message and any text before it; None where no whole one has arrived yet."""
    start = buffer.find(_MARK)
    body_at = start + len(_MARK) + _HEADER.size
    if start < 0 or len(buffer) < body_at:
        return None
    protocol, size, checksum = _HEADER.unpack_from(buffer, start + len(_MARK))
    if protocol != PROTOCOL:
        raise Unavailable(
            f"the other end speaks protocol {protocol} and this one {PROTOCOL}",
            "install the same version of cuda-evidence on both machines",
        )
    if size > LARGEST_MESSAGE:
        raise _damaged("it is too long")
    if len(buffer) < body_at + size:
        return None
    body = buffer[body_at : body_at + size]
    if zlib.crc32(body) != checksum:
        raise _damaged("it does not match its checksum")
    try:
        message: Message = _DECODER.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(str(error)) from error
    del buffer[: body_at + size]
    return message


def _damaged(why: str) -> Unavailable:
    return Unavailable(
        f"a message from the other end cannot be read ({why})",
        "check that both machines have the same version of cuda-evidence, and run it again",
    )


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
        if not ready([descriptor], event, self._silence):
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
