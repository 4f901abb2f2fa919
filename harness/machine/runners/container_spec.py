"""From a sandbox to the container that provides it, whatever the engine."""

import os
import stat
from pathlib import Path

from harness.machine.runners.base import Mount, Sandbox
from harness.machine.runners.engine import Bind, ContainerSpec, Engine, GpuRoute
from harness.machine.runners.supervisor import supervisor_argv

_DRIVER_FOLDER = Path("/run/cuda-evidence/driver")


def container_spec(engine: Engine, image: str, sandbox: Sandbox, route: GpuRoute | None) -> ContainerSpec:
    mounts = _merged(sandbox.mounts)
    binds = [Bind.of(mount) for mount in mounts]
    driver_folder = engine.native_driver_folder if route is GpuRoute.NATIVE else ""
    gpu, devices = sandbox.gpu, []
    if gpu and route is GpuRoute.NODES:
        devices = gpu.device_nodes()
        driver_folder = str(_DRIVER_FOLDER)
        binds += [Bind(source=file, target=_DRIVER_FOLDER / name) for name, file in gpu.driver_libraries().items()]
    privileged = sandbox.profiling and not engine.rootless and (gpu is None or gpu.counters_need_root())
    owner = f"{os.getuid()}:{os.getgid()}" if privileged and os.getuid() else ""
    # NVIDIA's images ask the container toolkit for every GPU, and for a driver newer than they need.
    env = {"NVIDIA_DISABLE_REQUIRE": "true"} if route is GpuRoute.NATIVE else {"NVIDIA_VISIBLE_DEVICES": "void"}
    return ContainerSpec(
        image=image,
        argv=supervisor_argv(owner, driver_folder, (mount.path for mount in mounts if mount.writable)),
        binds=tuple(binds),
        env=env,
        privileged=privileged,
        gpu=gpu,
        route=route,
        devices=tuple(devices),
        device_groups=_groups_of(devices),
    )


def _merged(mounts: tuple[Mount, ...]) -> list[Mount]:
    """Each path once, and a folder before what is mounted inside it."""
    writable = {mount.path for mount in mounts if mount.writable}
    return [Mount(path, path in writable) for path in sorted({mount.path for mount in mounts})]


def _groups_of(devices: list[Path]) -> tuple[int, ...]:
    """The caller may owe its own access to an ACL, which a container's copy of a node lacks."""
    statuses = [device.stat() for device in devices if device.exists()]
    return tuple(sorted({status.st_gid for status in statuses if not status.st_mode & stat.S_IWOTH} - {0}))
