"""The programs and libraries that a repository's CMake files declare, found without running CMake."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.adopt.cmake_script import LISTS, CMakeCommand, Script, architectures_in, statements
from harness.adopt.recipe import UNKNOWN, Recipe, read_arguments
from harness.adopt.tree import Tree, is_file, joined
from harness.project.libraries import LIBRARIES
from harness.readers.shell import SOURCE_SUFFIXES
from harness.text import lazy_regex

_FIXED_ARCHITECTURE = lazy_regex(r"\bCUDA_ARCHITECTURES\b|-arch\b|-gencode\b|--generate-code|--gpu-architecture")
_MOVED_OUTPUT = lazy_regex(r"RUNTIME_OUTPUT_DIRECTORY|EXECUTABLE_OUTPUT_PATH|\bOUTPUT_NAME\b")
_NEEDS_OTHER_SOFTWARE = lazy_regex(
    r"\b(FetchContent_\w+|ExternalProject_Add|CPMAddPackage|rapids_\w+|cuda_add_(executable|library))\s*\("
    r"|\bfile\s*\(\s*DOWNLOAD\b"
    r"|\bfind_package\s*\(\s*(?!CUDAToolkit\b|OpenMP\b|Threads\b|GTest\b)\w+[^)]*\bREQUIRED\b",
    re.IGNORECASE,
)
_FOR_CUDA = lazy_regex(r"^\$<\$<COMPILE_LANGUAGE:CUDA>:|>$")
_UNSURE = lazy_regex(r"\bforeach\(|\$<(?!\$<COMPILE_LANGUAGE:CUDA>:[^$]*>)(?!COMPILE_LANGUAGE:CUDA>)")
_NO_FILE = {"INTERFACE", "IMPORTED", "ALIAS"}
_DECLARING = ("add_executable", "cuda_add_executable", "add_library", "cuda_add_library")


@dataclass
class BuildTarget:
    """`project` is the folder to configure. The harness builds it with CMake only if it is `drivable`."""

    name: str
    lists: Path
    project: Path
    drivable: bool
    # What it leaves in the build folder.
    program: str
    is_library: bool = False
    sources: list[Path] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    include_dirs: list[Path] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    # The oldest architecture of a project that fixes its own.
    oldest: int = 0
    # What CMake was configured with, where it was asked.
    args: tuple[str, ...] = ()

    @property
    def recipe(self) -> Recipe:
        return replace(read_arguments(self.options, self.lists), include_dirs=tuple(self.include_dirs))


@dataclass
class CMakeProjects:
    targets: list[BuildTarget] = field(default_factory=list)
    # The projects whose targets or sources cannot be found without running CMake.
    unsure: list[Path] = field(default_factory=list)

    def by_source(self, *, libraries: bool) -> dict[Path, BuildTarget]:
        """The first program, or the first library, that each source is part of."""
        wanted = (target for target in reversed(self.targets) if target.is_library == libraries)
        return {source: target for target in wanted for source in target.sources}

    def owners(self) -> dict[Path, BuildTarget]:
        """Each source's program, or else its library."""
        return self.by_source(libraries=True) | self.by_source(libraries=False)


@dataclass
class _Scope:
    """The settings that a folder's subdirectories inherit."""

    project: Path
    script: Script
    options: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    # The commands of its CMakeLists.txt, and of those above it.
    text: str = ""


def project_folders(tree: Tree) -> list[Path]:
    """The innermost come first."""
    scripts = sorted(tree.ending_in(LISTS), key=lambda path: -len(path.parts))
    names = ((lists, {statement.name for statement in statements(tree, lists)}) for lists in scripts)
    return [lists.parent for lists, commands in names if {"cmake_minimum_required", "project"} <= commands]


def read_cmake(tree: Tree) -> CMakeProjects:
    """Each target as the innermost project that declares it sees it."""
    found = CMakeProjects()
    for folder in project_folders(tree):
        reader, known = _Reader(tree), {(target.lists, target.name) for target in found.targets}
        targets = reader.read(folder / LISTS, _Scope(folder, Script(tree, {"CMAKE_SOURCE_DIR": str(folder)})))
        found.targets += [target for target in targets if (target.lists, target.name) not in known]
        found.unsure += [folder] * reader.is_unsure
    return found


