"""Turns a build attempt into records that contain none of this machine's paths."""

import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.launch import scrubber
from harness.machine.runners.base import COULD_NOT_START
from harness.model.records import Build, Diagnostic, Place, Provenance
from harness.model.settings import Case
from harness.project.libraries import LIBRARIES, library_of
from harness.project.packages import package_of
from harness.readers.elf import opened_elf
from harness.readers.source import uses_managed_memory, without_comments
from harness.stages.building import dependencies
from harness.stages.building.builder import LOADABLE, Attempt, Compilation
from harness.stages.building.cache import CacheEntry
from harness.stages.building.include_scan import source_text
from harness.text import lazy_regex, shorten, split_lines

_KILLS = {"SIGHUP": 1, "SIGINT": 2, "SIGKILL": 9, "SIGTERM": 15}
_DISK_FULL = lazy_regex(r"^\S.*(?:No space left on device|Disk quota exceeded)", re.MULTILINE)
_KILLED = lazy_regex(
    r"^(?:Killed|Terminated|virtual memory exhausted.*|\S+: out of memory.*|LLVM ERROR: out of memory"
    r"|\S.*(?:(?:Killed|Terminated) signal terminated program|(?:died due to|terminated with) signal (?:1|2|9|15)\b"
    r"|Cannot allocate memory|Cannot fork|\] (?:Killed|Terminated)).*)$",
    re.MULTILINE,
)
_MISSING_HEADER = lazy_regex(r"(\S+): No such file or directory")
_NOT_TO_RUN = "a library or a kernel file needs run = false"
_CRASHED = lazy_regex(r"internal (?:compiler )?error|died due to signal|Segmentation fault", re.IGNORECASE)


def entry_of(attempt: Attempt, compilation: Compilation, scratch: Path) -> CacheEntry:
    """Raises Unavailable where the machine, not the program, is at fault."""
    # Part of a shared build's log was read from files.
    attempt.log = compilation.secrets.mask_text(attempt.log)
    _raise_machine_fault(attempt, scratch)
    toolkit = {mount.path: "<toolkit>" for mount in compilation.toolkit.mounts}
    scrub = scrubber(toolkit | {compilation.root: "<project>", scratch: "<build>"} | attempt.placeholders)
    errors, warnings = compilation.toolchain.diagnostics(attempt.log)
    build = Build(
        exit=attempt.completed.exit,
        warnings=sorted(_portable(warnings, attempt, scrub), key=_place),
        provenance=Provenance(
            commands=[_command_line(argv, compilation, scrub) for argv in attempt.commands],
            host_compiler=attempt.host_compiler,
        ),
    )
    entry = CacheEntry(build=build, files=sorted(attempt.files), watch=attempt.watch)
    libraries = _needed_libraries(attempt.program)
    is_usable = libraries is not None if compilation.case.runs else attempt.program.is_file()
    if build.exit == 0 and is_usable and not attempt.objection:
        _add_program(entry, attempt, compilation, libraries or [])
        return entry
    if not (errors and build.exit and compilation.sealed) or _CRASHED.search(attempt.log):
        entry.watch = None
    if not (errors and build.exit):
        errors = [_unexplained(attempt, compilation), *errors]
    build.errors = [_with_remedy(error, compilation.case) for error in _portable(errors, attempt, scrub)]
    if not attempt.completed.timed_out:
        build.exit = build.exit or 1
    return entry


def _raise_machine_fault(attempt: Attempt, scratch: Path) -> None:
    completed, tool = attempt.completed, Path(attempt.commands[-1][0]).name
    if completed.exit == 0 or completed.timed_out or completed.overflowed:
        return
    # cudafe++ and cicc do not say why they could not write.
    if _DISK_FULL.search(attempt.log) or shutil.disk_usage(scratch).free < 1 << 20:
        raise Unavailable(
            "the disk filled up during the build", "free some space, or point CUDA_EVIDENCE_CACHE elsewhere"
        )
    if completed.signal in _KILLS or (completed.exit or 0) - 128 in _KILLS.values() or _KILLED.search(attempt.log):
        raise Unavailable(f"{tool} was killed or ran out of memory", "run again, perhaps with fewer --jobs")
    if completed.exit == COULD_NOT_START:
        raise Unavailable(f"{tool} could not run: {_last_lines(attempt.log)}", "see `cuda-evidence doctor`")


