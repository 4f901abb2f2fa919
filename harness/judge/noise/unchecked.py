"""What cannot be held to anything, in words that stay the same from one recording to the next."""

from collections.abc import Iterator, Sequence

from harness.judge.noise.model import Model
from harness.judge.noise.series import Kind, Series
from harness.judge.noise.slots import Slot
from harness.judge.noise.wording import masked, quote
from harness.readers.transcript import FIELD_MARK
from harness.text import count

_MOST_ENTRIES = 100
_ARTICLES = {"address": "an address", "date": "a date or time of day", "identifier": "an identifier"}


def unchecked(model: Model) -> list[str]:
    """Lines that read alike are listed once, under the first one's number."""
    numbers: dict[str, list[int]] = {}
    for number, entry in _entries(model):
        numbers.setdefault(entry, []).append(number)
    listed = [
        f"line {first}{f' and {len(more):,} more' if more else ''}: {entry}"
        for entry, (first, *more) in numbers.items()
    ]
    irregular = sorted(shape for shape in model.layout.irregular if shape)
    listed += [f"{quote(_spelled(shape.split(' ')))} is not printed equally often in every run" for shape in irregular]
    if len(listed) > _MOST_ENTRIES:
        listed[_MOST_ENTRIES:] = [f"and {count(len(listed) - _MOST_ENTRIES, 'more line')}"]
    return listed


def _entries(model: Model) -> Iterator[tuple[int, str]]:
    for position, slot in enumerate(model.slots):
        if slot.words_vary:
            yield slot.row.number, f"{quote(_spelled([*slot.head, '…', *slot.tail]))} has words that vary"
        elif not slot.steady or any(field.incidental for field in slot.row.line.fields):
            found = model.series(position)
            if reason := _reason(found):
                yield slot.row.number, f"{quote(_without_noise(slot, found))} {reason}"


def _reason(found: Sequence[Series]) -> str:
    if any(series.kind is Kind.RANDOM for series in found):
        return "has a result that varies from run to run"
    incidental = sorted(
        {field.incidental for series in found if series.kind is Kind.INCIDENTAL for field in series.fields}
    )
    return f"has {' and '.join(_ARTICLES[name] for name in incidental if name)}" if incidental else ""


def _without_noise(slot: Slot, found: Sequence[Series]) -> str:
    return masked(slot.row.line, (series.fields[0] for series in found if series.kind is not Kind.FACT))


def _spelled(words: Sequence[str]) -> str:
    return " ".join("#" if word.startswith(FIELD_MARK) else word for word in words)
