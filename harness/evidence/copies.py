"""Gives a scratch copy of a checkout what lies in and around the original, without copying what is large."""

import os
import re
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.files import STATE_FOLDER

_LARGEST_COPIED = 1 << 20
_MOST_BYTES = 64 << 20
_MOST_ENTRIES = 5000
_MOST_BYTES_DETACHED, _MOST_ENTRIES_DETACHED = 1 << 30, 50_000
# CMake's files name the original's sources, which a build in the copy would then compile.
_NEVER_LENT = ("__pycache__", ".git", STATE_FOLDER, "CMakeCache.txt", "CMakeFiles")


def place_for(top: Path, scratch: Path) -> Path:
    """An empty folder from which a path such as ../deps leads where it does from `top`."""
    folder = scratch / top.relative_to(top.anchor)
    folder.mkdir(parents=True)
    for original, copy in zip(top.parents, folder.parents, strict=False):
        with suppress(PermissionError):
            for neighbour in original.iterdir():
                if neighbour.name != ".git" and not os.path.lexists(copy / neighbour.name):
                    (copy / neighbour.name).symlink_to(neighbour)
    return folder


def relocated(text: str, top: Path, folder: Path) -> str:
    """The text with each absolute path into `top` leading into `folder`."""
    return re.sub(rf"(?:(?<![\w./-])|(?<=-[A-Za-z])){re.escape(str(top))}(?![\w.-])", lambda _: str(folder), text)


def redirect_scripts(top: Path, folder: Path, is_script: Callable[[str], object]) -> None:
    """`configure` and its like write the checkout's path into build scripts. Their times are kept, for Make."""
    for path in (Path(parent, name) for parent, _, files in os.walk(folder) for name in files if is_script(name)):
        if not path.is_symlink() and str(top) in (text := os.fsdecode(path.read_bytes())):
            status = path.stat()
            path.chmod(status.st_mode | 0o200)
            path.write_bytes(os.fsencode(relocated(text, top, folder)))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def is_lent_whole(original: Path, folder: Path) -> bool:
    """A Python environment is, and so is a cache in the checkout, which holds the copy itself."""
    return is_environment(original) or folder.is_relative_to(original.resolve())


def files_under(folder: Path, enters: Callable[[Path], bool] = bool, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through linked folders too, unless a link leads back to where the walk has been."""
    if not (folder.is_dir() and enters(folder)) or any(each.is_relative_to(folder.resolve()) for each in above):
        return
    with suppress(PermissionError):
        for path in folder.iterdir():
            yield from files_under(path, enters, (*above, folder.resolve())) if path.is_dir() else [path]


def lend(names: Iterable[str], top: Path, folder: Path, most_entries: int = _MOST_ENTRIES) -> None:
    """Small files are copied, so that a build or a run cannot overwrite the originals. The rest is linked.

    Copies keep their times, so Make finds them older than the sources that were just written.
    """
    pending, room, entries = deque(names), _MOST_BYTES, 0
    while pending:
        original, copy = top / (name := pending.popleft()), folder / name
        if original.name in _NEVER_LENT:
            continue
        if (os.path.lexists(copy) and not _is_folder(copy)) or not _make_parents(copy, folder):
            continue
        if original.is_symlink() and not copy.exists():
            copy.symlink_to(relocated(str(original.readlink()), top, folder))
        elif _is_folder(original) and os.access(original, os.R_OK | os.X_OK) and not is_lent_whole(original, folder):
            children = [f"{name}/{child.name}" for child in original.iterdir()]
            if copy.exists() or (original / "CMakeFiles").exists() or entries + len(children) <= most_entries:
                copy.mkdir(exist_ok=True)
                pending += children
                entries += len(children)
            else:
                copy.symlink_to(original)
        elif not copy.exists():
            is_small = original.is_file() and original.stat().st_size <= min(room, _LARGEST_COPIED)
            if is_small and os.access(original, os.R_OK):
                room -= Path(shutil.copy2(original, copy)).stat().st_size
            else:
                copy.symlink_to(original)


def detach(top: Path, folder: Path) -> None:
    """Turns what `lend` linked into copies, since a command would write through a link. Programs go first."""

    def linked(is_kind: Callable[[Path], bool]) -> list[Path]:
        paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
        links = (path for path in paths if path.is_symlink() and path.readlink() == top / path.relative_to(folder))
        return [link for link in links if is_kind(link) and not link.readlink().is_symlink()]

    for link in (folders := linked(os.path.isdir)):
        link.unlink()
    lend((str(link.relative_to(folder)) for link in folders), top, folder, _MOST_ENTRIES_DETACHED)
    room = min(_MOST_BYTES_DETACHED, shutil.disk_usage(folder).free // 4)
    for link in sorted(linked(os.path.isfile), key=lambda link: (not os.access(link, os.X_OK), link.stat().st_size)):
        if (size := link.stat().st_size) <= room and os.access(link, os.R_OK):
            room, original = room - size, link.readlink()
            link.unlink()
            shutil.copy2(original, link)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _make_parents(path: Path, folder: Path) -> bool:
    """False where the copy has a file or a link in a folder's place. A link could lead out of the copy."""
    parents = (folder / each for each in path.relative_to(folder).parents)
    if any(os.path.lexists(each) and not _is_folder(each) for each in parents):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    return True
