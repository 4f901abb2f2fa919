"""Install locked packages into a folder of the cache, safely against a kill and against other processes."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.errors import Unavailable
from harness.files import sha256_file
from harness.locations import cache_folder
from harness.progress import Progress
from harness.toolkits import manifest
from harness.toolkits.packages import Package, digest

_DOWNLOADS_AT_ONCE = 4


def prefix_for(name: str, packages: Sequence[Package]) -> Path:
    return cache_folder() / "toolkits" / f"{name}-{digest(packages)}"


def install(
    name: str, packages: Sequence[Package], progress: Progress, *, title: str, seen_at: Path | None = None
) -> Path:
    """The folder that holds `packages`, installed or mended first if need be.

    `seen_at` is where the folder will be found when it is used, if that is elsewhere, as in an image.
    """
    prefix = prefix_for(name, packages)
    if manifest.is_intact(prefix):
        return prefix
    with _exclusively(prefix, progress, title):
        if manifest.is_intact(prefix):
            return prefix
        if manifest.is_sealed(prefix):
            progress.note(f"{title} is damaged or was moved: installing it again")
        _erase(prefix)
        _download_all(packages, _downloads(prefix), progress, title)
        _unpack(packages, prefix, seen_at or prefix)
        manifest.seal(prefix)
        shutil.rmtree(_downloads(prefix))
    return prefix


@contextmanager
def _exclusively(prefix: Path, progress: Progress, title: str) -> Iterator[None]:
    import filelock

    prefix.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(prefix.with_name(f".{prefix.name}.lock"))
    with ExitStack() as held:
        try:
            held.enter_context(lock.acquire(blocking=False))
        except filelock.Timeout:
            progress.note(f"waiting for another install of {title}")
            held.enter_context(lock.acquire())
        yield


def _downloads(prefix: Path) -> Path:
    return prefix.with_name(f".{prefix.name}.downloads")


def _erase(prefix: Path) -> None:
    manifest.unseal(prefix)
    if prefix.exists():
        shutil.rmtree(prefix)


def _download_all(packages: Sequence[Package], folder: Path, progress: Progress, title: str) -> None:
    from concurrent.futures import ThreadPoolExecutor

    folder.mkdir(exist_ok=True)
    total = sum(package.size for package in packages)
    with progress.task(f"installing {title}", total, in_bytes=True) as advance:
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(lambda package: _download(package, folder, advance), packages))


def _download(package: Package, folder: Path, advance: Callable[[int], None]) -> None:
    from harness.toolkits import conda

    archive = folder / package.file_name
    if archive.is_file() and sha256_file(archive) == package.sha256:
        advance(package.size)
        return
    conda.fetch(package, archive, advance)
    if (found := sha256_file(archive)) != package.sha256:
        archive.unlink()
        raise Unavailable(
            f"refused {package.file_name}: its sha256 is {found}, but the lock says {package.sha256}",
            "try again, and if it stays so, check the mirror or proxy",
        )


def _unpack(packages: Sequence[Package], prefix: Path, seen_at: Path) -> None:
    from harness.toolkits import conda

    scratch = _downloads(prefix) / "unpacked"
    _erase(scratch)
    conda.link([_downloads(prefix) / package.file_name for package in packages], prefix, scratch, seen_at)
