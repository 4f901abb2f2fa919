"""The evidence/ folder. Whatever happens during a write, a cell is wholly old or wholly new."""

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.evidence.codec import FILE_NAMES, TRANSCRIPT, decode_cell, encode_record, transcript_of
from harness.files import EVIDENCE_FOLDER, STATE_FOLDER, read_text, state_folder
from harness.model.records import Evidence, Run, StageRecord
from harness.model.verdicts import Stage
from harness.text import is_utf_8, lazy_regex, split_lines

# In a renamed case's folder, so that `history` can follow it.
FORMER_NAMES = "former-names.txt"
_IMPORTED = lazy_regex(rb'"imported":\s*true')
_READ_ATTEMPTS = 5
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


class EvidenceStore:
    """Cells are named by their keys: `case/target/toolkit`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / EVIDENCE_FOLDER

    def keys(self) -> list[str]:
        files = self.folder.glob("*/*/*/*.json")
        keys = {path.parent.relative_to(self.folder).as_posix() for path in files if path.name in FILE_NAMES}
        return sorted(key for key in keys if _may_be_ours(key))

    def keys_with(self, case: str, stage: Stage) -> list[str]:
        files = (self.folder / case).glob(f"*/*/{stage}.json")
        return sorted(path.parent.relative_to(self.folder).as_posix() for path in files)

    def cases(self, but: Collection[str] = ()) -> list[str]:
        """Those that have evidence."""
        folders = (path for path in self.folder.glob("*") if path.name not in but and _may_be_ours(path.name))
        return sorted(each.name for each in folders if any(path.name in FILE_NAMES for path in each.glob("*/*/*")))

    def read(self, key: str, *, unmerged_ok: bool = False) -> Evidence:
        """Empty where nothing is stored. `unmerged_ok` is for a caller that will replace what a merge mixed up."""
        files = _read_folder(f"{self.folder}/{key}")
        if files is None:
            # A swap by two renames may be under way, may have been killed, or may have ended just now.
            aside = _read_folder(self._set_aside() / key) if self._draft().is_dir() else None
            files = aside or _read_folder(self.folder / key) or {}
        return decode_cell(files, f"{EVIDENCE_FOLDER}/{key}", unmerged_ok=unmerged_ok)

    def is_imported(self, key: str) -> bool:
        """Without decoding it. A program's own quotes are escaped, so they cannot pass for the key."""
        with suppress(OSError):
            return bool(_IMPORTED.search(_read_file(f"{self.folder}/{key}/{Stage.RUN}.json")))
        return False

    def has_transcript(self, key: str) -> bool:
        return (self.folder / key / TRANSCRIPT).is_file()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps other writers out. Every method that writes is called within it."""
        from filelock import FileLock

        with FileLock(state_folder(self.root) / "evidence.lock"):
            self._settle()
            try:
                yield
            finally:
                self._settle()

    def update(self, key: str, records: Mapping[Stage, StageRecord | None]) -> None:
        """Replace these stages in one step, removing those given as None. Other files keep their bytes."""
        folder, aside, draft = self.folder / key, self._set_aside() / key, self._draft()
        shutil.rmtree(draft, ignore_errors=True)
        if folder.is_dir():
            shutil.copytree(folder, draft, symlinks=True)
        else:
            draft.mkdir(parents=True)
        for stage, record in records.items():
            _put(draft / f"{stage}.json", encode_record(record) if record else None)
            if stage is Stage.RUN:
                _put(draft / TRANSCRIPT, transcript_of(record).encode() if isinstance(record, Run) else None)
        _swap_in(draft, folder, aside)

    def remove(self, key: str) -> None:
        """Only the files that the harness wrote. Raises UsageError if they do not read as such, and removes none."""
        folder, evidence = self.folder / key, self.read(key)
        for name in [*[TRANSCRIPT] * bool(evidence.run), *(f"{stage}.json" for stage in evidence.records())]:
            (folder / name).unlink(missing_ok=True)
        self._remove_empty(folder)

    def former_names(self, case: str) -> list[str]:
        """Oldest first."""
        path = self.folder / case / FORMER_NAMES
        return split_lines(read_text(path)) if path.is_file() else []

    def rename_case(self, old: str, new: str) -> None:
        """What the new name has recorded already stays, and the old files of those stages stay where they were."""
        source, folder, names = self.folder / old, self.folder / new, [*self.former_names(old), old]
        (source / FORMER_NAMES).unlink(missing_ok=True)
        if not folder.exists() or folder.samefile(source):
            source.rename(folder)
        for path in sorted(source.rglob("*")):
            if not os.path.lexists(moved := folder / path.relative_to(source)) and os.path.lexists(path):
                path.rename(moved)
                self._remove_empty(path.parent)
        (folder / FORMER_NAMES).write_bytes("".join(f"{name}\n" for name in names).encode())

    def _remove_empty(self, folder: Path) -> None:
        """With each folder above it that is then empty, up to the case's."""
        with suppress(OSError):
            while folder != self.folder:
                if folder.parent == self.folder and [path.name for path in folder.iterdir()] == [FORMER_NAMES]:
                    (folder / FORMER_NAMES).unlink()
                folder.rmdir()
                folder = folder.parent

    def _settle(self) -> None:
        """Put back a cell whose swap was cut short between its two renames, and clear the drafts away."""
        for aside in list(self._set_aside().glob("*/*/*")) if self._draft().is_dir() else ():
            folder = self.folder / aside.relative_to(self._set_aside())
            if not folder.exists():
                folder.parent.mkdir(parents=True, exist_ok=True)
                aside.rename(folder)
        shutil.rmtree(self._set_aside(), ignore_errors=True)
        shutil.rmtree(self._drafts(), ignore_errors=True)

    def _drafts(self) -> Path:
        state = self.root / STATE_FOLDER
        # A rename cannot cross file systems, and evidence/ may be a mount or a link.
        with suppress(FileNotFoundError):
            if self.folder.stat().st_dev != state.stat().st_dev or self.folder.is_mount():
                return self.folder / ".drafts"
        return state / "drafts"

    def _draft(self) -> Path:
        return self._drafts() / "next"

    def _set_aside(self) -> Path:
        return self._drafts() / "aside"


