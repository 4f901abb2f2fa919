"""Where a command runs its own side's code: a copy of the checkout, and a Python environment for its `setup`."""

import os
import shlex
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import HarnessError, Unavailable, UsageError
from harness.evidence.copies import redirect_scripts, relocated
from harness.evidence.revisions import copy_checkout, repository_of
from harness.machine.gpu.device import Gpu
from harness.machine.launch import Launch, scrubber
from harness.machine.runners.base import Mount
from harness.pipeline.job import Job, Origin, Workspace, make_launch
from harness.pipeline.machine import Machine
from harness.pipeline.opened import opened_among
from harness.stages.building.mirror import BUILD_SCRIPT
from harness.text import decode_output, shorten, split_lines

_LAST_LINES = 6
_OUTPUT_LIMIT = 1 << 30
# An environment that sees the packages of the interpreter that makes it, even if that is a virtual one.
_LAYERED_ENVIRONMENT = """
import glob, site, sys, venv
venv.create(sys.argv[1], symlinks=True)
with open(glob.glob(glob.escape(sys.argv[1]) + "/lib/*/site-packages")[0] + "/outer.pth", "w") as file:
    file.writelines("import site; site.addsitedir(%r)\\n" % folder for folder in site.getsitepackages())
"""


class Side(Struct, frozen=True):
    """The project's root for a case's runs, and the Python environment that its `setup` installed into."""

    root: Path
    environment: Path | None = None


def side_of(job: Job, workspace: Workspace, machine: Machine) -> Side:
    """Cells that would be set up alike share one. Raises UsageError where a command of `setup` fails."""
    case = job.cell.case
    if not case.setup:
        return Side(workspace.root)
    key = repr((workspace.root, case.setup, case.start_folder, case.env, case.pass_env, job.toolkit_env))
    with machine.setting_up:
        if key not in machine.sides:
            machine.sides[key] = _own_side(job, workspace, machine)
    if isinstance(side := machine.sides[key], HarnessError):
        raise side
    assert isinstance(side, Side)
    return side


def _own_side(job: Job, workspace: Workspace, machine: Machine) -> Side | HarnessError:
    """An editor may open a file of the working tree meanwhile, so only one that is opened in both tries counts."""
    origin = job.origin or Origin(top="")
    foreign = set() if workspace.is_bundle else set(origin.foreign_to(repository_of(workspace.root)))
    for _ in range(2):
        with opened_among(foreign) if foreign else nullcontext(foreign) as foreign:
            try:
                side: Side | HarnessError = _set_up(job, workspace, machine)
            except HarnessError as error:
                side = error
        if not foreign:
            return side
    return Unavailable(f"setup: {origin.why_not(min(foreign))}")


def launch_in(side: Side, job: Job, gpu: Gpu | None, workspace: Workspace, machine: Machine) -> Launch:
    """The launch with every path into the user's checkout leading into the side's copy, if it is one."""
    launch = make_launch(job, gpu, replace(workspace, root=side.root), machine)
    # Most cases run in place, and need no search for their repository.
    if job.origin is None and side.root == workspace.root:
        return launch
    top, copy = Path(job.origin.top) if job.origin else repository_of(workspace.root), repository_of(side.root)
    if top == copy or job.program or (workspace.is_bundle and not job.cell.case.setup):
        return launch
    inherited = {} if job.image else {"PATH": os.environ.get("PATH", os.defpath)}
    env = {name: relocated(value, top, copy) for name, value in {**inherited, **launch.command.env}.items()}
    hook = machine.work / "python"
    hook.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("sitecustomize.py"), hook)
    env |= {"CUDA_EVIDENCE_CHECKOUT": str(top), "CUDA_EVIDENCE_COPY": str(copy)} | _first(env, "PYTHONPATH", hook)
    if side.environment:
        env |= _first(env, "PATH", side.environment / "bin")
        env["CUDA_EVIDENCE_SITE"] = str(next(side.environment.glob("lib/*/site-packages")))
    # The environment's folder has another name on each side.
    hide = scrubber({launch.scrub(str(side.environment)): "<setup>"} if side.environment else {})
    return replace(launch, command=replace(launch.command, env=env), scrub=lambda text: hide(launch.scrub(text)))


def _first(env: Mapping[str, str], name: str, folder: Path) -> dict[str, str]:
    return {name: os.pathsep.join(filter(None, [str(folder), env.get(name)]))}


def python_of(launch: Launch) -> Path | None:
    """The interpreter that the command is, or that lies beside it; otherwise the one on PATH."""
    command, path = launch.command, launch.command.env.get("PATH")
    program = command.cwd / command.argv[0] if "/" in command.argv[0] else shutil.which(command.argv[0], path=path)
    if program and Path(program).name.startswith("python"):
        return Path(program)
    is_own = program and (Path(program).parent.parent / "pyvenv.cfg").is_file()
    found = shutil.which("python3", path=Path(program).parent if program and is_own else path)
    return Path(found) if found else None


def _set_up(job: Job, workspace: Workspace, machine: Machine) -> Side:
    case, scratch = job.cell.case, machine.scratch_folder()
    side = Side(copy_checkout(workspace.root, scratch / "copy", untracked=True))
    redirect_scripts(repository_of(workspace.root), repository_of(side.root), BUILD_SCRIPT.search)
    # A setup.py may leave out its CUDA sources unless it finds a GPU.
    gpu = next(iter(machine.gpus), None) if case.gpu else None
    launch = launch_in(side, job, gpu, workspace, machine)
    command = replace(
        launch.command,
        cwd=side.root / case.start_folder,
        stdin=None,
        timeout=case.build_timeout,
        output_limit=_OUTPUT_LIMIT,
    )
    launch = replace(launch, command=command, staged=None)
    if not job.image and (python := python_of(launch)) and python.exists():
        _run(launch, (str(python), "-c", _LAYERED_ENVIRONMENT, str(scratch / "env")), scratch, {})
        side = Side(side.root, scratch / "env")
    env = dict(case.build_env)
    if side.environment:
        # Whichever pip or uv is called, it installs there.
        env |= {"PIP_PYTHON": f"{side.environment}/bin/python", "VIRTUAL_ENV": str(side.environment)}
        env |= _first(command.env, "PATH", side.environment / "bin")
    for argv in case.setup:
        _run(launch, argv, scratch, env)
    return side


def _run(launch: Launch, argv: tuple[str, ...], scratch: Path, env: Mapping[str, str]) -> None:
    done = replace(launch, command=replace(launch.command, argv=argv)).start(
        mounts=[Mount(scratch, writable=True)], env=env
    )
    if done.exit != 0:
        ending = "took longer than build_timeout" if done.timed_out else f"ended with {done.ending}"
        lines = split_lines(launch.scrub(decode_output(done.stdout + done.stderr)))[-_LAST_LINES:]
        raise UsageError(
            "\n".join([f"setup: {shorten(launch.scrub(shlex.join(argv)))} {ending}", *map(shorten, lines)])
        )
