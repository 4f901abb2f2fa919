"""One compilation, which several cells may share."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

import harness
from harness.project.schema import Case
from harness.runners.base import Runner
from harness.toolchains.base import Toolchain
from harness.toolchains.registry import toolchain_named
from harness.toolkits.toolkit import Toolkit

# What a cache entry says depends on this code as much as on the compiler.
_READERS = (
    *("diagnostics", "source", "demangling", "device_symbols", "kernel_names", "listings"),
    *("cubin", "cuobjdump", "elf", "fatbin", "ptx", "sass"),
    *("amd_assembly", "code_object", "offload_bundle"),
)
_OBSERVING_CODE = (
    *("evidence/records.py", "stages/building/*.*", "stages/scrub.py", "text.py", "toolchains/*.*"),
    *(f"readers/{name}.py" for name in _READERS),
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    root: Path
    case: Case
    code: tuple[str, ...]
    toolkit: Toolkit
    runner: Runner
    # The digest of the image in which the runner builds, if it uses one.
    image_id: str | None

    @cached_property
    def folder(self) -> Path:
        return self.root / self.case.folder

    @property
    def toolchain(self) -> Toolchain:
        return toolchain_named(self.case.toolchain)

    @property
    def sealed(self) -> bool:
        """Whether the toolkit's identity covers its system headers and libraries too."""
        return self.toolkit.spec.kind != "system"

    @property
    def chooses_own_code(self) -> bool:
        """Whether the project, rather than the harness, has the last word on what is embedded."""
        return self.case.build is not None or self.toolchain.flags_choose_code(self.case.flags)

    @cached_property
    def key(self) -> str:
        """Equal for equal compilations. Headers are not known yet: a cache entry watches those itself."""
        case = self.case
        described = (
            _observing_code(),
            (self.toolkit.identity, self.runner.name, self.image_id),
            (case.toolchain, case.folder, case.sources, case.build, case.flags, case.include_dirs, case.libraries),
            (case.build_env, case.build_timeout, bool(case.sanitize), self.code),
            bool(case.code) and self.chooses_own_code,
        )
        return hashlib.sha256(msgspec.msgpack.encode(described, order="deterministic")).hexdigest()[:40]

    @cached_property
    def _toolkit_folders(self) -> tuple[str, ...]:
        return tuple(f"{mount.path}/" for mount in self.toolkit.mounts)

    def in_toolkit(self, path: str) -> bool:
        return path.startswith(self._toolkit_folders)

    def may_change(self, path: str) -> bool:
        """Whether a file from outside the project could change while the toolkit and the image stay the same."""
        return self.image_id is None and not (self.sealed and self.in_toolkit(path))

    def name(self, path: str) -> str:
        """An absolute path as the project's root would name it."""
        inside = path.removeprefix(f"{self.root}/")
        return inside if inside != path else os.path.relpath(path, self.root)


def observing_files() -> list[Path]:
    package = Path(harness.__file__).parent
    return sorted(path for pattern in _OBSERVING_CODE for path in package.glob(pattern))


@cache
def _observing_code() -> str:
    digest = hashlib.sha256()
    for path in observing_files():
        digest.update(path.read_bytes())
    return digest.hexdigest()
