"""How a repository says that a source is built and run: in its opening comment or a README."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.adopt.recipe import UNKNOWN, Recipe, recipes_in
from harness.adopt.run_lines import Invocation, read_invocation
from harness.adopt.tree import Tree, joined
from harness.model.settings import ToolchainName
from harness.readers.shell import joined_lines
from harness.stages.building.mirror import BUILD_SCRIPT
from harness.text import lazy_regex

_OPENING = lazy_regex(r"(?:\s|//[^\n]*|/\*.*?\*/|#\s*(?:include|pragma)[^\n]*)*+", re.DOTALL)
_DECORATION = lazy_regex(r"^[ \t]*(?://+!?|/\*+|\*+(?!/))|\*+/", re.MULTILINE)
_RUN_LABEL = lazy_regex(r"\s*(run|execute|usage|example)[\w ]{0,20}:\s*", re.IGNORECASE)
_BUILD_COMMAND = lazy_regex(r"(?<![\w.-])c?make[ \t]+[^`\n]*")
_ARCHITECTURE_SETTING = lazy_regex(r"""(?:CUDA_ARCHITECTURES(?::\w+)?=["']?([\d;a-z-]+)|=["']?sm_(\d+[af]?)\b)""")
_ROLE = r"[_-]?(?<![a-z])(?:{})s?(?![a-z])[_-]?"
_SOLUTION = lazy_regex(_ROLE.format("solution|soln?|solved|answer"), re.IGNORECASE)
_EXERCISE = lazy_regex(_ROLE.format("exercise|skeleton|starter|todo"), re.IGNORECASE)


class Hints:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._in_readmes = cache(self._read_readmes)

    def in_comment(self, source: Path, toolchain: ToolchainName) -> list[Recipe]:
        """A comment may still call the file by an older name, so any command that has a source counts."""
        return [recipe for recipe in recipes_in(self._comment(source), source, toolchain) if recipe.inputs]

    def recipes(self, source: Path, toolchain: ToolchainName) -> Iterator[Recipe]:
        """Every command shown for a source, the most trusted first."""
        yield from self._naming(source, toolchain) or self._of_exercise(source, toolchain)
        yield from (each for each in self._above(source, toolchain) if any(UNKNOWN in name for name in each.inputs))

    def in_prose(self, source: Path, toolchain: ToolchainName) -> list[Recipe]:
        """The commands that build a program of it."""
        recipes = self._naming(source, toolchain) or self._of_exercise(source, toolchain)
        return [recipe for recipe in recipes if recipe.is_for_program and not (recipe.output or "").endswith(".o")]

    def _above(self, source: Path, toolchain: ToolchainName) -> list[Recipe]:
        return [recipe for folder in self._tree.folders_above(source) for recipe in self._in_readmes(folder, toolchain)]

    def _naming(self, source: Path, toolchain: ToolchainName) -> list[Recipe]:
        shown = (recipe for recipe in self._above(source, toolchain) if self.names(recipe, source))
        return [*self.in_comment(source, toolchain), *shown]

    def _of_exercise(self, source: Path, toolchain: ToolchainName) -> list[Recipe]:
        """A solution that has no command of its own is built as its exercise is."""

        def lesson(path: Path) -> Path:
            return Path("./" + _EXERCISE.sub("", _SOLUTION.sub("", self._tree.name(path))))

        others = self._tree.sources if _SOLUTION.search(self._tree.name(source)) else ()
        exercises = (path for path in others if path != source and lesson(path) == lesson(source))
        recipes = (recipe for path in exercises for recipe in self._naming(path, toolchain))
        return [replace(each, output=each.output and f"{each.output}-solution") for each in recipes]

    def shipped(self, source: Path) -> Iterator[Recipe]:
        """A source's nvcc commands, and the architectures that READMEs give to make or cmake."""
        yield from self.recipes(source, "cuda")
        for readme in (path for folder in self._tree.folders_above(source) for path in _readmes_in(folder)):
            for number, line in joined_lines(self._tree.text(readme)):
                settings = _ARCHITECTURE_SETTING.findall(" ".join(_BUILD_COMMAND.findall(line)))
                if numbers := re.findall(r"\b\d{2,3}[af]?\b", " ".join(map("".join, settings))):
                    yield Recipe(readme, architectures=tuple(f"sm_{each}" for each in numbers), line=number)

    def line_of(self, recipe: Recipe, word: str) -> int:
        """The line that gives a command one of its words."""
        assert recipe.origin
        number = re.fullmatch(r"(?:sm|compute)_(\d+)[af]?", word)
        pattern = rf"(?<![\d.]){number[1]}(?!\d)" if number else re.escape(word.rpartition("=")[2])
        lines = enumerate(self._tree.text(recipe.origin).split("\n")[recipe.line - 1 :], recipe.line)
        return next((place for place, line in lines if re.search(pattern, line)), recipe.line)

    def is_in_build_script(self, word: str, source: Path) -> bool:
        paths = (path for folder in self._tree.folders_above(source) for path in folder.iterdir())
        scripts = (path for path in paths if BUILD_SCRIPT.search(path.name))
        return any(re.search(rf"(?:\b|-D){word}\b", self._tree.text(path)) for path in scripts)

    def invocations(self, source: Path, programs: set[str], toolchain: ToolchainName) -> list[Invocation]:
        """The lines of its comment and of READMEs that start one of `programs`, or that start any after "Run:"."""
        code, found = self._tree.text(source), []
        for line in self._comment(source).split("\n"):
            label = _RUN_LABEL.match(line)
            command = line[label.end() :] if label else line
            if label and command.partition(" ")[0] in programs:
                command = f"./{command}"
            invocation = read_invocation(command, source.parent, code, labelled=bool(label))
            if invocation and (label or invocation.program in {*programs, "a.out"}):
                found.append(invocation)
        for folder in self._tree.folders_above(source):
            for readme in _readmes_in(folder):
                found += self._runs_in_readme(readme, source, programs, toolchain)
        # A README's ./scan and a comment's ./a.out are one run, unless they are of different builds.
        builds = {recipe.output for recipe in self.in_prose(source, toolchain)}
        runs = {(run.program if len(builds) > 1 else "", run.args, str(run.env), run.stdin): run for run in found}
        return list(runs.values())

    def _runs_in_readme(
        self, readme: Path, source: Path, programs: set[str], toolchain: ToolchainName
    ) -> Iterator[Invocation]:
        """A name stands for whatever the README last built under it; failing that, for the program that has it."""
        recipes = [recipe for recipe in self._in_readmes(readme.parent, toolchain) if recipe.origin == readme]
        namesakes = [path for path in self._tree.ending_in(source.name) if path.is_relative_to(readme.parent)]
        for number, line in joined_lines(self._tree.text(readme)):
            command = line.strip().lstrip("-*> ") if "./" in line else ""
            if run := command and read_invocation(command, readme.parent, self._tree.text(source), labelled=False):
                earlier = [each for each in recipes if each.line <= number and (each.output or "a.out") == run.program]
                if self.names(earlier[-1], source) if earlier else run.program in programs and namesakes == [source]:
                    yield run

    def _comment(self, source: Path) -> str:
        opening = _OPENING.match(self._tree.text(source))
        return _DECORATION.sub("", opening[0]) if opening else ""

    def names(self, recipe: Recipe, source: Path) -> bool:
        """Whether a command compiles the source. A bare name will do where no other file could be meant."""
        folder = recipe.origin.parent if recipe.origin else self._tree.root
        for name in recipe.inputs:
            below = [path for path in self._tree.ending_in(name) if path.is_relative_to(folder)]
            if joined(folder, name) == source or below == [source]:
                return True
        return False

    def _read_readmes(self, folder: Path, toolchain: ToolchainName) -> list[Recipe]:
        return [recipe for path in _readmes_in(folder) for recipe in recipes_in(self._tree.text(path), path, toolchain)]


def _readmes_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[Rr][Ee][Aa][Dd][Mm][Ee]*"))
