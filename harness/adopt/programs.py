"""Find a repository's programs and libraries, the sources of each, and what keeps the rest from being cases."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from harness.adopt.cmake import BuildTarget, CMakeProjects
from harness.adopt.hints import Hints
from harness.adopt.makefile import MakeTarget
from harness.adopt.notebooks import CellProgram, cell_programs
from harness.adopt.obstacles import obstacle, uses_gpu
from harness.adopt.recipe import Recipe, merged
from harness.adopt.run_lines import Invocation
from harness.adopt.symbols import symbols_in, symbols_of
from harness.adopt.tree import Tree, joined, nearest
from harness.adopt.unit import TranslationUnit, read_unit
from harness.errors import UsageError
from harness.model.settings import DEFAULT_FLAGS, ToolchainName
from harness.project.notebooks import copies_of_cells
from harness.readers.shell import GPU_SOURCE_SUFFIXES
from harness.text import lazy_regex

_NO_MAIN = "has no main, and no program uses it"
_NO_GPU = "uses neither CUDA nor HIP"
_CUDA_SWITCH = lazy_regex(r"(?:\w*(?:USE|WITH|HAVE|ENABLE)_)?CUDA")
_MOST_CHOICES = 4


@dataclass
class Program:
    """The first unit is the one with `main`, unless it is not to be run."""

    units: list[TranslationUnit]
    toolchain: ToolchainName
    recipe: Recipe
    # Set where the repository's own CMake or Make is to build it.
    cmake: BuildTarget | None = None
    make: MakeTarget | None = None
    runs: bool = True
    invocations: list[Invocation] = field(default_factory=list)
    # The repository's name for it, where a source is built in several ways or is one of a library's.
    variant: str = ""
    # For each source, the file that showed its flags.
    origins: dict[Path, Path] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def source(self) -> Path:
        return self.units[0].source


@dataclass
class FoundPrograms:
    programs: list[Program] = field(default_factory=list)
    in_notebooks: list[CellProgram] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)


def find_programs(tree: Tree, within: Sequence[Path], cmake: CMakeProjects) -> FoundPrograms:
    """Only files under one of `within` can be programs; their headers and companions may lie anywhere."""
    found, finder = FoundPrograms(), _Finder(tree, cmake)

    def asked_for(path: Path) -> bool:
        return any(path.is_relative_to(place) for place in within)

    def is_wanted(path: Path) -> bool:
        vendored = tree.vendored_folder(path)
        if asked_for(path) and vendored and not any(place.is_relative_to(vendored) for place in within):
            found.left_out[vendored] = "looks like third-party code; to include its programs, pass the folder to init"
            return False
        return asked_for(path)

    found.left_out |= {path: reason for path, reason in tree.left_out.items() if asked_for(path)}
    used = _add_notebooks(found, tree, list(filter(is_wanted, tree.with_suffix(".ipynb"))))
    rest = []
    for source in [path for path in filter(is_wanted, tree.sources) if path not in used]:
        attempts, reason = finder.read(source)
        used.update(path for each in attempts for unit in each.units for path in unit.code if path != unit.source)
        if not attempts:
            rest.append(source)
        elif reason:
            found.left_out[source] = reason
        else:
            found.programs += finder.variants(attempts[0])
    used.update(path for program in found.programs for path in _compiled(program))
    _add_libraries(found, finder, [path for path in rest if path not in used], is_wanted)
    found.left_out = dict(sorted(found.left_out.items()))
    return found


def _compiled(program: Program) -> list[Path]:
    return [*(path for unit in program.units for path in unit.code), *(program.make.kernels if program.make else ())]


def _add_notebooks(found: FoundPrograms, tree: Tree, notebooks: Sequence[Path]) -> set[Path]:
    """Returns the files that running the notebooks has left behind, which are copies of their cells."""
    used: set[Path] = set()
    for notebook in notebooks:
        try:
            programs = list(cell_programs(tree, notebook))
        except UsageError as error:
            found.left_out[notebook] = str(error)
            continue
        if not programs:
            found.left_out[notebook] = "no cell writes or compiles CUDA C++"
        for each in programs:
            if reason := each.obstacle:
                found.left_out[notebook.with_name(f"{notebook.name}:cell {each.program.cell}")] = reason
            else:
                found.in_notebooks.append(each)
        used |= copies_of_cells(notebook, (each.program for each in programs))
    return used


def _add_libraries(
    found: FoundPrograms, finder: "_Finder", unused: list[Path], is_wanted: Callable[[Path], bool]
) -> None:
    """Each CUDA library of CMake's, and then each kernel file that is still not compiled."""
    libraries = [each for each in finder.libraries(is_wanted) if not finder.obstacle(each)]
    covered = {path for library in libraries for path in _compiled(library)}
    readings = {source: finder.read(source, runs=False) for source in unused if source not in covered}
    covered.update(path for source, (each, _) in readings.items() for path in _compiled(each[0]) if path != source)
    users = [unit for program in found.programs for unit in program.units if "nvrtc.h" in unit.provided]
    found.programs += libraries
    for source, (attempts, reason) in readings.items():
        if source in covered:
            continue
        [unit] = attempts[0].units
        if not (
            uses_gpu([unit], attempts[0].toolchain)
            if source.suffix in GPU_SOURCE_SUFFIXES
            else "__global__" in unit.text
        ):
            found.left_out[source] = _NO_MAIN
        elif reason:
            found.left_out[source] = reason
        elif any(source.is_relative_to(user.source.parent) and f'{source.name}"' in user.text for user in users):
            found.programs.append(_as_nvrtc_would(attempts[0]))
        else:
            found.programs.append(attempts[0])


