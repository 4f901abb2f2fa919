"""Finds the lines whose order or presence varies between runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from harness.judge.output.alignment import paired
from harness.judge.output.fields import ParsedLine
from harness.judge.output.regions import Words, words_in
from harness.judge.output.rows import Row, extents
from harness.model.settings import CompareSettings
from harness.text import lazy_regex

# Device printf has no order, even where every recorded run happened to agree.
_NAMES_A_WORKER = lazy_regex(
    r"(?i)(?<!per )(?<![a-z])(?:thread|thrd|block|blk|warp|lane|tid|bid|gid|cta|cluster|rank|callback"
    r"|stream|worker|idx|global[ _]?id)"
    r"(?:[ _]?(?:idx|id|index|no\.?|number))?(?:\.[xyz])?[\s:=#(\[{]{0,6}\d|^\s*\[\d+, *\d+\]:"
)
_NAMES_A_THREAD = lazy_regex(r"(?i)thread|block|blk|warp|lane|tid|stream|worker|callback")
_NAMES_A_SCORE = lazy_regex(r"(?i)score|prob|\bdist|similar|logit|confidence|\btop\b")
_MANY_FORMS = 4
_DIGITS = lazy_regex(r"\d+")

Runs = Sequence[Sequence[Row]]
Item = TypeVar("Item", bound=Hashable)


class Layout:
    """Orders a run's rows and sets aside those that only some runs print, so that runs match row for row."""

    def __init__(self, runs: Runs, settings: CompareSettings) -> None:
        self._settings = settings
        self._without_digits = cache(partial(_DIGITS.sub, ""))
        self.irregular: set[str] = set()
        self._free: set[Words | None] = set()
        self._seen: set[str] = set()
        self._loose = self._worker_families(runs[0])
        if any(run != runs[0] for run in runs):
            self._loose |= self._permuted_families(runs) | self._displaced_families(runs)
            self._learn_irregular(runs)

    def family(self, row: Row) -> str:
        """Its shape without the digits in its words, so that `t3: done` and `t12: done` are of one family."""
        return self._without_digits(row.line.shape)

    def arrange(self, rows: Sequence[Row]) -> list[Row]:
        regular = [row for row in rows if not self._is_irregular(row.line.shape)]
        if not (self._loose or self._settings.unordered):
            return regular
        arranged: list[Row] = []
        for unordered, stretch in groupby(regular, self.is_unordered):
            found = list(stretch)
            arranged += sorted(found, key=lambda row: _content(row.line)) if unordered else found
        return arranged

    def _is_irregular(self, shape: str) -> bool:
        """Whether only some runs print this shape. A new shape counts if its words were recorded in many shapes."""
        return shape in self.irregular or bool(self._free and shape not in self._seen and words_in(shape) in self._free)

    def is_unordered(self, row: Row) -> bool:
        unordered, facts = self._settings.unordered, self._settings.facts
        if unordered and extents(unordered, row.line.text):
            return True
        return self.family(row) in self._loose and not (facts and extents(facts, row.line.text))

    def _worker_families(self, rows: Sequence[Row]) -> set[str]:
        members = defaultdict(list)
        for row in rows:
            members[self.family(row)].append(row.line)
        return {
            family
            for family, lines in members.items()
            if len(lines) > 1 and _NAMES_A_WORKER.search(lines[-1].text) and not _is_ranked(lines)
        }

    def _permuted_families(self, runs: Runs) -> set[str]:
        """The families whose lines are the same in every run, in another order."""
        members: defaultdict[str, list[list[ParsedLine]]] = defaultdict(lambda: [[] for _ in runs])
        for index, run in enumerate(runs):
            for row in run:
                members[self.family(row)][index].append(row.line)
        return {
            family
            for family, lines in members.items()
            if len(lines[0]) > 1
            and family not in self._loose
            and (_is_permuted(lines, attrgetter("identity")) or _is_permuted(lines, _content))
        }

    def _displaced_families(self, runs: Runs) -> set[str]:
        """The families in a stretch whose lines are the same in two runs, in another order."""
        # Where every line kept its numbers and took other words, nothing changed places.
        in_place = all([row.line.counts for row in run] == [row.line.counts for row in runs[0]] for run in runs)
        if in_place and _uneven([[row.line.identity for row in run] for run in runs]):
            return set()
        sequences = [[self.family(row) for row in run] for run in runs]
        uneven = _uneven(sequences)
        first, *others = ([family for family in sequence if family not in uneven] for sequence in sequences)
        displaced = set()
        for other in others:
            owed: dict[str, int] = {}
            for ours, theirs in zip(first, other, strict=True):
                if ours != theirs or owed:
                    displaced |= {ours, theirs}
                    for family, change in ((ours, 1), (theirs, -1)):
                        if balance := owed.pop(family, 0) + change:
                            owed[family] = balance
        return displaced

    def _learn_irregular(self, runs: Runs) -> None:
        """Finds the lines that only some runs print. A line that replaces another just has words that vary."""
        uneven = _uneven([[row.line.shape for row in run] for run in runs])
        if not uneven:
            return
        first, *others = ([row.line.shape for row in self.arrange(run)] for run in runs)
        for other in others:
            for _, stretch in groupby(paired(first, other, str), lambda pair: pair[0] == pair[1]):
                if None in (shapes := {shape for pair in stretch for shape in pair}):
                    self.irregular |= uneven.intersection(shapes)
        if len({len(self.arrange(run)) for run in runs}) > 1:
            self.irregular = uneven
        self._seen = {row.line.shape for run in runs for row in run}
        self._free = {words for words, forms in Counter(map(words_in, self.irregular)).items() if forms >= _MANY_FORMS}


def _is_ranked(lines: Sequence[ParsedLine]) -> bool:
    """Whether lines such as `idx 7 score 0.9` are a sorted list of results, whose order is a result too."""
    if _NAMES_A_THREAD.search(lines[0].text) or any(len(line.fields) < 2 for line in lines):
        return False
    first, last = ([line.fields[at].value for line in lines] for at in (0, -1))
    is_sorted = last in (sorted(last), sorted(last, reverse=True)) and len(set(last)) > 1
    return is_sorted and (first != sorted(first) or bool(_NAMES_A_SCORE.search(lines[0].text)))


def _content(line: ParsedLine) -> tuple[str, tuple[float, ...], tuple[str, ...]]:
    """All of a line but its timings and addresses."""
    others = (field.text for field in line.fields if not (field.unit or field.incidental))
    return line.shape, line.counts, tuple(others) if len(line.counts) < len(line.fields) else ()


def _is_permuted(runs: Sequence[Sequence[ParsedLine]], key: Callable[[ParsedLine], Hashable]) -> bool:
    if all(run == runs[0] for run in runs):
        return False
    first, *others = ([key(line) for line in run] for run in runs)
    return any(other != first for other in others) and not _uneven([first, *others])


def _uneven(sequences: Sequence[Sequence[Item]]) -> set[Item]:
    """The items that the sequences do not all hold equally often."""
    first, *others = (Counter(sequence).items() for sequence in sequences)
    return {item for other in others for item, _ in first ^ other}
