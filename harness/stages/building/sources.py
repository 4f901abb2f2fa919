"""Building a case's sources with one compiler command."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from harness.machine.runners.base import Sandbox
from harness.model.settings import Case
from harness.readers.shell import SOURCE_SUFFIXES, leaves_no_program
from harness.stages.building import dependencies
from harness.stages.building.builder import Attempt, Builder, Compilation, log_of
from harness.stages.building.cache import FileHashes, Watch, last_change
from harness.stages.building.include_scan import (
    IncludeScan,
    assembled_files,
    scan_includes,
    source_text,
    without_parent_steps,
)
from harness.stages.building.prerequisites import is_users
from harness.text import lazy_regex

_HAS_INCLUDE = lazy_regex(r'__has_include\w*\s*\(\s*[<"]([^<>"\n]+)')
_HAS_INCLUDE_BY_MACRO = lazy_regex(r"__has_include\w*\s*\(\s*\w")
_ABSOLUTE_PATH = lazy_regex(r"(?:^|[\s,=:@]|-[IL]|-isystem)(/[^\s,:]+)")
_SYSTEM_FOLDERS = ("/usr/include", "/usr/local/include", "/usr/local/lib")


class SourcesBuilder(Builder):
    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        toolchain = compilation.toolchain
        program = scratch / "out" / Path(compilation.case.sources[0]).stem
        program.parent.mkdir()
        listing = scratch / "headers"
        argv = self.compile_command(compilation, program)
        prefix, tracing = dependencies.header_tracing(listing)
        env = {**compilation.toolkit.env, **compilation.case.build_env, **tracing}
        env = toolchain.with_linker_options(env, dependencies.linker_options(toolchain.managed_memory_symbols))

        found = _scan(compilation.root, compilation.case)
        before = {path: last_change(path) for path in found.files}
        started = last_change(program.parent)
        completed = compilation.run([*prefix, *argv], compilation.folder, env, sandbox=sandbox, scratch=scratch)
        log = log_of(completed)
        for case in _not_reached(compilation, log) if completed.exit else ():
            alone = toolchain.compile_command(case, compilation.code, compilation.toolkit, scratch / "alone.o")
            log += log_of(compilation.run([*prefix, *alone], compilation.folder, env, sandbox=sandbox, scratch=scratch))

        headers = dependencies.traced_headers(listing)
        spellings = (headers or set()) | dependencies.linked_files(log)
        read = _FilesRead(compilation, found, (name for name in spellings if not name.startswith(str(scratch))))
        # A failure may have cut the compiler's list short, and parallel passes may have garbled it.
        exact = completed.exit == 0 and headers is not None and all(map(os.path.isfile, read.own))
        own = set(filter(os.path.isfile, read.own)) | (found.named if exact else found.files)
        assembled = assembled_files(own | read.outside)
        own |= {path for name in assembled if name for path in found.look_for(name, list(found.folders))}
        # A macro may put any name together, so a build that gives one to the assembler or to __has_include is not kept.
        has_hidden_names = assembled or any(_HAS_INCLUDE_BY_MACRO.search(source_text(path)) for path in own)
        is_known = not has_hidden_names and (exact or (found.complete and compilation.sealed))
        watch = read.watch(own) if is_known else None
        ask = partial(
            compilation.run, cwd=compilation.folder, env=compilation.case.build_env, sandbox=sandbox, scratch=scratch
        )
        seen = own | {without_parent_steps(compilation.root / name) for name in (watch.found if watch else ())}
        return Attempt(
            commands=[argv],
            completed=completed,
            log=log,
            program=program,
            files={name for path in own if not (name := read.name(path)).startswith("/")},
            watch=watch,
            disturbed=any(last_change(path) != moment for path, moment in before.items() if path in own)
            or any(last_change(path) > started for path in seen - before.keys()),
            name_of=read.project_name,
            placeholders={program: program.name},
            host_compiler=toolchain.chosen_host_compiler(compilation.case, compilation.toolkit, ask),
        )

    def compile_command(self, compilation: Compilation, program: Path) -> list[str]:
        return compilation.toolchain.compile_command(compilation.case, compilation.code, compilation.toolkit, program)

    def required_files(self) -> Sequence[str]:
        return self.case.sources

    def may_compile(self, root: Path, names: Iterable[str]) -> Iterable[str]:
        scan = scan_includes(root / self.case.folder, self.required_files(), self.case.include_dirs, self.case.flags)
        found = scan.files
        return [name for name in names if root / name in found]

    def all_inputs(self, root: Path) -> set[Path] | None:
        found = _scan(root, self.case)
        return found.files if found.complete and not assembled_files(found.files) else None

    def folders_to_mount(self, compilation: Compilation) -> Iterable[Path]:
        return _reached(compilation)


def _not_reached(compilation: Compilation, log: str) -> list[Case]:
    """A compiler stops at the first broken source. To show every error at once, the later ones are compiled alone."""
    case, errors = compilation.case, compilation.toolchain.diagnostics(log)[0]
    if not any(error.file for error in errors):
        return []
    broken = {os.path.normpath(error.file) for error in errors if error.file}
    first = next((place for place, name in enumerate(case.sources) if os.path.normpath(name) in broken), 0)
    flags = case.flags if leaves_no_program(case.flags) else (*case.flags, "-c")
    later = (name for name in case.sources[first + 1 :] if name.endswith(SOURCE_SUFFIXES))
    return [replace(case, sources=(name,), flags=flags) for name in later]


def _scan(root: Path, case: Case) -> IncludeScan:
    return scan_includes(root / case.folder, case.sources, case.include_dirs, [*case.flags, *case.build_env.values()])


class _FilesRead:
    """The files that a compiler read, separated into the project's and the machine's."""

    def __init__(self, compilation: Compilation, found: IncludeScan, spellings: Iterable[str]) -> None:
        self._compilation = compilation
        self._found = found
        # gcc may spell the headers under -isystem by their real paths.
        self._by_real_path = {os.path.realpath(path): path for path in found.files}
        case = compilation.case
        self._named_folders = tuple(f"{os.path.normpath(name)}/" for name in case.include_dirs if name.startswith("/"))
        words = _ABSOLUTE_PATH.findall(" ".join([*case.flags, *case.build_env.values()]))
        # What the case names by absolute path belongs to this machine, and does not move with a checkout.
        self._fixed = tuple(os.path.normpath(name) for name in (*words, *case.include_dirs, *case.sources))
        paths = {spelled: self._own_path(spelled) for spelled in spellings}
        self.own = set(filter(None, paths.values()))
        self._foreign = {spelled for spelled, path in paths.items() if path is None}
        # The user's own, though not the project's. An edit of one may keep its size and time.
        self.outside = {Path(name) for name in self._foreign if is_users(name) and not compilation.in_toolkit(name)}

    def name(self, path: Path) -> str:
        fixed = str(path).startswith(self._fixed) and not path.is_relative_to(self._compilation.root)
        return str(path) if fixed else self._compilation.name(str(path))

    def project_name(self, spelled: str) -> str | None:
        path = self._own_path(spelled)
        return self.name(path) if path else None

    def watch(self, own: set[Path]) -> Watch:
        compilation, found = self._compilation, self._found
        found.follow(own, ())
        names = found.names | {part for path in (*self._foreign, *map(self.name, own)) for part in path.split("/")}
        # In an image, the compiler's own headers cannot be seen from here.
        visible = [path for path in self._foreign if compilation.image_id is None or compilation.in_toolkit(path)]
        names |= {part for path in visible for part in _optional_headers(path)}
        foreign = filter(compilation.may_change, self._foreign)
        folders = {*map(self.name, found.folders), *(() if compilation.sealed else _SYSTEM_FOLDERS)}
        hashed = [*map(self.name, own), *map(str, self.outside)]
        return FileHashes(compilation.root).watch(own=hashed, foreign=foreign, folders=folders, names=names)

    def _own_path(self, spelled: str) -> Path | None:
        compilation = self._compilation
        if compilation.in_toolkit(spelled):
            return None
        if not spelled.startswith("/") or spelled.startswith((f"{compilation.root}/", *self._named_folders)):
            return without_parent_steps(compilation.folder / spelled)
        return self._by_real_path.get(spelled)


@cache
def _optional_headers(path: str) -> frozenset[str]:
    """The path components that one of the machine's headers asks after with `__has_include`."""
    return frozenset(part for name in _HAS_INCLUDE.findall(source_text(Path(path))) for part in name.split("/"))


def _reached(compilation: Compilation) -> Iterator[Path]:
    """The folders that sources, includes and links lead to."""
    named = [Path(os.path.normpath(compilation.folder / name)) for name in compilation.case.include_dirs]
    for path in (compilation.folder, *named, *_scan(compilation.root, compilation.case).files):
        for stop in _link_chain(path):
            place = stop.parent if stop.is_file() and len(stop.parts) > 3 else stop
            if place.exists() and (place in named or not _belongs_to_system(place)):
                yield place


def _link_chain(path: Path) -> set[Path]:
    """A path, and where each of its links leads on the way to the real file."""
    stops = {path, Path(os.path.realpath(path))}
    while path.is_symlink() and (path := Path(os.path.normpath(path.parent.resolve() / path.readlink()))) not in stops:
        stops.add(path)
    return stops


def _belongs_to_system(path: Path) -> bool:
    """A container has its own of these, which this machine's must not cover."""
    system = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64")
    return len(path.parts) < 2 or str(path).startswith("/usr/local/cuda") or any(map(path.is_relative_to, system))
