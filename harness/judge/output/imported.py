"""Making an author's own transcripts comparable: they mix the two streams, and leave lines out."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.judge.output.fields import parse_line
from harness.judge.output.formats.detect import Samples
from harness.judge.output.rows import collapse_spaces
from harness.judge.output.saved_output import is_ellipsis
from harness.model.records import Sample
from harness.text import lazy_regex

_PLACEHOLDER = lazy_regex(r"(?<![\w.])(?:\.\.\.|…)(?!\.)")


def completed_transcripts(imported: Sequence[Sample], today: Sample) -> tuple[Samples, Samples, int]:
    """Their standard output and error, with today's lines where they leave some out, and how many those are."""
    kept, errors, left_out = [], [], 0
    for sample in imported:
        printed, complained = _separated(sample.stdout, today.stdout, today.stderr)
        completed, blanks = _without_placeholders(printed, today.stdout)
        filled, gaps = _filled(completed, today.stdout)
        kept.append(_padded(filled, today.stdout))
        errors.append(_padded([*complained, *sample.stderr], today.stderr))
        left_out = max(left_out, blanks + gaps)
    return kept, errors, left_out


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
