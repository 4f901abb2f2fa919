"""Find a repository's programs and libraries, the sources of each, and what keeps the rest from being cases."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.adopt.hints import Hints
from harness.adopt.linking import Linker
from harness.adopt.notebooks import CellProgram, cell_programs
from harness.adopt.obstacles import obstacle, uses_gpu
from harness.adopt.own_builds import BuildTarget, OwnBuilds
from harness.adopt.recipe import Recipe, merged
from harness.adopt.run_lines import Invocation
from harness.adopt.tree import joined
from harness.adopt.unit import Preprocessor, TranslationUnit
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
    build: BuildTarget | None = None
    needs_device_linking: bool = False
    runs: bool = True
    invocations: list[Invocation] = field(default_factory=list)
    # The repository's name for it, where a source is built in several ways.
    variant: str = ""
    # For each source, the file that showed its flags.
    origins: dict[Path, Path] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def source(self) -> Path:
        return self.units[0].source

    @property
    def files(self) -> list[Path]:
        return [path for unit in self.units for path in unit.code]


@dataclass
class FoundPrograms:
    programs: list[Program] = field(default_factory=list)
    in_notebooks: list[CellProgram] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)


def find_programs(preprocessor: Preprocessor, within: Sequence[Path], builds: OwnBuilds) -> FoundPrograms:
    """Only files under one of `within` can be programs; their headers and companions may lie anywhere."""
    found, tree, finder = FoundPrograms(), preprocessor.tree, _Finder(preprocessor, builds)

    def asked_for(path: Path) -> bool:
        return any(path.is_relative_to(place) for place in within)

    def is_wanted(path: Path) -> bool:
        vendored = tree.vendored_folder(path)
        if asked_for(path) and vendored and not any(place.is_relative_to(vendored) for place in within):
            found.left_out[vendored] = "looks like third-party code; to include its programs, pass the folder to init"
            return False
        return asked_for(path)

    found.left_out |= {path: reason for path, reason in tree.left_out.items() if asked_for(path)}
    used = _add_notebooks(found, preprocessor, list(filter(is_wanted, tree.with_suffix(".ipynb"))))
    sources, rest = [path for path in filter(is_wanted, tree.sources) if path not in used], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        toolchains = dict(zip(sources, pool.map(finder.toolchain, sources), strict=True))
        builds.find(sources, {source for source in sources if toolchains[source] == "hip"})
        built = [each for each in finder.built_programs() if is_wanted(each.source)]
        sources = [source for source in sources if source not in builds.built]
        readings = list(pool.map(finder.read, sources))
    for program in built:
        if reason := finder.obstacle(program):
            found.left_out[program.source] = reason
        else:
            found.programs += finder.variants(program)
    for source, (attempts, reason) in zip(sources, readings, strict=True):
        used.update(path for each in attempts for unit in each.units for path in unit.code if path != unit.source)
        if not attempts:
            rest.append(source)
        elif reason:
            found.left_out[source] = reason
        else:
            found.programs += finder.variants(attempts[0])
    used.update(path for program in found.programs for path in program.files)
    _add_kernel_files(found, finder, [path for path in rest if path not in used])
    for program in found.programs:
        finder.remark_on_scripts(program)
    found.programs.sort(key=lambda program: (not program.runs, tree.sources.index(program.source)))
    found.left_out = dict(sorted(found.left_out.items()))
    return found


def _add_notebooks(found: FoundPrograms, preprocessor: Preprocessor, notebooks: Sequence[Path]) -> set[Path]:
    """Returns the files that running the notebooks has left behind, which are copies of their cells."""
    used: set[Path] = set()
    for notebook in notebooks:
        try:
            programs = list(cell_programs(preprocessor, notebook))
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


def _add_kernel_files(found: FoundPrograms, finder: "_Finder", unused: list[Path]) -> None:
    readings = {source: finder.read(source, runs=False) for source in unused}
    covered = {path for source, (each, _) in readings.items() for path in each[0].files if path != source}
    users = [unit for program in found.programs for unit in program.units if "nvrtc.h" in unit.headers]
    for source, (attempts, reason) in readings.items():
        if source in covered:
            continue
        [unit] = attempts[0].units
        if not (uses_gpu([unit]) if source.suffix in GPU_SOURCE_SUFFIXES else "__global__" in unit.text):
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
    def __init__(self, preprocessor: Preprocessor, builds: OwnBuilds) -> None:
        self._tree, self._unit, self._builds = preprocessor.tree, preprocessor.read, builds
        self._hints, self._linker = Hints(self._tree), Linker(preprocessor)

    def _plain(self, source: Path) -> TranslationUnit:
        """A source as nvcc reads it with no options."""
        return self._unit(source, Recipe(), "cuda")

    def built_programs(self) -> Iterator[Program]:
        for target in self._builds.targets:
            recipes = {path: recipe for path, recipe in target.recipes.items() if path in self._tree.sources}
            units = [self._unit(path, recipe, "cuda") for path, recipe in recipes.items()]
            units.sort(key=lambda unit: (not unit.has_main, not unit.starts, unit.source.suffix != ".cu"))
            if units and (target.runs or units[0].source.suffix == ".cu"):
                yield Program(units, "cuda", recipes[units[0].source], target, runs=target.runs)

    def remark_on_scripts(self, program: Program) -> None:
        """Says why a program that lies under a build script is compiled directly."""
        scripts = [each for each in self._builds.tried if program.source.is_relative_to(each.parent)]
        if scripts and not program.build and not program.variant:
            script = next(filter(self._builds.tried.get, reversed(scripts)), scripts[-1])
            why = "could not be run" if self._builds.tried[script] else "makes no CUDA program of it here"
            program.remarks.append(f"is compiled directly, because {self._tree.name(script)} {why}")

    def read(self, source: Path, *, runs: bool = True) -> tuple[list[Program], str | None]:
        """The source as a program, with the first recipe under which it should build; or else why it is left out."""
        toolchain, attempts = self.toolchain(source), []
        for recipe in self._recipes(source, toolchain):
            if program := self._program(source, recipe, toolchain, runs=runs):
                if not self.obstacle(program, with_packages=False):
                    return [program], None
                attempts.append(program)
        for attempt in attempts:
            if chosen := self._with_choices(attempt):
                return [chosen], None
        return attempts, self.obstacle(attempts[-1]) if attempts else _NO_MAIN

    def variants(self, program: Program) -> list[Program]:
        """One program for each executable that a comment or a README builds and runs, or builds with other macros."""
        source = program.source
        shown = self._hints.in_prose(source, program.toolchain)
        recipes = {recipe.output: recipe for recipe in reversed(shown) if recipe.output}
        built = program.build
        own_names = {source.stem, program.recipe.output or source.stem, *recipes, *([built.name] if built else [])}
        program.invocations = self._hints.invocations(source, own_names, program.toolchain)
        started = [run.program for run in program.invocations if run.program in recipes]
        by_macros = {tuple(sorted(recipe.macros.items())): name for name, recipe in recipes.items()}
        by_macros |= {tuple(sorted(recipes[name].macros.items())): name for name in started}
        outputs = [name for name in reversed(recipes) if name in started or name in by_macros.values()]
        if built:
            own_macros = program.recipe.macros.keys()
            outputs = [name for name in outputs if name != built.name and recipes[name].macros.keys() - own_macros]
        if len(outputs) < (1 if built else 2):
            return [program]
        # A Makefile's or CMake's build stays, beside those that only the prose shows.
        rest = [run for run in program.invocations if built and run.program not in outputs]
        is_shown = program.recipe in shown or not program.recipe.origin
        variants = [] if is_shown or program.recipe.output in outputs else [replace(program, invocations=rest)]
        for output in outputs:
            is_own = not is_shown and output == program.recipe.output
            variant = program if is_own else self._program(source, recipes[output], program.toolchain)
            if variant and not self.obstacle(variant):
                runs = [run for run in program.invocations if run.program == output]
                variants.append(replace(variant, invocations=runs, variant=output))
        return variants or [program]

    def obstacle(self, program: Program, *, with_packages: bool = True) -> str | None:
        is_gpu_source = any(unit.source.suffix in GPU_SOURCE_SUFFIXES for unit in program.units)
        if not is_gpu_source and not uses_gpu(program.units):
            return _NO_GPU
        return obstacle(program.units, program.build.generated if program.build else "", with_packages=with_packages)

    def _with_choices(self, program: Program) -> Program | None:
        """Retries with a macro that selects CUDA or that an #error asks for, if a build script names one."""
        chosen: list[str] = []
        for _ in range(_MOST_CHOICES):
            if not (reason := self.obstacle(program)):
                return program
            tested = _tested(self._tree.text(program.source)) if reason == _NO_GPU else []
            wanted = [(name, program.source) for name in filter(_CUDA_SWITCH.fullmatch, tested)]
            for unit in program.units:
                chains = (_tested(re.split(r"(?=#\s*if)", before)[-1]) for before, _ in unit.errors)
                wanted += [(name, unit.source) for names in chains if len(names) > 1 for name in names]
            macro = next((name for name, source in wanted if self._hints.is_in_build_script(name, source)), None)
            recipe = replace(program.recipe, flags=(*(program.recipe.flags or DEFAULT_FLAGS), f"-D{macro}"))
            retried = macro and self._program(program.source, recipe, program.toolchain, runs=program.runs)
            if not retried:
                break
            remark = f"defines {macro}, which is one of the options in its build scripts"
            chosen.append(remark)
            program = replace(retried, remarks=[*retried.remarks, *chosen])
        return None

    def toolchain(self, source: Path) -> ToolchainName:
        missing = self._plain(source).missing
        return "hip" if source.suffix == ".hip" or any(name.startswith("hip/") for name in missing) else "cuda"

    def _recipes(self, source: Path, toolchain: ToolchainName) -> Iterator[Recipe]:
        seen = [self._builds.recipes[source]] if source in self._builds.recipes else []
        recipes = dict.fromkeys([*seen, *self._hints.recipes(source, toolchain)])
        yield from (each for each in recipes if each.is_for_program or not self._plain(source).has_main)
        yield Recipe()

    def _program(self, source: Path, recipe: Recipe, toolchain: ToolchainName, *, runs: bool = True) -> Program | None:
        program = Program([self._unit(source, recipe, toolchain)], toolchain, recipe, runs=runs)
        program.origins = {source: recipe.origin} if recipe.origin else {}
        if runs and not program.units[0].starts:
            return None
        if runs:
            self._add_companions(program)
            self._take_flags_of_companions(program)
        program.needs_device_linking = self._linker.needs_device_linking(program.units, program.recipe)
        return program

    def _add_companions(self, program: Program) -> None:
        """The sources on its command line, and then the nearest that define what it still lacks."""
        recipe, units = program.recipe, program.units
        parts = [path for path in self._tree.sources if path != program.source and not self._plain(path).starts]
        flags = Recipe(flags=tuple(flag for flag in recipe.flags if flag.startswith("-D")))
        named = [joined(recipe.origin.parent if recipe.origin else program.source.parent, n) for n in recipe.inputs]
        while True:
            left = [path for path in parts if not any(path in unit.code for unit in units)]
            if not (source := next((path for path in named if path in left), None)):
                suitable = (path for path in left if self.toolchain(path) in ("cuda", program.toolchain))
                candidates = (self._unit(path, flags, "cuda") for path in suitable)
                if not (found := self._linker.companion(units, recipe, candidates)):
                    return
                source, is_confirmed = found
                remark = f"may not need {self._tree.name(source)}: nvcc could not compile both to compare their symbols"
                program.remarks += [] if is_confirmed else [remark]
            units.append(self._unit(source, recipe, program.toolchain))

    def _take_flags_of_companions(self, program: Program) -> None:
        """One command builds all of a case's sources."""
        recipes = {program.source: program.recipe}
        for source in (unit.source for unit in program.units[1:]):
            own = self._recipes(source, program.toolchain)
            recipe = next((each for each in own if each.origin != source and self._hints.names(each, source)), None)
            if recipe and recipe.origin and not self._hints.names(program.recipe, source):
                recipes[source], program.origins[source] = recipe, recipe.origin
        device_first = sorted(recipes, key=lambda source: source.suffix not in GPU_SOURCE_SUFFIXES)
        program.recipe, lost = merged(program.recipe, [recipes[source] for source in device_first])
        program.units = [self._unit(unit.source, program.recipe, program.toolchain) for unit in program.units]
        if lost:
            program.remarks.append(f"is built by one command, without the {' '.join(lost)} that some of its files have")


def _tested(text: str) -> list[str]:
    """The macros that a text's conditions ask after."""
    conditions = re.findall(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b(.*)", text, re.MULTILINE)
    return re.findall(r"\b(?!defined\b)[A-Za-z]\w*", " ".join(conditions))
