"""Run commands in containers, each of which serves one command at a time and is kept for the next."""

import os
import stat
import sys
from collections.abc import Hashable
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable, tried_once
from harness.machine.gpu.device import Gpu
from harness.machine.runners.base import Command, Completed, Mount, Runner, RunnerClosed, Sandbox
from harness.machine.runners.base_image import base_tag
from harness.machine.runners.engine import Bind, Connection, ContainerSpec, Engine, GpuRoute
from harness.machine.runners.pool import ContainerPool
from harness.machine.runners.supervisor import ContainerLost, run_supervised, supervisor_argv
from harness.progress import Progress
from harness.text import decode_output, last_line

IMAGE_VARIABLE = "CUDA_EVIDENCE_IMAGE"
_SECONDS_TO_START = 120
_GPU_REMEDIES = {"nvidia": "install the NVIDIA Container Toolkit", "amd": "let the engine open /dev/kfd and /dev/dri"}
_DRIVER_FOLDER = Path("/run/cuda-evidence/driver")
# Arguments: the driver's library (or ""), then the GPU's device nodes. The loader only warns of a failed preload.
# Podman's Docker API silently drops a GPU request that it does not know, and CDI can leave the library unloadable.
_GPU_CHECK = """
library=$1; shift
found=; for node; do [ -e "$node" ] && found=1; done
[ -n "$found" ] || { echo "it has no GPU device" >&2; exit 1; }
said=$(LD_PRELOAD=$library /bin/sh -c : 2>&1) && case $said in *"cannot be preloaded"*) false ;; esac ||
    { echo "it cannot load $library: $said" >&2; exit 1; }
"""


class ContainerRunner(Runner):
    def __init__(self, engine: Engine, progress: Progress) -> None:
        self.name = engine.name
        self._engine = engine
        self._progress = progress
        self._pool = ContainerPool()
        self._default_image = os.environ.get(IMAGE_VARIABLE) or base_tag()
        self._obtain = tried_once(lambda image: engine.find_image(image) or self._fetch(image))
        self._gpu_routes = dict(engine.gpu_routes)

    def run(self, command: Command, sandbox: Sandbox) -> Completed:
        sys.audit("harness.container.run", self.name, command.argv, command.cwd, command.env)
        sandbox = _with_input(sandbox, command.stdin)
        try:
            with self._pool.lend(_identity(sandbox), lambda: self._start(sandbox)) as connection:
                return run_supervised(connection, command, _environment(command, sandbox))
        except ContainerLost as error:
            if self._pool.closed:
                raise RunnerClosed from error
            raise Unavailable(
                f"the {self.name} container was lost during a command: {error}",
                f"check that {self.name} still works, or use --runner host",
            ) from error

    def image_id(self, image: str | None, /) -> str:
        image = image or self._default_image
        # Its tag is a digest already, so a run in which everything is cached never calls the engine.
        return image if image == base_tag() else self._obtain(image)

    def close(self) -> None:
        self._pool.close()

    def _fetch(self, image: str) -> str:
        if image == base_tag():
            self._progress.note(f"building the image {image}")
            self._engine.build_base(image)
        else:
            self._progress.note(f"pulling the image {image}")
            self._engine.pull(image)
        if digest := self._engine.find_image(image):
            return digest
        raise Unavailable(
            f"{self.name} does not have the image {image} after fetching it", "check that its disk has room"
        )

    def _start(self, sandbox: Sandbox) -> Connection:
        image = sandbox.image or self._default_image
        self._obtain(image)
        if not sandbox.gpu:
            return self._start_by(None, image, sandbox)
        # No engine says reliably which routes it has, so each is tried.
        routes, refusals = self._gpu_routes[sandbox.gpu.vendor], []
        for route in routes:
            try:
                connection = self._start_by(route, image, sandbox)
            except Unavailable as error:
                refusals.append(f"by {route.value}: {error.cause}")
            else:
                # The others are kept, because another image may need one of them.
                self._gpu_routes[sandbox.gpu.vendor] = (route, *(other for other in routes if other is not route))
                return connection
        raise Unavailable(
            "\n".join([f"{self.name} cannot give a container the GPU", *refusals]),
            f"{_GPU_REMEDIES[sandbox.gpu.vendor]}, or use --runner host",
        )

    def _start_by(self, route: GpuRoute | None, image: str, sandbox: Sandbox) -> Connection:
        connection = self._engine.start(container_spec(self._engine, image, sandbox, route))
        try:
            self._check(connection, sandbox.gpu)
        except BaseException:
            connection.close()
            raise
        return connection

    def _check(self, connection: Connection, gpu: Gpu | None) -> None:
        """Wait until the container answers, so that its start counts against no timeout, and check its GPU."""
        script = (_GPU_CHECK, "sh", gpu.driver_library, *map(str, gpu.device_nodes())) if gpu else (":",)
        argv = ("/bin/sh", "-c", *script)
        try:
            answer = run_supervised(connection, Command(argv=argv, cwd=Path("/"), timeout=_SECONDS_TO_START), {})
        except ContainerLost as error:
            raise self._cannot_start(str(error)) from error
        if answer.exit != 0:
            # Podman's own warnings come first on the same stream.
            raise self._cannot_start(last_line(decode_output(answer.stderr)) or "it does not answer")

    def _cannot_start(self, reason: str) -> Unavailable:
        return Unavailable(f"{self.name} cannot start a container: {reason}", "fix that, or use --runner host")


