"""A cell is one case with one toolkit and one target."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from harness.model.settings import Case, SlurmSettings, ToolchainName

NO_AXIS = "none"
# The oldest architecture that both 12.x and 13.x build for.
DEFAULT_ARCH = "sm_75"


def architecture_number(name: str) -> int:
    """`sm_90a` or `compute_90` as 90."""
    return int(re.sub(r"\D", "", name))


class ToolkitSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A toolkit as the project names it: `12.6`, `system`, `hip-system` or a declared name."""

    name: str
    kind: Literal["locked", "image", "system"]
    toolchain: ToolchainName = "cuda"
    version: str | None = None
    image: str | None = None
    compiler: str | None = None

    @property
    def folder(self) -> str:
        return f"cuda-{self.name}" if self.kind == "locked" or self.name == "system" else self.name

    @property
    def title(self) -> str:
        return f"CUDA {self.name}" if self.kind == "locked" else self.name


class Target(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A GPU model. An undeclared one stands for a GPU that is present but that the project does not name."""

    name: str
    arch: str
    gpu: str
    declared: bool = True
    slurm: SlurmSettings = SlurmSettings()

    @property
    def toolchain(self) -> ToolchainName:
        return "hip" if self.arch.startswith("gfx") else "cuda"


class Cell(Struct, frozen=True):
    case: Case
    toolkit: ToolkitSpec | None
    target: Target | None

    @property
    def key(self) -> str:
        """Names the cell, and is its folder under evidence/."""
        target = self.target.name if self.target else NO_AXIS
        return f"{self.case.name}/{target}/{self.toolkit.folder if self.toolkit else NO_AXIS}"

    @property
    def title(self) -> str:
        target, toolkit = self.target.name if self.target else "", self.toolkit.title if self.toolkit else ""
        return " · ".join(filter(None, (self.case.name, target, toolkit)))

    @property
    def code(self) -> tuple[str, ...]:
        """The architectures whose code the build embeds."""
        return self.case.code or (self.target.arch if self.target else DEFAULT_ARCH,)


def axis_names(cells: Sequence[Cell]) -> dict[str, list[str]]:
    """The names that the cells have on each axis, each once."""
    axes = {axis: [getattr(cell, axis) for cell in cells] for axis in ("case", "target", "toolkit")}
    return {axis: list(dict.fromkeys(each.name for each in values if each)) for axis, values in axes.items()}
