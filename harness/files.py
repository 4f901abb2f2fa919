"""Where the harness keeps things, and reading and writing files so that a fault never leaves half of one."""

import hashlib
import os
import platform
import re
import sys
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from harness.errors import UsageError
from harness.text import decode_file

PROJECT_FILE = "harness.toml"
EVIDENCE_FOLDER = "evidence"
STATE_FOLDER = ".cuda-evidence"


def read_bytes(path: Path) -> bytes:
    """A file that the user named."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the path") from error


def read_text(path: Path) -> str:
    return decode_file(read_bytes(path))


def writable_file(text: str) -> Path:
    """Checks an argument that names an output file, so that a bad path fails before any GPU time is spent."""
    path = Path(text)
    try:
        if path.exists() and not path.is_file():
            fit = not path.is_dir() and os.access(path, os.W_OK)
        else:
            folder = next(parent for parent in path.resolve().parents if parent.exists())
            fit = folder.is_dir() and os.access(folder, os.W_OK)
    except (OSError, RuntimeError):  # a name that is too long, or a loop of links
        fit = False
    if not fit:
        raise UsageError(f"cannot write to {text!r}", "name a file in a folder that you can write to")
    return path


def write_atomically(path: Path, data: bytes | bytearray) -> None:
    """Replace a file in one step. A link is followed, and a device or pipe is written as it is."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # A cache may be shared by machines, each of which knows only its own processes.
    stem = f".{zlib.crc32(os.fsencode(platform.node() + path.name)):08x}"
    _remove_abandoned_drafts(path.parent, stem)
    draft = path.with_name(f"{stem}.{os.getpid()}-{threading.get_ident()}.draft")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _remove_abandoned_drafts(folder: Path, stem: str) -> None:
    """Removes the temporary files that a killed process left."""
    with suppress(OSError):
        for name in os.listdir(folder) if sys.platform == "linux" else ():  # noqa: PTH208  # a cache has thousands
            writer = name.startswith(f"{stem}.") and re.search(r"\.(\d+)-.*\.draft$", name)
            if writer and not Path("/proc", writer[1]).exists():
                (folder / name).unlink(missing_ok=True)


def sha256_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_folder() -> Path:
    """Toolkits and builds, shared by all of a user's projects."""
    if chosen := os.environ.get("CUDA_EVIDENCE_CACHE"):
        try:
            return Path(chosen).expanduser().resolve()
        except RuntimeError as error:  # an unknown ~user, or a loop of links
            raise UsageError(
                f"CUDA_EVIDENCE_CACHE is {chosen!r}, which is not a usable path", "fix or unset it"
            ) from error
    import platformdirs

    return platformdirs.user_cache_path("cuda-evidence").resolve()


def containers_folder() -> Path:
    """Image recipes and toolkit locks: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    beside = package.parent / "containers"
    return beside if (package.parent / "pyproject.toml").is_file() and beside.is_dir() else package / "containers"


def state_folder(root: Path) -> Path:
    """What a project keeps out of git: the last results, profiler reports, drafts."""
    folder = root / STATE_FOLDER
    ignore = folder / ".gitignore"
    if not ignore.is_file() or not ignore.stat().st_size:
        folder.mkdir(exist_ok=True)
        ignore.write_bytes(b"*\n")
    return folder
