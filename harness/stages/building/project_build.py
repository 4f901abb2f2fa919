"""Building a case with its project's own Makefile or CMakeLists.txt."""

import os
import posixpath
import re
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path

from harness.errors import Unavailable, UsageError
from harness.machine.runners.base import Sandbox
from harness.machine.toolkits.toolkit import BuildOverrides, Toolchain
from harness.model.records import Build
from harness.model.settings import Case, ExternalBuild
from harness.stages.building import dependencies
from harness.stages.building.builder import LOADABLE, Attempt, Builder, Compilation, log_of
from harness.stages.building.cache import FileHashes, Watch
from harness.stages.building.dependencies import Call, host_shims, read_calls
from harness.stages.building.include_scan import source_text
from harness.stages.building.mirror import BUILD_SCRIPT, Mirror, digest_of_names, project_files
from harness.stages.building.prerequisites import (
    MAKE_TRACING,
    considered_names,
    generators_inputs,
    is_users,
    outside_paths,
)
from harness.text import lazy_regex

_INCLUDED_SCRIPT = lazy_regex(r"^\s*(?:[-s]?include\s+|include\s*\(\s*)([^\s$()]+)", re.MULTILINE)
_BYPRODUCT = lazy_regex(r"^(?:\.|CMakeCache.txt$|Makefile$|compile_commands.json$)|\.(?:a|cmake|d|ii|log|o|obj)$")
# A program that links one of these may load or compile its kernels as it runs, or use a library's alone.
_LIBRARIES_WITH_KERNELS = ("libcuda.", "libnvrtc", "libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse")
# Lists every file that went into configuring.
_CMAKE_INPUTS = "CMakeFiles/Makefile.cmake"
# The toolkit sets these so that its libraries are found, so a case adds to them.
_SEARCH_PATHS = ("CMAKE_PREFIX_PATH", "CPATH", "LIBRARY_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH")


class ProjectBuilder(Builder):
    """A build system, which is run on a copy of the project."""

    architecture_remedy = "pass {arch} or {cc} in build.args"

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        assert case.build
        self.settings = case.build

    @abstractmethod
    def commands(self, folder: str, out: Path, args: list[str], targets: list[str]) -> list[list[str]]: ...

    def environment(self, overrides: BuildOverrides) -> dict[str, str]:
        return {}

    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        return _MirroredBuild(self, compilation, scratch).attempt(sandbox)

    def program_name(self) -> str:
        return Path(self.settings.program).name

    def source_folders(self) -> set[str]:
        return {posixpath.normpath(posixpath.join(self.case.folder, self.settings.folder))}

    def chooses_own_code(self, toolchain: Toolchain) -> bool:
        return True

    def objection_to_no_device_code(self, build: Build) -> str | None:
        if not self.case.gpu or any(name.startswith(_LIBRARIES_WITH_KERNELS) for name in build.libraries):
            return None
        return f"{self.settings.program} holds no device code; see that the build does not fall back to the CPU"


class MakeBuilder(ProjectBuilder):
    tools = ("make",)

    def commands(self, folder: str, out: Path, args: list[str], targets: list[str]) -> list[list[str]]:
        return [["make", *(["-C", folder] if folder != "." else []), *args, *targets]]

    def environment(self, overrides: BuildOverrides) -> dict[str, str]:
        # These override a Makefile's own assignments, and give way to those in `args`.
        variables = (f"{name}={value}".replace(" ", r"\ ") for name, value in overrides.make_variables.items())
        return {"MAKEFLAGS": " ".join([self.case.build_env.get("MAKEFLAGS", ""), MAKE_TRACING, *variables]).strip()}


class CMakeBuilder(ProjectBuilder):
    tools = ("cmake",)

    def cmake_settings(self) -> ExternalBuild:
        return self.settings

    def commands(self, folder: str, out: Path, args: list[str], targets: list[str]) -> list[list[str]]:
        return [
            ["cmake", "-S", folder, "-B", str(out), *args],
            ["cmake", "--build", str(out), *(["--target", *targets] if targets else [])],
        ]


