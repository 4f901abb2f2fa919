"""From a toolkit's name to one that is ready to use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.machine.runners.base import Runner
from harness.machine.toolkits.compiler import Vendor, short_hash
from harness.machine.toolkits.cuda import nvcc
from harness.machine.toolkits.cuda.toolchain import Cuda
from harness.machine.toolkits.external import image_toolkit, system_toolkit
from harness.machine.toolkits.hip import hipcc
from harness.machine.toolkits.hip.toolchain import Hip
from harness.machine.toolkits.locked import locked_toolkit, with_build_tool
from harness.machine.toolkits.toolchain import Toolchain
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.libraries import BUILD_TOOLS, libraries_named

_TOOLCHAINS: dict[str, Toolchain] = {
    "cuda": Cuda(),
    "hip": Hip(),
}


def toolchain_named(name: str) -> Toolchain:
    return _TOOLCHAINS[name]


_VENDORS: Mapping[str, Vendor] = {"cuda": nvcc, "hip": hipcc}


def provide(spec: ToolkitSpec, libraries: Sequence[str], runner: Runner, root: Path, progress: Progress) -> Toolkit:
    """Installs what is missing, and checks what is there: call it once for each toolkit and set of libraries."""
    wanted = libraries_named(libraries)
    if spec.kind == "locked":
        toolkit = locked_toolkit(spec, wanted, runner, root, progress)
    elif spec.kind == "image":
        toolkit = image_toolkit(spec, _VENDORS[spec.toolchain], wanted, runner)
    else:
        toolkit = system_toolkit(spec, _VENDORS[spec.toolchain], wanted, runner, root)
    for tool in BUILD_TOOLS:
        if tool in libraries:
            toolkit = with_build_tool(toolkit, tool, progress)
    if not wanted:
        return toolkit
    return replace(
        toolkit,
        identity=f"{toolkit.identity}+{short_hash(list(wanted))}",
        compile_flags=tuple(flag for library in wanted.values() for flag in library.compile_flags),
        link_flags=tuple(dict.fromkeys(flag for library in wanted.values() for flag in library.links(toolkit.version))),
    )
