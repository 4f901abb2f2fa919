"""A case's `profile` table: what the profiler collects."""

import re

from msgspec import Struct

from harness.errors import UsageError, perhaps

METRIC_SETS = ("memory", "coalescing", "bank-conflicts", "occupancy")
# Each profiled launch is replayed several times and stored in git.
MOST_LAUNCHES = 1000


class ProfileSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """`skip` and `launches` count each kernel's launches apart. With nothing named to collect, every set is."""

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
        for name in self.sets:
            if name not in METRIC_SETS:
                raise UsageError(f"profile.sets: there is no metric set {name!r}", perhaps(name, METRIC_SETS))
        for key, names in (("metrics", self.metrics), ("sections", self.sections)):
            for name in names:
                if not re.fullmatch(r"\w[^\s,]*", name):
                    raise UsageError(f"profile.{key}: {name!r} is not one name", "give each name as its own string")
        if not all(map(str.strip, self.kernels)):
            raise UsageError("profile.kernels holds an empty pattern", "give a kernel's name or a glob")
        for key, holds, remedy in (
            ("skip", self.skip >= 0, "use 0 or more"),
            ("launches", 1 <= self.launches <= MOST_LAUNCHES, f"use 1 to {MOST_LAUNCHES}"),
            ("samples", self.samples >= 1, "use 1 or more"),
            ("timeout", 0 < self.timeout <= 1e6, "use a number of seconds above 0, up to 1000000"),
        ):
            if not holds:
                raise UsageError(f"profile.{key} cannot be {getattr(self, key)}", remedy)
