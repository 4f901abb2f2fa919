"""Two sets of a cell's evidence side by side: what `diff` shows."""

import difflib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.judge.device_code import listing_diff
from harness.judge.explain import shifts
from harness.judge.observation import Observation
from harness.judge.output.markup import first_differing_run
from harness.judge.output.streams import STDERR, STDOUT, baseline_streams, streams_of
from harness.judge.stages import RULES
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.numbers import Difference
from harness.model.provenance import differences_since, provenance_differences
from harness.model.records import Build, Evidence, Sanitize
from harness.model.results import CellResult
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict

# difflib takes quadratic time, so beyond this only the judge's own findings are shown.
_LONGEST_DIFFED = 5000

# For a stage's findings. Any other stage's go under its name.
_HEADINGS = {
    Stage.INSPECT: "device code",
    Stage.RUN: "facts",
    Stage.TRACE: "launches and copies",
    Stage.PROFILE: "counters",
}

_Sections = dict[str, list[str]]


def diff_result(result: CellResult) -> _Sections:
    """A check against its baseline. What it calls different is what the check found."""
    before = result.baseline.applicable().only(result.observed.records())
    deciding = (Verdict.FAILED, Verdict.CHANGED, Verdict.DRIFT)
    found = defaultdict(list)
    for finding in (group[0] for group in result.ranked_findings()):
        # Rounding passes and is still worth seeing, and so is what is merely different from a revision.
        if finding.verdict in deciding or (finding.difference and (before.revision or finding.stage is Stage.BUFFERS)):
            found[finding.stage].append(
                replace(finding.difference or Difference(), what=finding.message, shown=None, detail="")
            )
    return _sections(result.cell.case, before, result.observed, found)


def diff_evidence(cell: Cell, before: Evidence, now: Evidence) -> _Sections:
    """Two sets of stored evidence, by the rules of a check, with no verdict."""
    seen, found = Observation(cell=cell, baseline=Baseline.of(before), observed=now), {}
    for stage in (stage for stage in now.records() if before.get(stage)):
        comparison = RULES[stage].compare(seen)
        found[stage] = comparison.changes + comparison.moves + comparison.remarks
    return _sections(cell.case, before, now, found)


def _sections(case: Case, before: Evidence, now: Evidence, found: Mapping[Stage, Sequence[Difference]]) -> _Sections:
    """Lines under each heading that has any."""
    shared = {stage: (old, new) for stage, old in before.records().items() if (new := now.get(stage))}
    made = (
        line
        for old, new in shared.values()
        for line in differences_since(old, new.inputs) + provenance_differences(old.provenance, new.provenance)
    )
    lone = (stage for stage in Stage if stage not in shared and (before.get(stage) or now.get(stage)))
    sections = {
        "made from": list(dict.fromkeys(made)),
        "stages": [f"{stage}: only on the {'left' if before.get(stage) else 'right'}" for stage in lone],
    }
    for stage in Stage:
        for difference in found.get(stage, ()):
            sections.setdefault(heading_of(stage, difference), []).append(str(difference))
        sections |= _details(case, before.only([stage]), now)
    sections = {heading: lines for heading, lines in sections.items() if lines}
    sides = [side for side, each in (("left", before), ("right", now)) if each.run and each.run.provenance.imported]
    if len(sides) == 1 or (sides and sections):
        return {"imported": [f"the run on the {side} is the author's own transcript" for side in sides], **sections}
    return sections


def heading_of(stage: Stage, difference: Difference) -> str:
    if stage in (Stage.RUN, Stage.TRACE) and difference.timed:
        return "outside their bands"
    return _HEADINGS.get(stage, stage.value)


def _details(case: Case, before: Evidence, now: Evidence) -> _Sections:
    """What the one stage in `before` shows besides its findings. This passes no judgement."""
    if before.build and now.build:
        return {"compiler": _unified(_diagnostics(before.build), _diagnostics(now.build))}
    if before.inspect and now.inspect:
        return {"listing": listing_diff(before.inspect, now.inspect)}
    if before.trace and now.trace:
        return {"kernel times": shifts("trace", before, now, case)}
    if before.sanitize and now.sanitize:
        return {"sanitizer": _unified(_reports(before.sanitize), _reports(now.sanitize))}
    return _output(case, before, now) if before.run and now.run else {}


def _output(case: Case, before: Evidence, now: Evidence) -> _Sections:
    assert before.run and now.run
    old, new = baseline_streams(before.run, now.run)[0], streams_of(now.run.samples)
    number = first_differing_run(old[STDOUT], new[STDOUT], case.compare) or 0
    sections = {"measurements": shifts("measurement", before, now, case)}
    for heading, stream in (("transcript", STDOUT), ("stderr", STDERR)):
        sections[heading] = _unified(old[stream][0], new[stream][number]) if stream in old else []
    first, shown = before.run.samples[0], now.run.samples[number]
    if not before.run.provenance.imported:
        sections["ending"] = _unified(
            *([f"ended with {run.stopped or run.signal or f'exit status {run.exit}'}"] for run in (first, shown))
        )
    for name in {} if before.run.provenance.imported else {**first.outputs, **shown.outputs}:
        files = (run.outputs.get(name) for run in (first, shown))
        sections[f"output {name}"] = _unified(*(file.lines or [file.sha256] if file else [] for file in files))
    if any(sections.values()) and max(sizes := (before.run.sample_count, now.run.sample_count)) > 1:
        runs = f"run 1 of {sizes[0]} on the left, and run {number + 1} of {sizes[1]} on the right"
        sections["runs"] = [f"lines are from {runs}; measurements are the medians of all"]
    return sections


def _diagnostics(build: Build) -> list[str]:
    texts = [f"error: {each}" for each in build.errors] + [f"warning: {each}" for each in build.warnings]
    return [line for text in texts for line in text.split("\n")]


def _reports(record: Sanitize) -> list[str]:
    return [
        f"{tool}: {text}"
        for tool, report in record.reports.items()
        for text in (*(error.message for error in report.errors), report.summary)
    ]


def _unified(before: Sequence[str], now: Sequence[str]) -> list[str]:
    if before != now and max(len(before), len(now)) > _LONGEST_DIFFED:
        return [f"({len(before):,} and {len(now):,} lines: too long to show)"]
    return list(difflib.unified_diff(before, now, lineterm="", n=2))[2:]
