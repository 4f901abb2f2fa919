"""Run commands directly on this machine. Mounts and images mean nothing here."""

import errno
import os
import select
from contextlib import closing, suppress

from harness.errors import Unavailable
from harness.files import cache_folder
from harness.machine.gpu.device import library_search_path
from harness.machine.runners.base import (
    CHUNK,
    COULD_NOT_START,
    Command,
    Completed,
    Output,
    Runner,
    RunnerClosed,
    Sandbox,
    ready,
)
from harness.machine.runners.process_group import ProcessGroup

_MACHINE_FAULTS = {errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM}
_BRIEF_SECONDS = 0.005


class HostRunner(Runner):
    name = "host"

    def __init__(self) -> None:
        self._running: set[ProcessGroup] = set()
        self._closed = False
        self._minimal_environment = _minimal_environment()

    def run(self, command: Command, sandbox: Sandbox) -> Completed:
        self._refuse_if_closed()
        try:
            group = ProcessGroup(command.argv, command.cwd, self._environment(command, sandbox), command.stdin)
        except (OSError, ValueError) as error:
            return _not_started(command, error)
        try:
            with closing(group):
                self._running.add(group)
                self._refuse_if_closed()
                completed = _follow(group, Output(command))
        finally:
            self._running.discard(group)
        # Our own kill must not pass for the program's crash.
        self._refuse_if_closed()
        return completed

    def close(self) -> None:
        self._closed = True
        for group in self._running.copy():
            group.kill()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise RunnerClosed

    def _environment(self, command: Command, sandbox: Sandbox) -> dict[str, str]:
        env = {**self._minimal_environment, **command.env}
        if sandbox.gpu:
            env |= sandbox.gpu.selection
            if folders := [*filter(None, [env.get("LD_LIBRARY_PATH")]), *map(str, library_search_path())]:
                env["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
        return env


def _minimal_environment() -> dict[str, str]:
    # Not the caller's home, whose dot files would steer compilers and profilers.
    home = cache_folder() / "home"
    with suppress(OSError):
        home.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C.UTF-8",
        "HOME": str(home),
        "TMPDIR": "/tmp" if os.access("/tmp", os.W_OK) else str(home),
    }


def _not_started(command: Command, error: OSError | ValueError) -> Completed:
    program = command.argv[0]
    if isinstance(error, ValueError):
        cause = f"{program}: {error}"
    elif error.errno in _MACHINE_FAULTS:
        raise Unavailable(f"cannot start {program}: {error.strerror}", "try fewer --jobs") from error
    else:
        cause = f"{error.filename or program}: {error.strerror}"
    return Completed(exit=COULD_NOT_START, stderr=os.fsencode(f"cannot start {cause}\n"))


def _follow(group: ProcessGroup, output: Output) -> Completed:
    """Gather output until the main process exits: a child of it may hold the pipes open for ever."""
    streams, notices = dict(group.streams), group.exit_notices
    longest_wait = 60 if notices else _BRIEF_SECONDS
    if notices:
        # A quick command is over before its pipes fill, and waking for each write would slow other threads.
        ready(notices, select.POLLIN, _BRIEF_SECONDS)

    def read(seconds: float) -> bool:
        readable = [each for each in ready([*streams, *notices], select.POLLIN, seconds) if each in streams]
        for descriptor in readable:
            if data := os.read(descriptor, CHUNK):
                output.add(streams[descriptor], data)
            else:
                del streams[descriptor]
        return bool(readable)

    while (returncode := group.process.poll()) is None and output.within_limits:
        read(min(output.seconds_left, longest_wait))
    group.kill()
    while streams and not output.overflowed and read(0):
        pass
    return output.completed(returncode)
