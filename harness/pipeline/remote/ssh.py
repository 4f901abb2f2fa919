"""`--on ssh://HOST`: one connection of the system's ssh, which takes the bundle in and brings the results out."""

import os
import re
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.errors import Unavailable, UsageError
from harness.pipeline.remote.jobs import Remote, RemoteJobs, with_last_lines
from harness.pipeline.remote.messages import Channel, Chunk, Closed, Done, Hello
from harness.progress import Progress
from harness.text import lazy_regex

_SSH_VARIABLE = "CUDA_EVIDENCE_SSH"
_FAR_VARIABLE = "CUDA_EVIDENCE_FAR_COMMAND"
# A name can reach a ProxyCommand's shell, and one that starts with a dash would be an option.
_ADDRESS = lazy_regex(
    r"ssh://(?:(?P<user>\w[\w.@+-]*)@)?(?:(?P<host>\w[\w.+-]*)|\[(?P<ipv6>[\da-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?/?",
    re.ASCII,
)
_CHUNK_SIZE = 1 << 18
_SECONDS_TO_LEAVE = 10
_SSH_FAILED = 255
_CANNOT_START = (126, 127)


def ssh_command(address: str) -> list[str]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match["port"] or 22) < 1 << 16:
        raise UsageError(
            f"{address!r} is not an ssh address",
            "write ssh://[USER@]HOST[:PORT], where the names start with a letter or a digit",
        )
    # Messages are bytes, which a terminal would alter; and a host's RemoteCommand would forbid ours.
    argv = [*_words(_SSH_VARIABLE, "ssh"), "-T", "-o", "RemoteCommand=none"]
    argv += ["-l", match["user"]] if match["user"] else []
    argv += ["-p", match["port"]] if match["port"] else []
    far = " ".join(map(_quote, [*_words(_FAR_VARIABLE, "cuda-evidence"), "serve"]))
    return [*argv, "--", match["host"] or match["ipv6"], far]


def _words(variable: str, default: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, "")) or [default]
    except ValueError as error:
        raise UsageError(f"{variable} is not a command line: {str(error).lower()}", "fix its quotes") from error


def _quote(word: str) -> str:
    """The far shell gets to expand a leading `~/`, and nothing else."""
    return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)


class Ssh(Remote):
    def __init__(self, address: str, progress: Progress) -> None:
        self._argv = ssh_command(address)
        self.name = address.removeprefix("ssh://").removesuffix("/")
        self._progress = progress
        self._stack = ExitStack()

    def open(self) -> None:
        self._complaints = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            self._ssh = subprocess.Popen(
                self._argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._complaints, bufsize=0
            )
        except OSError as error:
            raise Unavailable(
                f"cannot start {self._argv[0]}: {error.strerror}",
                f"install OpenSSH's client, or name one in {_SSH_VARIABLE}",
            ) from error
        assert self._ssh.stdin and self._ssh.stdout
        self._stack.enter_context(self._ssh)
        self._channel = Channel(self._ssh.stdout.fileno(), self._ssh.stdin.fileno())
        self._stack.enter_context(self._channel.beating())
        self._stack.callback(self._hang_up)
        try:
            while not isinstance(hello := self._channel.receive(), Hello):
                pass
        except Closed as error:
            raise self._why_no_hello(error) from error
        self._hello, self.gpus = hello, hello.gpus

    def deliver(self, remote_jobs: RemoteJobs, work: Path) -> None:
        remote_jobs.receive(self._hello, remote_jobs.jobs, self.name)
        remote_jobs.pack(remote_jobs.jobs, work / "bundle")
        # A far end that stopped listening may have said why.
        with suppress(Closed):
            self._upload(work / "bundle")
            self._channel.send(remote_jobs.request)
        message = None
        try:
            while not isinstance(message, Done):
                message = self._channel.receive()
                remote_jobs.receive(message, remote_jobs.jobs, self.name)
        except Closed as error:
            self._hang_up()
            raise self._fault(f"{self.name} was lost before it answered: {error}", "run it again") from error

    def close(self) -> None:
        self._stack.close()

    def _upload(self, path: Path) -> None:
        task = self._progress.task(f"sending to {self.name}", path.stat().st_size, in_bytes=True)
        with path.open("rb") as bundle, task as advance:
            while data := bundle.read(_CHUNK_SIZE):
                self._channel.send(Chunk(data))
                advance(len(data))

    def _hang_up(self) -> int | None:
        """The end of its input tells the far end to stop and clean up. Gives ssh's status, if it left by itself."""
        self._channel.hang_up()
        try:
            return self._ssh.wait(_SECONDS_TO_LEAVE)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self._ssh.kill()

    def _why_no_hello(self, error: Closed) -> Unavailable:
        status = self._hang_up()
        if status is None or status == _SSH_FAILED:
            cause = f"cannot log in to {self.name}" + (f": {error}" if status is None else "")
            return self._fault(cause, "check that plain ssh reaches it")
        cause = "was not found" if status in _CANNOT_START else f"did not answer (exit status {status})"
        return self._fault(
            f"cuda-evidence {cause} on {self.name}",
            f"install this version there, or name its path in {_FAR_VARIABLE}",
        )

    def _fault(self, cause: str, remedy: str) -> Unavailable:
        self._complaints.seek(0)
        return Unavailable(with_last_lines(f"{cause}; {remedy}", self._channel.stray_text + self._complaints.read()))
