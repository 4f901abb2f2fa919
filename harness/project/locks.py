"""Lock files, which pin the packages of a CUDA version. A project's own locks override those that are shipped."""

import functools
import hashlib
import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from harness.errors import UsageError
from harness.files import containers_folder, read_text, write_atomically
from harness.model.versions import MAJOR_MINOR, parse_version

LOCK_FORMAT = 1
CONDA_CHANNEL = "conda-forge"
WHEEL_CHANNEL = "pypi"
# Where CUDA's own headers and libraries lie once packages are installed.
CUDA_TREE = Path("targets/x86_64-linux")

# These become parts of paths, addresses and arguments, and a project's own lock may hold anything.
_Word = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.+!-]*\Z")]


class Package(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A conda package, or a wheel, whose `build` is its tag."""

    name: _Word
    version: _Word
    build: _Word
    channel: _Word
    subdir: Literal["linux-64", "noarch"] = "linux-64"
    archive: Literal["conda", "tar.bz2", "whl"] = "conda"
    size: Annotated[int, msgspec.Meta(ge=0)]
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]

    @property
    def is_wheel(self) -> bool:
        return self.archive == "whl"

    @property
    def file_name(self) -> str:
        name = self.name.replace("-", "_") if self.is_wheel else self.name
        return f"{name}-{self.version}-{self.build}.{self.archive}"


Lock = Mapping[str, tuple[Package, ...]]
_LOCKS: dict[bytes, Lock] = {}


def digest(packages: Iterable[Package]) -> str:
    """A hash of the packages' contents, which does not depend on their order or their channel."""
    return hashlib.sha256(" ".join(sorted(package.sha256 for package in packages)).encode()).hexdigest()[:12]


def read_lock(path: Path) -> Lock:
    try:
        groups = tomllib.loads(read_text(path))
        if groups.pop("format", None) != LOCK_FORMAT:
            raise UsageError(f"{path} is not a lock of format {LOCK_FORMAT}", "upgrade cuda-evidence, or lock again")
        return msgspec.convert(groups, dict[str, tuple[Package, ...]])
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a valid lock: {error}", "restore it from git, or lock again") from error


def write_lock(path: Path, lock: Lock, made_by: str) -> None:
    """One package a line, so that a change reads well in a diff."""
    lines = [f"# Written by `{made_by}`.", f"format = {LOCK_FORMAT}"]
    for group, packages in lock.items():
        rows = [_inline_table(package) for package in sorted(packages, key=lambda package: package.name)]
        lines += ["", f"{group} = [", *(f"  {row}," for row in rows), "]"]
    write_atomically(path, ("\n".join(lines) + "\n").encode())


def _inline_table(package: Package) -> str:
    fields = msgspec.to_builtins(package)
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in fields.items()) + " }"


CORE = "core"


def project_lock_path(version: str, root: Path) -> Path:
    return root / "containers" / "locks" / f"{version}.toml"


def build_tools_lock_path() -> Path:
    return containers_folder() / "locks" / "build-tools.toml"


def locked_versions(root: Path | None = None) -> list[str]:
    return sorted(_lock_files(root), key=parse_version)


def toolkit_lock(version: str, root: Path | None) -> Lock:
    path = _lock_files(root).get(version)
    if path is None:
        raise UsageError(
            f"CUDA {version} has no lock",
            f"choose from {', '.join(locked_versions(root))}, or run: cuda-evidence toolkit lock {version}",
        )
    # Another revision's copy of a lock is seldom another lock.
    if (lock := _LOCKS.get(contents := path.read_bytes())) is None:
        lock = _LOCKS[contents] = read_lock(path)
    if not lock.get(CORE):
        raise UsageError(f"{path} lists no {CORE} packages", f"run: cuda-evidence toolkit lock {version}")
    return lock


@functools.cache
def lock_digest(version: str, root: Path | None = None) -> str:
    """A hash of the core packages only, so that locking another library makes no evidence stale."""
    return digest(toolkit_lock(version, root)[CORE])


def _lock_files(root: Path | None) -> dict[str, Path]:
    folders = [containers_folder(), *([root / "containers"] if root else [])]
    return {
        path.stem: path
        for folder in folders
        for path in folder.glob("locks/*.toml")
        if MAJOR_MINOR.fullmatch(path.stem)
    }
