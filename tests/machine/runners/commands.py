import secrets
from contextlib import suppress
from pathlib import Path

from harness.machine.gpu.device import Gpu
from harness.machine.runners.base import Command, Sandbox
from harness.progress import Progress

GPU = Gpu(uuid="GPU-0123", product="Tesla T4", arch="sm_75", multiprocessors=40, driver="580.65", driver_api="13.0")
NO_MOUNTS = Sandbox()


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, message):
        self.lines.append(message)


def shell(runner, script, sandbox=NO_MOUNTS, cwd=Path("/"), **settings):
    return runner.run(Command(argv=("sh", "-c", script), cwd=cwd, **settings), sandbox)


class Sleeper:
    """A `sleep` that can be told from all others on the machine, inside a container or not."""

    def __init__(self):
        self.seconds = f"300.{secrets.randbelow(10**12)}"

    def __str__(self):
        return f"sleep {self.seconds}"

    def is_running(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_bytes() == f"sleep\0{self.seconds}\0".encode():
                    return True
        return False

    def is_gone(self):
        return not self.is_running()
