"""The programs and libraries that a repository's Makefiles and CMake projects build, learnt from dry runs of them."""

import dataclasses
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.adopt.recipe import Recipe, read_arguments
from harness.adopt.tree import Tree, is_file, joined
from harness.errors import HarnessError
from harness.model.cell import Cell, Target, ToolkitSpec, architecture_number
from harness.model.settings import Case, ExternalBuild
from harness.progress import Progress
from harness.project.libraries import LIBRARIES, libraries_linked
from harness.project.packages import KNOWN_PACKAGES
from harness.readers.shell import NO_PROGRAM_FILE
from harness.stages.building.dry_run import CompilerCommand, DryRun, Product
from harness.stages.building.probes import ToolkitProbe
from harness.text import lazy_regex

LISTS = "CMakeLists.txt"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PROJECT = lazy_regex(r"^\s*(?:project|cmake_minimum_required)\s*\(", re.MULTILINE | re.IGNORECASE)
_REQUIRED = lazy_regex(r"^\s*find_package\s*\(\s*([a-z]{3,})[^)]*\brequired\b", re.MULTILINE)
# A rule of Make's database, with its prerequisites and then its recipe.
_RULE = lazy_regex(r"^([^#\s%.][^\s:=%]*):(?!=)([^=\n]*)\n((?:[#\t].*\n)*)", re.MULTILINE)
_COMPILES = lazy_regex(r"\n\t.*(?:nvcc|CC|CXX|LINK|\s-[oc]\s)")
_FOR_LOADING = lazy_regex("--?(ptx|cubin|fatbin)")
_OLDEST_TARGET = Target(name="t4", arch="sm_75", gpu="T4")


@dataclasses.dataclass(frozen=True)
class BuildTarget:
    """`recipes` say how each of its sources is compiled, and `generated` names the files that the build may write."""

    settings: ExternalBuild
    recipes: dict[Path, Recipe]
    generated: str
    libraries: tuple[str, ...]
    packages: tuple[str, ...]

    @property
    def name(self) -> str:
        by_cmake = self.settings.system == "cmake" and self.settings.target
        return by_cmake or posixpath.basename(self.settings.program).removesuffix(".out")

    @property
    def runs(self) -> bool:
        return not NO_PROGRAM_FILE.search(self.settings.program)

    @property
    def oldest(self) -> int:
        """The oldest architecture for which all of its sources are compiled."""
        return max(min(map(architecture_number, each.architectures), default=0) for each in self.recipes.values())


def scripts_in(tree: Tree, folder: Path) -> list[Path]:
    """Those from which a build can start there. CMake's comes first, since a Makefile beside it often only calls it."""
    lists = [folder / LISTS] if _PROJECT.search(tree.text(folder / LISTS)) else []
    return [*lists, *[path for name in _MAKEFILES if is_file(path := folder / name)][:1]]


def default_build(tree: Tree, script: Path, cmake_args: Sequence[str] = ()) -> tuple[Case, ExternalBuild]:
    """A case with all that the project links, which CMake needs in order to configure any part of it, and its build."""
    folder = tree.name(script.parent)
    if script.name != LISTS:
        return Case(name="make"), ExternalBuild(system="make", folder=folder, program="")
    scripts = (path for path in tree.ending_in(LISTS) if path.is_relative_to(script.parent))
    text = re.sub("#.*", "", "\n".join(tree.text(path) for path in scripts if not tree.vendored_folder(path))).lower()
    words = set(re.findall("[a-z]+", text.replace("nvidia-ml", "nvml")))
    libraries = tuple(name for name, each in LIBRARIES.items() if name in words and (each.group or each.standalone))
    packages = tuple(name for name in KNOWN_PACKAGES if any(each in name for each in _REQUIRED.findall(text)))
    build = ExternalBuild(system="cmake", folder=folder, program="", args=tuple(cmake_args))
    return Case(name="cmake", libraries=libraries, packages=packages), build


def recipes_of(tree: Tree, commands: Sequence[CompilerCommand], script: Path) -> dict[Path, Recipe]:
    recipes: dict[Path, Recipe] = {}
    for command in commands:
        recipe = read_arguments(command.words, joined(tree.root, command.folder) / script.name)
        for name in command.sources:
            recipes.setdefault(joined(tree.root, name), dataclasses.replace(recipe, origin=script))
    return recipes


