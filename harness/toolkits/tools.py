"""The profiler and the sanitizer that go with a locked toolkit. They are large, so only installed on demand."""

from pathlib import Path
from typing import Literal, get_args

from harness.errors import Unavailable
from harness.locations import cache_folder
from harness.progress import Progress
from harness.toolkits.locked import install_group, is_installed
from harness.toolkits.locks import locked_versions

Tool = Literal["ncu", "compute-sanitizer"]
TOOLS: tuple[Tool, ...] = get_args(Tool)

# The programs themselves, which lie beside the libraries that they inject; those in bin/ are links or scripts.
_PROGRAMS: dict[Tool, str] = {
    "ncu": "**/target/linux-desktop-glibc*-x64/ncu",
    "compute-sanitizer": "compute-sanitizer/compute-sanitizer",
}


def provide_tool(tool: Tool, version: str, root: Path, progress: Progress, *, install: bool) -> Path | None:
    """The program; None where that version has no lock, or the tool is not installed and may not be."""
    if version not in locked_versions(root) or not (install or is_installed(version, tool, root)):
        return None
    prefix = install_group(version, tool, root, progress)
    if programs := sorted(prefix.glob(_PROGRAMS[tool])):
        return programs[0]
    raise Unavailable(f"the packages locked as {tool} for CUDA {version} hold no such program", f"install {tool}")


def tool_folder(program: Path) -> Path:
    """What to mount for a program that `provide_tool` gave."""
    return next(folder for folder in program.parents if folder.parent == cache_folder() / "toolkits")
