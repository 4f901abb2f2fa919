"""What `regenerate` stored, old → new, as a commit message."""

from collections.abc import Callable, Iterator, Sequence

from harness.model.numbers import CHANGE_FACTOR
from harness.model.provenance import input_differences, provenance_differences
from harness.model.results import CellResult, Results
from harness.model.verdicts import Stage, Verdict
from harness.text import count, first_few, visible

_MEASUREMENTS_SHOWN = 12


def commit_message(results: Results, shifts: Callable[[CellResult], list[str]]) -> str:
    """`shifts` gives a cell's printed measurements, old → new."""
    stored = [result for result in results.cells if result.stored]
    if not stored:
        return ""
    causes = list(dict.fromkeys(cause for result in stored for cause in _causes(result)))
    subject = f"Regenerate evidence for {count(len(stored), 'cell')}"
    if len(causes) == 1 and len(subject) + len(causes[0]) < 70:
        subject += f": {causes.pop()}"
    lines = [subject, "", *large_moves(results), *(f"- {cause}" for cause in causes)]
    lines += ["Every fact that was checked held.", *_results_held(stored), ""]
    for result in stored:
        measured = first_few(shifts(result), _MEASUREMENTS_SHOWN) if Stage.RUN in result.stored else []
        lines += [result.cell.title, *(f"  {line}" for line in (*measured, *_left_stale(result)))]
    refused = (Verdict.FAILED, Verdict.CHANGED, Verdict.DRIFT)
    if waiting := [result.cell.title for result in results.cells if result.verdict in refused]:
        lines += ["", "Not stored:", *(f"  {title}" for title in waiting)]
    return "\n".join(map(visible, lines))


def large_moves(results: Results) -> list[str]:
    """The stored times and rates that moved more than 2×, furthest first, and a blank line. They must not be missed."""
    found = [
        (finding.difference, result.cell.title)
        for result in results.cells
        for finding in result.findings
        if finding.difference and finding.stage in result.stored
    ]
    lines = [
        visible(f"  {move.factor:,.1f}×  {title}: {move}")
        for move, title in sorted(found, key=lambda each: -each[0].factor)
        if move.factor > CHANGE_FACTOR
    ]
    return [f"Stored, though moved more than {CHANGE_FACTOR:g}×:", *lines, ""] if lines else []


def _results_held(stored: Sequence[CellResult]) -> list[str]:
    """A cell whose results changed is not stored, so those of these held wherever they had a baseline."""
    compared = [
        each
        for each in stored
        if each.baseline.buffers and each.baseline.buffers.results and Stage.BUFFERS in each.stored
    ]
    rounded = sum(any(finding.message.startswith("rounding:") for finding in each.findings) for each in compared)
    beyond = f", apart from rounding in {rounded:,}" if rounded else ""
    return [f"No checked result of a kernel changed in {count(len(compared), 'cell')}{beyond}."] if compared else []


def _causes(result: CellResult) -> Iterator[str]:
    for stage in result.stored:
        before, now = result.baseline.get(stage), result.observed.get(stage)
        if before and now:
            yield from provenance_differences(before.provenance, now.provenance)
            yield from input_differences(before.inputs, now.inputs)


def _left_stale(result: CellResult) -> list[str]:
    return [f"{stage} is still stale: {each.reason}" for stage, each in result.stages.items() if each.stale]
