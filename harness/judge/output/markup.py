"""A program's output against its baseline, with facts and measurements told apart."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from harness.judge.output.alignment import paired
from harness.judge.output.description import Line, spans_of
from harness.judge.output.fields import Field, ParsedLine, parse_line
from harness.judge.output.formats.detect import Samples
from harness.judge.output.rows import LONG, Row
from harness.judge.output.streams import baseline_streams, streams_of
from harness.judge.output.transcript import compare_transcripts, describe
from harness.model.explanation import DiffRow, MarkedTranscript, Piece
from harness.model.numbers import NumberPair
from harness.model.records import Run
from harness.model.settings import CompareSettings
from harness.text import count, shorten

_ROWS_SHOWN = 200
_CONTEXT = 3
_WIDEST = 1000
# Punctuation beside a measurement is no word.
_WORD = re.compile(r"(?<!\S)(?=\S*?[^\W_])\S+")


class Template:
    """A recorded line, and how each of its fields is held."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.parsed = parse_line(line.text)
        ends = list(accumulate(len(span.text) for span in line.spans))
        self.kinds = [
            next((span.kind for span, end in zip(line.spans, ends, strict=True) if field.start < end), "fact")
            for field in self.parsed.fields
        ]

    def fits(self, other: ParsedLine) -> bool:
        """Whether the other line has the same facts."""
        if other.shape == self.parsed.shape:
            fields = zip(self.kinds, self.parsed.fields, other.fields, strict=True)
            if all(kind != "fact" or old.spelling == new.spelling for kind, old, new in fields):
                return True
        return self._has_free_words() and self._has_facts_in_order(other.text)

    def _has_free_words(self) -> bool:
        fields = {self.parsed.text[field.start : field.end] for field in self.parsed.fields}
        return any(span.kind == "unchecked" and span.text not in fields for span in self.line.spans)

    def _has_facts_in_order(self, text: str) -> bool:
        words = iter(text.split())
        facts = (word for span in self.line.spans if span.kind == "fact" for word in span.text.split())
        return all(any(fact in word for word in words) for fact in facts)


def _aligned(templates: Sequence[Template], lines: Sequence[str]) -> list[tuple[Template | None, ParsedLine | None]]:
    """By their words and facts, in order. None marks a line that only the other side has."""
    loose: dict[str, set[int]] = defaultdict(set)
    for template in templates:
        loose[template.parsed.shape] |= {index for index, kind in enumerate(template.kinds) if kind != "fact"}

    def key(row: Row) -> Hashable:
        shape = row.line.shape
        return shape, *(field.spelling for index, field in enumerate(row.line.fields) if index not in loose[shape])

    recorded = [Row(at, template.parsed) for at, template in enumerate(templates)]
    pairs = paired(recorded, [Row(0, parse_line(line)) for line in lines], key)
    return [(templates[old.number] if old else None, new.line if new else None) for old, new in pairs]


def marked_transcripts(
    before: Run | None, now: Run, settings: CompareSettings, *, same_facts: bool
) -> list[MarkedTranscript]:
    """One for each stream or text file that holds anything. `same_facts` says that the verdict found none to differ."""
    old, found = baseline_streams(before, now)[0] if before else {}, []
    for stream, samples in streams_of(now.samples).items():
        if any(samples) or any(old.get(stream, ())):
            transcript = _transcript(stream.title, old.get(stream), samples, settings, same_facts)
            found.append(replace(transcript, rows=list(_folded(transcript.rows))))
    return found


def first_differing_run(old: Samples, new: Samples, settings: CompareSettings) -> int | None:
    """Of several runs, the one to show is the first in which a fact differs."""
    return next((n for n, sample in enumerate(new) if compare_transcripts(old, [sample], settings).changes), None)


