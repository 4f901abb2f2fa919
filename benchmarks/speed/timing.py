"""Timing commands, and holding one figure to another."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness.errors import Unavailable

CORES = len(os.sched_getaffinity(0))


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Row(NamedTuple):
    work: str
    ours: float
    unit: str
    # What it is held to, and the largest ratio that will do.
    peer: str
    theirs: float
    limit: float = 1

    @property
    def holds(self) -> bool:
        return self.ours <= self.limit * self.theirs


@dataclass(frozen=True)
class Call:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    # Words that it must print, since doing nothing would be quick too.
    prints: str = ""

    def measure(self) -> Cost:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            started = time.perf_counter()
            with subprocess.Popen(self.argv, cwd=self.cwd, env=os.environ | self.env, stdout=log, stderr=log) as child:
                _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - started
            log.seek(0)
            output = log.read()
        if status or self.prints not in output:
            raise Unavailable(f"{' '.join(self.argv)} did not do its work", output[-2000:])
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


def installed(program: str) -> str:
    """A program of this Python environment."""
    path = Path(sys.executable).with_name(program)
    if not path.is_file():
        raise Unavailable(f"{program} is not installed", "run this through `nox -s bench`")
    return str(path)


def medians(calls: Sequence[Call], rounds: int) -> list[Cost]:
    """The calls take turns, so that a slow spell of the machine falls on all alike."""
    costs = zip(*([call.measure() for call in calls] for _ in range(rounds)), strict=True)
    return [Cost(median(cost.seconds for cost in own), max(cost.megabytes for cost in own)) for own in costs]
