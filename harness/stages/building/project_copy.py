"""A copy of a project in which Make or CMake runs, with stand-ins for the compilers that note every call."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.errors import Unavailable, UsageError
from harness.machine.runners.base import Completed, Sandbox
from harness.stages.building import dependencies
from harness.stages.building.builder import Compilation
from harness.stages.building.cache import FileHashes, Watch
from harness.stages.building.include_scan import source_text
from harness.stages.building.mirror import BUILD_SCRIPT, Mirror, digest_of_names, project_files
from harness.stages.building.prerequisites import MAKE_TRACING, PATH_START, is_users, outside_paths

# Lists every file that went into configuring.
_CMAKE_INPUTS = "CMakeFiles/Makefile.cmake"
# The toolkit sets these so that its libraries are found, so a case adds to them.
_SEARCH_PATHS = ("CMAKE_PREFIX_PATH", "CPATH", "LIBRARY_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH")


class ProjectCopy:
    """`source` is the folder of the Makefile or CMakeLists.txt, and `out` is CMake's build folder."""

    def __init__(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> None:
        case = compilation.case
        assert case.build
        if re.search(r"[\s,:;$#]", str(scratch)):
            cause = (
                f"{case.build.system} cannot work under {scratch.parent}, whose path has a space or one of , : ; $ #"
            )
            raise Unavailable(cause, "set CUDA_EVIDENCE_CACHE to a folder whose path has none")
        self.compilation, self.settings, self._sandbox, self._scratch = compilation, case.build, sandbox, scratch
        self.shims, self.out = scratch / "shims", scratch / "out"
        self.mirror = Mirror(compilation.root, scratch.resolve() / "project")
        self.cwd = Path(os.path.normpath(self.mirror.place / case.folder))
        self.source = Path(os.path.normpath(self.cwd / case.build.folder))
        self.overrides = compilation.toolchain.build_overrides(case, compilation.code, compilation.toolkit, self.shims)
        self._names = list(project_files(compilation.root, scratch.parent))
        self.mirror.fill(self._names, self.redirect)
        if not (self.source.is_relative_to(self.mirror.place) and self.source.is_dir()):
            raise UsageError(
                f"{case.file}: case {case.name}: the project has no folder {case.build.folder!r}",
                "build.folder is relative to the file that names it, and must be inside the project",
            )

    def redirect(self, script: bytes) -> bytes:
        """A path into the checkout leads into the copy, unless that leaves the folder out, as it does a venv."""
        root = self.compilation.root

        def moved(match: re.Match[str]) -> str:
            entry = match[1] or ""
            is_left_out = (root / entry).is_dir() and entry and f"{entry}/" not in self._names
            return match[0] if is_left_out else f"{self.mirror.place}{match[0].removeprefix(str(root))}"

        path = rf"{PATH_START}{re.escape(str(root))}(?![\w.+@~-])(?:/([\w.+@~-]+))?"
        return self.overrides.redirect(os.fsencode(re.sub(path, moved, os.fsdecode(script))))

    def add_shims(self, *, dry: bool = False, absent: Sequence[str] = ()) -> None:
        """With `dry`, Make's commands compile nothing. Only then can compilers that are `absent` be stood in for."""
        compilation = self.compilation
        tracing = dependencies.linker_options(compilation.toolchain.managed_memory_symbols)
        scripts = dependencies.host_shims(compilation.toolkit, self.shims, self.mirror.place, tracing)
        opening = dependencies.command_shim(self.shims.resolve(), dry=dry)
        self.shims.mkdir()
        for path, script in (scripts | self.overrides.scripts | {self.shims / name: "" for name in absent}).items():
            path.write_bytes(os.fsencode(f"#!/bin/sh\n{opening}{script}"))
            path.chmod(0o755)

    def commands(self, targets: Sequence[str | None]) -> list[list[str]]:
        """The last builds the targets, where None is the default one. Any before it configures."""
        code, folder = self.compilation.code[0], os.path.relpath(self.source, self.cwd)
        args = [arg.replace("{arch}", code).replace("{cc}", code.rpartition("_")[2]) for arg in self.settings.args]
        named = list(filter(None, targets))
        if self.settings.system == "make":
            return [["make", *(["-C", folder] if folder != "." else []), *args, *named]]
        build = ["cmake", "--build", str(self.out), *(["--target", *named] if named else [])]
        return [["cmake", "-S", folder, "-B", str(self.out), *args], build]

    def configure(self) -> Completed:
        return self._run(self.commands([])[0], {}) if self.settings.system == "cmake" else Completed(exit=0)

    def configured_from(self) -> list[str]:
        return re.findall(r'^  "(/.*)"$', source_text(self.out / _CMAKE_INPUTS), re.MULTILINE)

    def make(self, targets: Sequence[str | None], *options: str) -> Completed:
        """It keeps going after an error, so that one build shows every broken file. `options` are Make's."""
        # These override a Makefile's own assignments, and give way to those in `args`.
        variables = self.overrides.make_variables if self.settings.system == "make" else {}
        words = ["-k", MAKE_TRACING, *options, dependencies.EXPORTING_TARGETS, *map("=".join, variables.items())]
        flags = [self.compilation.case.build_env.get("MAKEFLAGS", ""), *(word.replace(" ", r"\ ") for word in words)]
        return self._run(self.commands(targets)[-1], {"MAKEFLAGS": " ".join(flags).strip()})

    def _run(self, argv: Sequence[str], more: dict[str, str]) -> Completed:
        toolkit, asked = self.compilation.toolkit.env, self.compilation.case.build_env
        env = {"CC": str(self.shims / "gcc"), "CXX": str(self.shims / "g++"), **self.overrides.env, **asked}
        # Makefiles take $(PWD) for their folder, though only a shell that was started there sets it.
        env.setdefault("PWD", str(self.source))
        env["PATH"] = f"{self.shims}:{asked.get('PATH', toolkit.get('PATH', os.defpath))}"
        env |= {name: f"{asked[name]}:{toolkit[name]}" for name in _SEARCH_PATHS if name in asked and name in toolkit}
        return self.compilation.run(argv, self.cwd, env | more, sandbox=self._sandbox, scratch=self._scratch)

    def written_files(self, wanted: Callable[[str], object] = bool) -> Iterator[Path]:
        """What the build made under a `wanted` name, less CMake's own files."""
        for top in (self.out, self.mirror.place):
            for folder, subfolders, names in os.walk(top):
                subfolders[:] = sorted(set(subfolders) - {"CMakeFiles"})
                paths = (Path(folder, name) for name in sorted(filter(wanted, names)))
                yield from (path for path in paths if path.is_file() and not self.mirror.name_of(path))

    def watch(self, opened: set[str], read: set[Path], log: str) -> Watch | None:
        """None where the build names a folder outside the project, in which it may have read anything."""
        compilation = self.compilation
        paths = {*map(str, read), *dependencies.linked_files(log)}
        scratch = (str(self._scratch), str(self.mirror.place))
        foreign = [path for path in paths if path.startswith("/") and not path.startswith(scratch)]
        ours = tuple(f"{path}/" for path in (*scratch, *(mount.path for mount in compilation.toolkit.mounts)))
        scripts = [self.mirror.place / name for name in opened if BUILD_SCRIPT.search(name)]
        texts = [*map(source_text, [*scripts, self.out / _CMAKE_INPUTS]), *self.settings.args]
        outside = outside_paths(log, [*texts, *compilation.case.build_env.values()], ours)
        outside |= {path for path in foreign if is_users(path) and not f"{path}/".startswith(ours)}
        if any(map(os.path.isdir, outside)):
            return None
        watch = FileHashes(compilation.root).watch(
            own=opened | outside, foreign=filter(compilation.may_change, foreign), folders=(), names=set()
        )
        watch.tree = digest_of_names(self._names)
        return watch