class _MirroredBuild:
    def __init__(self, builder: ProjectBuilder, compilation: Compilation, scratch: Path) -> None:
        settings = builder.settings
        if re.search(r"[\s,:;$#]", str(scratch)):
            cause = f"{settings.system} cannot work under {scratch.parent}, whose path has a space or one of , : ; $ #"
            raise Unavailable(cause, "set CUDA_EVIDENCE_CACHE to a folder whose path has none")
        self._builder = builder
        self._scratch = scratch
        self._compilation = compilation
        self._settings = settings
        self._shims = scratch / "shims"
        self._out = scratch / "out"
        self._mirror = Mirror(compilation.root, scratch.resolve() / "project")
        self._cwd = Path(os.path.normpath(self._mirror.place / compilation.case.folder))
        self._source = Path(os.path.normpath(self._cwd / settings.folder))
        self._overrides = compilation.toolchain.build_overrides(
            compilation.case, compilation.code, compilation.toolkit, self._shims
        )

    def attempt(self, sandbox: Sandbox) -> Attempt:
        names = list(project_files(self._compilation.root, self._scratch.parent))
        self._prepare(names)
        commands = []
        for argv in self._commands():
            commands.append(argv)
            completed = self._compilation.run(
                argv, self._cwd, self._environment(), sandbox=sandbox, scratch=self._scratch
            )
            if completed.exit != 0:
                break
        log, calls, program = log_of(completed), read_calls(self._shims), self._find_program()
        read = {call.folder / name for call in calls for name in call.files}
        compiled = set(filter(None, map(self._mirror.name_of, read)))
        rules = "\n".join(map(source_text, self._out.rglob("build.make")))
        considered = considered_names(log) | generators_inputs(rules, str(self._mirror.place))
        opened = self._mirror.opened(compiled)
        opened |= {name for name in self._mirror.names if posixpath.basename(name) in considered}
        side_files = self._side_files(program)
        # What is copied beside a program is read only when it runs, but it is as much a source.
        copied = filter(None, (self._mirror.name_of(self._source / path.name) for path in side_files))
        files = {*compiled, *copied, *self._scripts()}
        # A failed build is not cached: it may lack one of this machine's programs, which the cache cannot watch.
        watch = self._watch(opened, read, log, names) if completed.exit == 0 else None
        return Attempt(
            commands=commands,
            completed=completed,
            log=log,
            program=program,
            files=files,
            watch=watch,
            disturbed=self._mirror.is_outdated(opened | files),
            name_of=lambda spelled: self._name_of(spelled, calls),
            placeholders={self._mirror.place: "<project>", self._out: "<build>", self._shims: "<toolkit>/bin"},
            own_libraries={path.name: path for path in self._shared_libraries()},
            side_files=side_files,
            wanted=self._settings.program,
            objection=self._objection(program),
        )

    def _prepare(self, names: list[str]) -> None:
        compilation, case, overrides = self._compilation, self._compilation.case, self._overrides
        self._mirror.fill(names, overrides.redirect)
        if not (self._source.is_relative_to(self._mirror.place) and self._source.is_dir()):
            raise UsageError(
                f"{case.file}: case {case.name}: the project has no folder {self._settings.folder!r}",
                "build.folder is relative to the file that names it, and must be inside the project",
            )
        for stale in self._program_places():
            if stale.is_file():
                stale.unlink()
        self._shims.mkdir()
        tracing = dependencies.linker_options(compilation.toolchain.managed_memory_symbols)
        for path, script in (
            host_shims(compilation.toolkit, self._shims, self._mirror.place, tracing) | overrides.scripts
        ).items():
            path.write_bytes(os.fsencode(f"#!/bin/sh\n{script}"))
            path.chmod(0o755)

    def _commands(self) -> list[list[str]]:
        settings, code = self._settings, self._compilation.code[0]
        args = [arg.replace("{arch}", code).replace("{cc}", code.rpartition("_")[2]) for arg in settings.args]
        folder, targets = os.path.relpath(self._source, self._cwd), [settings.target] if settings.target else []
        return self._builder.commands(folder, self._out, args, targets)

    def _environment(self) -> dict[str, str]:
        toolkit, asked = self._compilation.toolkit.env, self._compilation.case.build_env
        env = {"CC": str(self._shims / "gcc"), "CXX": str(self._shims / "g++"), **self._overrides.env, **asked}
        env["PATH"] = f"{self._shims}:{asked.get('PATH', toolkit.get('PATH', os.defpath))}"
        env |= {name: f"{asked[name]}:{toolkit[name]}" for name in _SEARCH_PATHS if name in asked and name in toolkit}
        return env | self._builder.environment(self._overrides)

    def _program_places(self) -> list[Path]:
        places = (
            Path(os.path.normpath(base / self._settings.program)) for base in (self._out, self._source, self._cwd)
        )
        return [
            place for place in places if place.is_relative_to(self._out) or place.is_relative_to(self._mirror.place)
        ]

    def _find_program(self) -> Path:
        """CMake puts a program in a folder like that of its sources, so there a name that is unique is enough."""
        name = Path(self._settings.program).name
        written = [path for path in self._written_files() if path.name == name] if self._out.is_dir() else []
        namesakes = [path for path in written if path.is_relative_to(self._out)] or written
        places = [*self._program_places(), *(namesakes if len(namesakes) == 1 else ())]
        return next((place for place in places if place.is_file()), self._out / name)

    def _objection(self, program: Path) -> str | None:
        overrides = self._overrides
        if overrides.mark.exists() or not program.is_file() or overrides.device_section not in program.read_bytes():
            return None
        compiler = Path(self._compilation.toolkit.compiler).name
        return f"the build never called this toolkit's {compiler}; have it take {compiler} from PATH"

    def _scripts(self) -> set[str]:
        """The build's scripts, and those that they include by a plain name."""
        mirror = self._mirror
        pending = [name for name in mirror.names if BUILD_SCRIPT.search(name)]
        pending = [name for name in pending if (mirror.place / name).is_relative_to(self._source)]
        scripts = set()
        while pending:
            if (name := mirror.name_of(mirror.place / pending.pop())) and name not in scripts:
                scripts.add(name)
                included = _INCLUDED_SCRIPT.findall(source_text(mirror.place / name))
                pending += [str(Path(name).parent / spelled) for spelled in included]
        return scripts

    def _side_files(self, program: Path) -> list[Path]:
        """What the build left beside its program for it to load, such as a fat binary."""
        if not (self._compilation.case.runs and program.is_file()):
            return []
        written = (
            path for path in sorted(program.parent.iterdir()) if path.is_file() and not self._mirror.name_of(path)
        )
        beside = [path for path in written if not _BYPRODUCT.search(path.name) and not path.stat().st_mode & 0o100]
        code = program.read_bytes()
        loadable = (path for path in self._written_files() if LOADABLE.search(path.name) and path != program)
        return [*beside, *(path for path in loadable if path not in beside and os.fsencode(path.name) in code)]

    def _written_files(self) -> Iterator[Path]:
        for folder in (self._out, self._mirror.place):
            files = (path for path in sorted(folder.rglob("*")) if path.is_file() and "CMakeFiles" not in path.parts)
            yield from (path for path in files if not self._mirror.name_of(path))

    def _shared_libraries(self) -> Iterator[Path]:
        for folder in (self._mirror.place, self._out):
            yield from filter(Path.is_file, sorted(folder.rglob("*.so*")))

    def _watch(self, opened: set[str], read: set[Path], log: str, names: list[str]) -> Watch | None:
        """None where the build names a folder outside the project, in which it may have read anything."""
        compilation = self._compilation
        paths = {*map(str, read), *dependencies.linked_files(log)}
        scratch = (str(self._scratch), str(self._mirror.place))
        foreign = [path for path in paths if path.startswith("/") and not path.startswith(scratch)]
        ours = tuple(f"{path}/" for path in (*scratch, *(mount.path for mount in compilation.toolkit.mounts)))
        scripts = [self._mirror.place / name for name in opened if BUILD_SCRIPT.search(name)]
        texts = [*map(source_text, [*scripts, self._out / _CMAKE_INPUTS]), *self._settings.args]
        outside = outside_paths(log, [*texts, *compilation.case.build_env.values()], ours)
        outside |= {path for path in foreign if is_users(path) and not f"{path}/".startswith(ours)}
        if any(map(os.path.isdir, outside)):
            return None
        watch = FileHashes(compilation.root).watch(
            own=opened | outside, foreign=filter(compilation.may_change, foreign), folders=(), names=set()
        )
        watch.tree = digest_of_names(names)
        return watch

    def _name_of(self, spelled: str, calls: list[Call]) -> str | None:
        """A relative path is from the folder of whichever call printed it."""
        folders = [self._source, *sorted({call.folder for call in calls})]
        return next(filter(None, (self._mirror.name_of(folder / spelled) for folder in folders)), None)
