"""The executables that a repository's CMake files declare, found without running CMake."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.adopt.recipe import UNKNOWN, Recipe, read_arguments
from harness.adopt.tree import Tree, is_file, joined
from harness.project.libraries import LIBRARIES
from harness.readers.shell import SOURCE_SUFFIXES

LISTS = "CMakeLists.txt"

_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|#\[(=*)\[.*?\]\2\]|#[^\n]*', re.DOTALL)
_COMMAND = re.compile(r'\b(\w+)\s*\(((?:"[^"]*"|[^()"]|\([^()]*\))*+)\)')
_ARGUMENT = re.compile(r'"((?:\\.|[^"\\])*)"|(\S+)')
_VARIABLE = re.compile(r"\$\{([^${}]*)\}")
_KEYWORDS = {"PRIVATE", "PUBLIC", "INTERFACE", "SYSTEM", "BEFORE", "AFTER"}
_FIXED_ARCHITECTURE = re.compile(r"\bCUDA_ARCHITECTURES\b|-arch\b|-gencode\b|--generate-code|--gpu-architecture")
_BEYOND_A_TOOLKIT = re.compile(
    r"\b(FetchContent_\w+|ExternalProject_Add|CPMAddPackage|cuda_add_executable)\s*\("
    r"|\bfind_package\s*\(\s*(?!CUDAToolkit\b|OpenMP\b|Threads\b)\w+[^)]*\bREQUIRED\b"
    r"|RUNTIME_OUTPUT_DIRECTORY|EXECUTABLE_OUTPUT_PATH|\bOUTPUT_NAME\b",
    re.IGNORECASE,
)


@dataclass
class Executable:
    """`project` is the folder to configure. CMake can be left to build it only if it is `drivable`."""

    name: str
    lists: Path
    project: Path
    drivable: bool
    sources: list[Path] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    include_dirs: list[Path] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)

    @property
    def program(self) -> str:
        """Where it appears in the build folder."""
        return (self.lists.parent.relative_to(self.project) / self.name).as_posix()

    @property
    def recipe(self) -> Recipe:
        return replace(read_arguments(self.options, self.lists), include_dirs=tuple(self.include_dirs))


@dataclass
class _Scope:
    """What a folder hands down to its subdirectories."""

    project: Path
    variables: dict[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    drivable: bool = True


def find_executables(tree: Tree) -> dict[Path, Executable]:
    """The first executable that each source is part of, as the innermost project that declares it sees it."""
    by_source: dict[Path, Executable] = {}
    for lists in sorted(tree.ending_in(LISTS), key=lambda path: -len(path.parts)):
        commands = {name for name, _ in _commands(tree.text(lists))}
        if {"cmake_minimum_required", "project"} <= commands:
            scope = _Scope(lists.parent, {"CMAKE_SOURCE_DIR": str(lists.parent)})
            for executable in _Reader(tree).read(lists, scope):
                for source in executable.sources:
                    by_source.setdefault(source, executable)
    return by_source


def _commands(text: str) -> Iterator[tuple[str, str]]:
    for match in _COMMAND.finditer(_COMMENT.sub(lambda comment: comment[1] or "", text)):
        yield match[1].lower(), match[2]


def _arguments(text: str, variables: dict[str, str]) -> list[str]:
    words = (match[2] or match[1] for match in _ARGUMENT.finditer(text))
    expanded = (_VARIABLE.sub(lambda name: variables.get(name[1], UNKNOWN), word) for word in words)
    return [item for word in expanded for item in word.split(";") if item and item not in _KEYWORDS]


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._executables: dict[str, Executable] = {}
        self._seen: set[Path] = set()

    def read(self, lists: Path, scope: _Scope) -> list[Executable]:
        self._seen.add(lists)
        commands = list(_commands(self._tree.text(lists)))
        text = "\n".join(f"{name}({arguments})" for name, arguments in commands)
        scope.drivable &= not (
            _FIXED_ARCHITECTURE.search(_without_computed_architectures(text)) or _BEYOND_A_TOOLKIT.search(text)
        )
        scope.variables |= dict.fromkeys(["CMAKE_CURRENT_SOURCE_DIR", "CMAKE_CURRENT_LIST_DIR"], str(lists.parent))
        conditions = 0
        for name, spelled in commands:
            conditions += {"if": 1, "endif": -1}.get(name, 0)
            if arguments := _arguments(spelled, scope.variables):
                self._set_variables(name, arguments, lists.parent, scope, conditional=conditions > 0)
                self._declare(name, arguments, lists, scope, conditional=conditions > 0)
        return list(self._executables.values())

    def _set_variables(
        self, name: str, arguments: list[str], folder: Path, scope: _Scope, *, conditional: bool
    ) -> None:
        first, *rest = arguments
        if name == "project":
            scope.variables |= {"PROJECT_NAME": first, "PROJECT_SOURCE_DIR": str(folder)}
            scope.variables.setdefault("CMAKE_PROJECT_NAME", first)
        elif name == "set" and not (conditional and first.startswith("CMAKE_")):
            scope.variables[first] = ";".join(rest[: rest.index("CACHE")] if "CACHE" in rest else rest)
        elif name == "list" and first == "APPEND" and rest:
            scope.variables[rest[0]] = ";".join([scope.variables.get(rest[0], ""), *rest[1:]])
        elif name == "aux_source_directory" and rest:
            inside = joined(folder, first)
            scope.variables[rest[0]] = ";".join(str(path) for path in self._tree.sources if path.parent == inside)
        elif name == "file" and first == "GLOB" and rest:
            patterns = [str(joined(folder, pattern)) for pattern in rest[1:]]
            matches = (path for path in self._tree.sources if any(map(path.match, patterns)))
            scope.variables[rest[0]] = ";".join(map(str, matches))

    def _declare(self, name: str, arguments: list[str], lists: Path, scope: _Scope, *, conditional: bool) -> None:
        first, *rest = arguments
        folder = lists.parent
        if name == "include_directories":
            scope.include_dirs += tuple(joined(folder, word) for word in arguments)
        elif name == "add_subdirectory":
            inner = joined(folder, first) / LISTS
            if is_file(inner) and inner not in self._seen and inner.is_relative_to(scope.project):
                self.read(inner, replace(scope, variables=dict(scope.variables)))
        elif name in ("add_executable", "cuda_add_executable") and UNKNOWN not in first:
            self._executables[first] = Executable(
                first, lists, scope.project, scope.drivable, [], _inherited_options(scope), list(scope.include_dirs)
            )
            _extend(self._executables[first], "target_sources", rest, folder)
        elif conditional and name.endswith(("_definitions", "_options")):
            return
        elif name in ("add_definitions", "add_compile_definitions"):
            scope.options += tuple(map(_as_definition, arguments))
        elif first in self._executables:
            _extend(self._executables[first], name, rest, folder)


def _extend(executable: Executable, command: str, arguments: list[str], folder: Path) -> None:
    if command == "target_sources":
        executable.sources += [joined(folder, word) for word in arguments if word.endswith(SOURCE_SUFFIXES)]
    elif command == "target_include_directories":
        executable.include_dirs += [joined(folder, word) for word in arguments]
    elif command == "target_link_libraries":
        linked = (re.sub(r"^cuda::|_static$", "", word.lower()) for word in arguments)
        executable.libraries += [name for name in linked if name in LIBRARIES]
    elif command == "target_compile_definitions":
        executable.options += map(_as_definition, arguments)
    elif command == "target_compile_options":
        executable.options += [re.sub(r"^\$<\$<COMPILE_LANGUAGE:CUDA>:|>$", "", word) for word in arguments]


def _inherited_options(scope: _Scope) -> list[str]:
    standard = scope.variables.get("CMAKE_CUDA_STANDARD") or scope.variables.get("CMAKE_CXX_STANDARD") or "17"
    flags = re.split(r"[;\s]+", scope.variables.get("CMAKE_CUDA_FLAGS", ""))
    optimisation = [] if any(flag.startswith("-O") for flag in flags) else ["-O3"]
    return [f"-std=c++{standard}", *optimisation, *flags, *scope.options]


def _as_definition(word: str) -> str:
    return word if word.startswith("-") else f"-D{word}"


def _without_computed_architectures(text: str) -> str:
    """An architecture that is filled in from a loop over the project's list is not a fixed one."""
    return re.sub(r"-gencode\S*\$\{\w+\}", "", text)
