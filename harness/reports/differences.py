"""Two sets of a cell's evidence side by side, with no verdict: what `diff` shows."""

import difflib
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from harness.judge.build import format_diagnostic
from harness.judge.causes import differences_since, provenance_differences
from harness.judge.device_code import compare_device_code, listing_diff
from harness.judge.output.transcript import compare_transcripts, describe
from harness.judge.profile import compare_profiles
from harness.judge.trace import compare_traces, labels_of
from harness.model.records import Build, Evidence, Inspect, Profile, Run, Sanitize, Trace
from harness.model.settings import CompareSettings
from harness.model.verdicts import PerStage, Stage
from harness.reports.quantities import quantity
from harness.reports.views.transcript import first_differing_run

# difflib takes quadratic time, so beyond this only the judge's own findings are shown.
_LONGEST_DIFFED = 5000

_Sections = dict[str, list[str]]


def differences(before: Evidence, now: Evidence, settings: CompareSettings) -> _Sections:
    """Lines under each heading that has any."""
    shared = [(old, new) for stage, old in before.records().items() if (new := now.get(stage))]
    made = (
        line
        for old, new in shared
        for line in differences_since(old, new.inputs) + provenance_differences(old.provenance, new.provenance)
    )
    sections = {
        "made from": list(dict.fromkeys(made)),
        "stages": [f"{stage}: only on the {'left' if before.get(stage) else 'right'}" for stage in _lone(before, now)],
    }
    for stage, old in before.records().items():
        if new := now.get(stage):
            sections |= _SECTIONS[stage](old, new, settings)
    found = {heading: lines for heading, lines in sections.items() if lines}
    sides = [side for side, each in (("left", before), ("right", now)) if each.run and each.run.provenance.imported]
    if len(sides) == 1 or (sides and found):
        return {"imported": [f"the run on the {side} is the author's own transcript" for side in sides], **found}
    return found


def measurement_shifts(before: Run, now: Run, settings: CompareSettings) -> list[str]:
    """Each measurement's median, old → new."""
    old = _medians(before, settings)
    return [
        f"{label} {old[label, nth]} → {value}"
        for (label, nth), value in _medians(now, settings).items()
        if old.get((label, nth), value) != value
    ]


def _medians(run: Run, settings: CompareSettings) -> dict[tuple[str, int], str]:
    medians: dict[tuple[str, int], str] = {}
    seen: dict[str, int] = {}
    for line in describe([sample.stdout for sample in run.samples], settings):
        for each in line.measurements:
            seen[each.label] = seen.get(each.label, 0) + 1
            medians[each.label, seen[each.label]] = f"{median(each.samples):g} {each.unit}".strip()
    return medians


def _lone(before: Evidence, now: Evidence) -> list[Stage]:
    return [stage for stage in Stage if (before.get(stage) is None) != (now.get(stage) is None)]


def _diagnostics(build: Build) -> list[str]:
    texts = [f"error: {format_diagnostic(each)}" for each in build.errors] + [
        f"warning: {format_diagnostic(each)}" for each in build.warnings
    ]
    return [line for text in texts for line in text.split("\n")]


def _run_sections(before: Run, now: Run, settings: CompareSettings) -> _Sections:
    old, new = ([sample.stdout for sample in run.samples] for run in (before, now))
    comparison = compare_transcripts(old, new, settings)
    number = (first_differing_run(old, new, settings) if comparison.changes else None) or 0
    first, shown = before.samples[0], now.samples[number]
    endings = [f"ended with {run.stopped or run.signal or f'exit status {run.exit}'}" for run in (first, shown)]
    sections = {
        "facts": comparison.changes + _unified(endings[:1], endings[1:]),
        "measurements": measurement_shifts(before, now, settings),
        "transcript": _unified(first.stdout, shown.stdout),
        "stderr": _unified(first.stderr, shown.stderr),
    }
    for name in {**first.outputs, **shown.outputs}:
        files = (run.outputs.get(name) for run in (first, shown))
        sections[f"output {name}"] = _unified(*(file.lines or [file.sha256] if file else [] for file in files))
    if any(sections.values()) and max(len(old), len(new)) > 1:
        runs = f"run 1 of {len(old)} on the left, and run {number + 1} of {len(new)} on the right"
        sections["runs"] = [f"lines are from {runs}; measurements are the medians of all"]
    return sections


def _reports(record: Sanitize) -> list[str]:
    return [
        f"{tool}: {text}"
        for tool, report in record.reports.items()
        for text in (*(error.message for error in report.errors), report.summary)
    ]


def _unified(before: list[str], now: list[str]) -> list[str]:
    if before != now and max(len(before), len(now)) > _LONGEST_DIFFED:
        return [f"({len(before):,} and {len(now):,} lines: too long to show)"]
    lines: Iterator[str] = difflib.unified_diff(before, now, lineterm="", n=2)
    return list(lines)[2:]


def _device_code(before: Inspect, now: Inspect, _: CompareSettings) -> _Sections:
    changes = compare_device_code(before, now, same_inputs=False).changes
    return {"device code": changes, "listing": listing_diff(before, now)}


def _trace(before: Trace, now: Trace, _: CompareSettings) -> _Sections:
    old = {kernel.name: kernel.numbers for kernel in before.kernels()}
    labels = labels_of(now.activities)
    times = (
        (labels["kernel", kernel.name], *(quantity(median(each["duration"]), "ns") for each in (was, kernel.numbers)))
        for kernel in now.kernels()
        if "duration" in (was := old.get(kernel.name, {})) and "duration" in kernel.numbers
    )
    return {
        "launches and copies": compare_traces(before, now).changes,
        "kernel times": [f"{label} {then} → {today}" for label, then, today in times if then != today],
    }


def _counters(before: Profile, now: Profile, _: CompareSettings) -> _Sections:
    comparison = compare_profiles(before, now)
    return {"counters": comparison.changes + [move.message for move in comparison.moves]}


# Each takes two records of its stage.
_SECTIONS: PerStage[Callable[[Any, Any, CompareSettings], _Sections]] = PerStage(
    build=lambda before, now, _: {"compiler": _unified(_diagnostics(before), _diagnostics(now))},
    inspect=_device_code,
    run=_run_sections,
    trace=_trace,
    profile=_counters,
    sanitize=lambda before, now, _: {"sanitizer": _unified(_reports(before), _reports(now))},
)
