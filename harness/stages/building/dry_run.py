"""What a Make or CMake build would compile and link, learnt by running it with compilers that only take notes."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from harness.machine.toolkits.compiler import short_hash
from harness.readers.cmake_api import read_targets
from harness.readers.diagnostics import read_diagnostics
from harness.readers.shell import SOURCE_SUFFIXES
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES
from harness.stages.building.builder import log_of
from harness.stages.building.cache import Watch
from harness.stages.building.dependencies import Command, read_commands
from harness.stages.building.include_scan import source_text
from harness.stages.building.project_copy import ProjectCopy
from harness.text import decode_output, lazy_regex, shorten

_MADE_BY = lazy_regex(rb"# made by (\w+\.command)")
_SOURCE = lazy_regex(r"\.(?:cu|hip|c|cc|cpp|cxx)\b")
_LARGEST_STAND_IN = 1 << 22


class CompilerCommand(Struct, frozen=True):
    """`folder` and `sources` are named from the project's root, and the paths among `words` from `folder`."""

    compiler: str
    folder: str
    target: str
    environment: str
    words: tuple[str, ...]
    sources: tuple[str, ...]


class Product(Struct, frozen=True):
    """A file that the build makes. The first of its commands wrote it, and the others made its parts."""

    path: str
    commands: list[CompilerCommand]
    cmake_target: str | None


class DryRun(Struct, frozen=True):
    commands: list[CompilerCommand]
    products: list[Product]
    # The project's files that Make or CMake read.
    scripts: list[str]
    # The names of the files that it wrote.
    written: list[str]
    # Each source or header that it wrote, with a hash of its text.
    generated: list[tuple[str, str]]
    # Why it failed, and all that a failed configuration printed.
    error: str | None
    log: str
    # The rules that Make knows, as it prints them.
    rules: str


def dry_run(copy: ProjectCopy, edited: Mapping[str, str], *, with_hip: bool) -> tuple[DryRun, Watch | None]:
    """`edited` are texts to put in place of some of the project's files."""
    for name, text in edited.items():
        (copy.mirror.place / name).write_bytes(copy.redirect(text.encode()))
    copy.add_shims(dry=True, absent=["hipcc"] if with_hip else [])
    is_make, api = copy.settings.system == "make", copy.out / ".cmake" / "api" / "v1"
    (api / "query").mkdir(parents=True)
    (api / "query" / "codemodel-v2").touch()
    done = configured = copy.configure()
    artifacts = read_targets({path.name: path.read_text(encoding="utf-8") for path in api.glob("reply/*.json")})
    planned = rules = ""
    if is_make:
        done = copy.make([copy.settings.target], "--always-make", "--dry-run", "--print-data-base")
        planned, _, rules = decode_output(done.stdout).rpartition("\n# Variables\n")
    # A goal that has nothing to do with sources, such as one that installs something, is not run.
    if _SOURCE.search(planned):
        done = copy.make([copy.settings.target], "--always-make")
    elif artifacts and configured.exit == 0:
        done = copy.make(list(artifacts))
    commands = {each.name: _portable(each, copy) for each in read_commands(copy.shims)}
    log = log_of(done).replace(f"{copy.mirror.place}/", "")
    scripts = copy.mirror.read_among(copy.mirror.names) or copy.mirror.names
    said = decode_output(done.stderr).replace(f"{copy.mirror.place}/", "").replace(str(copy.shims), "<toolkit>/bin")
    errors = [*(each.message for each in read_diagnostics(said)[0]), *said.splitlines(), done.ending]
    found = DryRun(
        list(commands.values()),
        list(_products(copy, artifacts, commands)),
        sorted(scripts),
        sorted({path.name for path in copy.written_files()}),
        list(_generated(copy)),
        error=shorten(" ".join(errors[0].split()), 300) if done.exit != 0 else None,
        log=log if configured.exit != 0 else "",
        rules=rules.partition("\n# Implicit Rules\n")[2] if copy.settings.target is None else "",
    )
    # Another failure may come from a program that this machine lacks, which the cache cannot watch.
    is_lasting = done.exit == 0 or "Unsupported gpu architecture" in found.log
    return found, copy.watch(scripts, set(), log_of(done)) if is_lasting else None


def _portable(command: Command, copy: ProjectCopy) -> CompilerCommand:
    top = copy.mirror.place
    folder = command.folder if command.folder.is_relative_to(top) else top
    words = (word.replace(str(top), os.path.relpath(top, folder)) for word in command.words)
    sources = (copy.mirror.name_of(command.folder / word) for word in command.words if word.endswith(SOURCE_SUFFIXES))
    return CompilerCommand(
        command.compiler,
        os.path.relpath(folder, top),
        command.target,
        command.environment.replace(str(top.parent), "<build>"),
        tuple(word.replace(str(top.parent), "<build>") for word in words),
        tuple(filter(None, sources)),
    )


def _generated(copy: ProjectCopy) -> Iterator[tuple[str, str]]:
    top = copy.mirror.place
    for path in copy.written_files(lambda name: Path(name).suffix in SOURCE_AND_HEADER_SUFFIXES):
        yield os.path.relpath(path, top), short_hash(source_text(path).replace(str(top.parent), ""))


def _products(
    copy: ProjectCopy, artifacts: Mapping[str, str], commands: Mapping[str, CompilerCommand]
) -> Iterator[Product]:
    files: dict[Path, str | None] = {copy.out / path: target for target, path in artifacts.items()}
    for path, target in (files or dict.fromkeys(copy.written_files())).items():
        if path.is_file() and path.stat().st_size < _LARGEST_STAND_IN:
            names = dict.fromkeys(name.decode() for name in _MADE_BY.findall(path.read_bytes()))
            if makers := [commands[name] for name in names if name in commands]:
                base = copy.out if path.is_relative_to(copy.out) else copy.source
                yield Product(os.path.relpath(path, base), makers, target)
