"""CMake's language, as far as its text goes: commands, variables, loops, functions and includes."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from harness.adopt.recipe import UNKNOWN
from harness.adopt.tree import Tree, joined
from harness.text import lazy_regex

LISTS = "CMakeLists.txt"

_COMMENT = lazy_regex(r'("(?:\\.|[^"\\])*")|#\[(=*)\[.*?\]\2\]|#[^\n]*', re.DOTALL)
_COMMAND = lazy_regex(r'\b(\w+)\s*\(((?:"[^"]*"|[^()"]|\([^()]*\))*+)\)')
_ARGUMENT = lazy_regex(r'"((?:\\.|[^"\\])*)"|(\S+)')
_VARIABLE = lazy_regex(r"\$\{([^${}]*)\}")
_KEYWORDS = {"PRIVATE", "PUBLIC", "INTERFACE", "SYSTEM", "BEFORE", "AFTER"}
_BLOCKS = ("foreach", "function", "macro")
_ABOUT_ARCHITECTURES = lazy_regex(r"(?<![a-z])arch|gencode|sm_\d|compute_|\bsms\b", re.IGNORECASE)
_ARCHITECTURE = lazy_regex(r"(?<![\d.A-Za-z+])(3[0257]|5[023]|6[012]|7[025]|8[06-9]|90|10[013]|110|12[01])(?![\d.])")
_DEEPEST_CALL = 8
_MOST_STEPS = 50_000
_LONGEST_VALUE = 1 << 20


class CMakeCommand(Struct, frozen=True):
    name: str
    text: str
    file: Path
    # Of the start of `text`.
    line: int
    # It stands in an `if`.
    conditional: bool


def statements(tree: Tree, path: Path) -> list[CMakeCommand]:
    return _parse(tree.text(path), path)


@functools.lru_cache(maxsize=1024)
def _parse(text: str, path: Path) -> list[CMakeCommand]:
    code = _COMMENT.sub(lambda comment: comment[1] or "\n" * comment[0].count("\n"), text)
    found, conditions, line, position = [], 0, 1, 0
    for match in _COMMAND.finditer(code):
        name = match[1].lower()
        conditions += {"if": 1, "endif": -1}.get(name, 0)
        line, position = line + code.count("\n", position, match.start(2)), match.start(2)
        found.append(CMakeCommand(name, match[2], path, line, conditions > 0))
    return found


def architectures_in(name: str, text: str) -> dict[int, int]:
    """The numbers in a command that may be architectures, each with the count of lines before it."""
    if name in ("if", "elseif", "message", "option") or not _ABOUT_ARCHITECTURES.search(text):
        return {}
    return {int(match[1]): text.count("\n", 0, match.start()) for match in _ARCHITECTURE.finditer(text)}


class Script:
    """Both branches of every `if` are taken."""

    def __init__(self, tree: Tree, variables: dict[str, str]) -> None:
        self.variables = variables
        self._tree = tree
        self._functions: dict[str, tuple[list[str], Sequence[CMakeCommand]]] = {}
        self._steps = 0

    def copy(self) -> "Script":
        inner = Script(self._tree, dict(self.variables))
        inner._functions = self._functions
        return inner

    def run(self, lists: Path) -> Iterator[tuple[CMakeCommand, list[str]]]:
        """Each command that would be carried out, with its arguments."""
        self.variables |= dict.fromkeys(["CMAKE_CURRENT_SOURCE_DIR", "CMAKE_CURRENT_LIST_DIR"], str(lists.parent))
        return self._run(statements(self._tree, lists), lists.parent, 0)

    def _run(self, block: Sequence[CMakeCommand], folder: Path, depth: int) -> Iterator[tuple[CMakeCommand, list[str]]]:
        remaining = iter(block if depth < _DEEPEST_CALL else ())
        for statement in remaining:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return
            body = _body(statement.name, remaining) if statement.name in _BLOCKS else []
            if not (arguments := self._arguments(statement.text)) and statement.name not in self._functions:
                continue
            for inner in self._entered(statement, arguments, body, folder):
                guarded = [replace(each, conditional=True) for each in inner] if statement.conditional else inner
                yield from self._run(guarded, folder, depth + 1)
            if arguments:
                self._assign(statement, arguments, folder)
                yield statement, arguments

    def _entered(
        self, statement: CMakeCommand, arguments: list[str], body: Sequence[CMakeCommand], folder: Path
    ) -> Iterator[Sequence[CMakeCommand]]:
        """The blocks that a command runs, each with its variables set."""
        if statement.name == "foreach":
            for item in self._items(arguments[1:]):
                self.variables[arguments[0]] = item
                yield body
        elif statement.name in _BLOCKS:
            self._functions[arguments[0].lower()] = arguments[1:], body
        elif statement.name == "include":
            yield statements(self._tree, joined(folder, arguments[0]))
        elif statement.name in self._functions:
            parameters, called = self._functions[statement.name]
            self.variables |= dict(zip(parameters, arguments, strict=False))
            self.variables["ARGN"] = ";".join(arguments[len(parameters) :])
            yield called

    def _items(self, words: list[str]) -> list[str]:
        if words[:2] == ["IN", "LISTS"]:
            return [item for name in words[2:] for item in self.variables.get(name, UNKNOWN).split(";") if item]
        if words[:1] == ["RANGE"] and all(word.isdecimal() and len(word) < 4 for word in words[1:]) and len(words) > 1:
            start, stop, step = [*["0"] * (len(words) == 2), *words[1:], "1"][:3]
            return list(map(str, range(int(start), int(stop) + 1, int(step) or 1)))
        return words[2:] if words[:2] == ["IN", "ITEMS"] else [UNKNOWN] if words[:1] in (["IN"], ["RANGE"]) else words

    def _arguments(self, text: str) -> list[str]:
        words = (match[2] or match[1] for match in _ARGUMENT.finditer(text))
        expanded = (_VARIABLE.sub(lambda name: self.variables.get(name[1], UNKNOWN), word) for word in words)
        items = (item for word in expanded for item in word[:_LONGEST_VALUE].split(";"))
        return [item for item in items if item and item not in _KEYWORDS]

    def _assign(self, statement: CMakeCommand, arguments: list[str], folder: Path) -> None:
        variables = self.variables
        match statement.name, *arguments:
            case "project", name, *_:
                variables |= {"PROJECT_NAME": name, "PROJECT_SOURCE_DIR": str(folder)}
                variables.setdefault("CMAKE_PROJECT_NAME", name)
            case "set", name, *values if not (statement.conditional and name.startswith("CMAKE_")):
                variables[name] = ";".join(values[: values.index("CACHE")] if "CACHE" in values else values)
            case "list", "APPEND", name, *values:
                variables[name] = ";".join([variables.get(name, ""), *values])
            case "list", "REMOVE_ITEM", name, *values:
                variables[name] = ";".join(item for item in variables.get(name, "").split(";") if item not in values)
            case "get_filename_component", name, path, "NAME" | "NAME_WE" | "NAME_WLE" as part, *_:
                file = PurePosixPath(path)
                variables[name] = {"NAME": file.name, "NAME_WE": file.name.partition(".")[0]}.get(part, file.stem)
            case ("get_filename_component", name, *_) | ("string", "REPLACE", _, name, _):
                is_removal = statement.name == "string"
                variables[name] = arguments[3].replace(arguments[1], "") if is_removal else UNKNOWN
            case "aux_source_directory", inside, name, *_:
                below = joined(folder, inside)
                variables[name] = ";".join(str(path) for path in self._tree.sources if path.parent == below)
            case "file", "GLOB" | "GLOB_RECURSE" as kind, name, *patterns:
                variables[name] = ";".join(self._glob(folder, patterns, recursive=kind == "GLOB_RECURSE"))

    def _glob(self, folder: Path, words: list[str], *, recursive: bool) -> Iterator[str]:
        base = joined(folder, words[1]) if words[:1] == ["RELATIVE"] and words[1:] else None
        patterns = [joined(folder, word) for word in words[2 if base else 0 :]]
        for path in self._tree.sources:
            places = [parent / path.name for parent in (path.parents if recursive else [path.parent])]
            if any(place.match(str(pattern)) for place in places for pattern in patterns):
                yield str(path.relative_to(base) if base and path.is_relative_to(base) else path)


def _body(kind: str, remaining: Iterator[CMakeCommand]) -> list[CMakeCommand]:
    body, depth = [], 1
    for statement in remaining:
        depth += {kind: 1, f"end{kind}": -1}.get(statement.name, 0)
        if not depth:
            break
        body.append(statement)
    return body
