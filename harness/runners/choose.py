"""The runners by name."""

from harness.errors import Unavailable, UsageError, perhaps
from harness.progress import Progress
from harness.runners.base import Runner
from harness.runners.host import HostRunner

RUNNER_NAMES = ("auto", "host", "docker", "podman", "apptainer")


def open_runner(name: str, progress: Progress) -> Runner:
    if name not in RUNNER_NAMES:
        raise UsageError(f"there is no runner {name!r}", perhaps(name, RUNNER_NAMES))
    if name in ("auto", "host"):
        return HostRunner()
    raise Unavailable(f"the {name} runner is not installed", "use --runner host")
