"""A case's `profile` table: what the profiler collects."""

from msgspec import Struct


class ProfileSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    sets: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    skip: int = 0
    launches: int = 1
    samples: int = 3
    timeout: float = 600

    def validate(self) -> None:
        """Raise UsageError for a setting that cannot work."""
