"""What the build stage hands to the later ones."""

from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError
from harness.evidence.records import Build, Inspect
from harness.toolkits.toolkit import Toolkit


@dataclass(frozen=True, kw_only=True)
class Built:
    build: Build
    # None where the build failed, or inspection was not asked for.
    inspect: Inspect | HarnessError | None
    # None where the build failed. It is the command's own copy, and cells of one compilation share it.
    # Beside it lie the libraries and files that a Make or CMake build made for it, and nothing else.
    program: Path | None
    toolkit: Toolkit
    cached: bool