def _add_program(entry: CacheEntry, attempt: Attempt, compilation: Compilation, libraries: list[str]) -> None:
    binaries = {attempt.program.name: attempt.program}
    needed: set[str] = set()
    pending = [libraries]
    while pending:
        for name in pending.pop():
            if name not in attempt.own_libraries:
                needed.add(name)
            elif name not in binaries:
                binaries[name] = attempt.own_libraries[name]
                pending.append(_needed_libraries(binaries[name]) or [])
    entry.loaded = list(binaries)[1:]
    binaries |= {path.name: path for path in attempt.side_files}
    # A program that links the driver may put a file's name together as it runs.
    code, uses_driver = attempt.program.read_bytes(), any(name.startswith("libcuda.") for name in needed)
    entry.loaded += [
        path.name
        for path in attempt.side_files
        if LOADABLE.search(path.name)
        and path.name not in entry.loaded
        and (uses_driver or bytes(Path(path.name)) in code)
    ]
    symbols = dependencies.used_symbols(attempt.log, compilation.toolchain.managed_memory_symbols)
    texts = (source_text(compilation.root / name) for name in entry.files)
    sources = map(without_comments, chain(texts, (piece.text for piece in compilation.case.cell_files)))
    entry.build.features = ["managed-memory"] if uses_managed_memory(symbols, sources) else []
    entry.build.libraries = sorted(needed)
    entry.binaries = {name: memoryview(path.read_bytes()) for name, path in binaries.items()}
    entry.log = attempt.log


def _needed_libraries(binary: Path) -> list[str] | None:
    """None for what is no program or shared library. Flags such as -c leave an object, PTX or an archive."""
    with suppress(OSError, ValueError), opened_elf(binary.read_bytes(), "not a program") as elf:
        if elf["e_type"] in ("ET_EXEC", "ET_DYN") and elf["e_machine"] != "EM_CUDA":
            sections = elf.iter_sections("SHT_DYNAMIC")
            return [tag.needed for section in sections for tag in section.iter_tags("DT_NEEDED")]
    return None


def _unexplained(attempt: Attempt, compilation: Compilation) -> Diagnostic:
    completed, tool = attempt.completed, Path(attempt.commands[-1][0]).name
    if completed.timed_out:
        message = f"the build took over {compilation.case.build_timeout:g} s; raise build_timeout if it needs longer"
    elif completed.exit == 0:
        wanted = attempt.wanted or attempt.program.name
        message = attempt.objection or f"{tool} succeeded but left no executable program {wanted!r}"
        if attempt.program.is_file() and not attempt.objection:
            message += f"; {_NOT_TO_RUN}"
    else:
        ending = f"exit status {completed.exit}" if completed.exit else completed.signal or "too much output"
        message = f"{tool} ended with {ending}: {_last_lines(attempt.log)}"
    return Diagnostic(message=message, tool=tool)


def _with_remedy(error: Diagnostic, case: Case) -> Diagnostic:
    """Adds a remedy to an error that a setting of the case would fix."""
    missing = _MISSING_HEADER.fullmatch(error.message)
    library, package = (library_of(missing[1]), package_of(missing[1])) if missing else (None, None)
    absent = LIBRARIES[library] if library and library not in case.libraries else None
    if absent and (absent.group or absent.standalone or absent.package_folders):
        remedy = f'add "{library}" to the case\'s libraries'
    elif package and package not in case.packages:
        remedy = f'add packages = ["{package}"] to the case'
    elif error.message == "undefined reference to `main'":
        remedy = _NOT_TO_RUN
    else:
        return error
    return replace(error, message=f"{error.message}; {remedy}")


def _last_lines(log: str) -> str:
    lines = [line.strip() for line in split_lines(log) if line.strip()]
    return "\n".join(shorten(line, 400) for line in lines[-3:]) or "it printed nothing"


def _command_line(argv: list[str], compilation: Compilation, scrub: Callable[[str], str]) -> str:
    """A command as it would be typed with the toolkit on PATH."""
    programs = (argv[0], compilation.toolkit.host_compiler)
    settings = [f"{name}={shlex.quote(scrub(value))}" for name, value in sorted(compilation.case.build_env.items())]
    return " ".join([*settings, shlex.join(Path(word).name if word in programs else scrub(word) for word in argv)])


def _portable(diagnostics: list[Diagnostic], attempt: Attempt, scrub: Callable[[str], str]) -> list[Diagnostic]:
    unique: dict[tuple[str, int, str], Diagnostic] = {}
    for found in diagnostics:
        file, line = in_project(found.file, found.line, attempt) if found.file else (None, found.line)
        renamed = Diagnostic(message=scrub(found.message), file=file, line=line, tool=found.tool)
        if file and file.startswith("<"):
            steps = (in_project(step.file, step.line, attempt) for step in found.reached_from)
            renamed.reached_from = [Place(name, at) for name, at in steps if at and not name.startswith("<")][:1]
        unique.setdefault(_place(renamed), renamed)
    return list(unique.values())


def in_project(file: str, line: int | None, attempt: Attempt) -> tuple[str, int | None]:
    moved = attempt.place_of(file, line) if attempt.place_of and line else None
    return moved or (_file_name(file, attempt), line)


def _place(found: Diagnostic) -> tuple[str, int, str]:
    return found.file or "", found.line or 0, found.message


def _file_name(spelled: str, attempt: Attempt) -> str:
    """The project's own name for a file; anyone else's header is named as it would be included."""
    if spelled.startswith("<"):
        return spelled
    name = attempt.name_of(spelled)
    if name and not name.startswith("/"):
        return name
    _, found, tail = spelled.rpartition("/include/")
    return f"<{tail if found else Path(spelled).name}>"
