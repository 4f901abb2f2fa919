"""Carrying out recipes: from the cache where it holds, and otherwise with the compiler."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import HarnessError, Unavailable
from harness.evidence.records import Build, Inspect
from harness.runners.base import Sandbox
from harness.stages.building.attempt import Bench
from harness.stages.building.cache import BuildCache, Product
from harness.stages.building.recipe import Recipe
from harness.stages.building.tree import digest_of_names, project_files
from harness.stages.building.watch import Disk

_TRIES = 3


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """A product whose binaries have moved out of memory and into the command's own folder."""

    build: Build
    files: list[str]
    inspect: Inspect | HarnessError | None
    program: Path | None
    has_companions: bool
    cached: bool


class Workshop:
    def __init__(self, *, root: Path, work: Path, cache: BuildCache, use_cache: bool, inspect: bool) -> None:
        self._root = root
        self._work = work
        self._cache = cache
        self._use_cache = use_cache
        self._inspect = inspect
        self._disk = Disk(root)

    def from_cache(self, recipe: Recipe) -> Delivery | None:
        """None where something has to be run."""
        product = self._remembered(recipe)
        if product is None or self._lacks_inspection(recipe, product):
            return None
        with _disk_faults():
            return _delivery(product, product.inspect, self._install(product), cached=True)

    def make(self, recipe: Recipe, sandbox: Sandbox) -> Delivery:
        with _disk_faults():
            remembered = self._remembered(recipe)
            product = remembered or self._compile(recipe, sandbox)
            program = self._install(product)
            fault = None
            if program and self._lacks_inspection(recipe, product):
                try:
                    with self._bench(recipe, sandbox) as bench:
                        product.inspect = recipe.toolchain.inspect(program, product.log, bench.scratch, bench.run)
                    product.log = ""
                except HarnessError as error:
                    fault = error
            if product.watch:
                self._cache.store(recipe.key, product)
            return _delivery(product, fault or product.inspect, program, cached=remembered is not None)

    def _remembered(self, recipe: Recipe) -> Product | None:
        product = self._cache.load(recipe.key) if self._use_cache else None
        if not (product and product.watch and self._disk.satisfies(product.watch)):
            return None
        return product if product.watch.tree is None or product.watch.tree == self._tree else None

    @cached_property
    def _tree(self) -> str:
        return digest_of_names(project_files(self._root, self._work))

    def _lacks_inspection(self, recipe: Recipe, product: Product) -> bool:
        return bool(product.binaries) and product.inspect is None and (self._inspect or recipe.chooses_own_code)

    def _compile(self, recipe: Recipe, sandbox: Sandbox) -> Product:
        from harness.stages.building.direct import compile_sources
        from harness.stages.building.external import ProjectBuild
        from harness.stages.building.product import product_of

        for _ in range(_TRIES):
            with self._bench(recipe, sandbox) as bench:
                attempt = (
                    ProjectBuild(bench, recipe.case.build).attempt() if recipe.case.build else compile_sources(bench)
                )
                if not attempt.disturbed:
                    return product_of(attempt, bench)
        raise Unavailable("the sources kept changing during the build", "run again once they are at rest")

    @contextmanager
    def _bench(self, recipe: Recipe, sandbox: Sandbox) -> Iterator[Bench]:
        scratch = Path(tempfile.mkdtemp(prefix="build-", dir=self._work))
        try:
            yield Bench(recipe, sandbox, scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _install(self, product: Product) -> Path | None:
        if not product.binaries:
            return None
        folder = Path(tempfile.mkdtemp(prefix="program-", dir=self._work))
        for name, data in product.binaries.items():
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o755)
        return folder / next(iter(product.binaries))


def _delivery(product: Product, inspect: Inspect | HarnessError | None, program: Path | None, cached: bool) -> Delivery:
    return Delivery(
        build=product.build,
        files=product.files,
        inspect=inspect,
        program=program,
        has_companions=len(product.binaries) > 1,
        cached=cached,
    )


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"the build could not use {error.filename or 'its folder'}: {error.strerror}"
        raise Unavailable(
            cause, "check the free space and permissions, or point CUDA_EVIDENCE_CACHE elsewhere"
        ) from error
