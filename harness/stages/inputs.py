"""What a build and a run depend on, and the fingerprint of that."""

import hashlib
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.evidence.copies import files_under
from harness.files import EVIDENCE_FOLDER, STATE_FOLDER, sha256_file
from harness.machine.secrets import SECRET_FILE, saved_in
from harness.model.cell import Cell, ToolkitSpec
from harness.model.records import Inputs
from harness.model.settings import Case
from harness.project.checks import files_among, glob_paths
from harness.project.locks import digest, lock_digest
from harness.project.packages import locked_packages, packages_lock_path
from harness.project.tables import located
from harness.readers.shell import leaves_no_program
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES, normalised_code, without_comments, without_stamps
from harness.stages.building.builders import builder_for
from harness.text import decode_file

MISSING = "missing"
_CHURNING = {"__pycache__", ".git", ".nox", STATE_FOLDER}
_LARGEST_TEXT = 16 << 20
_DIGITS = 16


def fingerprint(inputs: Inputs) -> str:
    return hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).hexdigest()[:_DIGITS]


def build_inputs(root: Path, cell: Cell, files: Iterable[str]) -> Inputs:
    """`files` are the project's sources and headers that the compiler read."""
    case = cell.case
    settings = {
        "sources": shlex.join(case.sources),
        "compiler": case.compiler or "",
        "flags": shlex.join(case.flags),
        "include folders": shlex.join(case.include_dirs),
        "libraries": shlex.join(case.libraries),
        "packages": _format_packages(cell, root),
        "run": "" if case.runs or leaves_no_program(case.flags) or case.build else "false",
        "code": shlex.join(cell.code),
        "build environment": _format_env(case.build_env),
        "build": msgspec.json.encode(case.build).decode() if case.build else "",
        "toolkit": _format_toolkit(cell.toolkit, root) if cell.toolkit else "",
    }
    hashes = {name: _hash(root / name, compiled=True) for name in files if ".ipynb:" not in name}
    for name, text in builder_for(case).written_files().items():
        hashes[name] = _hash_content(text.encode(), Path(name).suffix.lower() in SOURCE_AND_HEADER_SUFFIXES)
    return extend(Inputs(), settings, hashes)


def run_inputs(root: Path, case: Case, built: Inputs | None, data: Iterable[str]) -> Inputs:
    """What any start of the program depends on, given the inputs of its build and its `data_files`."""
    settings = {
        "command": shlex.join(case.command),
        "setup": "; ".join(map(shlex.join, case.setup)),
        "arguments": shlex.join(case.args),
        "environment": _format_env(case.env),
        "passed environment": shlex.join(case.pass_env),
        "working folder": "" if case.workdir == "." else case.workdir,
        "stdin": case.stdin or "",
        "outputs": shlex.join(case.outputs),
        "seeds": case.seeds or "",
    }
    return extend(built or Inputs(), settings, {name: _hash(root / name, compiled=False) for name in data})


def data_files(root: Path, case: Case) -> list[str]:
    """The files that a run reads: `data`, `stdin`, and any that the command or its arguments name."""

    def from_root(*parts: str) -> str:
        return posixpath.normpath(posixpath.join(case.folder, *parts))

    stdin = [case.stdin] if case.stdin else []
    with located(f"{case.file}: case {case.name}: data"):
        names = {from_root(name) for pattern in case.data for name in _expand(root / case.folder, pattern)}
    spelled_out = {part for pattern in case.data for part in from_root(pattern).split("/")}
    names = {name for name in names if _churning_folders(name) <= spelled_out}
    for word in (*case.command, *case.args, *(word for argv in case.setup for word in argv)):
        name = word.partition("=")[2] if word.startswith("-") else word
        if name and not name.startswith("/") and os.path.isfile(f"{root}/{case.start_folder}/{name}"):  # noqa: PTH113
            names.add(from_root(case.workdir, name))
    # An output left in the checkout must not pass for this run's, unless the case says that it reads it too.
    names -= {from_root(case.workdir, name) for name in case.outputs} - set(map(from_root, case.data))
    return sorted(names.union(map(from_root, stdin)))


