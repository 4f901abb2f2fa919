"""Runs each command in a fork of a process that has imported the harness and done nothing else.

Most of a short command's time is Python's start and its imports. A fork saves both, and still has its own folder,
environment, streams, signal handlers and caches. pytest itself is not forked: it has threads, patches and used caches.
"""

import atexit
import gc
import importlib
import os
import pickle
import pkgutil
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import harness
from harness.cli.main import main
from harness.text import _LazyPattern
from tests.clocks import skip_waits

# Python, the loader and the C library read these as a process starts, so a fork cannot change them.
_READ_AT_START = re.compile(r"PYTHON\w+|LD_\w+|LC_\w+|LANG|TZ")
# The harness imports these only when it needs them.
_LIBRARIES = (
    "cuda.bindings.driver",
    "docker",
    "elftools.elf.elffile",
    "filelock",
    "markdown_it",
    "numpy",
    "platformdirs",
    "pycxxfilt",
    "simpleeval",
    "tabulate",
)
_MESSAGE_BYTES = 1 << 20


def _start_settings(env):
    return {name: value for name, value in env.items() if _READ_AT_START.fullmatch(name)}


class ForkServer:
    """Starts on first use, and runs one command at a time."""

    def __init__(self, env):
        self._env = env
        self._process = None
        self._lock = threading.Lock()

    def suits(self, env):
        return _start_settings(env) == _start_settings(self._env)

    def run(self, args, cwd, env):
        """Like `subprocess.run` of `python -m harness`, with its output captured."""
        with self._lock, ThreadPoolExecutor(2) as readers:
            if self._process is None:
                self._start()
            reading, writing = zip(os.pipe(), os.pipe(), strict=True)
            output = readers.map(_read_all, reading)
            try:
                status = self._ask((args, os.path.abspath(cwd or "."), env), writing)  # noqa: PTH100
            except BaseException:  # Ctrl-C, or the test's timeout
                self.stop()
                raise
            finally:
                for pipe in writing:
                    os.close(pipe)
            return subprocess.CompletedProcess(args, status, *output)

    def stop(self):
        """The server takes this as the sign to kill its fork."""
        if self._process:
            self._channel.close()
            self._process.terminate()
            self._process.wait()
            self._process = None

    def _start(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            argv = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(
                argv, cwd="/", env=self._env, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        atexit.register(self.stop)

    def _ask(self, request, pipes):
        socket.send_fds(self._channel, [pickle.dumps(request)], pipes)
        answer = self._channel.recv(_MESSAGE_BYTES)
        assert answer, "the fork server has ended; see its standard error"
        return int(answer)


def _read_all(pipe):
    with open(pipe, encoding="utf-8") as stream:  # noqa: PTH123
        return stream.read()


def _load_everything():
    for module in pkgutil.walk_packages(harness.__path__, "harness."):
        if module.name not in ("harness.__main__", "harness.sessions"):
            importlib.import_module(module.name)
    for name in _LIBRARIES:
        importlib.import_module(name)
    for pattern in (each for each in gc.get_objects() if type(each) is _LazyPattern):
        compiled = re.compile(*pattern._arguments)
        vars(pattern).update({name: getattr(compiled, name) for name in dir(compiled) if not name.startswith("_")})
    # Or each fork's collector would copy every page, by marking what is on it.
    gc.freeze()


def _serve(channel):
    while True:
        request, pipes, _, _ = socket.recv_fds(channel, _MESSAGE_BYTES, 2)
        if not request:
            return
        if (child := os.fork()) == 0:
            channel.close()
            _become(*pickle.loads(request), pipes)
        for pipe in pipes:
            os.close(pipe)
        channel.send(b"%d" % _wait_for(child))


def _wait_for(child):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except KeyboardInterrupt:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
        sys.exit()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _become(args, cwd, env, pipes):
    """Never returns. An uncaught error ends the fork as it ends any Python: with a traceback and status 1."""
    for number, pipe in enumerate(pipes, 1):
        os.dup2(pipe, number)
        os.close(pipe)
    # What these know of their files is of the server's.
    sys.stdout = sys.__stdout__ = open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv[1:] = args
    skip_waits()
    try:
        main()
    except SystemExit as leaving:
        # Python's own exit, less the slow freeing of every module.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(leaving.code)


if __name__ == "__main__":
    _load_everything()
    _serve(socket.socket(fileno=int(sys.argv[1])))
