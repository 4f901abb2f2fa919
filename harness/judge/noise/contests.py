"""Lines whose words are chosen by timing, such as `Fastest: tiled`. Another winner is a move, not a wrong result."""

from collections.abc import Sequence
from functools import cached_property

from harness.judge.bands import CONFIRMING_RUNS
from harness.judge.judgement import Move
from harness.judge.noise.model import Model
from harness.judge.noise.rows import extents
from harness.judge.noise.series import Kind
from harness.judge.noise.slots import Slot
from harness.judge.noise.wording import contrast, masked
from harness.readers.transcript import ParsedLine
from harness.text import lazy_regex

_ANNOUNCES_A_WINNER = lazy_regex(
    r"(?i)\b(?:faster|slower|fastest|slowest|winner|(?:best|optimal|optimum)(?: \w+)?[ _]"
    r"(?:block|config|kernel|method|tile|strategy|variant|version|implementation|algorithm|thread|stream|chunk|perf))"
)
_WORD = lazy_regex(r"[^\W_]+")


class Contests:
    def __init__(self, model: Model) -> None:
        self._model = model

    def explains(self, slot: Slot, lines: Sequence[ParsedLine]) -> bool:
        """Some of these lines name another of the things that were timed, and none differs in any other way."""
        text = slot.row.line.text
        if slot.words_vary or not _ANNOUNCES_A_WINNER.search(text) or extents(self._model.settings.facts, text):
            return False
        recorded = _words(slot.row.line)
        rivals = [words for words in map(_words, lines) if words != recorded]
        return (
            bool(rivals)
            and self._model.timed
            and all(set(words) ^ set(recorded) <= self._contenders for words in rivals)
            and all(slot.accepts(line) for line in lines if _words(line) == recorded)
        )

    @staticmethod
    def move(slot: Slot, lines: Sequence[ParsedLine]) -> Move | None:
        rivals = [line for line in lines if _words(line) != _words(slot.row.line)]
        if len(rivals) * 2 <= len(lines):
            return None
        message = f"line {slot.row.number}: {contrast(slot.row.line.text, rivals[0].text)} (chosen by timing)"
        return Move(message=message, factor=1.0, confirmed=len(rivals) >= CONFIRMING_RUNS)

    @cached_property
    def _contenders(self) -> set[str]:
        words = {"faster", "slower"}
        for position, slot in enumerate(self._model.slots):
            if any(series.kind is Kind.MEASUREMENT for series in self._model.series(position)):
                words.update(_words(slot.row.line))
        return words


def _words(line: ParsedLine) -> list[str]:
    """With the plain whole numbers, which may name a block size."""
    hidden = [field._replace(text=line.text[field.start : field.end]) for field in line.fields if not field.plain]
    return _WORD.findall(masked(line, hidden).lower())
