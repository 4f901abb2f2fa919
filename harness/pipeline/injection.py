"""Giving each job the libraries that will be injected into its program, and choosing whether its seeds are pinned."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.judge.baseline import SEEDS_SETTING, predated
from harness.judge.verdict import missed_by
from harness.machine.injected.libraries import (
    PIN_ALIKE,
    SEEDS,
    buffers_libraries,
    machines_gcc,
    seeds_library,
    tracer_libraries,
)
from harness.machine.runners.base import Runner
from harness.machine.toolkits.locked import platform_has_locks
from harness.machine.toolkits.provide import provide
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import DEFAULT_ARCH, Target, ToolkitSpec
from harness.model.results import CommandPolicy
from harness.model.verdicts import Stage
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine
from harness.project.axes import targets_of
from harness.project.load import Project
from harness.stages.registry import stages_of
from harness.stages.trace.stage import cupti_for

SEEDS_NAME = "seeds"
# A command has no toolkit, so this one's gcc builds its libraries unless the machine or the project has one.
_DEFAULT_TOOLKIT = ToolkitSpec(name="13.0", kind="locked", version="13.0")


class Injector:
    """Each library is built once, and only for a job that may run."""

    def __init__(self, project: Project, machine: Machine) -> None:
        self._project = project
        self._machine = machine
        self._folders: dict[tuple[str, ToolkitSpec | None, Target | None], str | HarnessError] = {}

    def equip(self, job: Job, toolkit: Toolkit | None) -> None:
        """`toolkit` built the job's program; a command has none."""
        case, options = job.cell.case, self._machine.options
        if not (case.pins_seeds or case.runs_on_nvidia) or not options.reaches(Stage.RUN) or Stage.RUN in job.missed:
            return
        target = job.cell.target
        gpus = [] if self._machine.runs_elsewhere or not case.gpu else self._machine.gpus
        gpus = [gpu for gpu in gpus if target and targets_of(gpu.product, gpu.arch, [target])]
        if case.gpu and not (gpus or self._machine.runs_elsewhere):
            return
        # A program that is linked statically loads no library.
        pinnable = case.pins_seeds and (job.built.build is None or job.built.build.libraries)
        if pinnable and (fault := self._add(job, SEEDS_NAME, toolkit, seeds_library)):
            self._machine.progress.note(f"the seeds of {job.cell.title} cannot be pinned: {fault}")
        if case.runs_on_nvidia:
            for cupti in cupti_for(job.built.build, gpus[0] if gpus else None):
                self._add_cupti_users(job, toolkit, cupti)

    def _add_cupti_users(self, job: Job, toolkit: Toolkit | None, cupti: str) -> None:
        case, options, progress = job.cell.case, self._machine.options, self._machine.progress
        tracer = partial(tracer_libraries, cupti, progress)
        digests = partial(buffers_libraries, cupti, job.cell.target.arch if job.cell.target else DEFAULT_ARCH, progress)
        for stage, name, build in (
            (Stage.TRACE, f"tracer-{cupti}", tracer),
            (Stage.BUFFERS, f"buffers-{cupti}", digests),
        ):
            is_nsys = stage is Stage.TRACE and case.trace and case.trace.timeline
            if (
                stage in stages_of(case)
                and options.reaches(stage)
                and not is_nsys
                and (fault := self._add(job, name, toolkit, build))
            ):
                job.missed[stage] = missed_by(fault)

    def _add(
        self, job: Job, name: str, toolkit: Toolkit | None, build: Callable[[Toolkit, Runner], list[Path]]
    ) -> HarnessError | None:
        key = name, job.cell.toolkit, job.cell.target
        if key not in self._folders:
            try:
                self._folders[key] = self._provide(job, name, toolkit, build)
            except HarnessError as fault:
                self._folders[key] = fault
            except OSError as error:
                self._folders[key] = Unavailable(f"cannot build the {name} library: {error}", "check the cache folder")
        if isinstance(folder := self._folders[key], HarnessError):
            return folder
        job.injected[name] = folder
        return None

    def _provide(
        self, job: Job, name: str, toolkit: Toolkit | None, build: Callable[[Toolkit, Runner], list[Path]]
    ) -> str:
        if not platform_has_locks() and (toolkit is None or name != SEEDS_NAME):
            raise NotApplicable("the packages that this needs are locked only for x86-64 Linux")
        runner = self._machine.runner_for(job.cell)
        files = []
        if toolkit is None and not self._machine.runs_elsewhere and runner.name == "host" and (gcc := machines_gcc()):
            # A gcc may lack the C library's headers.
            with suppress(Unavailable):
                files = build(gcc, runner)
        if toolkit is None and not files:
            spec = next((spec for spec in self._project.toolkits if spec.kind == "locked"), _DEFAULT_TOOLKIT)
            toolkit = provide(spec, (), runner, self._project.root, self._machine.progress)
        # Every container sees the working folder.
        folder = Path(tempfile.mkdtemp(prefix="injected-", dir=self._machine.work))
        for file in build(toolkit, runner) if toolkit else files:
            shutil.copy(file, folder)
        return str(folder)


def pinning_for(job: Job, policy: CommandPolicy, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to the program's environment `env` to pin its seeds; nothing where they are to be free."""
    case, recorded = job.cell.case, job.baseline.run
    # Results that were steady by chance with free seeds need not hold with pinned ones, so only `record` moves on.
    if not case.pins_seeds or (SEEDS_SETTING in predated(job.baseline, case) and not policy.records_afresh):
        return {}
    if (folder := job.injected.get(SEEDS_NAME)) is None:
        if case.seeds or (recorded and recorded.seeds == "pinned"):
            raise Unavailable(
                "its seeds cannot be pinned here", 'link it dynamically, and have gcc installed, or set seeds = "free"'
            )
        return {}
    # AddressSanitizer wants to be loaded first.
    added = {"LD_PRELOAD": f"{folder}/{SEEDS}", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    if " " in folder:
        # LD_PRELOAD cannot hold such a path.
        added |= {"LD_PRELOAD": SEEDS, "LD_LIBRARY_PATH": folder}
    if recorded and recorded.seeds == "pinned" and not (recorded.seeds_by_process or policy.records_afresh):
        added[PIN_ALIKE] = "1"
    return {name: ":".join(filter(None, [env.get(name), value])) for name, value in added.items()}
