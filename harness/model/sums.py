"""Arithmetic on the sums that stand for floating-point data. machine/injected/buffers/digest.h says why it works."""

import hashlib
import math
import operator
import struct
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from zlib import crc32

from msgspec.structs import replace

from harness.model.records import Contents, Sums

# The number of sums that are kept where room is short.
_FOLDED = 4


def pack_sums(values: Sequence[float]) -> bytes:
    """Small data fills only the first few."""
    used = max((at + 1 for at, value in enumerate(values) if value), default=0)
    return struct.pack(f"<{used}d", *values[:used])


def unpack_sums(floats: Sums) -> tuple[float, ...]:
    return struct.unpack(f"<{len(floats.sums) // 8}d", floats.sums)


def fold_sums(floats: Sums) -> Sums:
    values = unpack_sums(floats)
    return replace(floats, sums=pack_sums([sum(values[at::_FOLDED]) for at in range(_FOLDED)]), folded=True)


def sum_errors(old: Sums, new: Sums) -> list[float]:
    """For each sum that is in use, the weighted sum of its elements' differences."""
    if old.folded != new.folded:
        old, new = fold_sums(old), fold_sums(new)
    return [b - a for a, b in zip_longest(unpack_sums(old), unpack_sums(new), fillvalue=0.0) if a or b]


def add_up(parts: Sequence[Contents]) -> Contents:
    """Several buffers of one type as one, in which their order counts."""
    digest, bag = _hash_of(each.digest for each in parts), _hash_of(sorted(each.bag for each in parts))
    floats = [each.floats for each in parts if each.floats]
    if len(floats) < len(parts):
        return Contents(type=parts[0].type, digest=digest, bag=bag)
    # From 0.5 to 1.5, with either sign and no pattern.
    weights = [
        (0.5 + (draw := crc32(b"%d" % at) * 2654435761) % 65521 / 65521) * (-1) ** (draw >> 20 & 1)
        for at in range(len(parts))
    ]
    columns = zip_longest(*map(unpack_sums, floats), fillvalue=0.0)
    whole = Sums(
        sums=pack_sums([sum(map(operator.mul, weights, column)) for column in columns]),
        norm=math.hypot(*(each.norm for each in floats)),
        peak=max(each.peak for each in floats),
        special=_hash_of(each.special for each in floats),
        not_finite=sum(each.not_finite for each in floats),
        huge=sum(each.huge for each in floats),
        logs=sum(weight * each.logs for weight, each in zip(weights, floats, strict=True)),
        odd=_hash_of(each.odd for each in floats),
    )
    return Contents(type=parts[0].type, digest=digest, bag=bag, floats=whole)


def _hash_of(digests: Iterable[str]) -> str:
    listed = list(digests)
    return hashlib.sha256(" ".join(listed).encode()).hexdigest()[:16] if any(listed) else ""
