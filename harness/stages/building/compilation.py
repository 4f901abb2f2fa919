"""One compilation, which several cells may share."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

import harness
from harness.machine.runners.base import Command, Completed, Runner, Sandbox
from harness.machine.toolkits.provide import toolchain_named
from harness.machine.toolkits.toolchain import Toolchain
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.settings import Case

# What a cache entry says depends on this code as much as on the compiler.
_READERS = (
    *("diagnostics", "source", "managed_memory", "demangling", "device_symbols", "kernel_names", "listings"),
    *("cubin", "cuobjdump", "elf", "fatbin", "ptx", "sass"),
    *("amd_assembly", "code_object", "offload_bundle"),
)
_OBSERVING_CODE = (
    *("model/records.py", "stages/building/*.*", "machine/scrub.py", "text.py"),
    *("machine/toolkits/toolchain.py", "machine/toolkits/cuda/*.*", "machine/toolkits/hip/*.*"),
    *(f"readers/{name}.py" for name in _READERS),
)

_OUTPUT_LIMIT = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Compilation:
    root: Path
    case: Case
    code: tuple[str, ...]
    toolkit: Toolkit
    runner: Runner
    # The digest of the image in which the runner builds, if it uses one.
    image_id: str | None
    # Whether the project, rather than the harness, has the last word on what is embedded.
    chooses_own_code: bool = False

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

    def run(
        self,
        argv: Sequence[str],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        *,
        sandbox: Sandbox,
        scratch: Path,
    ) -> Completed:
        """Run one of the toolkit's programs. `scratch` is an empty folder that is writable in the sandbox."""
        command = Command(
            argv=tuple(argv),
            cwd=cwd or scratch,
            env={"TMPDIR": str(scratch), **self.toolkit.env, **(env or {})},
            timeout=self.case.build_timeout,
            output_limit=_OUTPUT_LIMIT,
        )
        return self.runner.run(command, sandbox)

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
