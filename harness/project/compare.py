"""A case's `compare` table: overrides for how its output is judged."""

from msgspec import Struct


class CompareSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each list holds regular expressions, searched for in each line."""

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
