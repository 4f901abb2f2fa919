"""How a repository says that a source is built and run: in its opening comment, a Makefile or a README."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.adopt.makefile import Makefile
from harness.adopt.recipe import UNKNOWN, Recipe, recipes_in
from harness.adopt.tree import Tree, is_file, joined
from harness.model.settings import ToolchainName
from harness.readers.shell import shell_words

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_OPENING = re.compile(r"(?:\s|//[^\n]*|/\*.*?\*/|#\s*(?:include|pragma)[^\n]*)*+", re.DOTALL)
_DECORATION = re.compile(r"^[ \t]*(?://+!?|/\*+|\*+(?!/))|\*+/", re.MULTILINE)
_RUN_LABEL = re.compile(r"\s*(run|execute|usage|example)[\w ]{0,20}:\s*", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*")
_PLACEHOLDER = re.compile(r"<[^<>\s][^<>]*>|\$\S+|\.\.\.")


@dataclass(frozen=True)
class Invocation:
    """One way to run a program. `program` is the executable's name in the comment."""

    program: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    stdin: Path | None = None


class Hints:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._makefiles: dict[Path, Makefile | None] = {}
        self._readmes: dict[tuple[Path, ToolchainName], list[Recipe]] = {}

    def in_comment(self, source: Path, toolchain: ToolchainName) -> list[Recipe]:
        """A comment may still call the file by an older name, so any command that has a source counts."""
        return [recipe for recipe in recipes_in(self._comment(source), source, toolchain) if recipe.inputs]

    def recipes(self, source: Path, toolchain: ToolchainName) -> Iterator[Recipe]:
        """Every command shown for a source, the most trusted first."""
        yield from self.in_comment(source, toolchain)
        folders = self._tree.folders_above(source)
        for makefile in filter(None, map(self._makefile, folders)):
            for commands in makefile.commands_for(source):
                yield from (r for r in recipes_in(commands, makefile.path, toolchain) if self._names(r, source))
        shown = [recipe for folder in folders for recipe in self._in_readmes(folder, toolchain)]
        yield from (recipe for recipe in shown if self._names(recipe, source))
        yield from (recipe for recipe in shown if any(UNKNOWN in name for name in recipe.inputs))

    def invocations(self, source: Path, programs: set[str]) -> list[Invocation]:
        """The opening comment's lines that start one of `programs`, or that start any after "Run:"."""
        found: list[Invocation] = []
        for line in self._comment(source).split("\n"):
            label = _RUN_LABEL.match(line)
            command = line[label.end() :] if label else line
            if label and command.partition(" ")[0] in programs:
                command = f"./{command}"
            invocation = _invocation(command, source.parent, labelled=bool(label))
            if invocation and (label or invocation.program in programs) and invocation not in found:
                found.append(invocation)
        return found

    def _comment(self, source: Path) -> str:
        opening = _OPENING.match(self._tree.text(source))
        return _DECORATION.sub("", opening[0]) if opening else ""

    def _names(self, recipe: Recipe, source: Path) -> bool:
        """Whether a command compiles the source. A bare name will do where no other file could be meant."""
        folder = recipe.origin.parent if recipe.origin else self._tree.root
        for name in recipe.inputs:
            below = [path for path in self._tree.ending_in(name) if path.is_relative_to(folder)]
            if joined(folder, name) == source or below == [source]:
                return True
        return False

    def _makefile(self, folder: Path) -> Makefile | None:
        if folder not in self._makefiles:
            path = next(filter(is_file, (folder / name for name in _MAKEFILES)), None)
            self._makefiles[folder] = Makefile(self._tree, path) if path else None
        return self._makefiles[folder]

    def _in_readmes(self, folder: Path, toolchain: ToolchainName) -> list[Recipe]:
        if (folder, toolchain) not in self._readmes:
            readmes = sorted(path for path in folder.iterdir() if path.name.lower().startswith("readme"))
            shown = [recipe for path in readmes for recipe in recipes_in(self._tree.text(path), path, toolchain)]
            self._readmes[folder, toolchain] = shown
        return self._readmes[folder, toolchain]


def _invocation(line: str, folder: Path, *, labelled: bool) -> Invocation | None:
    """The last command of a line, less any tool in front of it and any remark or optional argument after it."""
    command = re.split(r"\s+(?:\(|//|--\s|->|→|—)|\s{3,}(?!-)", line.split("&&")[-1].strip().strip("`"))[0]
    command = re.sub(r"\[[^\]]*\]", "", command.removeprefix("$ "))
    words = [] if _PLACEHOLDER.search(command) else shell_words(command)
    start = next((index for index, word in enumerate(words) if word.startswith("./")), None)
    if start is None or words[start].endswith((".sh", ".py")):
        return None
    before, after = words[:start], words[start + 1 :]
    if not labelled and not all(map(_ASSIGNMENT.fullmatch, before)):
        return None
    end = next((index for index, word in enumerate(after) if word and word[0] in "|&<>;"), len(after))
    if after[end - 1 : end] == ["2"] and re.search(r"\s2>", command):
        end -= 1
    stdin = joined(folder, after[end + 1]) if after[end : end + 1] == ["<"] and after[end + 1 :] else None
    if stdin and not is_file(stdin):
        return None
    env = dict(word.split("=", 1) for word in before if _ASSIGNMENT.fullmatch(word))
    return Invocation(Path(words[start]).name, tuple(after[:end]), env, stdin)
