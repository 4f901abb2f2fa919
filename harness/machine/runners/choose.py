"""The runners by name. Opening one starts no container, and imports only what that runner needs."""

import sys

from harness.errors import Unavailable, UsageError, perhaps
from harness.machine.runners.apptainer import Apptainer
from harness.machine.runners.base import Runner
from harness.machine.runners.container import ContainerRunner
from harness.machine.runners.docker import Docker
from harness.machine.runners.docker_socket import find_docker
from harness.machine.runners.host import HostRunner
from harness.machine.runners.podman import Podman
from harness.progress import Progress


def _auto(progress: Progress) -> Runner:
    try:
        if not find_docker().foreign:
            progress.note("running in Docker containers")
            return _docker(progress)
        reason = "the Docker engine may not see this machine's files"
    except Unavailable as error:
        reason = error.cause
    progress.note(f"running on the host: {reason}")
    return _host(progress)


def _host(_: Progress) -> Runner:
    return HostRunner()


def _docker(progress: Progress) -> Runner:
    return ContainerRunner(Docker(find_docker().address, progress), progress)


def _podman(progress: Progress) -> Runner:
    return ContainerRunner(Podman(progress), progress)


def _apptainer(progress: Progress) -> Runner:
    return ContainerRunner(Apptainer(progress), progress)


_OPENERS = {"auto": _auto, "host": _host, "docker": _docker, "podman": _podman, "apptainer": _apptainer}
RUNNER_NAMES = tuple(_OPENERS)


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise Unavailable("programs are built and run on Linux only", "use WSL 2; compare, read and report work here")


def open_runner(name: str, progress: Progress) -> Runner:
    if name not in _OPENERS:
        raise UsageError(f"there is no runner {name!r}", perhaps(name, RUNNER_NAMES))
    refuse_windows()
    return _OPENERS[name](progress)
