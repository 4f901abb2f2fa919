"""Whether two buffers hold the same, differ by rounding, or differ by more. Only their digests are at hand."""

import math
from enum import Enum, auto

from msgspec.structs import replace

from harness.model.elements import ELEMENT_TYPES
from harness.model.records import Contents
from harness.model.sums import sum_errors, varies_widely

# A few runs show little of how far a result can vary, unless many of its sums do. What that excuses has a limit.
_NOISE_FACTOR, _SPREAD_NOISE_FACTOR, _MOST_EXCUSED = 30, 5, 0.03
# Rounding errors are spread over all sums, so none is this many times the lower quartile. A few wrong elements are not.
_OUTLIER_FACTOR, _LEAST_SUMS = 40, 8
# A sum may hold a few elements that are each off by the tolerance, at the largest weight.
_PEAK_FACTOR = 4


class Likeness(Enum):
    SAME = auto()
    ROUNDING = auto()
    WRONG = auto()
    # The baseline varied too much to hold it to anything.
    UNCHECKED = auto()


def tolerance_of(contents: Contents, given: float | None) -> float:
    return given if given is not None else ELEMENT_TYPES[contents.type].tolerance or 0


def likeness(old: Contents, new: Contents, tolerance: float | None) -> Likeness:
    """Every run of `new` counts."""
    if {new.digest, *new.others} <= {old.digest, *old.others} and not is_unchecked(old, tolerance):
        return Likeness.SAME
    if varies_widely(old, tolerance):
        if old.floats and new.floats and new.floats.not_finite and not old.floats.not_finite:
            return Likeness.WRONG
        return Likeness.UNCHECKED if not old.bag else Likeness.SAME if old.bag == new.bag else Likeness.WRONG
    if is_unsteady(old, new, tolerance) or not _is_close(old, new, tolerance_of(old, tolerance)):
        return Likeness.WRONG
    return Likeness.SAME if old.others else Likeness.ROUNDING


def is_unchecked(contents: Contents, tolerance: float | None) -> bool:
    return varies_widely(contents, tolerance) and not contents.bag


def excused_by_noise(contents: Contents) -> float:
    """How far it may move because its recorded runs differed."""
    factor = _SPREAD_NOISE_FACTOR if contents.is_spread else _NOISE_FACTOR
    return min((contents.noise or 0) * factor, _MOST_EXCUSED * contents.floats.norm) if contents.floats else 0


def is_unsteady(old: Contents, new: Contents, tolerance: float | None) -> bool:
    """Whether the new runs differ among themselves by more than the old ones allow."""
    if varies_widely(old, tolerance):
        return bool(old.bag) and not new.bag
    allowed = tolerance_of(old, tolerance) * old.floats.norm if old.floats else 0
    return new.noise is None or new.noise > max(allowed, excused_by_noise(old))


def _is_close(old: Contents, new: Contents, tolerance: float) -> bool:
    if not (old.floats and new.floats and are_comparable(old, new)):
        return False
    a, b, noise = old.floats, new.floats, excused_by_noise(old)
    errors = sorted(map(abs, sum_errors(a, b)))
    # Large values that are all unchanged may be markers, such as the distance to a node that was never reached.
    norm = a.small_norm if a.large and a.large == b.large else a.norm
    if math.hypot(*errors) > max(tolerance * norm, noise):
        return False
    # The largest element shows an error that happened to cancel in a lone sum. It is kept to four digits.
    if abs(b.peak - a.peak) > max((_PEAK_FACTOR * tolerance + 2e-3) * a.peak, noise):
        return False
    if abs(b.logs - a.logs) > _PEAK_FACTOR * max(tolerance, 1e-9) * math.sqrt(a.huge):
        return False
    if len(errors) < _LEAST_SUMS:
        return True
    return errors[-1] <= _PEAK_FACTOR * tolerance * a.peak + _OUTLIER_FACTOR * errors[len(errors) // 4] + noise


def are_comparable(old: Contents, new: Contents) -> bool:
    """They are floats of one type, with NaNs, infinities and whatever is no float in the same places."""
    a, b = old.floats, new.floats
    return bool(a and b and (old.type, a.special, a.odd) == (new.type, b.special, b.odd))


def error_size(old: Contents, new: Contents) -> float | None:
    """An estimate of the root of the sum of squared errors, where the sums can give one."""
    return (
        math.hypot(*sum_errors(old.floats, new.floats))
        if old.floats and new.floats and are_comparable(old, new)
        else None
    )


def with_run(first: Contents, later: Contents) -> Contents:
    """With what one more run held in the same place."""
    if later.digest in (first.digest, *first.others):
        return first
    bag, floats = first.bag if first.bag == later.bag else "", first.floats
    merged = replace(first, bag=bag, others=[*first.others, later.digest], noise=None)
    if not (floats and later.floats):
        return merged
    if first.noise is None or not are_comparable(first, later):
        return replace(merged, floats=replace(floats, not_finite=max(floats.not_finite, later.floats.not_finite)))
    errors = sorted(map(abs, sum_errors(floats, later.floats)), reverse=True)
    if (noise := math.hypot(*errors)) <= first.noise:
        return replace(merged, noise=first.noise)
    is_spread = len(errors) >= _LEAST_SUMS and errors[_LEAST_SUMS - 1] > errors[0] / 10
    return replace(merged, noise=float(f"{noise:.3g}"), is_spread=is_spread)
