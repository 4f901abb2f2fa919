"""The image for commands that name none: built from locked packages, so it needs no registry."""

import functools
import hashlib
import io
import tarfile
import tomllib
from pathlib import Path, PurePosixPath

from harness.files import containers_folder, read_text
from harness.machine.packages.install import install
from harness.progress import Progress
from harness.project.locks import read_lock, write_lock

_FOLDER = containers_folder() / "base"
_GROUP = "core"


@functools.cache
def base_tag() -> str:
    """Changes with the recipe and the lock, and is the same on every machine."""
    sources = "\0".join(read_text(_FOLDER / name) for name in ("Dockerfile", "recipe.toml", "lock.toml"))
    return f"cuda-evidence-base:{hashlib.sha256(sources.encode()).hexdigest()[:12]}"


def build_context(progress: Progress) -> bytes:
    """The tar archive that Docker and Podman build the image from."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        _add(archive, "Dockerfile", read_text(_FOLDER / "Dockerfile").encode())
        _add(archive, "rootfs.tar", root_file_system(progress))
    return buffer.getvalue()


def root_file_system(progress: Progress) -> bytes:
    """A tar archive with no date or owner in it."""
    packages = read_lock(_FOLDER / "lock.toml")[_GROUP]
    prefix = install("base-image", packages, progress, title="the base image's packages", seen_at=Path("/usr"))
    recipe = tomllib.loads(read_text(_FOLDER / "recipe.toml"))
    copies = _copies(prefix, recipe["copy"])
    folders = {str(folder) for name in (*copies, *recipe["files"]) for folder in PurePosixPath(name).parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for folder in sorted({*folders, *recipe["folders"]}):
            _add(archive, folder, kind=tarfile.DIRTYPE, mode=recipe["folders"].get(folder, 0o755))
        for name, source in copies.items():
            if source.is_symlink():
                _add(archive, name, kind=tarfile.SYMTYPE, target=str(source.readlink()))
            else:
                _add(archive, name, source.read_bytes())
        for name, text in recipe["files"].items():
            _add(archive, name, text.encode(), mode=0o644)
        for name, target in recipe["links"].items():
            _add(archive, name, kind=tarfile.SYMTYPE, target=target)
    return buffer.getvalue()


def _copies(prefix: Path, wanted: dict[str, list[str]]) -> dict[str, Path]:
    return {
        f"{folder}/{source.relative_to(match.parent)}": source
        for folder, patterns in wanted.items()
        for pattern in patterns
        for match in sorted(prefix.glob(pattern))
        for source in (sorted(match.rglob("*")) if match.is_dir() else [match])
        if not source.is_dir()
    }


def _add(
    archive: tarfile.TarFile,
    name: str,
    data: bytes = b"",
    *,
    kind: bytes = tarfile.REGTYPE,
    target: str = "",
    mode: int = 0o755,
) -> None:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname, entry.mode, entry.size = kind, target, mode, len(data)
    archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    from harness.machine.packages.conda import solve

    _PACKAGES = solve(tomllib.loads(read_text(_FOLDER / "recipe.toml"))["packages"])
    write_lock(_FOLDER / "lock.toml", {_GROUP: _PACKAGES}, "python -m harness.machine.runners.base_image")
