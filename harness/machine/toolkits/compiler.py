"""What is asked of any vendor's compiler, and how the answers are remembered."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from harness.errors import Unavailable
from harness.files import cache_folder, write_atomically
from harness.machine.runners.base import Command, Completed, Runner, Sandbox
from harness.text import decode_output, last_line

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Raised whenever a question changes, so that older answers are not reused.
_QUESTIONS_EDITION = 1

_Answer = TypeVar("_Answer")


@dataclass(frozen=True, kw_only=True)
class CompilerDescription:
    # Its major and minor version, like "12.6".
    version: str
    # For provenance, like "nvcc V12.6.85" and "gcc 13.3.0".
    compiler_version: str
    host_compiler_version: str
    architectures: frozenset[str]


class CompilerShell(Struct, frozen=True):
    """Runs a toolkit's programs, to ask them questions."""

    runner: Runner
    sandbox: Sandbox
    env: Mapping[str, str] = field(default_factory=dict)

    def output(self, *argv: str) -> str:
        done = self._run(argv)
        if done.exit != 0:
            raise _failure(argv, last_line(decode_output(done.stderr)))
        return decode_output(done.stdout)

    def all_output(self, *argv: str) -> str:
        """Both streams, whatever the exit status."""
        done = self._run(argv)
        return decode_output(done.stdout + done.stderr)

    def refuses(self, complaint: str, *argv: str) -> bool:
        """Whether a command fails with that complaint. Any other failure raises Unavailable."""
        done = self._run(argv)
        said = decode_output(done.stdout + done.stderr).strip()
        if done.exit != 0 and complaint not in said:
            raise _failure(argv, said)
        return done.exit != 0

    def _run(self, argv: tuple[str, ...]) -> Completed:
        return self.runner.run(Command(argv=argv, cwd=Path("/"), env=self.env), self.sandbox)


def _failure(argv: tuple[str, ...], said: str) -> Unavailable:
    return Unavailable(f"`{' '.join(argv)}` failed: {said or 'no output'}", "check the toolkit")


def short_hash(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:12]


def remembered(key: object, kind: type[_Answer], ask: Callable[[], _Answer]) -> _Answer:
    """`ask()`, kept on disk under a key that holds all that the answer depends on."""
    path = cache_folder() / "compilers" / f"{short_hash(_QUESTIONS_EDITION, key)}.json"
    try:
        answer, checksum = msgspec.json.decode(path.read_bytes(), type=tuple[object, str])
        if checksum == short_hash(answer):
            return msgspec.convert(answer, kind)
    except (OSError, msgspec.DecodeError):
        pass
    fresh = ask()
    answer = msgspec.to_builtins(fresh, order="sorted")
    write_atomically(path, msgspec.json.encode((answer, short_hash(answer))))
    return fresh