def _as_nvrtc_would(program: Program) -> Program:
    flags = (*(program.recipe.flags or DEFAULT_FLAGS), "--pre-include=assert.h,stdio.h")
    remark = "is compiled by NVRTC as a program runs, which declares assert and printf by itself"
    return replace(program, recipe=replace(program.recipe, flags=flags), remarks=[*program.remarks, remark])


class _Finder:
    def __init__(self, tree: Tree, cmake: CMakeProjects) -> None:
        self._tree = tree
        self._hints = Hints(tree)
        self._cmake = cmake
        self._executables = cmake.by_source(libraries=False)
        # A source as nvcc reads it with no options.
        self._plain = cache(lambda source: read_unit(tree, source, Recipe(), "cuda"))

    def read(self, source: Path, *, runs: bool = True) -> tuple[list[Program], str | None]:
        """The source as a program, with the first recipe under which it should build; or else why it is left out."""
        if runs and self._is_part_of_suite(source):
            return [], _NO_MAIN
        toolchain, attempts = self._toolchain(source), []
        for recipe in self._recipes(source, toolchain):
            if program := self._program(source, recipe, toolchain, runs=runs):
                if not self.obstacle(program, with_packages=False):
                    return [program], None
                attempts.append(program)
        for attempt in attempts:
            if chosen := self._with_choices(attempt):
                return [chosen], None
        return attempts, self.obstacle(attempts[-1]) if attempts else _NO_MAIN

    def libraries(self, is_wanted: Callable[[Path], bool]) -> Iterator[Program]:
        for target in self._cmake.targets:
            sources = [path for path in target.sources if path in self._tree.sources]
            sources.sort(key=lambda path: path.suffix != ".cu")
            if target.is_library and sources and sources[0].suffix == ".cu" and is_wanted(sources[0]):
                units = [read_unit(self._tree, source, target.recipe, "cuda") for source in sources]
                cmake, origins = (target, {}) if target.drivable else (None, {sources[0]: target.lists})
                yield Program(units, "cuda", target.recipe, cmake, runs=False, variant=target.name, origins=origins)

    def variants(self, program: Program) -> list[Program]:
        """One program for each executable that a comment or a README builds and runs, or builds with other macros."""
        source = program.source
        shown = self._hints.in_prose(source, program.toolchain)
        recipes = {recipe.output: recipe for recipe in reversed(shown) if recipe.output}
        built = program.cmake or program.make
        own_names = {source.stem, program.recipe.output or source.stem, *recipes, *([built.name] if built else [])}
        program.invocations = self._hints.invocations(source, own_names, program.toolchain)
        started = [run.program for run in program.invocations if run.program in recipes]
        by_macros = {tuple(sorted(recipe.macros.items())): name for name, recipe in recipes.items()}
        by_macros |= {tuple(sorted(recipes[name].macros.items())): name for name in started}
        outputs = [name for name in reversed(recipes) if name in started or name in by_macros.values()]
        if len(outputs) < 2 or built:
            return [program]
        # A Makefile's or CMake's build stays, beside those that only the prose shows.
        is_shown = program.recipe in shown or not program.recipe.origin
        variants = [] if is_shown or program.recipe.output in outputs else [replace(program, invocations=[])]
        for output in outputs:
            is_own = not is_shown and output == program.recipe.output
            variant = program if is_own else self._program(source, recipes[output], program.toolchain)
            if variant and not self.obstacle(variant):
                runs = [run for run in program.invocations if run.program == output]
                variants.append(replace(variant, invocations=runs, variant=output))
        return variants or [program]

    def obstacle(self, program: Program, *, with_packages: bool = True) -> str | None:
        is_gpu_source = any(unit.source.suffix in GPU_SOURCE_SUFFIXES for unit in program.units)
        if not is_gpu_source and not uses_gpu(program.units, program.toolchain):
            return _NO_GPU
        script = program.cmake.lists if program.cmake else program.make and program.make.makefile
        return obstacle(program.units, self._tree.text(script) if script else "", with_packages=with_packages)

    def _is_part_of_suite(self, source: Path) -> bool:
        """Of the test files that CMake links together, the one with `main`, or else the first, stands for them all."""
        target = self._executables.get(source)
        if not (target and target.drivable and symbols_of(self._plain(source)).has_tests):
            return False
        starting = [path for path in target.sources if path in self._tree.sources and _starts(self._plain(path))]
        return source != max(starting, key=lambda path: symbols_of(self._plain(path)).has_main, default=source)

    def _with_choices(self, program: Program) -> Program | None:
        """Retries with a macro that selects CUDA or that an #error asks for, if a build script names one."""
        for _ in range(_MOST_CHOICES):
            if not (reason := self.obstacle(program)):
                return program
            switches = filter(_CUDA_SWITCH.fullmatch, program.units[0].tested if reason == _NO_GPU else ())
            wanted = [(name, program.source) for name in switches]
            wanted += [(name, unit.source) for unit in program.units for name in unit.choices]
            macro = next((name for name, source in wanted if self._hints.is_in_build_script(name, source)), None)
            recipe = replace(program.recipe, flags=(*(program.recipe.flags or DEFAULT_FLAGS), f"-D{macro}"))
            retried = macro and self._program(program.source, recipe, program.toolchain, runs=program.runs)
            if not retried:
                break
            remark = f"defines {macro}, which is one of the options in its build scripts"
            program = replace(retried, cmake=None, make=None, remarks=[*program.remarks, remark])
        return None

    def _toolchain(self, source: Path) -> ToolchainName:
        missing = self._plain(source).missing
        return "hip" if source.suffix == ".hip" or any(name.startswith("hip/") for name in missing) else "cuda"

    def _recipes(self, source: Path, toolchain: ToolchainName) -> Iterator[Recipe]:
        if executable := self._executables.get(source):
            yield executable.recipe
        recipes = dict.fromkeys(self._hints.recipes(source, toolchain))
        yield from (each for each in recipes if each.is_for_program or not symbols_of(self._plain(source)).has_main)
        yield Recipe()

    def _program(self, source: Path, recipe: Recipe, toolchain: ToolchainName, *, runs: bool = True) -> Program | None:
        program = Program([read_unit(self._tree, source, recipe, toolchain)], toolchain, recipe, runs=runs)
        program.origins = {source: recipe.origin} if recipe.origin else {}
        if not runs:
            return program
        executable = self._executables.get(source)
        if not _starts(program.units[0]):
            return None
        by_cmake = executable if executable and recipe.origin == executable.lists else None
        if by_cmake and by_cmake.drivable and toolchain == "cuda":
            program.cmake = by_cmake
        folder = recipe.origin.parent if recipe.origin else source.parent
        for named in by_cmake.sources if by_cmake else (joined(folder, name) for name in recipe.inputs):
            is_part = named in self._tree.sources and not symbols_of(self._plain(named)).has_main
            if is_part and (program.cmake or not _starts(self._plain(named))):
                self._link(program, named)
        while companion := self._companion(program):
            self._link(program, companion)
        if not by_cmake:
            self._take_flags_of_companions(program)
        return program

    def _take_flags_of_companions(self, program: Program) -> None:
        """One command builds all of a case's sources. If their flags conflict, Make builds it instead."""
        recipes = {program.source: program.recipe}
        for source in (unit.source for unit in program.units[1:]):
            own = self._hints.recipes(source, program.toolchain)
            recipe = next((each for each in own if each.origin != source and self._hints.names(each, source)), None)
            if recipe and recipe.origin and not self._hints.names(program.recipe, source):
                recipes[source], program.origins[source] = recipe, recipe.origin
        device_first = sorted(recipes, key=lambda source: source.suffix not in GPU_SOURCE_SUFFIXES)
        whole, lost = merged(program.recipe, [recipes[source] for source in device_first])
        if whole != program.recipe:
            program.recipe = whole
            program.units = [read_unit(self._tree, unit.source, whole, program.toolchain) for unit in program.units]
        target = self._hints.make_target(program.source) if program.toolchain == "cuda" else None
        if target and (lost or target.kernels):
            program.make = target
        elif lost:
            program.remarks.append(f"is built by one command, without the {' '.join(lost)} that some of its files have")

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
        supplied = {source: sum(source in self._definers.get(name, ()) for name in lacking) for source in suitable}
        return nearest(suitable, program.source, supplied) if suitable else None

    @cached_property
    def _definers(self) -> dict[str, list[Path]]:
        """For each name, the sources with no main that define it."""
        definers = defaultdict(list)
        for source in self._tree.sources:
            symbols = symbols_in(self._plain(source).code[source])
            for name in () if symbols.has_main or symbols.has_tests else symbols.defined:
                definers[name].append(source)
        return definers


def _starts(unit: TranslationUnit) -> bool:
    """Whether it has a `main`, or tests for GoogleTest's."""
    symbols = symbols_of(unit)
    return symbols.has_main or (
        symbols.has_tests and any(name.startswith(("gtest/", "gmock/")) for name in unit.provided)
    )
