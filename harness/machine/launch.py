"""How a cell's program is started, and keeping this machine's paths and name out of what it prints."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness.machine.runners.base import Command, Completed, Mount, Runner, Sandbox
from harness.machine.secrets import Secrets
from harness.model.cell import Cell
from harness.model.records import Inspect
from harness.model.settings import Limits
from harness.model.tracing import Variant
from harness.progress import Progress

MODULES = "modules"


class Launch(Struct, frozen=True, kw_only=True):
    cell: Cell
    runner: Runner
    sandbox: Sandbox
    command: Command
    # Writable in the sandbox, for a tool's own files.
    scratch: Path
    # Takes this machine's paths out of text that is to become evidence.
    scrub: Callable[[str], str]
    # Masked in all that `start` returns, and to be masked in any file that the program wrote.
    secrets: Secrets = Secrets({})
    # The project's root, and the project's files that went into the program, named from it.
    root: Path
    files: tuple[str, ...] = ()
    # What a fresh working folder holds before each start (name there → original); None to run in place.
    staged: Mapping[str, Path] | None = None
    # False on a machine that was sent a bundle: nothing is downloaded there.
    may_install: bool = True
    # The version of CUDA or HIP that built the program; None for a plain command.
    toolkit_version: str | None = None
    limits: Limits = field(default_factory=Limits)
    # Where profiler reports are kept, each under its cell's key.
    reports: Path
    # The folders of the injected libraries that were prepared for it, by name.
    injected: Mapping[str, Path] = field(default_factory=dict)
    # What pins its seeds; empty where they are free.
    pinning: Mapping[str, str] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    # As in `Trace` and `Buffers`. They are false where the baseline was recorded without them.
    by_code: bool = False
    unpooled: bool = False
    # What the tracer wrote in the latest traced run.
    trace_logs: list[str] = field(default_factory=list)
    # Where some tests are left out: what kernels that share a name were called in a run of all.
    variant_names: Mapping[Variant, str] = field(default_factory=dict)
    # The baseline's device code, which need not be disassembled again.
    known_code: Inspect | None = None
    # False where its records are only compared with another build's, and so have no limit on their size.
    may_be_stored: bool = True

    @property
    def modules(self) -> Path:
        """Where the tracer saves device code, until the command ends."""
        return self.scratch.with_name(MODULES)

    def start(
        self,
        prefix: Sequence[str] = (),
        *,
        mounts: Sequence[Mount] = (),
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        profiling: bool = False,
    ) -> Completed:
        """Run the program once, under the tool in `prefix` if there is one."""
        self._stage_files()
        # A tool that starts the program keeps its own seeds.
        first = {"CUDA_EVIDENCE_PIN_FROM": Path(self.command.argv[0]).name} if prefix and self.pinning else {}
        command = replace(
            self.command,
            argv=(*prefix, *self.command.argv),
            env={**self.command.env, **self.pinning, **first, **(env or {})},
            timeout=timeout or self.command.timeout,
        )
        sandbox = replace(self.sandbox, mounts=(*self.sandbox.mounts, *mounts), profiling=profiling)
        return self.secrets.mask_output(self.runner.run(command, sandbox))

    def command_line(self, *prefix: str) -> str:
        """The command as evidence shows it, under the tool in `prefix` if there is one."""
        return shlex.join((*prefix, *map(self.scrub, self.command.argv)))

    def _stage_files(self) -> None:
        if self.staged is None:
            return
        # A file left by the last run must not pass for this run's output.
        work = self.scratch / "work"
        shutil.rmtree(work, ignore_errors=True)
        self.command.cwd.mkdir(parents=True)
        for name, original in self.staged.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, work / name)


@cache
def _personal() -> dict[str, str]:
    names = {str(Path.home()): "<home>"}
    host = os.uname().nodename
    # A host called "gpu" or "t4" would take ordinary words with it.
    if len(host) >= 6 and not host.isalpha():
        names[host] = "<host>"
    return names


def scrubber(places: Mapping[Path, str] | Mapping[str, str]) -> Callable[[str], str]:
    """A function that puts each placeholder where its path stands, and hides the home folder and host name."""
    names = _personal() | {str(path): placeholder for path, placeholder in places.items()}
    longest_first = sorted((name for name in names if len(name) > 1), key=len, reverse=True)

    def scrub(text: str) -> str:
        for name in longest_first:
            if name in text:
                # Only whole paths: /data is no part of /database or src/data, but it is of -I/data.
                whole = rf"(?:(?<![\w.])|(?<=-[A-Za-z])){re.escape(name)}(?![\w-])"
                text = re.sub(whole, names[name].replace("\\", r"\\"), text)
        return text

    return scrub
