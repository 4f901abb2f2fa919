"""What this machine can do, and how to fix the rest. Nothing is installed or started to find out."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal

from msgspec import Struct

from harness.errors import HarnessError, Unavailable
from harness.files import cache_folder
from harness.machine.gpu.device import Gpu, counters_are_restricted
from harness.machine.gpu.probe import find_gpus
from harness.machine.runners.choose import RUNNER_NAMES, open_runner
from harness.machine.toolkits.cuda.tools import OVERRIDES, machine_programs
from harness.machine.toolkits.locked import list_installed, require_platform
from harness.machine.toolkits.provide import provide
from harness.model.cell import ToolkitSpec
from harness.model.versions import parse_version
from harness.progress import Progress
from harness.project.axes import targets_of
from harness.project.load import Project
from harness.text import count, in_words

_ROOM_FOR_A_TOOLKIT = 3e9


class Check(Struct):
    """`absent` is something optional; `problem` would make a check `incomplete`."""

    name: str
    status: Literal["ok", "absent", "problem"]
    detail: str
    remedy: str = ""


def examine_machine(project: Project | None) -> list[Check]:
    checks = [_cache(), *map(_runner, (name for name in RUNNER_NAMES if name not in ("auto", "host")))]
    try:
        gpus = find_gpus()
        checks += map(_gpu, gpus) if gpus else [Check("GPU", "absent", "none; builds are still checked", _ELSEWHERE)]
    except Unavailable as fault:
        gpus = []
        checks.append(Check("GPU", "problem", fault.cause, fault.remedy))
    if any(gpu.vendor == "nvidia" for gpu in gpus):
        checks += _tools()
    if project:
        checks.append(Check("project", "ok", f"{count(len(project.cases), 'case')} in {project.root}"))
        checks += (_toolkit(spec, project.root, gpus) for spec in project.toolkits)
        checks += _targets(project, gpus)
    return checks


_ELSEWHERE = "run the rest elsewhere with `cuda-evidence pack` or --on"


def _cache() -> Check:
    folder = cache_folder()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free, remedy = shutil.disk_usage(existing).free, "name another folder in CUDA_EVIDENCE_CACHE"
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return Check("cache", "problem", f"cannot write in {folder}", remedy)
    detail = f"{folder}, with {free / 1e9:.1f} GB free"
    return Check("cache", "ok", detail) if free > _ROOM_FOR_A_TOOLKIT else Check("cache", "problem", detail, remedy)


def _runner(name: str) -> Check:
    try:
        open_runner(name, Progress()).close()
    except HarnessError as fault:
        return Check(name, "absent", fault.cause, fault.remedy)
    return Check(name, "ok", f"usable with --runner {name}")


def _gpu(gpu: Gpu) -> Check:
    api = f", API {gpu.driver_api}" if gpu.driver_api else ""
    return Check("GPU", "ok", f"{gpu.product} ({gpu.arch}), driver {gpu.driver}{api}")


def _tools() -> Iterator[Check]:
    for name in OVERRIDES:
        found = os.environ.get(OVERRIDES[name]) or next(map(str, machine_programs(name)), None)
        yield Check(name, "ok", found or "not on this machine; a locked one is installed on first use")
    if os.geteuid() and counters_are_restricted():
        remedy = "profile as root or in Docker, or load the driver with NVreg_RestrictProfilingToAdminUsers=0"
        yield Check("counters", "problem", "only administrators may read the GPU's counters", remedy)


def _toolkit(spec: ToolkitSpec, root: Path, gpus: list[Gpu]) -> Check:
    name = f"toolkit {spec.name}"
    if spec.kind == "image":
        return Check(name, "ok", f"the image {spec.image}, which needs a container runner")
    try:
        if spec.kind == "system":
            return Check(name, "ok", _system_compiler(spec, root))
        require_platform()
    except HarnessError as fault:
        return Check(name, "problem" if isinstance(fault, Unavailable) else "absent", fault.cause, fault.remedy)
    major = parse_version(spec.name)[0]
    if old := [gpu for gpu in gpus if gpu.vendor == "nvidia" and parse_version(gpu.driver_api)[0] < major]:
        detail = f"it builds, but driver {old[0].driver} runs only programs up to CUDA {old[0].driver_api}"
        return Check(name, "problem", detail, "update the driver")
    entry = list_installed(spec.name, root)
    state = "installed" if entry.installed else f"{entry.download_bytes / 1e6:,.0f} MB to download on first use"
    return Check(name, "ok", f"nvcc {entry.nvcc} with gcc {entry.gcc}, {state}")


def _system_compiler(spec: ToolkitSpec, root: Path) -> str:
    with closing(open_runner("host", Progress())) as runner:
        toolkit = provide(spec, (), runner, root, Progress())
    return f"{toolkit.compiler_version} with {toolkit.host_compiler_version}"


def _targets(project: Project, gpus: list[Gpu]) -> Iterator[Check]:
    present = {target for gpu in gpus for target in targets_of(gpu.product, gpu.arch, project.targets)}
    if names := [target.name for target in project.targets if target in present]:
        yield Check("targets", "ok", f"{in_words(names)} can be run here")
    if names := [target.name for target in project.targets if target not in present]:
        yield Check("targets", "absent", f"{in_words(names)} can only be built here", _ELSEWHERE)