class OwnBuilds:
    def __init__(
        self, tree: Tree, probe: ToolkitProbe, toolkit: ToolkitSpec, cmake_args: Sequence[str], progress: Progress
    ) -> None:
        self.targets: list[BuildTarget] = []
        # How each source was compiled, even if no case can be built that way.
        self.recipes: dict[Path, Recipe] = {}
        # The sources that go into the targets.
        self.built: set[Path] = set()
        # Each script that was run, with the reason if it failed.
        self.tried: dict[Path, str | None] = {}
        self._tree, self._probe, self._toolkit, self._cmake_args = tree, probe, toolkit, cmake_args
        self._progress = progress

    def find(self, sources: Sequence[Path], hip_sources: set[Path]) -> None:
        """Runs the outermost scripts first, and one below them only if it may build a source that they did not."""
        tree = self._tree
        for folder in sorted({path.parent for name in (LISTS, *_MAKEFILES) for path in tree.ending_in(name)}):
            below = [path for path in sources if path.is_relative_to(folder)]
            for script in scripts_in(tree, folder):
                named = [path for path in sources if not below and f"/{path.name}" in tree.text(script)]
                if left := [path for path in (*below, *named) if path not in self.built]:
                    self._run(script, left, with_hip=not hip_sources.isdisjoint(left))

    def _run(self, script: Path, sources: list[Path], *, with_hip: bool) -> None:
        (case, default), earlier = default_build(self._tree, script, self._cmake_args), set(self.built)
        self._progress.note(f"running {self._tree.name(script)} on a copy, to learn what it builds")
        try:
            whole = self._dry_run(case, default)
            self.tried[script] = whole.error
            self._add(script, case, default, earlier)
            for source in sources:
                for goal in _goals(whole.rules, source, script.parent):
                    if source not in self.built:
                        self._add(script, case, replace(default, target=goal), earlier)
            commands = self._dry_run(case, default, with_hip=True).commands if with_hip else []
            self.recipes |= recipes_of(self._tree, [each for each in commands if each.compiler == "hipcc"], script)
        except HarnessError as error:
            self.tried[script] = error.cause

    def _dry_run(self, case: Case, build: ExternalBuild, *, with_hip: bool = False) -> DryRun:
        cell = Cell(replace(case, build=replace(build, program="")), self._toolkit, _OLDEST_TARGET)
        return self._probe.dry_run(cell, with_hip=with_hip)

    def _add(self, script: Path, case: Case, build: ExternalBuild, earlier: set[Path]) -> None:
        """Each product is a target, unless it is a part of another or an `earlier` script has built its sources."""
        run = self._dry_run(case, build)
        self.recipes = recipes_of(self._tree, run.commands, script) | self.recipes
        generated = " ".join([*run.written, self._tree.text(script)])
        # Those of the whole build, since cases with the same ones can share it.
        libraries = (*case.libraries, *libraries_linked({word for each in run.commands for word in each.words}))
        products = {tuple(each.commands): each for each in reversed(run.products)}.values()
        for product in sorted(products, key=lambda each: (_rank(each.path), each.path)):
            recipes = recipes_of(self._tree, product.commands, script)
            covered = self.built if _rank(product.path) and not product.cmake_target else earlier
            if recipes.keys() - covered and (found := self._narrowest(case, build, product)):
                own, alone = found
                if all(own != target.settings for target in self.targets):
                    self.targets.append(BuildTarget(own, recipes, generated, libraries, case.packages))
                # A program's own build may also make the kernels that it loads.
                loaded = [each for each in alone.commands if any(map(_FOR_LOADING.fullmatch, each.words))]
                self.built.update(recipes, recipes_of(self._tree, loaded, script))

    def _narrowest(self, case: Case, build: ExternalBuild, product: Product) -> tuple[ExternalBuild, DryRun] | None:
        """The smallest build that makes it by the same commands, from the same generated code."""
        run = self._dry_run(case, build)
        if product.cmake_target:
            return replace(build, target=product.cmake_target, program=product.path), run
        path, last = posixpath.normpath(f"{build.folder}/{product.path}"), product.commands[0]
        for folder in dict.fromkeys([last.folder, build.folder]):
            program = posixpath.relpath(path, folder)
            goal = last.target if folder == last.folder and not _rank(program) else program
            alone = self._dry_run(case, own := replace(build, folder=folder, target=goal, program=program))
            is_same = any(set(each.commands) == set(product.commands) for each in alone.products)
            if is_same and not alone.error and (run.error or set(run.generated) <= set(alone.generated)):
                return own, alone
        return None if run.error else (replace(build, program=product.path), run)


def _rank(path: str) -> int:
    """Programs come first, and objects last."""
    return bool(NO_PROGRAM_FILE.search(path)) + path.endswith(".o")


def _goals(rules: str, source: Path, folder: Path) -> Iterator[str]:
    """The targets that may build a source which the default one does not. Others, like `install`, are never run."""
    name = posixpath.relpath(source, folder)
    objects = re.compile(rf"(?<![\w.-]){re.escape(source.stem)}\.(?:o|{source.suffix[1:]})(?![\w.])")
    compiling = (rule for rule in _RULE.findall(rules) if _COMPILES.search(rule[2]))
    explicit = [goal for goal, needs, recipe in compiling if objects.search(needs + recipe)]
    yield from sorted(explicit, key=lambda goal: (_rank(goal), "debug" in goal, goal))
    for goal, needs in re.findall(r"^(\S*%\S*):(?!=) *(\S*%\S*\.cu)\b", rules, re.MULTILINE):
        if stem := re.fullmatch(re.escape(needs.removeprefix("./")).replace("%", "(.+)"), name):
            yield from [goal.replace("%", stem[1])] if not goal.endswith(".o") else []
