"""A built cell that is ready to run, here or elsewhere, and how its program is started."""

import hashlib
import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness.judge.cell import ends_the_cell
from harness.judge.observation import Observation
from harness.machine.gpu.device import Gpu
from harness.machine.launch import Launch, scrubber
from harness.machine.runners.base import Command, Mount, Sandbox
from harness.machine.secrets import Secrets
from harness.machine.toolkits.compiler import short_hash
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.records import Build, Evidence, Inputs
from harness.model.results import CommandPolicy, Finding, StageResult
from harness.model.settings import Limits
from harness.model.verdicts import Stage
from harness.pipeline.machine import Machine, Options
from harness.stages.building.builders import builder_for
from harness.stages.inputs import fingerprint

# Why a revision's failure proves nothing, where today's code fails in a copy too.
MOVED = "the case fails in any copy of the checkout; commit or ignore the files that it needs, or add `setup`"
_JIT_CACHES = ("TRITON_CACHE", "CUPY_CACHE", "NUMBA_CACHE", "TORCH_EXTENSIONS", "TORCHINDUCTOR_CACHE")


class Origin(Struct, frozen=True, kw_only=True):
    """The user's checkout that a job's copy was made from, and the files there that differ from the copy's."""

    top: str
    changed: list[str] = field(default_factory=list)

    def foreign_to(self, copy: Path) -> list[Path]:
        """The changed files that nothing in the copy may open."""
        files = (path for path in map(Path, self.changed) if not path.is_symlink())
        return [path for path in files if (copy / path.relative_to(self.top)).resolve() != path]

    def why_not(self, path: Path) -> str:
        return f"it would read the working tree's {path.relative_to(self.top)}; name it by a relative path"


class Job(Struct, kw_only=True, omit_defaults=True):
    cell: Cell
    baseline: Baseline = field(default_factory=Baseline)
    # The build and inspect stages, or in `missed` why they gave no record.
    built: Evidence = field(default_factory=Evidence)
    missed: dict[Stage, StageResult] = field(default_factory=dict)
    inputs: dict[Stage, Inputs] = field(default_factory=dict)
    # The project's files that a run reads, named from its root.
    data: list[str] = field(default_factory=list)
    # Its target was asked for by name, so the GPU's absence is a fault and no mere skip.
    required: bool = False
    runner: str | None = None
    program: str | None = None
    # Files that a Make or CMake build left beside the program, which it may open as it runs.
    companions: list[str] = field(default_factory=list)
    image: str | None = None
    mounts: list[str] = field(default_factory=list)
    library_path: list[str] = field(default_factory=list)
    # The folders of the tracer and of the library that pins seeds, by name.
    injected: dict[str, str] = field(default_factory=dict)
    # For a command that names toolkits: what makes the cell's the machine's CUDA.
    toolkit_env: dict[str, str] = field(default_factory=dict)
    # These two are as in `Observation`.
    obstacles: list[Finding] = field(default_factory=list)
    own_build: Build | None = None
    # Where the baseline is another revision: its job for this cell, if it has one.
    before: "Job | None" = None
    # Where that job's project lies.
    root: str | None = None
    origin: Origin | None = None
    # Why a failure of `before` would not show that its revision is broken, if so.
    doubt: str | None = None
    approved: bool = False

    def observation(self, policy: CommandPolicy) -> Observation:
        """What is known before its program runs."""
        return Observation(
            cell=self.cell,
            baseline=self.baseline,
            observed=replace(self.built),
            policy=policy,
            fingerprints={stage: fingerprint(inputs) for stage, inputs in self.inputs.items()},
            missed=dict(self.missed),
            obstacles=list(self.obstacles),
            runner=self.runner,
            own_build=self.own_build,
            approved=self.approved,
        )

    def can_run(self, options: Options) -> bool:
        """On a suitable machine."""
        if not options.reaches(Stage.RUN) or Stage.RUN in self.missed or not self.cell.case.runs:
            return False
        return not (self.built.build and ends_the_cell(self.observation(options.policy), Stage.BUILD))


