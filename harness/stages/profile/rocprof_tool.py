"""Finding rocprofv3 or the older rocprof, and spelling a run for each."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.launch import Launch
from harness.machine.runners.base import Command, Runner, Sandbox
from harness.machine.toolkits.hip.hipcc import HOME_VARIABLES, USUAL_HOME
from harness.text import decode_output

OVERRIDE = "CUDA_EVIDENCE_ROCPROF"
_CURRENT, _OLDER = "rocprofv3", "rocprof"
# Prints the real path of the first of its arguments that is a program, and the version of the ROCm around it.
_LOCATE = """for name; do
    path=$(command -v "$name") && path=$(readlink -f "$path") && echo "$path" || continue
    cat "${path%/*}/../.info/version"; exit 0
done; exit 1"""


class Subject(Enum):
    """What one run under the profiler collects."""

    KERNELS = auto()
    API = auto()
    COUNTERS = auto()


@dataclass(frozen=True)
class Tool:
    program: str
    # Of the ROCm that it belongs to; empty where that does not say.
    version: str

    @property
    def name(self) -> str:
        return Path(self.program).name

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def is_older(self) -> bool:
        return self.name == _OLDER

    def options(self, subject: Subject, counters: Path, folder: Path) -> list[str]:
        """`counters` is the file that lists them; the output goes into `folder`."""
        if self.is_older:
            what = {Subject.KERNELS: ["--timestamp", "on"], Subject.API: ["--hip-trace"]}
            return [*what.get(subject, ["-i", str(counters)]), "-o", str(folder / "run.csv")]
        what = {Subject.KERNELS: ["--kernel-trace"], Subject.API: ["--hip-runtime-trace"]}
        return [*what.get(subject, ["-i", str(counters)]), "--output-format", "csv", "-d", str(folder), "--"]

    def outputs(self, subject: Subject, folder: Path) -> list[Path]:
        """rocprofv3 writes a file for each process, in folders that differ between releases."""
        if self.is_older:
            pattern = "run.hip_stats.csv" if subject is Subject.API else "run.csv"
        else:
            traces = {Subject.KERNELS: "*kernel_trace.csv", Subject.API: "*hip_api_trace.csv"}
            pattern = traces.get(subject, "*counter_collection.csv")
        return sorted(folder.rglob(pattern))


def find_tool(launch: Launch) -> Tool:
    """It is looked for where the program runs, since it must be of the same ROCm as the program's runtime."""
    sandbox = replace(launch.sandbox, mounts=())
    chosen = os.environ.get(OVERRIDE)
    return _locate(launch.runner, sandbox, (chosen,) if chosen else tuple(_candidates(sandbox)))


def _candidates(sandbox: Sandbox) -> Iterator[str]:
    homes = [] if sandbox.image else filter(None, map(os.environ.get, HOME_VARIABLES))
    folders = ["", *(f"{home}/bin/" for home in (*homes, USUAL_HOME))]
    return (folder + name for name in (_CURRENT, _OLDER) for folder in folders)


@cache
def _locate(runner: Runner, sandbox: Sandbox, candidates: tuple[str, ...]) -> Tool:
    done = runner.run(Command(argv=("/bin/sh", "-c", _LOCATE, "sh", *candidates), cwd=Path("/")), sandbox)
    if done.exit != 0:
        raise Unavailable(
            f"{OVERRIDE} names {candidates[0]}, which is not a program"
            if os.environ.get(OVERRIDE)
            else "neither rocprofv3 nor rocprof is installed",
            f"install ROCm's rocprofiler-sdk, or set {OVERRIDE} to its rocprofv3",
        )
    program, _, rest = decode_output(done.stdout).partition("\n")
    version = re.match(r"[\d.]+", rest)
    return Tool(program, version[0] if version else "")
