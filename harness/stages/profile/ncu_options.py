"""What to ask ncu for, as its command line."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harness.machine.toolkits.cuda.tools import Release
from harness.model.metrics import INSTRUCTIONS, SETS, name_on_chip, set_on_chip
from harness.model.settings import ProfileSettings

# Rules only speak of sections, and this one's rule names a kernel's bottleneck.
_DEFAULT_SECTION = "SpeedOfLight"
# A user's own ncu files must not steer the run. Each option came with the release beside it.
_NO_USER_FILES = (((2023, 1), ("--config-file", "off")), ((2024, 2), ("--rename-kernels", "off")))
_PAGE = ("--page", "details", "--csv", "--print-units", "base", "--print-metric-name", "name")


class NcuRequest(Struct, frozen=True):
    """`metrics` maps the name on this chip to the name in evidence, which is the same on every chip."""

    settings: ProfileSettings
    metrics: dict[str, str]
    sections: tuple[str, ...]

    @classmethod
    def of(cls, settings: ProfileSettings, arch: str) -> "NcuRequest":
        sets, metrics, sections = settings.sets, settings.metrics, settings.sections
        if not (sets or metrics or sections):
            sets, metrics, sections = tuple(SETS), (INSTRUCTIONS,), (_DEFAULT_SECTION,)
        names = [*(metric for name in sets for metric in set_on_chip(name, arch)), *metrics]
        return cls(settings, {name_on_chip(name, arch): name for name in names}, sections)

    def options(self, release: Release) -> list[str]:
        options = [word for since, words in _NO_USER_FILES if release >= since for word in words]
        options += ["--clock-control", "none", "--kernel-name-base", "demangled", "--kernel-id", self._kernel_id()]
        if self.metrics:
            options += ["--metrics", ",".join(self.metrics)]
        for section in self.sections:
            options += ["--section", section]
        return [*options, *_PAGE]

    def _kernel_id(self) -> str:
        """Unlike --launch-count, an invocation number counts for each kernel apart."""
        first = self.settings.skip + 1
        numbers = "|".join(map(str, range(first, first + self.settings.launches)))
        return f"::{_name_filter(self.settings.kernels)}:{numbers if numbers.isdigit() else f'^({numbers})$'}"


def output_options(log: Path, report: Path) -> list[str]:
    """With both, one call writes the report and prints its page, apart from the program's output."""
    log_name, report_name = (str(path).replace("%", "%%") for path in (log, report))
    return ["--log-file", log_name, "--force-overwrite", "--export", report_name]


def _name_filter(patterns: Sequence[str]) -> str:
    """Lets through at least the kernels that the globs mean; ncu spells the rest of a name in its own way."""
    words = []
    for pattern in patterns:
        function = re.split(r"[<(\[]", pattern)[0]
        candidates = re.findall(r"[A-Za-z_]\w*", function, re.ASCII)
        if not candidates:
            return ""
        words.append(max(candidates, key=len))
    return "regex:" + "|".join(dict.fromkeys(words)) if words else ""
