"""Whether two buffers hold the same, differ by rounding, or differ by more. Only their digests are at hand."""

import math
from enum import Enum, auto

from msgspec.structs import replace

from harness.model.elements import ELEMENT_TYPES
from harness.model.records import Contents
from harness.model.sums import sum_errors

# A few runs show little of how far a result can vary.
_NOISE_FACTOR = 30
# Floats that vary by more than this share of their size are not rounding differently: they are other numbers.
_MOST_NOISE = 1e-3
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
    if {new.digest, *new.others} <= {old.digest, *old.others} and not is_unchecked(old):
        return Likeness.SAME
    if old.noise is None:
        if old.floats and new.floats and new.floats.not_finite and not old.floats.not_finite:
            return Likeness.WRONG
        return Likeness.UNCHECKED if is_unchecked(old) else Likeness.SAME if old.bag == new.bag else Likeness.WRONG
    if is_unsteady(old, new, tolerance) or not _is_close(
        old, new, tolerance_of(old, tolerance), old.noise * _NOISE_FACTOR
    ):
        return Likeness.WRONG
    return Likeness.SAME if old.others else Likeness.ROUNDING


def is_unchecked(contents: Contents) -> bool:
    return contents.noise is None and not contents.bag


def is_unsteady(old: Contents, new: Contents, tolerance: float | None) -> bool:
    """Whether the new runs differ among themselves by more than the old ones allow."""
    if old.noise is None:
        return bool(old.bag) and not new.bag
    allowed = tolerance_of(old, tolerance) * old.floats.norm if old.floats else 0
    return new.noise is None or new.noise > max(allowed, old.noise * _NOISE_FACTOR)


def _is_close(old: Contents, new: Contents, tolerance: float, noise: float) -> bool:
    if not (old.floats and new.floats and _are_comparable(old, new)):
        return False
    a, b = old.floats, new.floats
    errors = sorted(map(abs, sum_errors(a, b)))
    if math.hypot(*errors) > max(tolerance * a.norm, noise):
        return False
    # The largest element shows an error that happened to cancel in a lone sum. It is kept to four digits.
    if abs(b.peak - a.peak) > max((_PEAK_FACTOR * tolerance + 2e-3) * a.peak, noise):
        return False
    if abs(b.logs - a.logs) > _PEAK_FACTOR * max(tolerance, 1e-9) * math.sqrt(a.huge):
        return False
    if len(errors) < _LEAST_SUMS:
        return True
    return errors[-1] <= _PEAK_FACTOR * tolerance * a.peak + _OUTLIER_FACTOR * errors[len(errors) // 4] + noise


def _are_comparable(old: Contents, new: Contents) -> bool:
    """They are floats of one type, with NaNs, infinities and whatever is no float in the same places."""
    a, b = old.floats, new.floats
    return bool(a and b and (old.type, a.special, a.odd) == (new.type, b.special, b.odd))


def error_size(old: Contents, new: Contents) -> float | None:
    """An estimate of the root of the sum of squared errors, where the sums can give one."""
    return (
        math.hypot(*sum_errors(old.floats, new.floats))
        if old.floats and new.floats and _are_comparable(old, new)
        else None
    )


def with_run(first: Contents, later: Contents) -> Contents:
    """With what one more run held in the same place."""
    if later.digest in (first.digest, *first.others):
        return first
    error, noise, floats = error_size(first, later), None, first.floats
    if floats and error is not None and first.noise is not None and error <= _MOST_NOISE * floats.norm:
        noise = float(f"{max(first.noise, error):.3g}")
    if floats and later.floats and noise is None:
        floats = replace(floats, not_finite=max(floats.not_finite, later.floats.not_finite))
    bag = first.bag if first.bag == later.bag else ""
    return replace(first, bag=bag, floats=floats, others=[*first.others, later.digest], noise=noise)