class Workspace(Struct, frozen=True, kw_only=True):
    """Where jobs' files lie: a checkout, or an unpacked bundle."""

    root: Path
    limits: Limits
    # Where profiler reports are kept.
    reports: Path
    is_bundle: bool = False
    # Whether a kernel that is slower than in another build is profiled.
    explains_slowdowns: bool = True


def padding(names: Iterable[str]) -> str:
    """A path for the project's root, deep enough that names which lead above the root still stay inside."""
    return "/".join(["_"] * max((name.split("/").count("..") for name in names), default=0)) or "."


def make_launch(job: Job, gpu: Gpu | None, workspace: Workspace, machine: Machine) -> Launch:
    case, builder = job.cell.case, builder_for(job.cell.case)
    scratch = machine.runs / hashlib.sha256(job.cell.key.encode()).hexdigest()[:16]
    staged, cwd = None, workspace.root / case.start_folder
    places = {str(workspace.root): "<project>", str(machine.work): "<work>"}
    # A plain command runs where its files are, unless it would leave outputs in the user's checkout.
    if job.program or (case.outputs and not case.setup):
        top = padding([*job.data, case.start_folder])
        start = posixpath.normpath(f"{top}/{case.start_folder}")
        staged = {f"{start}/{name}": Path(job.program or "").with_name(name) for name in job.companions}
        staged |= {posixpath.normpath(f"{top}/{name}"): workspace.root / name for name in job.data}
        cwd = scratch / "work" / start
        places[str(scratch / "work" / top)] = "<project>"
    places |= dict.fromkeys(job.mounts, "<toolkit>")
    if job.program:
        places[job.program] = f"./{builder.program_name()}"
    command = Command(
        argv=(*builder.argv(job.program), *case.args),
        cwd=cwd,
        env=_environment(job) | ({} if job.program or not case.gpu else _own_caches(job, workspace, machine)),
        stdin=workspace.root / case.folder / case.stdin if case.stdin else None,
        timeout=case.timeout,
        output_limit=workspace.limits.output_mib << 20,
    )
    # The same mounts for every case let one container serve them all.
    mounts = (
        Mount(workspace.root),
        Mount(machine.work),
        Mount(machine.runs, writable=True),
        *(Mount(Path(p)) for p in job.mounts),
    )
    return Launch(
        cell=job.cell,
        runner=machine.runner_for(job.cell),
        sandbox=Sandbox(image=job.image, mounts=mounts, gpu=gpu),
        command=command,
        scratch=scratch,
        scrub=scrubber(places),
        secrets=Secrets.of(case, workspace.root),
        root=workspace.root,
        files=tuple(job.built.build.inputs.files) if job.built.build else (),
        staged=staged,
        may_install=not workspace.is_bundle,
        toolkit_version=job.built.build.provenance.cuda if job.built.build else None,
        injected={name: Path(folder) for name, folder in job.injected.items()},
        limits=workspace.limits,
        reports=workspace.reports,
        progress=machine.progress,
    )


def _own_caches(job: Job, workspace: Workspace, machine: Machine) -> dict[str, str]:
    """Each side compiles its own kernels, once a command. CuPy's cache, for one, does not notice an edited header."""
    folder = machine.runs / f"jit-{short_hash(str(workspace.root), job.toolkit_env)}"
    return {f"{name}_DIR": str(folder / name.lower()) for name in _JIT_CACHES}


def _environment(job: Job) -> dict[str, str]:
    case = job.cell.case
    env = {name: os.environ[name] for name in case.pass_env if name in os.environ} | case.env | job.toolkit_env
    if job.library_path:
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [*job.library_path, env.get("LD_LIBRARY_PATH")]))
    if not case.gpu:
        # Its result must not depend on whether the machine has a GPU, nor may it disturb a timed run there.
        env = {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""} | env
    return env
