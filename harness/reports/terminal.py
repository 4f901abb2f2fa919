"""Results as text: each problem with its next command, what went unchecked, and one summary."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from harness.judge.results import CellResult, Results
from harness.plan.cell import Cell
from harness.reports.document import tally
from harness.text import count, in_words, shorten, visible
from harness.verdicts import RANK, Stage, Verdict

_COLOURS = {Verdict.FAILED: 31, Verdict.CHANGED: 31, Verdict.INCOMPLETE: 33, Verdict.NEW: 36, Verdict.DRIFT: 33}
_COLOURS |= {Verdict.SAME: 32, Verdict.SKIPPED: 2}
_QUIET = (Verdict.SAME, Verdict.SKIPPED)
_FINDINGS_SHOWN = 12
_NAMES_SHOWN = 4
_WIDEST = 600


def render(results: Results, *, colour: bool = False, verbose: bool = False) -> str:
    def paint(text: str, verdict: Verdict) -> str:
        return f"\x1b[1;{_COLOURS[verdict]}m{text}\x1b[0m" if colour else text

    lines: list[str] = []
    for (verdict, body), cells in _blocks(results.cells, verbose):
        lines.append(f"{paint(verdict.upper(), verdict)}  {visible(_titles([result.cell for result in cells]))}")
        lines += [*body, *(f"  {visible(line)}" for line in _next_commands(cells, results.command))]
        if body:
            lines.append("")
    lines += [line for remark in _remarks(results, verbose) for line in indented(remark, "")]
    return "\n".join([*lines, _summary(results, paint)])


def _summary(results: Results, paint: Callable[[str, Verdict], str]) -> str:
    # Packing consults no baseline, so it cannot call a cell the same.
    words = {Verdict.SAME: "packed"} if results.command == "pack" else {}
    counts = [paint(f"{number:,} {words.get(verdict, verdict)}", verdict) for verdict, number in tally(results).items()]
    summary = f"{count(len(results.cells), 'cell')}: {', '.join(counts) or 'nothing to do'}"
    if results.command in ("record", "regenerate", "accept"):
        summary += f"; {sum(bool(result.stored) for result in results.cells):,} stored"
    return summary


def indented(text: str, indent: str = "  ") -> list[str]:
    """Later lines are a program's or a compiler's own. The bar keeps a CI log from taking them as commands."""
    first, *rest = (visible(shorten(line, _WIDEST)) for line in text.split("\n"))
    return [indent + first, *(f"{indent}  | {line}" for line in rest)]


def _blocks(
    cells: Sequence[CellResult], verbose: bool
) -> list[tuple[tuple[Verdict, tuple[str, ...]], list[CellResult]]]:
    """Cells that have the same to say are listed together, the gravest last, where the eye lands."""
    groups: dict[tuple[Verdict, tuple[str, ...], str], list[CellResult]] = defaultdict(list)
    for result in cells:
        verdict = result.verdict
        body = () if verdict in _QUIET else _body(result, verbose)
        if body or verbose:
            alone = verbose or verdict in (Verdict.CHANGED, Verdict.DRIFT)
            groups[verdict, body, result.cell.key if alone else ""].append(result)
    return sorted(((key[:2], group) for key, group in groups.items()), key=lambda block: -RANK[block[0][0]])


def _body(result: CellResult, verbose: bool) -> tuple[str, ...]:
    stages: dict[str, list[str]] = defaultdict(list)
    for finding in result.findings:
        if finding.message != result.cause:
            stages[finding.message].append(finding.stage)
    messages = [f"{', '.join(dict.fromkeys(names))}: {message}" for message, names in stages.items()]
    if not verbose and len(messages) > _FINDINGS_SHOWN:
        messages[_FINDINGS_SHOWN:] = [f"and {len(messages) - _FINDINGS_SHOWN:,} more; --verbose shows them"]
    return tuple(line for message in (*messages, result.cause) if message for line in indented(message))


def _titles(cells: Sequence[Cell]) -> str:
    if len(cells) <= 2:
        return ", ".join(cell.title for cell in cells)
    return f"{count(len(cells), 'cell')} of {_case_names(cells)}"


def _case_names(cells: Sequence[Cell]) -> str:
    names = list(dict.fromkeys(cell.case.name for cell in cells))
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN - 1 :] = [f"{len(names) - _NAMES_SHOWN + 1:,} more cases"]
    return in_words(names)


def _selecting(cells: Sequence[Cell]) -> str:
    """The arguments that select these cells, or a few more."""
    names = list(dict.fromkeys(cell.case.name for cell in cells))
    words = names if len(names) <= _NAMES_SHOWN else []
    if len(cells) == 1 and (toolkit := cells[0].toolkit):
        words += ["--toolkit", toolkit.name]
    return f" {shlex.join(words)}" if words else ""


def _next_commands(results: Sequence[CellResult], command: str) -> Iterator[str]:
    first, selected = results[0], _selecting([result.cell for result in results])
    if first.stored or first.claims_only or command == "pack":
        return
    if first.verdict is Verdict.FAILED:
        yield f"again: cuda-evidence verify{selected}"
    elif first.verdict is Verdict.INCOMPLETE:
        yield "more: cuda-evidence doctor"
    elif first.verdict is Verdict.NEW:
        yield f"record: cuda-evidence record{selected}    or keep this run: cuda-evidence accept{selected}"
    elif first.verdict not in _QUIET:
        keepable = not any(outcome.unsteady for outcome in first.stages.values())
        yield f"look: cuda-evidence diff{selected}" + (f"    keep: cuda-evidence accept{selected}" * keepable)


def _remarks(results: Results, verbose: bool) -> Iterator[str]:
    yield from _skips(results.cells)
    unchecked = [(result.cell, text) for result in results.cells for text in result.unchecked]
    if verbose:
        yield from (f"unchecked in {cell.title}: {text}" for cell, text in unchecked)
    elif unchecked:
        text = unchecked[0][1]
        yield (
            f"unchecked: {count(len(unchecked), 'item')} in {_case_names([cell for cell, _ in unchecked])}, "
            f"such as {shorten(text, 100)}; --verbose lists them"
        )
    if stale := [result.cell for result in results.cells if result.stale]:
        yield f"stale: {_titles(stale)}, recorded from other inputs; refresh with: cuda-evidence regenerate"
    yield from (f"note: {note}" for note in results.notes)


def _skips(cells: Sequence[CellResult]) -> Iterator[str]:
    skips: dict[str, tuple[set[Stage], dict[str, Cell]]] = defaultdict(lambda: (set(), {}))
    for result in cells:
        for stage, outcome in result.stages.items():
            if outcome.verdict is Verdict.SKIPPED and result.verdict is not Verdict.FAILED:
                stages, skipped = skips[outcome.reason]
                stages.add(stage)
                skipped[result.cell.key] = result.cell
    for reason, (stages, skipped) in skips.items():
        yield f"skipped {in_words([s for s in Stage if s in stages])} in {_titles(list(skipped.values()))}: {reason}"
