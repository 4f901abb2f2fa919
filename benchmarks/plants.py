"""Plant known changes in real transcripts. What counts as a fact or a steady timing owes nothing to the judge."""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

Transcript = list[str]
Edit = Callable[[Transcript], Transcript]

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
SLOWDOWN = 1.5
# A timing is steady where its slowest run, on either machine, is within this factor of its fastest.
STEADY = 1.1

_WORD = re.compile(r"[A-Za-z]{4,}")
_TIME_UNIT = re.compile(r" ?\(?(?:[mun]?s|m?sec|seconds)\b")
_RATE_UNIT = re.compile(r" ?(?:\w+/s|[GT]FLOPS?)\b")
_SPEED_UNIT = re.compile(rf"{_TIME_UNIT.pattern}|{_RATE_UNIT.pattern}|x\b| ?±")


class Place(NamedTuple):
    """The nth number of a line."""

    line: int
    nth: int


def _found(transcript: Transcript, place: Place) -> re.Match[str]:
    return list(NUMBER.finditer(transcript[place.line]))[place.nth]


def _rewrite(transcript: Transcript, place: Place, change: Callable[[str], str]) -> Transcript:
    match = _found(transcript, place)
    line = match.string[: match.start()] + change(match[0]) + match.string[match.end() :]
    return [*transcript[: place.line], line, *transcript[place.line + 1 :]]


def _times(factor: float) -> Callable[[str], str]:
    def scaled(text: str) -> str:
        return f"{float(text) * factor:.{len(text.partition('e')[0].partition('.')[2])}{'e' if 'e' in text else 'f'}}"

    return scaled


class Planter:
    """Finds what can be changed from all the runs of one program, on both machines."""

    def __init__(self, runs: Sequence[Transcript], chance: random.Random) -> None:
        self._chance = chance
        self._first = runs[0]
        self._lines: list[int] = []
        self._facts: list[Place] = []
        self._timings: list[Place] = []
        for index, versions in enumerate(zip(*runs, strict=False)):
            if versions[0].strip() and len({" ".join(NUMBER.sub(" # ", line).split()) for line in versions}) == 1:
                self._lines.append(index)
                self._sort_numbers(index, versions)

    def _sort_numbers(self, index: int, versions: Sequence[str]) -> None:
        for nth, matches in enumerate(zip(*map(NUMBER.finditer, versions), strict=True)):
            first = matches[0]
            values = [float(match[0]) for match in matches]
            if _TIME_UNIT.match(first.string, first.end()) and "±" not in first.string[: first.start()]:
                # One printed digit cannot show a slowdown by half.
                if len(first[0].replace(".", "").lstrip("0")) > 1 and 0 < max(values) <= min(values) * STEADY:
                    self._timings.append(Place(index, nth))
            elif len(set(values)) == 1 and (len(set(versions)) == 1 or not self._is_speed(first)):
                self._facts.append(Place(index, nth))

    @staticmethod
    def _is_speed(match: re.Match[str]) -> bool:
        return bool(_SPEED_UNIT.match(match.string, match.end())) or match.string[: match.start()].endswith("min: ")

    def digit(self) -> Edit | None:
        if not self._facts:
            return None
        place = self._chance.choice(self._facts)
        text = _found(self._first, place)[0]
        at = self._chance.choice([index for index, character in enumerate(text) if character.isdigit()])
        new = text[:at] + str((int(text[at]) + self._chance.randint(1, 9)) % 10) + text[at + 1 :]
        return lambda transcript: _rewrite(transcript, place, lambda _: new)

    def word(self) -> Edit | None:
        words = [(index, word) for index in self._lines for word in _WORD.findall(self._first[index])]
        if not words:
            return None
        index, word = self._chance.choice(words)
        return lambda lines: [*lines[:index], lines[index].replace(word, "other" + word, 1), *lines[index + 1 :]]

    def dropped_line(self) -> Edit | None:
        if not self._lines:
            return None
        index = self._chance.choice(self._lines)
        return lambda lines: [*lines[:index], *lines[index + 1 :]]

    def repeated_line(self) -> Edit | None:
        if not self._lines:
            return None
        index = self._chance.choice(self._lines)
        return lambda lines: [*lines[: index + 1], *lines[index:]]

    def lost_value(self) -> Edit | None:
        places = [place for place in self._facts + self._timings if float(_found(self._first, place)[0])]
        if not places:
            return None
        place = self._chance.choice(places)
        change = self._chance.choice([lambda _: "nan", lambda _: "inf", _times(0)])
        return lambda transcript: _rewrite(transcript, place, change)

    def slowdown(self) -> Edit | None:
        """One timing alone: rates derived from it would only give a second chance to notice."""
        if not self._timings:
            return None
        place = self._chance.choice(self._timings)
        return lambda transcript: _rewrite(transcript, place, _times(SLOWDOWN))
