"""Find a repository's programs, the sources that each is linked from, and what keeps the rest from being cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from harness.adopt.cmake import Executable, find_executables
from harness.adopt.hints import Hints, Invocation
from harness.adopt.obstacles import obstacle, uses_gpu
from harness.adopt.recipe import Recipe
from harness.adopt.symbols import symbols_in, symbols_of
from harness.adopt.tree import Tree, joined, nearest
from harness.adopt.unit import Unit, read_unit
from harness.model.settings import ToolchainName

_NO_MAIN = "has no main, and no program uses it"


@dataclass
class Program:
    """The first unit is the one with `main`. `cmake` is set where the repository's own CMake is to build it."""

    units: list[Unit]
    toolchain: ToolchainName
    recipe: Recipe
    cmake: Executable | None = None
    invocations: list[Invocation] = field(default_factory=list)
    # Tells the builds of one source apart, where its opening comment shows several.
    variant: str = ""

    @property
    def source(self) -> Path:
        return self.units[0].source


@dataclass
class Survey:
    programs: list[Program]
    left_out: dict[Path, str]


def survey(tree: Tree, within: Sequence[Path]) -> Survey:
    """Only files under one of `within` can be programs; their headers and companions may lie anywhere."""

    def asked_for(path: Path) -> bool:
        return any(path.is_relative_to(place) for place in within)

    finder = _Finder(tree)
    programs: list[Program] = []
    left_out = {path: reason for path, reason in tree.left_out.items() if asked_for(path)}
    parts: set[Path] = set()
    for source in filter(asked_for, tree.sources):
        vendored = tree.vendored_folder(source)
        if vendored and not any(place.is_relative_to(vendored) for place in within):
            left_out[vendored] = "looks like other people's code; name the folder to have its programs too"
            continue
        found, reason = finder.read(source)
        parts.update(path for program in found for unit in program.units for path in unit.code)
        if reason:
            left_out[source] = reason
        else:
            programs += finder.variants(found[0])
    unused = {path: reason for path, reason in left_out.items() if reason != _NO_MAIN or path not in parts}
    return Survey(programs, dict(sorted(unused.items())))


class _Finder:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._hints = Hints(tree)
        self._executables = find_executables(tree)
        self._plain_units: dict[Path, Unit] = {}

    def read(self, source: Path) -> tuple[list[Program], str | None]:
        """The source as a program, by the first recipe that leaves nothing in the way; or else why it is none."""
        toolchain = self._toolchain(source)
        attempts = []
        for recipe in self._recipes(source, toolchain):
            if program := self._program(source, recipe, toolchain):
                if not self._obstacle(program):
                    return [program], None
                attempts.append(program)
        return attempts, self._obstacle(attempts[-1]) if attempts else _NO_MAIN

    def variants(self, program: Program) -> list[Program]:
        """One program for each executable that the opening comment both builds and runs."""
        source = program.source
        recipes = {r.output: r for r in reversed(self._hints.in_comment(source, program.toolchain)) if r.output}
        own_names = {source.stem, "a.out", program.recipe.output or source.stem, *recipes}
        program.invocations = self._hints.invocations(source, own_names)
        started = dict.fromkeys(run.program for run in program.invocations if run.program in recipes)
        if len(started) < 2 or program.cmake:
            return [program]
        variants = []
        for output in started:
            variant = self._program(source, recipes[output], program.toolchain)
            if variant and not self._obstacle(variant):
                runs = [run for run in program.invocations if run.program == output]
                variants.append(replace(variant, invocations=runs, variant=output))
        return variants or [program]

    def _plain(self, source: Path) -> Unit:
        """As nvcc reads it with no option."""
        if source not in self._plain_units:
            self._plain_units[source] = read_unit(self._tree, source, Recipe(), "cuda")
        return self._plain_units[source]

    def _toolchain(self, source: Path) -> ToolchainName:
        missing = self._plain(source).missing
        return "hip" if source.suffix == ".hip" or any(name.startswith("hip/") for name in missing) else "cuda"

    def _recipes(self, source: Path, toolchain: ToolchainName) -> Iterator[Recipe]:
        if executable := self._executables.get(source):
            yield executable.recipe
        yield from dict.fromkeys(self._hints.recipes(source, toolchain))
        yield Recipe()

    def _program(self, source: Path, recipe: Recipe, toolchain: ToolchainName) -> Program | None:
        main = read_unit(self._tree, source, recipe, toolchain)
        if not symbols_of(main).has_main:
            return None
        executable = self._executables.get(source)
        by_cmake = executable if executable and recipe.origin == executable.lists else None
        program = Program([main], toolchain, recipe)
        if by_cmake and by_cmake.drivable and toolchain == "cuda":
            program.cmake = by_cmake
        folder = recipe.origin.parent if recipe.origin else source.parent
        for named in by_cmake.sources if by_cmake else (joined(folder, name) for name in recipe.inputs):
            if named in self._tree.sources and not symbols_of(self._plain(named)).has_main:
                self._link(program, named)
        while companion := self._companion(program):
            self._link(program, companion)
        return program

    def _link(self, program: Program, source: Path) -> None:
        if not any(source in unit.code for unit in program.units):
            program.units.append(read_unit(self._tree, source, program.recipe, program.toolchain))

    def _companion(self, program: Program) -> Path | None:
        """The nearest source that defines something which the program still lacks."""
        symbols = [symbols_of(unit) for unit in program.units]
        lacking = set().union(*(s.wanted for s in symbols)).difference(*(s.defined for s in symbols))
        compiled = {path for unit in program.units for path in unit.code}
        candidates = {source for name in lacking for source in self._definers.get(name, ())} - compiled
        suitable = [source for source in candidates if self._toolchain(source) in ("cuda", program.toolchain)]
        return nearest(suitable, program.source) if suitable else None

    def _obstacle(self, program: Program) -> str | None:
        is_gpu_source = any(unit.source.suffix in (".cu", ".hip") for unit in program.units)
        if not is_gpu_source and not uses_gpu(program.units, program.toolchain):
            return "uses neither CUDA nor HIP"
        generated = self._tree.text(program.cmake.lists) if program.cmake else ""
        return obstacle(program.units, generated)

    @cached_property
    def _definers(self) -> dict[str, list[Path]]:
        """For each name, the sources with no main that define it."""
        definers = defaultdict(list)
        for source in self._tree.sources:
            symbols = symbols_in(self._plain(source).code[source])
            for name in () if symbols.has_main else symbols.defined:
                definers[name].append(source)
        return definers
