"""From a sandbox to the container that provides it, whatever the engine."""

import os
from contextlib import suppress
from pathlib import Path

from harness.gpu.driver_files import device_nodes, driver_libraries
from harness.runners.base import Mount, Sandbox
from harness.runners.engine import Bind, ContainerSpec, Engine, GpuRoute
from harness.runners.supervisor import supervisor_argv

_DRIVER_FOLDER = Path("/run/cuda-evidence/driver")
_DRIVER_PARAMETERS = Path("/proc/driver/nvidia/params")


def container_spec(engine: Engine, image: str, sandbox: Sandbox, route: GpuRoute | None) -> ContainerSpec:
    mounts = _merged(sandbox.mounts)
    binds = [Bind.of(mount) for mount in mounts]
    driver_folder = engine.native_driver_folder if route is GpuRoute.NATIVE else ""
    if route is GpuRoute.NODES:
        driver_folder = str(_DRIVER_FOLDER)
        binds += [Bind(source=file, target=_DRIVER_FOLDER / name) for name, file in driver_libraries().items()]
    privileged = sandbox.profiling and not engine.rootless and not _counters_are_open()
    owner = f"{os.getuid()}:{os.getgid()}" if privileged and os.getuid() else ""
    # NVIDIA's images ask the container toolkit for every GPU, and for a driver newer than they need.
    env = {"NVIDIA_DISABLE_REQUIRE": "true"} if route is GpuRoute.NATIVE else {"NVIDIA_VISIBLE_DEVICES": "void"}
    return ContainerSpec(
        image=image,
        argv=supervisor_argv(owner, driver_folder, (mount.path for mount in mounts if mount.writable)),
        binds=tuple(binds),
        env=env,
        privileged=privileged,
        gpu=sandbox.gpu,
        route=route,
        devices=tuple(device_nodes()) if route is GpuRoute.NODES else (),
    )


def _merged(mounts: tuple[Mount, ...]) -> list[Mount]:
    """Each path once, and a folder before what is mounted inside it."""
    writable = {mount.path for mount in mounts if mount.writable}
    return [Mount(path, path in writable) for path in sorted({mount.path for mount in mounts})]


def _counters_are_open() -> bool:
    with suppress(OSError):
        return b"RmProfilingAdminOnly: 0" in _DRIVER_PARAMETERS.read_bytes()
    return False
