"""An output file that is too large to keep, or is not text, as hashes of its parts."""

import hashlib
from collections.abc import Callable
from itertools import zip_longest
from mmap import mmap

from harness.model.records import Outline
from harness.text import lazy_regex, shorten, split_lines

END_LINES = 20
_PARTS = 32
_COLUMNS = 16
_LEAST_BYTES = 64
# Reading text by lines takes about a second for each 10 MiB.
_LARGEST_TEXT = 32 << 20
_NUMBER = lazy_regex(r"(?:-?[0-9][0-9.]*+(?:[eE][-+]?[0-9]+)?)")


def outline(data: bytes | mmap, scrub: Callable[[str], str]) -> Outline:
    """`scrub` takes this machine's paths out of text."""
    if len(data) <= _LARGEST_TEXT and data.find(b"\0") < 0:
        try:
            return _of_text(split_lines(scrub(data[:].decode().replace("\r\n", "\n"))))
        except UnicodeDecodeError:
            pass
    step = max(_LEAST_BYTES, _step(len(data)))
    return Outline(step=step, parts=" ".join(_hash(data[start : start + step]) for start in range(0, len(data), step)))


def _of_text(lines: list[str]) -> Outline:
    """The ends are where a date or a total time stands, so they are kept whole."""
    middle = lines[END_LINES:-END_LINES]
    step = _step(len(middle))
    parts, words = [], []
    columns = [hashlib.sha256() for _ in range(_COLUMNS)]
    width = 0
    for start in range(0, len(middle), step):
        block = middle[start : start + step]
        text = "\n".join(block)
        parts.append(_hash(text.encode()))
        words.append(_hash(" ".join(_NUMBER.sub(" # ", text).split()).encode()))
        rows = (_NUMBER.findall(line)[:_COLUMNS] for line in block)
        for at, numbers in enumerate(zip_longest(*rows, fillvalue="")):
            columns[at].update(" ".join(numbers).encode() + b"\n")
            width = max(width, at + 1)
    ends = [*lines[:END_LINES], *lines[END_LINES:][-END_LINES:]]
    return Outline(
        lines=len(lines),
        step=step,
        parts=" ".join(parts),
        words=" ".join(words),
        columns=" ".join(column.hexdigest()[:8] for column in columns[:width]),
        ends=[line if len(line) <= 1000 else f"{shorten(line)} sha256:{_hash(line.encode())}" for line in ends],
    )


def _step(size: int) -> int:
    """A power of two, so that files of about one size are cut at the same places."""
    return 1 << (size // _PARTS).bit_length()


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]
