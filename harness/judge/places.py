"""The line of source that a finding about a kernel's instructions belongs to."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.model.numbers import Site, SourceLine
from harness.model.records import Place
from harness.model.results import Finding
from harness.readers.sass import PlacedInstruction
from harness.readers.work import classify
from harness.text import shorten

_LINES_AROUND, _INSTRUCTIONS_SHOWN = 2, 12


def with_place(finding: Finding, code: Sequence[PlacedInstruction], lines_of: Callable[[str], list[str]]) -> Finding:
    """`code` is its kernel's, with only the user's own places. `lines_of` gives a file's text."""
    difference, placed = finding.difference, [each for each in code if each.places]
    if not (difference and (site := difference.site) and placed):
        return finding
    counts = Counter(each.places[0] for each in placed if _is_meant(each, site))
    # Other lines may always have had such instructions. The likeliest has about as many as are new.
    nearest = (place for place, _ in sorted(counts.items(), key=lambda each: abs(each[1] - (site.count or len(code)))))
    place = next(nearest, placed[0].places[-1])
    number, text, source = place.line or 1, lines_of(place.file), []
    for line in range(max(number - _LINES_AROUND, 1), min(number + _LINES_AROUND, len(text)) + 1):
        own = [each for each in placed if each.places[0] == Place(place.file, line)]
        shown = sorted(sorted(own, key=lambda each: not _is_meant(each, site))[:_INSTRUCTIONS_SHOWN])
        rest = [f"... {len(own) - len(shown):,} more"] * (len(own) > len(shown))
        source.append(SourceLine(line, shorten(text[line - 1], 200), (*(each.text for each in shown), *rest)))
    difference = replace(difference.prefixed(f"{place.file}:{number}: "), place=place, site=None, source=tuple(source))
    message = finding.message.replace(str(finding.difference), str(difference), 1)
    return replace(finding, message=message, file=place.file, line=number, difference=difference)


def _is_meant(instruction: PlacedInstruction, site: Site) -> bool:
    kind, label = classify(instruction.text) or ("", "")
    return instruction.offset == site.offset or (kind in site.kinds and label in site.labels)