def _environment(command: Command, sandbox: Sandbox) -> dict[str, str]:
    # A project that lies in /tmp itself covers the container's own.
    scratch = "/dev/shm" if Mount(Path("/tmp")) in sandbox.mounts else "/tmp"
    minimal = {"LC_ALL": "C.UTF-8", "HOME": scratch, "TMPDIR": scratch}
    return {**minimal, **command.env, **(sandbox.gpu.selection if sandbox.gpu else {})}


def _with_input(sandbox: Sandbox, stdin: Path | None) -> Sandbox:
    if stdin is None or any(stdin.is_relative_to(mount.path) for mount in sandbox.mounts):
        return sandbox
    return replace(sandbox, mounts=(*sandbox.mounts, Mount(stdin)))


def _identity(sandbox: Sandbox) -> Hashable:
    """A mount follows the inode: an older container would not see a folder that was deleted and created again."""
    inodes = []
    for mount in sandbox.mounts:
        try:
            inodes.append(mount.path.stat().st_ino)
        except OSError as error:
            raise Unavailable(f"cannot mount {mount.path}: {error.strerror}", "check the path") from error
    return sandbox, tuple(inodes)


def container_spec(engine: Engine, image: str, sandbox: Sandbox, route: GpuRoute | None) -> ContainerSpec:
    writable = sorted({mount.path for mount in sandbox.mounts if mount.writable})
    # Each path once, and a folder before what is mounted inside it.
    paths = sorted({mount.path for mount in sandbox.mounts})
    binds = [Bind(source=path, target=path, writable=path in writable) for path in paths]
    driver_folder = engine.native_driver_folder if route is GpuRoute.NATIVE else ""
    gpu, devices = sandbox.gpu, []
    if gpu and route is GpuRoute.NODES:
        devices = gpu.device_nodes()
        driver_folder = str(_DRIVER_FOLDER)
        binds += [Bind(source=file, target=_DRIVER_FOLDER / name) for name, file in gpu.driver_libraries().items()]
    # On its other routes, the NVIDIA Container Toolkit mounts what is needed of these.
    if gpu and driver_folder:
        binds += [Bind(source=folder, target=folder) for folder in gpu.driver_folders()]
    privileged = sandbox.profiling and not engine.rootless and (gpu is None or gpu.counters_need_root())
    owner = f"{os.getuid()}:{os.getgid()}" if privileged and os.getuid() else ""
    # NVIDIA's images ask the container toolkit for every GPU, and for a driver newer than they need.
    env = {"NVIDIA_DISABLE_REQUIRE": "true"} if route is GpuRoute.NATIVE else {"NVIDIA_VISIBLE_DEVICES": "void"}
    return ContainerSpec(
        image=image,
        argv=supervisor_argv(owner, driver_folder, writable),
        binds=tuple(binds),
        env=env,
        privileged=privileged,
        gpu=gpu,
        route=route,
        devices=tuple(devices),
        device_groups=_groups_of(devices),
    )


def _groups_of(devices: list[Path]) -> tuple[int, ...]:
    """The caller may owe its own access to an ACL, which a container's copy of a node lacks."""
    statuses = [device.stat() for device in devices if device.exists()]
    return tuple(sorted({status.st_gid for status in statuses if not status.st_mode & stat.S_IWOTH} - {0}))
