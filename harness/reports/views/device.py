"""Kernels: their traces, their counters, their resources, and how their code differs."""

from typing import NamedTuple

from harness.judge.bands import Band
from harness.judge.counters import band_of, is_circumstantial, is_too_short
from harness.judge.device_code import listing_diff
from harness.judge.trace import band_for, labels_of
from harness.model.metrics import DERIVED, WORDS
from harness.model.records import Inspect, KernelProfile, Metric, Profile, Trace
from harness.model.tracing import unit_of
from harness.readers.kernel_names import short_name
from harness.reports.views.numbers import Reading, finite
from harness.reports.views.transcript import DiffRow, Piece
from harness.text import count

_DIFF_LINES_SHOWN = 600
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


def traced(before: Trace | None, now: Trace, band: float | None) -> list[Reading]:
    """A row for each number of either trace. With no baseline, the trace is shown as one."""
    old, new = ({(each.kind, each.name): each for each in trace.activities} for trace in (before or now, now))
    labels = labels_of([*old.values(), *new.values()])
    rows = []
    for key in sorted(old | new, key=lambda key: (key[0] != "kernel", key)):
        recorded, observed = (side[key].numbers if key in side else {} for side in (old, new))
        for name in recorded | observed:
            words = "GPU time" if (key[0], name) == ("kernel", "duration") else name.replace("_", " ")
            absent = [] if name == "duration" else [0.0]
            reading = Reading(
                label=f"{labels[key]}: {words}",
                unit=unit_of(name),
                recorded=[*map(float, recorded.get(name, absent))],
                observed=[*map(float, observed.get(name, absent))] if before else [],
                band=band_for(old[key], name, band) if name in recorded else Band(0, 0),
                in_base_units=True,
            )
            rows += [reading] * (name != "threads" or reading.outside)
    return rows


def launches(before: Profile | None, now: Profile) -> list[LaunchCounters]:
    """Launches with a counter that moved come first, and within each the counter that moved furthest."""
    old = {(kernel.name, kernel.launch): kernel for kernel in before.kernels} if before else {}
    found = []
    for kernel in now.kernels:
        recorded = old.get((kernel.name, kernel.launch)) if before else kernel
        readings = [_counter(name, recorded, metric, compared=bool(before)) for name, metric in kernel.metrics.items()]
        readings.sort(key=lambda reading: (-reading.distance, not reading.name))
        title = short_name(kernel.name) + (f", launch {kernel.launch + 1}" if kernel.launch else "")
        found.append(LaunchCounters(title, kernel, readings))
    return sorted(found, key=lambda launch: not launch.moved)


def _counter(name: str, kernel: KernelProfile | None, now: Metric, *, compared: bool) -> Reading:
    old = kernel.metrics.get(name) if kernel else None
    band = None
    if kernel and old and finite(old.samples) and not is_circumstantial(name, old):
        band = None if is_too_short(name, old, kernel) else band_of(name, old, kernel)
    words = WORDS.get(name) or (name.replace("_", " ") if name in DERIVED else None)
    return Reading(
        label=words or name,
        name=name if words else "",
        unit=now.unit if now.unit in ("%", "ns", "byte") or "/" in now.unit else "",
        recorded=finite(old.samples) if old else [],
        observed=finite(now.samples) if compared else [],
        band=band,
        in_base_units=True,
    )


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


def code_diff(before: Inspect, now: Inspect) -> list[DiffRow]:
    lines = listing_diff(before, now) if before.kernels != now.kernels else []
    rows = []
    for line in lines[:_DIFF_LINES_SHOWN]:
        if line.startswith(("--- ", "+++ ", "@@")):
            rows.append(DiffRow("gap", [Piece(line, "fact")]))
        else:
            rows.append(DiffRow(_DIFF_KINDS[line[0]], [Piece(line[1:], "fact")]))
    if (more := len(lines) - _DIFF_LINES_SHOWN) > 0:
        rows.append(DiffRow("gap", [Piece(f"{count(more, 'more line')}: see cuda-evidence diff", "fact")]))
    return rows
