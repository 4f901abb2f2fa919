"""Building a case with its project's own Makefile or CMakeLists.txt."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from harness.errors import Unavailable, UsageError
from harness.project.schema import ExternalBuild
from harness.stages.building import traces
from harness.stages.building.attempt import Attempt, Bench, log_of
from harness.stages.building.host_shims import Call, host_shims, read_calls
from harness.stages.building.mirror import BUILD_SCRIPT, Mirror
from harness.stages.building.survey import source_text
from harness.stages.building.tree import digest_of_names, project_files
from harness.stages.building.watch import Disk, Watch

_INCLUDED_SCRIPT = re.compile(r"^\s*(?:[-s]?include\s+|include\s*\(\s*)([^\s$()]+)", re.MULTILINE)
_SCAFFOLDING = re.compile(r"^(?:\.|CMakeCache.txt$|Makefile$|compile_commands.json$)|\.(?:a|cmake|d|ii|log|o|obj)$")
# The toolkit sets these so that its libraries are found, so a case adds to them.
_SEARCH_PATHS = ("CPATH", "LIBRARY_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH")


class ProjectBuild:
    def __init__(self, bench: Bench, settings: ExternalBuild) -> None:
        recipe = bench.recipe
        if re.search(r"[\s,:;$#]", str(bench.scratch)):
            cause = f"{settings.system} cannot work under {bench.scratch.parent}"
            raise Unavailable(cause, "point CUDA_EVIDENCE_CACHE to a folder with a plainer name")
        self._bench = bench
        self._recipe = recipe
        self._settings = settings
        self._shims = bench.scratch / "shims"
        self._out = bench.scratch / "out"
        self._mirror = Mirror(recipe.root, bench.scratch.resolve() / "project")
        self._cwd = Path(os.path.normpath(self._mirror.place / recipe.case.folder))
        self._source = Path(os.path.normpath(self._cwd / settings.folder))
        self._steering = recipe.toolchain.steer(recipe.case, recipe.code, recipe.toolkit, self._shims)

    def attempt(self) -> Attempt:
        names = list(project_files(self._recipe.root, self._bench.scratch.parent))
        self._prepare(names)
        commands = []
        for argv in self._commands():
            commands.append(argv)
            completed = self._bench.run(argv, self._cwd, self._environment())
            if completed.exit != 0:
                break
        log, calls, program = log_of(completed), read_calls(self._shims), self._find_program()
        read = {call.folder / name for call in calls for name in call.files}
        compiled = set(filter(None, map(self._mirror.name_of, read)))
        opened = self._mirror.opened(compiled)
        side_files = self._side_files(program)
        # What is copied beside a program is read only when it runs, but it is as much a source.
        copied = filter(None, (self._mirror.name_of(self._source / path.name) for path in side_files))
        files = {*compiled, *copied, *self._scripts()}
        # A failure may be for want of one of this machine's programs, which nothing here watches.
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
            objection=self._objection(program),
        )

    def _prepare(self, names: list[str]) -> None:
        recipe, steering = self._recipe, self._steering
        self._mirror.fill(names, steering.redirect)
        if not (self._source.is_relative_to(self._mirror.place) and self._source.is_dir()):
            raise UsageError(
                f"{recipe.case.file}: case {recipe.case.name}: the project has no folder {self._settings.folder!r}",
                "build.folder is relative to the file that names it, and lies under the folder of harness.toml",
            )
        for stale in self._program_places():
            if stale.is_file():
                stale.unlink()
        self._shims.mkdir()
        tracing = traces.linker_options(recipe.toolchain.traced_symbols())
        for path, script in (
            host_shims(recipe.toolkit, self._shims, self._mirror.place, tracing) | steering.scripts
        ).items():
            path.write_bytes(os.fsencode(f"#!/bin/sh\n{script}"))
            path.chmod(0o755)

    def _commands(self) -> list[list[str]]:
        settings, code = self._settings, self._recipe.code[0]
        args = [arg.replace("{arch}", code).replace("{cc}", code.rpartition("_")[2]) for arg in settings.args]
        folder, targets = os.path.relpath(self._source, self._cwd), [settings.target] if settings.target else []
        if settings.system == "make":
            return [["make", *(["-C", folder] if folder != "." else []), *args, *targets]]
        return [
            ["cmake", "-S", folder, "-B", str(self._out), *args],
            ["cmake", "--build", str(self._out), *(["--target", *targets] if targets else [])],
        ]

    def _environment(self) -> dict[str, str]:
        toolkit, asked = self._recipe.toolkit.env, self._recipe.case.build_env
        env = {"CC": str(self._shims / "gcc"), "CXX": str(self._shims / "g++"), **self._steering.env, **asked}
        env["PATH"] = f"{self._shims}:{asked.get('PATH', toolkit.get('PATH', os.defpath))}"
        env |= {name: f"{asked[name]}:{toolkit[name]}" for name in _SEARCH_PATHS if name in asked and name in toolkit}
        if self._settings.system == "make":
            # These override a Makefile's own assignments, and give way to those in `args`.
            variables = (f"{name}={value}".replace(" ", r"\ ") for name, value in self._steering.make_variables.items())
            env["MAKEFLAGS"] = " ".join([asked.get("MAKEFLAGS", ""), *variables]).strip()
        return env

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
        namesakes = [path for path in self._out.rglob("*") if path.name == name and path.is_file()]
        places = [*self._program_places(), *(namesakes if len(namesakes) == 1 else ())]
        return next((place for place in places if place.is_file()), self._out / name)

    def _objection(self, program: Path) -> str | None:
        steering = self._steering
        if steering.mark.exists() or not program.is_file() or steering.device_section not in program.read_bytes():
            return None
        compiler = Path(self._recipe.toolkit.compiler).name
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
        beside = sorted(program.parent.iterdir()) if program.is_file() else []
        written = (path for path in beside if path.is_file() and not self._mirror.name_of(path))
        return [path for path in written if not _SCAFFOLDING.search(path.name) and not path.stat().st_mode & 0o100]

    def _shared_libraries(self) -> Iterator[Path]:
        for folder in (self._mirror.place, self._out):
            yield from filter(Path.is_file, sorted(folder.rglob("*.so*")))

    def _watch(self, opened: set[str], read: set[Path], log: str, names: list[str]) -> Watch:
        recipe = self._recipe
        paths = {*map(str, read), *traces.linked_files(log)}
        scratch = (str(self._bench.scratch), str(self._mirror.place))
        foreign = [path for path in paths if path.startswith("/") and not path.startswith(scratch)]
        watch = Disk(recipe.root).watch(own=opened, foreign=filter(recipe.may_change, foreign), folders=(), names=set())
        watch.tree = digest_of_names(names)
        return watch

    def _name_of(self, spelled: str, calls: list[Call]) -> str | None:
        """A relative path is from the folder of whichever call printed it."""
        folders = [self._source, *sorted({call.folder for call in calls})]
        return next(filter(None, (self._mirror.name_of(folder / spelled) for folder in folders)), None)
