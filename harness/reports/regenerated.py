"""What `regenerate` stored, old → new, as a commit message."""

from collections.abc import Iterator

from harness.judge.causes import input_differences, provenance_differences
from harness.model.results import CellResult, Results
from harness.model.verdicts import Stage, Verdict
from harness.reports.differences import measurement_shifts
from harness.text import count, visible

_MEASUREMENTS_SHOWN = 12


def commit_message(results: Results) -> str:
    stored = [result for result in results.cells if result.stored]
    if not stored:
        return ""
    causes = list(dict.fromkeys(cause for result in stored for cause in _causes(result)))
    subject = f"Regenerate evidence for {count(len(stored), 'cell')}"
    if len(causes) == 1 and len(subject) + len(causes[0]) < 70:
        subject += f": {causes.pop()}"
    lines = [subject, "", *(f"- {cause}" for cause in causes), "Every fact that was checked held.", ""]
    for result in stored:
        lines += [result.cell.title, *(f"  {line}" for line in (*_measurements(result), *_left_stale(result)))]
    if waiting := [
        result.cell.title for result in results.cells if result.verdict in (Verdict.FAILED, Verdict.CHANGED)
    ]:
        lines += ["", "Not stored:", *(f"  {title}" for title in waiting)]
    return "\n".join(map(visible, lines))


def _causes(result: CellResult) -> Iterator[str]:
    for stage in result.stored:
        before, now = result.baseline.get(stage), result.observed.get(stage)
        if before and now:
            yield from provenance_differences(before.provenance, now.provenance)
            yield from input_differences(before.inputs, now.inputs)


def _left_stale(result: CellResult) -> list[str]:
    return [f"{stage} is still stale: {each.reason}" for stage, each in result.stages.items() if each.stale]


def _measurements(result: CellResult) -> list[str]:
    before, now = result.baseline.run, result.observed.run
    if not before or not now or Stage.RUN not in result.stored:
        return []
    lines = measurement_shifts(before, now, result.cell.case.compare)
    more = len(lines) - _MEASUREMENTS_SHOWN
    return lines[:_MEASUREMENTS_SHOWN] + [f"and {more:,} more"] * (more > 0)
