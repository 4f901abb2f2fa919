"""Judging an output file whose lines are not kept: by its hash or, where that varied, by its steady parts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from harness.judge.judgement import Comparison
from harness.judge.output.transcript import compare_transcripts
from harness.model.records import Outline, OutputFile
from harness.model.settings import CompareSettings
from harness.readers.outline import END_LINES

# A size that varies may halve or double.
_SIZE_FACTOR = 2
_PARTS_NAMED = 3


def compare_files(
    name: str, before: Sequence[OutputFile | None], now: Sequence[OutputFile | None], settings: CompareSettings
) -> Comparison:
    comparison, old, new = Comparison(), [file for file in before if file], [file for file in now if file]
    recorded, observed = ({file.sha256 for file in files} for files in (old, new))
    if len(old) < len(before) or len(new) < len(now):
        comparison.add(f"{name} is {'a new' if len(old) < len(before) else 'no longer an'} output")
    elif len(recorded) > 1:
        comparison.add(*(f"{name}: {change}" for change in _steady_parts(old, new, settings)))
        comparison.unchecked.append(f"{name}: its bytes differ from run to run")
    elif len(observed) > 1:
        comparison.add(f"{name}: its bytes differ from run to run, and did not before")
        comparison.unsteady = True
    elif observed != recorded:
        comparison.add(f"{name}: its bytes differ from the baseline's")
    return comparison


def _steady_parts(old: Sequence[OutputFile], new: Sequence[OutputFile], settings: CompareSettings) -> list[str]:
    least, most = min(file.size for file in old), max(file.size for file in old)
    if odd := next((file for file in new if not least / _SIZE_FACTOR <= file.size <= most * _SIZE_FACTOR), None):
        return [f"its size was {old[0].size:,} bytes, and is {odd.size:,}"]
    before, now = ([file.outline for file in files if file.outline] for files in (old, new))
    # Evidence from before outlines were kept has only sizes, and so has a file that shrank enough to be kept whole.
    if len(before) < len(old) or len(now) < len(new) or len({each.lines is None for each in before}) > 1:
        return []
    if before[0].lines is None:
        if least == most and (odd := next((file for file in new if file.size != least), None)):
            return [f"its size was {least:,} bytes, and is {odd.size:,}"]
        return _differing(before, now, "parts", lambda at: f"bytes {_span(before[0], at, 0)} differ")
    return list(_text_changes(before, now, settings))


def _text_changes(before: Sequence[Outline], now: Sequence[Outline], settings: CompareSettings) -> Iterator[str]:
    first = before[0]
    if any(each.lines is None for each in now):
        yield "it is no longer text"
        return
    if len({each.lines for each in before}) == 1 and (odd := [each.lines for each in now if each.lines != first.lines]):
        yield f"it had {first.lines:,} lines, and has {odd[0]:,}"
        return
    ends = compare_transcripts([each.ends for each in before], [each.ends for each in now], settings)
    yield from (f"of its first and last {END_LINES} lines, {change}" for change in ends.changes)
    yield from (
        _differing(before, now, "parts", lambda at: f"lines {_span(first, at, END_LINES + 1)} differ")
        or _differing(before, now, "words", lambda at: f"the words in lines {_span(first, at, END_LINES + 1)} differ")
        or _differing(before, now, "columns", lambda at: f"the numbers in column {at + 1} differ")
    )


def _differing(before: Sequence[Outline], now: Sequence[Outline], kind: str, say: Callable[[int], str]) -> list[str]:
    """Messages for the first few hashes that were equal in every recorded run, and are not now."""
    if kind != "columns" and len({each.step for each in (*before, *now)}) > 1:
        return []
    hashes = enumerate(zip_longest(*(getattr(each, kind).split() for each in (*before, *now))))
    found = [at for at, row in hashes if row[0] and len(set(row[: len(before)])) == 1 and len(set(row)) > 1]
    return list(map(say, found[:_PARTS_NAMED]))


def _span(outline: Outline, part: int, first: int) -> str:
    start = first + part * outline.step
    return f"{start:,}–{start + outline.step - 1:,}"