def libraries_in(words: Sequence[str]) -> list[str]:
    """The harness's names for what a target links."""
    linked = (re.sub(r"^(?:cuda::|gtest::|-l)|_static$|_main$", "", word.lower()) for word in words)
    return [name for word in linked if (name := "gtest" if word == "gmock" else word) in LIBRARIES]


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self.is_unsure = False
        self._tree = tree
        self._targets: dict[str, BuildTarget] = {}
        self._seen: set[Path] = set()
        self._linked: list[str] = []

    def read(self, lists: Path, scope: _Scope) -> list[BuildTarget]:
        self._seen.add(lists)
        written = statements(self._tree, lists)
        scope.text += "\n".join(f"{statement.name}({statement.text})" for statement in written)
        for statement, arguments in scope.script.run(lists):
            if statement.file != lists and _NEEDS_OTHER_SOFTWARE.match(
                spelled := f"{statement.name}({statement.text})"
            ):
                scope.text += spelled
            self._declare(statement, arguments, lists, scope)
        # CMake needs every library that the project links, whichever target is built.
        for target in self._targets.values() if lists.parent == scope.project else ():
            target.libraries = list(dict.fromkeys(self._linked))
        return list(self._targets.values())

    def _declare(self, statement: CMakeCommand, arguments: list[str], lists: Path, scope: _Scope) -> None:
        name, folder, (first, *rest) = statement.name, lists.parent, arguments
        if name == "include_directories":
            scope.include_dirs += tuple(joined(folder, word) for word in arguments)
        elif name == "add_subdirectory":
            inner = joined(folder, first) / LISTS
            if is_file(inner) and inner not in self._seen and inner.is_relative_to(scope.project):
                self.read(inner, replace(scope, script=scope.script.copy()))
        elif name in _DECLARING:
            self.is_unsure |= UNKNOWN in "".join(arguments)
            if UNKNOWN not in first and not _NO_FILE & set(statement.text.split()):
                self._targets[first] = _new_target(first, rest, lists, scope, is_library=name.endswith("library"))
        elif name == "target_link_libraries" or (name, first) == ("find_package", "GTest"):
            self._linked += libraries_in(rest if name != "find_package" else [first])
            self._inherit(first, rest)
        elif statement.conditional and name.endswith(("_definitions", "_options")):
            return
        elif name in ("add_definitions", "add_compile_definitions"):
            scope.options += tuple(map(_as_definition, arguments))
        elif first in self._targets:
            _extend(self._targets[first], name, rest, folder)

    def _inherit(self, name: str, linked: list[str]) -> None:
        for library in filter(None, map(self._targets.get, linked)) if name in self._targets else ():
            self._targets[name].include_dirs += library.include_dirs


def _new_target(name: str, arguments: list[str], lists: Path, scope: _Scope, *, is_library: bool) -> BuildTarget:
    variables = scope.script.variables
    by_default = variables.get("BUILD_SHARED_LIBS", "").upper() in ("ON", "TRUE", "YES", "1")
    is_shared = bool({"SHARED", "MODULE"} & set(arguments)) or (by_default and "STATIC" not in arguments)
    file = f"lib{name}.{'so' if is_shared else 'a'}" if is_library else name
    # An architecture that is filled in from a loop over the project's list is not a fixed one.
    is_fixed = bool(_FIXED_ARCHITECTURE.search(re.sub(r"-gencode\S*\$\{\w+\}", "", scope.text)))
    # A direct build suits every target, but only CMake knows what a loop or a generator expression comes to.
    is_better_direct = (is_fixed or _MOVED_OUTPUT.search(scope.text)) and not _UNSURE.search(scope.text)
    target = BuildTarget(
        name,
        lists,
        scope.project,
        drivable=not (is_better_direct or _NEEDS_OTHER_SOFTWARE.search(scope.text) or "OBJECT" in arguments),
        program=(lists.parent.relative_to(scope.project) / file).as_posix(),
        is_library=is_library,
        options=_inherited_options(scope),
        include_dirs=list(scope.include_dirs),
        oldest=min(_architectures(scope.text), default=0) if is_fixed else 0,
    )
    _extend(target, "target_sources", arguments, lists.parent)
    return target


def _architectures(text: str) -> Iterator[int]:
    for name, arguments in re.findall(r"(\w+)\(([^()]*)\)", text):
        yield from architectures_in(name, arguments)


def _extend(target: BuildTarget, command: str, arguments: list[str], folder: Path) -> None:
    if command == "target_sources":
        target.sources += [joined(folder, word) for word in arguments if word.endswith(SOURCE_SUFFIXES)]
    elif command == "target_include_directories":
        target.include_dirs += [joined(folder, re.sub(r"^\$<BUILD_INTERFACE:|>$", "", word)) for word in arguments]
    elif command == "target_compile_definitions":
        target.options += (_as_definition(word) for word in arguments if "$<" not in word)
    elif command == "target_compile_options":
        target.options += [_FOR_CUDA.sub("", word) for word in arguments]
    elif command == "set_target_properties" and "OUTPUT_NAME" in arguments[:-1]:
        program, renamed = Path(target.program), arguments[arguments.index("OUTPUT_NAME") + 1]
        file = f"lib{renamed}{program.suffix}" if target.is_library else renamed
        target.program = (program.parent / file).as_posix()
        target.drivable &= UNKNOWN not in renamed


def _inherited_options(scope: _Scope) -> list[str]:
    variables = scope.script.variables
    standard = variables.get("CMAKE_CUDA_STANDARD") or variables.get("CMAKE_CXX_STANDARD") or "17"
    flags = re.split(r"[;\s]+", variables.get("CMAKE_CUDA_FLAGS", ""))
    optimisation = [] if any(flag.startswith("-O") for flag in flags) else ["-O3"]
    return [f"-std=c++{standard}", *optimisation, *flags, *scope.options]


def _as_definition(word: str) -> str:
    return word if word.startswith("-") else f"-D{word}"
