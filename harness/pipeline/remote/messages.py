"""What the two ends of `--on` say to each other, and how that is framed in a stream of bytes."""

import struct
import zlib

import msgspec

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.model.results import CellResult
from harness.model.verdicts import Stage

PROTOCOL = 1
LARGEST_MESSAGE = 1 << 30

# A login shell may print anything before the first frame, so each begins with bytes that no text holds.
_MARK = b"\0\xffcuda-evidence\0"
_HEADER = struct.Struct(">HII")  # protocol, size, checksum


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
