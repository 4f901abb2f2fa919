"""Kernels: their counters, their resources, and how their code differs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from harness.model.explanation import DiffRow, Piece
from harness.model.metrics import DERIVED, WORDS
from harness.model.numbers import NumberPair
from harness.model.records import Inspect, KernelProfile, Profile
from harness.readers.kernel_names import short_name
from harness.reports.views.numbers import Reading
from harness.text import count

_DIFF_LINES_SHOWN = 600
_LEAST_OF_A_STRETCH = 12
_DIFF_KINDS = {"-": "removed", "+": "added", " ": "same"}


class LaunchCounters(NamedTuple):
    title: str
    kernel: KernelProfile
    readings: list[Reading]

    @property
    def moved(self) -> int:
        return sum(reading.outside for reading in self.readings)


class Resources(NamedTuple):
    """Each count is (recorded, now); the first is None where the baseline lacks it."""

    name: str
    arch: str
    counts: dict[str, tuple[int | None, int]]
    differs: bool


def launches(profile: Profile, pairs: Sequence[NumberPair]) -> list[LaunchCounters]:
    """Launches with a counter that moved come first, and within each the counter that moved furthest."""
    readings = defaultdict(list)
    for pair in pairs:
        name = pair.recorded.name
        if name in DERIVED and not DERIVED[name].denominator:
            # It only repeats a percentage as a fraction.
            continue
        words = WORDS.get(name) or (name.replace("_", " ") if name in DERIVED else name)
        readings[pair.recorded.kernel, pair.recorded.launch].append(Reading(pair, words))
    found = []
    for kernel in profile.kernels:
        own = sorted(
            readings[kernel.name, kernel.launch], key=lambda each: (-each.distance, each.label == each.number.name)
        )
        title = short_name(kernel.name) + (f", launch {kernel.launch + 1}" if kernel.launch else "")
        found.append(LaunchCounters(title, kernel, own))
    return sorted(found, key=lambda launch: not launch.moved)


def resources(before: Inspect | None, now: Inspect) -> list[Resources]:
    old = {(kernel.name, kernel.arch): kernel for kernel in before.kernels} if before else {}
    found = []
    for kernel in now.kernels:
        recorded = old.get((kernel.name, kernel.arch))
        was = recorded.resources | {"instructions": sum(recorded.mix.values())} if recorded else {}
        has = kernel.resources | {"instructions": sum(kernel.mix.values())}
        differs = bool(before) and (recorded is None or recorded.code != kernel.code or was != has)
        counts = {name.replace("_", " "): (was.get(name), value) for name, value in has.items()}
        found.append(Resources(kernel.name, kernel.arch, counts, differs))
    return sorted(found, key=lambda kernel: not kernel.differs)


def code_diff(lines: Sequence[str]) -> list[DiffRow]:
    """A long diff is cut within each stretch of removed or added lines, so that both sides stay in view."""
    stretches = [(kind, list(group)) for kind, group in groupby(lines, _diff_kind)]
    most = len(lines) if len(lines) <= _DIFF_LINES_SHOWN else _DIFF_LINES_SHOWN // len(stretches)
    most = max(most, _LEAST_OF_A_STRETCH)
    rows: list[DiffRow] = []
    for at, (kind, stretch) in enumerate(stretches):
        if len(rows) >= _DIFF_LINES_SHOWN and kind != "added":
            return [*rows, _left_out(sum(len(rest) for _, rest in stretches[at:]), "line")]
        rows += [DiffRow(kind, [Piece(line if kind == "gap" else line[1:], "fact")]) for line in stretch[:most]]
        rows += [_left_out(len(stretch) - most, f"{kind} line")] if len(stretch) > most else []
    return rows


def _diff_kind(line: str) -> str:
    return "gap" if line.startswith(("--- ", "+++ ", "@@")) else _DIFF_KINDS[line[0]]


def _left_out(lines: int, noun: str) -> DiffRow:
    return DiffRow("gap", [Piece(f"{count(lines, f'more {noun}')}: see cuda-evidence diff", "fact")])
