"""A toolkit that is ready to use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.machine.runners.base import Mount
from harness.model.cell import ToolkitSpec


@dataclass(frozen=True, kw_only=True)
class Toolkit:
    spec: ToolkitSpec
    # Differs whenever anything that could change a build differs: packages, libraries, image, compiler.
    identity: str
    compiler: str
    # Its major and minor version, like "12.6".
    version: str
    # For provenance, like "nvcc V12.6.85" and "gcc 13.3.0".
    compiler_version: str
    host_compiler_version: str
    architectures: frozenset[str]
    # The pinned C++ compiler; None where the compiler finds its own.
    host_compiler: str | None = None
    # Puts the toolkit's programs (cuobjdump, nvdisasm, ...) on PATH.
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[Mount, ...] = ()
    image: str | None = None
    # Where the libraries that were asked for lie, and the flags that link them.
    include_dirs: tuple[Path, ...] = ()
    library_dirs: tuple[Path, ...] = ()
    link_flags: tuple[str, ...] = ()
    # What they need when compiling too, like -fopenmp.
    compile_flags: tuple[str, ...] = ()
    # Where a built program finds its shared libraries: never a folder of stubs.
    runtime_dirs: tuple[Path, ...] = ()
