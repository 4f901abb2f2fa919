"""The line of source that a difference in a kernel's instructions belongs to."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.model.numbers import Difference, Site, SourceLine
from harness.model.records import Place
from harness.readers.sass import PlacedInstruction
from harness.readers.work import classify
from harness.text import shorten

_LINES_AROUND, _INSTRUCTIONS_SHOWN = 2, 8


def with_place(
    difference: Difference, code: Sequence[PlacedInstruction], text_of: Callable[[str, int], str | None]
) -> Difference:
    """`code` is its kernel's, with only the user's own places."""
    site, placed = difference.site, [each for each in code if each.places and each.text != "NOP"]
    if not (site and placed):
        return difference
    counts = Counter(each.places[0] for each in placed if _is_meant(each, site))
    # Other lines may always have had such instructions. The likeliest has about as many as are new.
    place = min(counts, key=lambda each: abs(counts[each] - (site.count or len(code))), default=placed[0].places[-1])
    number, source = place.line or 1, []
    for line in range(number - _LINES_AROUND, number + _LINES_AROUND + 1):
        if (text := text_of(place.file, line)) is not None:
            own = [each for each in placed if each.places[0] == Place(place.file, line)]
            middle = next((index for index, each in enumerate(own) if _is_meant(each, site)), 0)
            shown = own[max(middle - 3, 0) :][: _INSTRUCTIONS_SHOWN if line == number else 2]
            rest = [f"... {len(own) - len(shown):,} more"] * (len(own) > len(shown))
            source.append(SourceLine(line, shorten(text, 200), (*(each.text for each in shown), *rest)))
    return replace(difference.prefixed(f"{place.file}:{number}: "), place=place, site=None, source=tuple(source))


def _is_meant(instruction: PlacedInstruction, site: Site) -> bool:
    kind, label = classify(instruction.text) or ("", "")
    return instruction.offset == site.offset or (kind in site.kinds and label in site.labels)