def _transcript(
    name: str, old: Samples | None, new: Samples, settings: CompareSettings, same_facts: bool
) -> MarkedTranscript:
    if max(map(len, [*(old or ()), *new])) > LONG:
        rows = [DiffRow("same", [Piece(line, "fact")]) for line in new[0]]
        return MarkedTranscript(f"{name} (too long to compare line by line)", len(new), rows=rows)
    templates = [Template(line) for line in describe(old or new, settings)]
    if old is None:
        measurements = [pair for template in templates for pair in _measurements(template, []).values()]
        rows = [DiffRow("same", template.line.spans) for template in templates]
        return MarkedTranscript(name, len(new), rows=rows, measurements=measurements)
    number = None if same_facts else first_differing_run(old, new, settings)
    transcript = MarkedTranscript(name, len(new), (number or 0) + 1)
    runs = [_aligned(templates, sample) for sample in new]
    counterparts = list(map(dict, runs))
    for template, line in runs[number or 0]:
        by_field = _measurements(template, [run[template] for run in counterparts]) if template else {}
        transcript.measurements += by_field.values()
        moved = {index for index, pair in by_field.items() if pair.outside}
        transcript.rows += _rows(template, line, moved, facts_differ=number is not None)
    return transcript


def _measurements(template: Template, counterparts: Sequence[ParsedLine | None]) -> dict[int, NumberPair]:
    """By the field's position in its line."""
    lines = [line for line in counterparts if line and line.shape == template.parsed.shape]
    positions = (index for index, kind in enumerate(template.kinds) if kind == "measurement")
    return {
        index: NumberPair(number, [_in_unit_of(template.parsed.fields[index], line.fields[index]) for line in lines])
        for index, number in zip(positions, template.line.measurements, strict=False)
    }


def _in_unit_of(recorded: Field, observed: Field) -> float:
    return observed.value * (observed.unit.scale / recorded.unit.scale if observed.unit and recorded.unit else 1)


def _rows(template: Template | None, line: ParsedLine | None, moved: set[int], *, facts_differ: bool) -> list[DiffRow]:
    if line and (not facts_differ or (template and template.fits(line))):
        return [DiffRow("moved" if moved else "same", _pieces(line, template, moved))]
    if not facts_differ:
        return []
    old, new = template.parsed.text if template else None, line.text if line else None
    removed = [DiffRow("removed", _mark_differing_words(template.line.spans, new))] if template else []
    return removed + ([DiffRow("added", _mark_differing_words(_pieces(line, template, moved), old))] if line else [])


def _pieces(line: ParsedLine, template: Template | None, moved: set[int]) -> list[Piece]:
    if template is None or template.parsed.shape != line.shape:
        return [Piece(line.text, "unchecked" if template and template.fits(line) else "fact")]
    kinds = ("moved" if index in moved else kind for index, kind in enumerate(template.kinds))
    return spans_of(line.text, [(each.start, each.end, kind) for each, kind in zip(line.fields, kinds, strict=True)])


def _mark_differing_words(pieces: list[Piece], other: str | None) -> list[Piece]:
    """Mark the words that the other side's line lacks."""
    if other is None:
        return pieces
    words, marked = set(other.split()), []
    for text, kind in pieces:
        lacking = [(*word.span(), "differs") for word in _WORD.finditer(text) if word[0] not in words]
        marked += spans_of(text, lacking) if kind == "fact" else [Piece(text, kind)]
    return marked


def _folded(rows: Sequence[DiffRow]) -> Iterator[DiffRow]:
    """Of a long transcript, only the lines near a difference and the two ends are kept."""
    loud = [index for index, row in enumerate(rows) if row.kind != "same"]
    near = dict.fromkeys(index + step for index in loud[:_ROWS_SHOWN] for step in range(-_CONTEXT, _CONTEXT + 1))
    shown = set(list(near)[:_ROWS_SHOWN])
    end = _ROWS_SHOWN // (10 if loud and len(rows) > _ROWS_SHOWN else 2)
    hidden = 0
    for index, row in enumerate(rows):
        if index in shown or index < end or index >= len(rows) - end:
            if hidden:
                yield DiffRow("gap", [Piece(f"{count(hidden, 'line')} not shown", "fact")])
            hidden = 0
            yield DiffRow(row.kind, [Piece(shorten(text, _WIDEST), kind) for text, kind in row.pieces if text])
        else:
            hidden += 1
