"""A case's `compare` table: overrides for how its output is judged."""

import math
import re

from msgspec import Struct

from harness.errors import UsageError

PATTERN_KEYS = ("facts", "measurements", "ignore", "unordered", "failures", "not_failures")


class CompareSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each list holds regular expressions, searched for in each line.

    In `facts`, `measurements` and `ignore`, a pattern with groups applies only to what they capture.
    """

    facts: tuple[str, ...] = ()
    measurements: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    not_failures: tuple[str, ...] = ()
    band: float | None = None
    tolerance: float | None = None

    def validate(self) -> None:
        """Raise UsageError for a setting that cannot work."""
        for key in PATTERN_KEYS:
            for pattern in getattr(self, key):
                _validate_pattern(key, pattern)
        if self.band is not None and not 0 < self.band < math.inf:
            raise UsageError(f"compare.band is {self.band}", "give a fraction above 0, such as 0.1 for 10%")
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise UsageError(f"compare.tolerance is {self.tolerance}", "give a fraction below 1, such as 1e-5")


def _validate_pattern(key: str, pattern: str) -> None:
    if not pattern:
        raise UsageError(f"compare.{key} has an empty pattern, which matches every line", "remove it")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(
            f"compare.{key} has {pattern!r}, which is not a regular expression: {error}",
            "put a backslash before punctuation that stands for itself",
        ) from error
