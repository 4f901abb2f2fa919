"""What each stage depends on, and its fingerprint."""

import hashlib
import posixpath
import shlex
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.evidence.records import Inputs
from harness.files import sha256_file
from harness.plan.cell import Cell, ToolkitSpec
from harness.project.schema import Case
from harness.readers.source import essence
from harness.readers.stamps import without_stamps
from harness.text import decode_file
from harness.verdicts import Stage

MISSING = "missing"
_SOURCE_SUFFIXES = frozenset(
    {".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hh", ".hip", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp"}
)
_LARGEST_TEXT = 16 << 20
_DIGITS = 16


def fingerprint(inputs: Inputs) -> str:
    return hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).hexdigest()[:_DIGITS]


def build_inputs(root: Path, cell: Cell, files: Iterable[str]) -> Inputs:
    """`files` are the project's sources and headers that the compiler read."""
    case = cell.case
    settings = {
        "sources": shlex.join(case.sources),
        "flags": shlex.join(case.flags),
        "include folders": shlex.join(case.include_dirs),
        "libraries": shlex.join(case.libraries),
        "code": shlex.join(cell.code),
        "build environment": _spell_env(case.build_env),
        "build": msgspec.json.encode(case.build).decode() if case.build else "",
        "toolkit": _spell_toolkit(cell.toolkit, root) if cell.toolkit else "",
    }
    return _extend(Inputs(), {name: _hash(root / name, compiled=True) for name in files}, settings)


def stage_inputs(root: Path, cell: Cell, built: Inputs | None, data: Iterable[str]) -> dict[Stage, Inputs]:
    """The inputs of every stage of a cell, given those of its build and its `data_files`."""
    case = cell.case
    settings = {
        "command": shlex.join(case.command),
        "arguments": shlex.join(case.args),
        "environment": _spell_env(case.env),
        "passed environment": shlex.join(case.pass_env),
        "working folder": "" if case.workdir == "." else case.workdir,
        "stdin": case.stdin or "",
        "outputs": shlex.join(case.outputs),
    }
    run = _extend(built or Inputs(), {name: _hash(root / name, compiled=False) for name in data}, settings)
    inputs = {Stage.BUILD: built, Stage.INSPECT: built} if built else {}
    inputs[Stage.RUN] = run
    if (profile := case.profile) is not None:
        collected = (profile.sets, profile.metrics, profile.sections, profile.kernels, profile.skip, profile.launches)
        inputs[Stage.PROFILE] = _extend(run, {}, {"profile": msgspec.json.encode(collected).decode()})
    if case.sanitize:
        inputs[Stage.SANITIZE] = _extend(run, {}, {"sanitizers": shlex.join(sorted(case.sanitize))})
    return inputs


def data_files(root: Path, case: Case) -> list[str]:
    """The files that a run reads: `data`, `stdin`, and any that the command or its arguments name."""
    folder, start = root / case.folder, root / case.start_folder
    names = {case.stdin} if case.stdin else set()
    for pattern in case.data:
        names.update(_expand(folder, pattern, case))
    for word in (*case.command, *case.args):
        name = word.partition("=")[2] if word.startswith("-") else word
        if name and not name.startswith("/") and name not in case.outputs and _is_file(start / name):
            names.add(posixpath.join(case.workdir, name))
    return sorted({posixpath.normpath(posixpath.join(case.folder, name)) for name in names})


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # an argument too long to be a file's name
        return False


def _expand(folder: Path, pattern: str, case: Case) -> list[str]:
    matches = [folder / pattern] if (folder / pattern).exists() else list(folder.glob(pattern))
    paths = [path for match in matches for path in (match.rglob("*") if match.is_dir() else [match])]
    files = [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    if not files:
        raise UsageError(
            f"{case.file}: case {case.name}: no file matches data {pattern!r}",
            "paths are relative to the file that names them",
        )
    return [name for name in files if "__pycache__/" not in name]


def _extend(inputs: Inputs, files: Mapping[str, str], settings: Mapping[str, str]) -> Inputs:
    given = {name: value for name, value in settings.items() if value}
    return Inputs(files=dict(sorted({**inputs.files, **files}.items())), settings=inputs.settings | given)


def _spell_env(env: Mapping[str, str]) -> str:
    return shlex.join(f"{name}={value}" for name, value in sorted(env.items()))


def _spell_toolkit(spec: ToolkitSpec, root: Path) -> str:
    if spec.kind != "locked":
        return spec.image or spec.name
    from harness.toolkits.locks import lock_digest

    return f"CUDA {spec.name}, lock {lock_digest(spec.name, root)}"


def _hash(path: Path, *, compiled: bool) -> str:
    try:
        status = path.stat()
        if status.st_size > _LARGEST_TEXT:
            return _hash_large(path, status.st_size, status.st_ctime_ns)
        return _hash_content(path.read_bytes(), compiled and path.suffix.lower() in _SOURCE_SUFFIXES)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return MISSING


@lru_cache(maxsize=256)
def _hash_large(path: Path, _size: int, _changed: int) -> str:
    return sha256_file(path)[:_DIGITS]


@lru_cache(maxsize=32)
def _hash_content(data: bytes, source: bool) -> str:
    if source:
        data = essence(decode_file(data)).encode()
    elif b"\0" not in data:
        # Neither git's autocrlf nor a refreshed stamp may outdate evidence.
        data = without_stamps(data.replace(b"\r\n", b"\n"))
    return hashlib.sha256(data).hexdigest()[:_DIGITS]
