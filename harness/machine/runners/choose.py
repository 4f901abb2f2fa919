"""The runners by name. Opening one starts no container."""

import sys
from collections.abc import Callable

from harness.errors import Unavailable, UsageError, perhaps
from harness.machine.runners.apptainer import Apptainer
from harness.machine.runners.base import Runner
from harness.machine.runners.container import ContainerRunner
from harness.machine.runners.docker import Docker, find_docker
from harness.machine.runners.host import HostRunner
from harness.machine.runners.podman import Podman
from harness.progress import Progress


def _auto(progress: Progress) -> Runner:
    try:
        if not find_docker().foreign:
            progress.note("running in Docker containers")
            return _OPENERS["docker"](progress)
        reason = "the Docker engine may not see this machine's files"
    except Unavailable as error:
        reason = error.cause
    progress.note(f"running on the host: {reason}")
    return HostRunner()


_OPENERS: dict[str, Callable[[Progress], Runner]] = {
    "auto": _auto,
    "host": lambda _: HostRunner(),
    "docker": lambda progress: ContainerRunner(Docker(find_docker().address, progress), progress),
    "podman": lambda progress: ContainerRunner(Podman(progress), progress),
    "apptainer": lambda progress: ContainerRunner(Apptainer(progress), progress),
}
RUNNER_NAMES = tuple(_OPENERS)


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise Unavailable("programs are built and run on Linux only", "use WSL 2; compare, read and report work here")


def open_runner(name: str, progress: Progress) -> Runner:
    if name not in _OPENERS:
        raise UsageError(f"there is no runner {name!r}", perhaps(name, RUNNER_NAMES))
    refuse_windows()
    return _OPENERS[name](progress)
