"""The build and inspect stages of many cells: each distinct compilation happens once, in parallel."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from harness.errors import HarnessError, NotApplicable, caught, tried_once
from harness.files import cache_folder
from harness.machine.runners.base import Mount, Runner, Sandbox
from harness.machine.toolkits.provide import provide, toolchain_named
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import Cell, ToolkitSpec
from harness.model.compatibility import predict
from harness.model.records import Build, Diagnostic, Inspect, Provenance
from harness.model.scope import applies
from harness.model.settings import Limits
from harness.progress import Progress
from harness.stages.building.builder import Compilation
from harness.stages.building.builders import builder_for
from harness.stages.building.cache import BuildCache
from harness.stages.building.compiling import Built, CachingCompiler
from harness.stages.inputs import build_inputs, fingerprint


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
    baselines: Mapping[str, Inspect] | None = None,
) -> dict[str, Built | HarnessError]:
    """Each compiled cell's build by its key, or what kept it from being built. Programs are left under `work`.

    Device code that is still that of a cell's baseline is not disassembled.
    """
    toolkits = Toolkits(root, runner_for, progress)
    compiled = [(cell, caught(_compilation_for, cell, toolkits)) for cell in cells if cell.toolkit]
    compilations = {compilation.key: compilation for _, compilation in compiled if isinstance(compilation, Compilation)}

    work.mkdir(parents=True, exist_ok=True)
    cache = BuildCache(cache_folder() / "builds", limits.cache_mib << 20)
    known = defaultdict(list)
    for cell, compilation in compiled:
        if isinstance(compilation, Compilation) and baselines and cell.key in baselines:
            known[compilation.key].append(baselines[cell.key])
    compiler = CachingCompiler(root=root, work=work, cache=cache, use_cache=use_cache, inspect=inspect, baselines=known)
    outcomes = {
        key: hit for key, compilation in compilations.items() if (hit := caught(compiler.from_cache, compilation))
    }
    if missing := [compilation for key, compilation in compilations.items() if key not in outcomes]:
        outcomes |= _make_all(missing, compiler, work, jobs, progress)
        cache.trim()

    def result(cell: Cell, compilation: Compilation | HarnessError) -> Built | HarnessError:
        if isinstance(compilation, HarnessError):
            return compilation
        built = outcomes[compilation.key]
        return built if isinstance(built, HarnessError) else caught(_for_cell, cell, compilation, built, inspect)

    return {cell.key: result(cell, compilation) for cell, compilation in compiled}


class Toolkits:
    """Gets each toolkit ready once, and remembers those that cannot be had. `locks` stands in for the root's locks."""

    def __init__(
        self, root: Path, runner_for: Callable[[Cell], Runner], progress: Progress, locks: Path | None = None
    ) -> None:
        self._root = root
        self._locks = locks or root
        self._runner_for = runner_for
        self._progress = progress
        self._ready = tried_once(self._prepare)

    def for_cell(self, cell: Cell) -> Compilation:
        assert cell.toolkit, "only a cell with a toolkit is asked for"
        case, builder, runner = cell.case, builder_for(cell.case), self._runner_for(cell)
        toolkit, image_id = self._ready(cell.toolkit, (*case.libraries, *builder.tools), case.packages, runner)
        # The plan keeps a toolkit whose version only its compiler can tell.
        if case.toolchain == "cuda" and not applies(replace(case, targets=()), cell, toolkit.version):
            raise NotApplicable(
                f"it is for toolkits {', '.join(case.toolkits)}, and {cell.toolkit.name} is CUDA {toolkit.version}"
            )
        return Compilation(
            root=self._root,
            case=case,
            code=cell.code,
            toolkit=toolkit,
            runner=runner,
            image_id=image_id,
            chooses_own_code=builder.chooses_own_code(toolchain_named(case.toolchain)),
        )

    def _prepare(
        self, spec: ToolkitSpec, libraries: tuple[str, ...], packages: tuple[str, ...], runner: Runner
    ) -> tuple[Toolkit, str | None]:
        toolkit = provide(spec, libraries, runner, self._locks, self._progress, packages)
        return toolkit, runner.image_id(toolkit.image)


