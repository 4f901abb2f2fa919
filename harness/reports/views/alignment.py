"""Which line of a run stands for which line of its baseline, however the measurements moved."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, zip_longest

from harness.judge.noise.description import Line, SpanKind
from harness.readers.transcript import ParsedLine, parse_line


class Template:
    """A recorded line, and how each of its fields is held."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.parsed = parse_line("".join(span.text for span in line.spans))
        ends = list(accumulate(len(span.text) for span in line.spans))
        self.kinds: list[SpanKind] = [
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


def align(templates: Sequence[Template], lines: Sequence[ParsedLine]) -> Iterator[tuple[int | None, int | None]]:
    """Positions on the two sides, in order. None marks a line that only the other side has."""
    loose: dict[str, set[int]] = defaultdict(set)
    for template in templates:
        loose[template.parsed.shape] |= {index for index, kind in enumerate(template.kinds) if kind != "fact"}

    def key(line: ParsedLine) -> Hashable:
        return line.shape, *(
            field.spelling for index, field in enumerate(line.fields) if index not in loose[line.shape]
        )

    old, new = [key(template.parsed) for template in templates], [key(line) for line in lines]
    if old == new:
        yield from enumerate(range(len(new)))
        return
    for _, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        yield from zip_longest(range(start, end), range(first, last))
