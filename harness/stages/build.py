"""The build and inspect stages of many cells: each distinct compilation happens once, in parallel."""

import dataclasses
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import ParamSpec, TypeVar

from msgspec.structs import replace

from harness.errors import HarnessError
from harness.evidence.records import Diagnostic, Inspect, Provenance
from harness.locations import cache_folder
from harness.plan.cell import Cell, ToolkitSpec
from harness.progress import Progress
from harness.project.schema import Limits
from harness.runners.base import Runner
from harness.stages.building.cache import BuildCache
from harness.stages.building.fit import misfit_of, require_architectures
from harness.stages.building.recipe import Recipe
from harness.stages.building.workshop import Delivery, Workshop
from harness.stages.built import Built
from harness.stages.inputs import build_inputs, fingerprint
from harness.toolkits.provide import provide
from harness.toolkits.toolkit import Toolkit

P = ParamSpec("P")
R = TypeVar("R")


def build_cells(
    cells: Sequence[Cell],
    *,
    root: Path,
    runner_for: Callable[[Cell], Runner],
    work: Path,
    jobs: int,
    use_cache: bool,
    inspect: bool,
    limits: Limits,
    progress: Progress,
) -> dict[str, Built | HarnessError]:
    """Each compiled cell's build by its key, or what kept it from being built. Programs are left under `work`."""
    planner = _Planner(root, runner_for, progress)
    compiled = [(cell, _caught(planner.recipe_for, cell)) for cell in cells if cell.case.compiled]
    recipes = {recipe.key: recipe for _, recipe in compiled if isinstance(recipe, Recipe)}

    work.mkdir(parents=True, exist_ok=True)
    cache = BuildCache(cache_folder() / "builds", limits.cache_mib << 20)
    workshop = Workshop(root=root, work=work, cache=cache, use_cache=use_cache, inspect=inspect)
    deliveries = {key: hit for key, recipe in recipes.items() if (hit := _caught(workshop.from_cache, recipe))}
    if missing := [recipe for key, recipe in recipes.items() if key not in deliveries]:
        deliveries |= _make_all(missing, workshop, work, jobs, progress)
        cache.trim()

    def result(cell: Cell, recipe: Recipe | HarnessError) -> Built | HarnessError:
        if isinstance(recipe, HarnessError):
            return recipe
        delivery = deliveries[recipe.key]
        return delivery if isinstance(delivery, HarnessError) else _caught(_built, cell, recipe, delivery, inspect)

    return {cell.key: result(cell, recipe) for cell, recipe in compiled}


class _Planner:
    """Gets each toolkit ready once, and remembers those that cannot be had."""

    def __init__(self, root: Path, runner_for: Callable[[Cell], Runner], progress: Progress) -> None:
        self._root = root
        self._runner_for = runner_for
        self._progress = progress
        self._ready: dict[tuple[ToolkitSpec, tuple[str, ...], Runner], tuple[Toolkit, str | None] | HarnessError] = {}

    def recipe_for(self, cell: Cell) -> Recipe:
        assert cell.toolkit, "a compiled case has a toolkit"
        case, runner = cell.case, self._runner_for(cell)
        wanted = (cell.toolkit, (*case.libraries, *([case.build.system] if case.build else [])), runner)
        if wanted not in self._ready:
            self._ready[wanted] = _caught(self._prepare, *wanted)
        if isinstance(ready := self._ready[wanted], HarnessError):
            raise ready.with_traceback(None)
        toolkit, image_id = ready
        require_architectures(cell, toolkit)
        return Recipe(root=self._root, case=case, code=cell.code, toolkit=toolkit, runner=runner, image_id=image_id)

    def _prepare(self, spec: ToolkitSpec, libraries: tuple[str, ...], runner: Runner) -> tuple[Toolkit, str | None]:
        toolkit = provide(spec, libraries, runner, self._root, self._progress)
        return toolkit, runner.image_id(toolkit.image)


def _make_all(
    recipes: Sequence[Recipe], workshop: Workshop, work: Path, jobs: int, progress: Progress
) -> dict[str, Delivery | HarnessError]:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from harness.stages.building.sandboxes import sandboxes_for

    sandboxes = sandboxes_for(recipes, work)
    pool = ThreadPoolExecutor(max(jobs, 1), thread_name_prefix="build")
    try:
        with progress.task("building", len(recipes)) as advance:
            keys = {pool.submit(_caught, workshop.make, r, sandboxes[r.toolkit.image]): r.key for r in recipes}
            for _ in as_completed(keys):
                advance(1)
        return {key: future.result() for future, key in keys.items()}
    finally:
        # On Ctrl-C, compilers that are still running end when their runner is closed.
        pool.shutdown(wait=False, cancel_futures=True)


def _built(cell: Cell, recipe: Recipe, delivery: Delivery, inspect: bool) -> Built:
    program, inspected, toolkit = delivery.program, delivery.inspect, recipe.toolkit
    inputs = build_inputs(recipe.root, cell, delivery.files)
    provenance = _provenance(recipe, delivery.build.provenance.commands)
    build = replace(delivery.build, inputs=inputs, fingerprint=fingerprint(inputs), provenance=provenance)
    if isinstance(inspected, Inspect):
        shared = replace(provenance, tool=inspected.provenance.tool, commands=inspected.provenance.commands)
        inspected = replace(inspected, inputs=inputs, fingerprint=build.fingerprint, provenance=shared)
        if recipe.chooses_own_code and (misfit := misfit_of(cell, build, inspected)):
            build, program = replace(build, exit=1, errors=[Diagnostic(message=misfit)]), None
    elif inspected and recipe.chooses_own_code:
        # Without a look at its code, nothing says that this is a build for the cell's target.
        raise inspected
    if program and delivery.has_companions:
        toolkit = dataclasses.replace(toolkit, runtime_dirs=(program.parent, *toolkit.runtime_dirs))
    return Built(
        build=build,
        inspect=inspected if program and inspect else None,
        program=program,
        toolkit=toolkit,
        cached=delivery.cached,
    )


def _provenance(recipe: Recipe, commands: list[str]) -> Provenance:
    """It names no runner and no base image: the same toolkit gives the same evidence in any of them."""
    toolkit = recipe.toolkit
    return Provenance(
        date=date.today().isoformat(),
        compiler=toolkit.compiler_version,
        cuda=toolkit.version if toolkit.spec.toolchain == "cuda" else None,
        host_compiler=toolkit.host_compiler_version,
        image=recipe.image_id if toolkit.spec.kind == "image" else None,
        commands=list(commands),
    )


def _caught(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | HarnessError:
    """A fault is a value here, so that it costs only the cells that it concerns."""
    try:
        return function(*args, **kwargs)
    except HarnessError as error:
        return error