def _make_all(
    compilations: Sequence[Compilation], compiler: CachingCompiler, work: Path, jobs: int, progress: Progress
) -> dict[str, Built | HarnessError]:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    sandboxes = sandboxes_for(compilations, work)
    groups = defaultdict(list)
    for compilation in compilations:
        groups[builder_for(compilation.case).shared_build(compilation)].append(compilation)
    shared = [group for group in groups.values() if len(group) > 1]

    def make_together(group: list[Compilation]) -> None:
        # After a fault, each is built alone and meets it for itself.
        caught(compiler.make_together, group, sandboxes[group[0].toolkit.image], -(-jobs // len(shared)))

    pool = ThreadPoolExecutor(max(jobs, 1), thread_name_prefix="build")
    try:
        with progress.task("building", len(compilations)) as advance:
            list(pool.map(make_together, shared))
            keys = {pool.submit(caught, compiler.make, r, sandboxes[r.toolkit.image]): r.key for r in compilations}
            for _ in as_completed(keys):
                advance(1)
        return {key: future.result() for future, key in keys.items()}
    finally:
        # On Ctrl-C, compilers that are still running end when their runner is closed.
        pool.shutdown(wait=False, cancel_futures=True)


def _for_cell(cell: Cell, compilation: Compilation, built: Built, inspect: bool) -> Built:
    """With the inputs and provenance of one of the cells that share it."""
    program, inspected, toolkit = built.program, built.inspect, built.toolkit
    inputs = build_inputs(compilation.root, cell, built.files)
    provenance = _provenance(compilation, built.build.provenance)
    build = replace(built.build, inputs=inputs, fingerprint=fingerprint(inputs), provenance=provenance)
    if isinstance(inspected, Inspect):
        shared = replace(provenance, tool=inspected.provenance.tool, commands=inspected.provenance.commands)
        inspected = replace(inspected, inputs=inputs, fingerprint=build.fingerprint, provenance=shared)
        if (
            program
            and compilation.chooses_own_code
            and (misfit := _misfit(cell, build, inspected, program, compilation.root))
        ):
            build, program = replace(build, exit=1, errors=[Diagnostic(message=misfit)]), None
    elif inspected and compilation.chooses_own_code:
        # Without a look at its code, nothing says that this is a build for the cell's target.
        raise inspected
    if program and built.companions:
        toolkit = dataclasses.replace(toolkit, runtime_dirs=(program.parent, *toolkit.runtime_dirs))
    inspected = inspected if program and inspect else None
    return dataclasses.replace(built, build=build, inspect=inspected, program=program, toolkit=toolkit)


def _provenance(compilation: Compilation, seen: Provenance) -> Provenance:
    """It names no runner and no base image: the same toolkit gives the same evidence in any of them."""
    toolkit = compilation.toolkit
    return Provenance(
        date=date.today().isoformat(),
        compiler=toolkit.compiler_version,
        cuda=toolkit.version if toolkit.spec.toolchain == "cuda" else None,
        host_compiler=seen.host_compiler or toolkit.host_compiler_version,
        image=compilation.image_id if toolkit.spec.kind == "image" else None,
        commands=list(seen.commands),
        frameworks=dict(toolkit.frameworks),
    )


def _compilation_for(cell: Cell, toolkits: Toolkits) -> Compilation:
    compilation = toolkits.for_cell(cell)
    toolkit = compilation.toolkit
    for name in cell.code:
        if name.replace("compute_", "sm_") not in toolkit.architectures:
            raise NotApplicable(f"{toolkit.compiler_version} cannot build for {name}")
    return compilation


def _misfit(cell: Cell, build: Build, inspected: Inspect, program: Path, root: Path) -> str | None:
    """Why a program whose project chose its own architectures is not the one that the cell stands for."""
    case, embedded, builder = cell.case, inspected.embedded, builder_for(cell.case)
    if not embedded:
        return builder.objection_to_no_device_code(build, program, root)
    remedy = builder.architecture_remedy
    if case.code:
        absent = ", ".join(name for name in case.code if name not in embedded)
        return f"the program embeds {', '.join(embedded)} and lacks {absent}; {remedy}" if absent else None
    if cell.target is None:
        return None
    prediction = predict(embedded, cell.target.arch, None, None)
    return f"{prediction.explanation}; {remedy}" if prediction.error else None


def sandboxes_for(compilations: Sequence[Compilation], work: Path) -> dict[str | None, Sandbox]:
    """One for each image, so that one container serves all of its builds."""
    readable: dict[str | None, set[Path]] = defaultdict(set)
    for compilation in compilations:
        readable[compilation.toolkit.image] |= {compilation.root, *(mount.path for mount in compilation.toolkit.mounts)}
        # A runner with no image sees everything.
        if compilation.image_id:
            readable[compilation.toolkit.image].update(builder_for(compilation.case).folders_to_mount(compilation))
    return {
        image: Sandbox(image=image, mounts=(*map(Mount, _outermost(paths)), Mount(work, writable=True)))
        for image, paths in readable.items()
    }


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