def spelled_paths(file: Path) -> set[str]:
    """The relative paths of files and folders that a source or a script may open."""
    if not file.is_file() or file.stat().st_size > _LARGEST_TEXT:
        return set()
    text = decode_file(file.read_bytes())
    if file.suffix.lower() in SOURCE_AND_HEADER_SUFFIXES:
        words = re.findall(r'"([\w. -][\w./ -]*)', without_comments(text))
    else:
        words = re.findall(r"(?<![\w./$}-])[\w.-][\w./-]*", re.sub(r"(?m)^\s*#.*", "", text))
    return {word for word in words if "/" in word or "." in word}


def checked_data(root: Path, case: Case) -> list[str]:
    """Its `data_files`. Raises UsageError where a file that the case names is missing."""
    for name in (*builder_for(case).required_files(), *([case.stdin] if case.stdin else [])):
        if not (root / case.folder / name).is_file():
            raise UsageError(
                f"{case.file}: case {case.name}: there is no file {name}",
                "paths are relative to the file that names them",
            )
    return data_files(root, case)


def _expand(folder: Path, pattern: str) -> list[str]:
    if os.path.isfile(folder / pattern):  # noqa: PTH113  # pathlib raises for a name that is too long
        return [pattern]
    matches = [folder / pattern] if os.path.isdir(folder / pattern) else glob_paths(folder, pattern)  # noqa: PTH112
    start, stars, rest = pattern.partition("**/")
    # pathlib's ** does not enter a linked folder.
    for each in (glob_paths(folder, start) if start else [folder]) if stars and rest else ():
        linked = {parent for path in files_under(each) for parent in path.parents if each in parent.parents}
        matches += [match for link in linked if link.is_symlink() for match in glob_paths(link, stars + rest)]
    paths = {path for match in matches for path in (files_under(match) if match.is_dir() else [match])}
    # A file or folder of secrets is taken only where the pattern spells out its name.
    files, spelled = files_among(paths, folder, pattern), set(pattern.split("/"))
    names = [path.relative_to(folder).as_posix() for path in files if path.name in spelled or not saved_in(path)]
    return [name for name in names if set(filter(SECRET_FILE.fullmatch, name.split("/"))) <= spelled]


def _churning_folders(name: str) -> set[str]:
    """Those above a file that every run or commit changes, and that a wide pattern such as "." would sweep up."""
    folders = name.split("/")[:-1]
    return _CHURNING.intersection(folders) | {EVIDENCE_FOLDER}.intersection(folders[:1])


def extend(inputs: Inputs, settings: Mapping[str, str], files: Mapping[str, str]) -> Inputs:
    given = {name: value for name, value in settings.items() if value}
    return Inputs(files=dict(sorted({**inputs.files, **files}.items())), settings=inputs.settings | given)


def _format_env(env: Mapping[str, str]) -> str:
    return shlex.join(f"{name}={value}" for name, value in sorted(env.items()))


def _format_toolkit(spec: ToolkitSpec, root: Path) -> str:
    if spec.kind != "locked":
        return spec.image or spec.name
    return f"CUDA {spec.name}, lock {lock_digest(spec.name, root)}"


def _format_packages(cell: Cell, root: Path) -> str:
    if not (cell.toolkit and (specs := cell.case.packages)):
        return ""
    return f"{shlex.join(specs)}, lock {digest(locked_packages(packages_lock_path(specs, cell.toolkit, root)))}"


def _hash(path: Path, *, compiled: bool) -> str:
    try:
        status = path.stat()
        if status.st_size > _LARGEST_TEXT:
            return _hash_large(path, status.st_size, status.st_ctime_ns)
        return _hash_content(path.read_bytes(), compiled and path.suffix.lower() in SOURCE_AND_HEADER_SUFFIXES)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return MISSING


@lru_cache(maxsize=256)
def _hash_large(path: Path, _size: int, _changed: int) -> str:
    return sha256_file(path)[:_DIGITS]


@lru_cache(maxsize=32)
def _hash_content(data: bytes, source: bool) -> str:
    if source:
        data = normalised_code(decode_file(data)).encode()
    elif b"\0" not in data:
        # Neither git's autocrlf nor a refreshed stamp may outdate evidence.
        data = without_stamps(data.replace(b"\r\n", b"\n"))
    return hashlib.sha256(data).hexdigest()[:_DIGITS]
