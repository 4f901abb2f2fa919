"""Which of some files are opened or executed meanwhile, by any process in any container, as inotify tells."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import Unavailable

# IN_OPEN and IN_ONESHOT.
_FIRST_OPEN = 0x20 | 0x80000000
# The event of a watched file has no name after it.
_EVENT = struct.Struct("iIII")


@contextmanager
def opened_among(paths: Iterable[Path]) -> Iterator[set[Path]]:
    """The set is filled as the block ends."""
    import ctypes

    def checked(result: int) -> int:
        if result < 0:
            cause = f"cannot watch which files the other revision opens: {os.strerror(ctypes.get_errno())}"
            raise Unavailable(cause, "raise the limits under fs.inotify with sysctl")
        return result

    libc, watched, opened = ctypes.CDLL(None, use_errno=True), defaultdict(list), set[Path]()
    queue = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
    try:
        for path in (path for path in paths if path.is_file() and os.access(path, os.R_OK)):
            watched[checked(libc.inotify_add_watch(queue, bytes(path), ctypes.c_uint32(_FIRST_OPEN)))].append(path)
        yield opened
        with suppress(BlockingIOError):
            while events := os.read(queue, _EVENT.size << 10):
                opened.update(
                    path
                    for watch, mask, _, _ in _EVENT.iter_unpack(events)
                    if mask & _FIRST_OPEN
                    for path in watched[watch]
                )
    finally:
        os.close(queue)