def _may_be_ours(name: str) -> bool:
    return not name.startswith(".") and is_utf_8(name)


def _put(path: Path, data: bytes | None) -> None:
    # Unlinking first keeps a link from leading the write elsewhere.
    path.unlink(missing_ok=True)
    if data is not None:
        path.write_bytes(data)


def _swap_in(draft: Path, folder: Path, aside: Path) -> None:
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(folder)
    elif not exchange(draft, folder):
        # Two renames where the file system has no exchange. Between them, readers find the old cell aside.
        aside.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(aside)
        draft.rename(folder)
        shutil.rmtree(aside)


def _read_folder(folder: Path | str) -> dict[str, bytes] | None:
    """The files of one version of a cell, though a writer may swap it meanwhile."""
    for _ in range(_READ_ATTEMPTS):
        try:
            before = _version(folder)
        except (FileNotFoundError, NotADirectoryError):
            return None
        with suppress(FileNotFoundError):
            names = FILE_NAMES.intersection(os.listdir(folder))  # noqa: PTH208
            files = {name: _read_file(f"{folder}/{name}") for name in names}
            if _version(folder) == before:
                return files
    raise OSError(f"{folder} keeps changing, or holds a broken link")


def _read_file(path: str) -> bytes:
    # Every command begins by reading each cell, and pathlib would double that time.
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()


def _version(folder: Path | str) -> tuple[int, int]:
    status = os.stat(folder)  # noqa: PTH116
    return status.st_ino, status.st_ctime_ns


def exchange(first: Path, second: Path) -> bool:
    """False, with nothing moved, where the system or the file system cannot."""
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None) if sys.platform == "linux" else None
    if rename is None:
        return False
    if rename(_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
        return False
    raise OSError(code, os.strerror(code), str(second))
