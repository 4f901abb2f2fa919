"""Judging runs against an author's own transcripts, which lack much that a recorded run has."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.judge.causes import differences_since
from harness.judge.judgement import CHANGE_FACTOR, Judgement
from harness.judge.output.fields import parse_line
from harness.judge.output.rows import collapse_spaces
from harness.judge.output.saved_output import is_ellipsis
from harness.judge.output.transcript import compare_transcripts
from harness.model.records import Run
from harness.model.settings import Case
from harness.model.verdicts import Verdict
from harness.text import count, lazy_regex

_MOST_SHOWN = 5
_PLACEHOLDER = lazy_regex(r"(?<![\w.])(?:\.\.\.|…)(?!\.)")


def compare_with_imported(judgement: Judgement, case: Case, imported: Run, run: Run) -> None:
    today = run.samples[0]
    kept, errors, left_out = [], [], 0
    for sample in imported.samples:
        printed, complained = _separated(sample.stdout, today.stdout, today.stderr)
        completed, blanks = _without_placeholders(printed, today.stdout)
        filled, gaps = _filled(completed, today.stdout)
        kept.append(_padded(filled, today.stdout))
        errors.append(_padded([*complained, *sample.stderr], today.stderr))
        left_out = max(left_out, blanks + gaps)
    if left_out:
        judgement.unchecked.append(f"what the imported transcript leaves out of {count(left_out, 'line')}")
    streams = [("", kept, [sample.stdout for sample in run.samples])]
    if all(any(map(str.strip, lines)) for lines in errors):
        streams.append(("stderr: ", errors, [sample.stderr for sample in run.samples]))
    elif any(sample.stderr for sample in run.samples):
        judgement.unchecked.append("stderr: the imported transcript has none of it")
    judgement.unchecked += [f"{name}: an imported transcript holds no files" for name in case.outputs]
    for prefix, before, now in streams:
        comparison = compare_transcripts(before, now, case.compare, imported=True)
        judgement.add_comparison(comparison, prefix)
        _add_undecided(judgement, [prefix + line for line in comparison.undecided], imported, run)
    # Nobody saw the transcript's results hold steady, so it must not keep `record` from replacing it.
    judgement.unsteady = False
    _weigh_times(judgement, case)


def _add_undecided(judgement: Judgement, lines: Sequence[str], imported: Run, run: Run) -> None:
    """A result that varies is a race or is random by design. After an edit, it is taken for the edit's doing."""
    if not lines:
        return
    verdict = Verdict.CHANGED if differences_since(imported, run.inputs) else Verdict.NEW
    judgement.facts_differ = True
    for line in lines[:_MOST_SHOWN]:
        judgement.add(verdict, f"{line} varies from run to run, and the transcript cannot show whether it always did")
    if more := len(lines[_MOST_SHOWN:]):
        judgement.add(None, f"and {count(more, 'more line')}")
    judgement.add(None, "this may be a race; if it is harmless, replace the transcript with: cuda-evidence record")


def _weigh_times(judgement: Judgement, case: Case) -> None:
    """The author's times are of another machine and other flags, so they can show a drift and never a change."""
    for move in judgement.moves:
        if move.timed and move.confirmed and (move.factor > CHANGE_FACTOR or case.compare.band is not None):
            judgement.add(Verdict.DRIFT, move.message, amounts=move.amounts)
        elif move.timed:
            judgement.unchecked.append(f"{move.message}; an imported time is too rough to judge that")
    judgement.moves = [move for move in judgement.moves if not move.timed]


def _separated(lines: Sequence[str], stdout: Sequence[str], stderr: Sequence[str]) -> tuple[list[str], list[str]]:
    """A terminal mixes the two streams. Lines that read like today's standard error are taken for that."""
    if not stderr:
        return list(lines), []
    only_errors = set(map(_shape, stderr)) - set(map(_shape, stdout)) - {""}
    printed: list[str] = []
    complained: list[str] = []
    for line in lines:
        (complained if _shape(line) in only_errors else printed).append(line)
    return printed, complained


def _padded(lines: Sequence[str], today: Sequence[str]) -> list[str]:
    """With today's blank lines at both ends, since nobody keeps those."""
    ours, theirs = _extent(lines), _extent(today)
    return [*today[: theirs.start], *lines[ours], *today[theirs.stop :]]


def _extent(lines: Sequence[str]) -> slice:
    filled = [index for index, line in enumerate(lines) if collapse_spaces(line)]
    return slice(filled[0], filled[-1] + 1) if filled else slice(0, 0)


def _without_placeholders(lines: Sequence[str], today: Sequence[str]) -> tuple[list[str], int]:
    """With today's line for each one such as `time: ... ms` that it fits, and how many those are."""
    completed, remaining = list(lines), (line for line in today if not _PLACEHOLDER.search(line))
    own_dots = {_shape(line) for line in today if _PLACEHOLDER.search(line)}
    for index, line in enumerate(lines):
        if _PLACEHOLDER.search(line) and not is_ellipsis(line) and _shape(line) not in own_dots:
            pattern = "?*".join(map(glob.escape, _PLACEHOLDER.split(collapse_spaces(line))))
            completed[index] = next((each for each in remaining if fnmatchcase(collapse_spaces(each), pattern)), line)
    return completed, sum(old is not new for old, new in zip(lines, completed, strict=True))


def _filled(lines: Sequence[str], today: Sequence[str]) -> tuple[Sequence[str], int]:
    """With today's lines where the author wrote `...`, and how many those are."""
    lines, today = lines[_extent(lines)], today[_extent(today)]
    cuts = [index for index, line in enumerate(lines) if is_ellipsis(line)]
    room = len(today) - (len(lines) - len(cuts))
    if not cuts or room < 0 or any(map(is_ellipsis, today)):
        return lines, 0
    filled, spare = list(lines[: cuts[0]]), room
    for start, end in zip(cuts, [*cuts[1:], len(lines)], strict=True):
        piece, at = lines[start + 1 : end], len(filled)
        gap = spare if end == len(lines) else best_place(piece, today[at : at + spare + len(piece)])
        filled += [*today[at : at + gap], *piece]
        spare -= gap
    return filled, room


def best_place(piece: Sequence[str], lines: Sequence[str]) -> int:
    """Where among the lines a piece of them begins, though its numbers may differ."""
    wanted, there = ([parse_line(line) for line in each] for each in (piece, lines))

    def likeness(start: int) -> int:
        pairs = zip(wanted, there[start : start + len(wanted)], strict=False)
        return sum(
            (a.shape == b.shape) * (2 + (a.counts[:1] == b.counts[:1]) + (a.counts == b.counts)) for a, b in pairs
        )

    return max(range(len(lines) - len(piece) + 1), key=likeness, default=0)


def _shape(line: str) -> str:
    return parse_line(line).shape
