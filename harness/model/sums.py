"""Arithmetic on the sums that stand for floating-point data. machine/injected/buffers/digest.h says why it works."""

import hashlib
import math
import struct
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from zlib import crc32

from msgspec.structs import replace

from harness.model.records import Contents, Sums

# How many sums the digest kernel makes, and how many are kept where room is short.
_BUCKETS, _FOLDED = 31, 4
_MOST_NOISE = 1e-3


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
    """Several buffers of one type as one, in which their order counts, and a small one as much as a large one."""
    digest, bag = _hash_of(each.digest for each in parts), _hash_of(sorted(each.bag for each in parts))
    floats = [each.floats for each in parts if each.floats]
    if len(floats) < len(parts):
        return Contents(type=parts[0].type, digest=digest, bag=bag)
    # The steps lie at no round number, which rounding would be likely to cross.
    scales = [16.0 ** -max(math.floor(math.log(each.norm or 1, 16) + 0.37), -250) for each in floats]
    sums, logs = [0.0] * _BUCKETS, 0.0
    for at, (each, scale) in enumerate(zip(floats, scales, strict=True)):
        # From 0.5 to 1.5, with either sign and no pattern.
        draw = crc32(b"%d" % at) * 2654435761
        weight = (0.5 + draw % 65521 / 65521) * (-1) ** (draw >> 20 & 1)
        logs += weight * each.logs
        for bucket, value in enumerate(unpack_sums(each), at):
            sums[bucket % _BUCKETS] += weight * scale * value
    scaled = list(zip(floats, scales, strict=True))
    whole = Sums(
        sums=pack_sums(sums),
        norm=math.hypot(*(each.norm * scale for each, scale in scaled)),
        peak=max(each.peak * scale for each, scale in scaled),
        special=_hash_of(f"{each.special} {scale}" for each, scale in scaled),
        not_finite=sum(each.not_finite for each in floats),
        huge=sum(each.huge for each in floats),
        logs=logs,
        odd=_hash_of(each.odd for each in floats),
        large=_hash_of(each.large for each in floats),
        small_norm=math.hypot(*((each.small_norm if each.large else each.norm) * scale for each, scale in scaled)),
    )
    return Contents(type=parts[0].type, digest=digest, bag=bag, floats=whole)


def varies_widely(contents: Contents, tolerance: float | None = None) -> bool:
    """Whether its runs hold other numbers altogether, and not the same ones rounded differently."""
    most = max(_MOST_NOISE, tolerance or 0) * contents.floats.norm if contents.floats else 0
    return contents.noise is None or contents.noise > most


def _hash_of(digests: Iterable[str]) -> str:
    listed = list(digests)
    return hashlib.sha256(" ".join(listed).encode()).hexdigest()[:16] if any(listed) else ""
