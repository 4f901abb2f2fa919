"""Two builds' results element by element, which is possible where both builds are at hand."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from harness.model.records import Contents

if TYPE_CHECKING:
    from numpy.typing import NDArray

_AT_A_TIME = 1 << 22
# An unchanged value this large is taken for a marker, such as the distance to a node that was never reached.
_LEAST_MARKER = 9999
# Integers among floats read as denormals.
_LEAST_NORMAL = 1.17e-38


class WrongElements(Struct, frozen=True):
    count: int
    first: int = 0
    old: float = 0
    new: float = 0
    largest: float = 0


def wrong_elements(old: "NDArray[Any]", new: "NDArray[Any]", contents: Contents, tolerance: float) -> WrongElements:
    """A float may be off by the tolerance of its own size plus that of a typical element, which it may be a sum of."""
    import numpy as np

    def pieces() -> Iterator[tuple[int, "NDArray[Any]", "NDArray[Any]"]]:
        for start in range(0, len(old), _AT_A_TIME):
            a, b = (side[start : start + _AT_A_TIME] for side in (old, new))
            if contents.type == "bfloat16":
                a, b = ((side.astype("<u4") << 16).view("<f4") for side in (a, b))
            yield start, *((a.astype(float), b.astype(float)) if contents.floats else (a, b))

    found, squares, typical = WrongElements(0), 0.0, 0
    with np.errstate(all="ignore"):
        for _, a, b in pieces() if contents.floats else ():
            usual = a[(a != 0) & (abs(a) < np.where(a == b, _LEAST_MARKER, 1e150))]
            squares, typical = squares + float(usual @ usual), typical + len(usual)
        scale = math.sqrt(squares / max(typical, 1))
        for start, a, b in pieces():
            errors, wrong = abs(a.astype(float) - b), (a != b) & ((a == a) | (b == b))
            if contents.floats:
                is_close = np.isfinite(errors) & (errors <= tolerance * (abs(a) + scale))
                wrong &= ~is_close | (bool(contents.floats.odd) & (np.maximum(abs(a), abs(b)) < _LEAST_NORMAL))
            if wrong.any():
                at = int(wrong.argmax())
                found = found if found.count else WrongElements(0, start + at, a[at].item(), b[at].item())
                largest = float(errors[wrong & np.isfinite(errors)].max(initial=found.largest))
                found = replace(found, count=found.count + int(wrong.sum()), largest=largest)
    return found
