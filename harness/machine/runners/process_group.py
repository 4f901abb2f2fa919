"""A child process with all that it starts, tied to the life of this one."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from harness.machine.runners.base import STDERR, STDOUT, ready

# Another thread's child holds our pipes between its fork and its exec, which is over sooner than a search of /proc.
_RELEASE_SECONDS = 0.01


class ProcessGroup:
    """Starts in a session of its own. Closing it ends all of it."""

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: Path | None) -> None:
        self._pipes: tuple[int, ...] = ()
        opened = [os.open(stdin or os.devnull, os.O_RDONLY)]
        try:
            for _ in range(3):
                opened += os.pipe()
            child_stdin, stdout, child_stdout, stderr, child_stderr, child_lifeline, lifeline = opened
            self.process = subprocess.Popen(
                argv,
                executable=_located(argv[0], env.get("PATH", "")),
                cwd=cwd,
                env=env,
                stdin=child_stdin,
                stdout=child_stdout,
                stderr=child_stderr,
                pass_fds=(child_lifeline,),
                start_new_session=True,
            )
            _kill_on_hangup(child_lifeline, self.process.pid)
            self.streams = {stdout: STDOUT, stderr: STDERR}
            self._pipes, self.exit_notices = (stdout, stderr, lifeline), _exit_notices(self.process.pid)
        finally:
            _close(each for each in opened if each not in self._pipes)

    def close(self) -> None:
        try:
            stopped_early = self.process.poll() is None
            self.kill()
            self.process.wait()
            if stopped_early or self._pipes_are_held():
                self._kill_strays()
        finally:
            _close([*self._pipes, *self.exit_notices])

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _pipes_are_held(self) -> bool:
        released = ready(self._pipes, 0, 0)
        return not all(pipe in released or ready([pipe], 0, _RELEASE_SECONDS) for pipe in self._pipes)

    def _kill_strays(self) -> None:
        """Those that left the group (`timeout`, ninja's jobs, daemons) are known by their session or our pipes."""
        pipes = {f"pipe:[{os.fstat(pipe).st_ino}]" for pipe in self._pipes}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if _is_stray(entry, self.process.pid, pipes):
                    os.kill(int(entry.name), signal.SIGKILL)


@lru_cache(maxsize=256)
def _located(program: str, path: str) -> str | None:
    """Searching PATH anew for each start costs as much as a small program does. None leaves it to the start."""
    if "/" in program or not all(folder.startswith("/") for folder in path.split(os.pathsep)):
        return None
    return shutil.which(program, path=path)


def _is_stray(entry: Path, session: int, pipes: set[str]) -> bool:
    _, parent, _, its_session, *_ = (entry / "stat").read_bytes().rpartition(b")")[2].split()
    if os.getpid() in (int(entry.name), int(parent)):
        return False
    return int(its_session) == session or any(str(link.readlink()) in pipes for link in (entry / "fd").iterdir())


def _close(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _kill_on_hangup(reader: int, group: int) -> None:
    """Have the kernel kill the group once the pipe's other end closes, as it does even when we are killed.

    PR_SET_PDEATHSIG would reach one process only, and needs a preexec_fn, which rules out vfork.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            import fcntl  # Windows has none, and must still be able to import this module

            fcntl.fcntl(reader, fcntl.F_SETOWN, -group)
            fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)


def _exit_notices(pid: int) -> list[int]:
    """A descriptor that turns readable when the process exits, where the system has such."""
    with suppress(AttributeError, OSError):
        return [os.pidfd_open(pid)]
    return []
