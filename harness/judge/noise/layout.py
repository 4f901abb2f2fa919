"""Finds the lines whose order or presence varies between runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from harness.judge.noise.alignment import gaps, matches
from harness.judge.noise.rows import Row, extents
from harness.model.settings import CompareSettings
from harness.readers.transcript import ParsedLine
from harness.text import lazy_regex

# Device printf has no order, even where every recorded run happened to agree.
_NAMES_A_WORKER = lazy_regex(
    r"(?i)(?<!per )(?<![a-z])(?:thread|block|blk|warp|lane|tid|bid|gid|cta|cluster|rank|callback"
    r"|stream|worker|idx|global[ _]?id)"
    r"(?:[ _]?(?:idx|id|index))?(?:\.[xyz])?[\s:=#(\[{]{0,6}\d|^\s*\[\d+, *\d+\]:"
)
_DIGITS = lazy_regex(r"\d+")

Runs = Sequence[Sequence[Row]]
Item = TypeVar("Item", bound=Hashable)


class Layout:
    """Puts any run's rows in one order and sets aside those that come and go, so that runs match row for row."""

    def __init__(self, runs: Runs, settings: CompareSettings) -> None:
        self._settings = settings
        self._families = _Families()
        self.irregular: set[str] = set()
        self._loose = self._worker_families(runs[0])
        if any(run != runs[0] for run in runs):
            self._loose |= self._permuted_families(runs) | self._displaced_families(runs)
            self._learn_irregular(runs)

    def family(self, row: Row) -> str:
        return self._families[row.line.shape]

    def arrange(self, rows: Sequence[Row]) -> list[Row]:
        regular = [row for row in rows if row.line.shape not in self.irregular]
        if not (self._loose or self._settings.unordered):
            return regular
        arranged: list[Row] = []
        for unordered, stretch in groupby(regular, self.is_unordered):
            found = list(stretch)
            arranged += sorted(found, key=lambda row: _content(row.line)) if unordered else found
        return arranged

    def is_unordered(self, row: Row) -> bool:
        unordered, facts = self._settings.unordered, self._settings.facts
        if unordered and extents(unordered, row.line.text):
            return True
        return self.family(row) in self._loose and not (facts and extents(facts, row.line.text))

    def _worker_families(self, rows: Sequence[Row]) -> set[str]:
        counts = Counter(map(self.family, rows))
        examples = {self.family(row): row.line.text for row in rows}
        return {family for family, text in examples.items() if counts[family] > 1 and _NAMES_A_WORKER.search(text)}

    def _permuted_families(self, runs: Runs) -> set[str]:
        """Those whose lines are the same in every run, in another order."""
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
        """Those that stand in a stretch whose lines are the same in two runs, in another order."""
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
        """A line that takes another's place only has words that vary; one that has no place comes and goes."""
        uneven = _uneven([[row.line.shape for row in run] for run in runs])
        if not uneven:
            return
        first, *others = ([row.line.shape for row in self.arrange(run)] for run in runs)
        for other in others:
            for ours, theirs in gaps(matches(first, other), len(first), len(other)):
                if len(ours) != len(theirs):
                    self.irregular |= uneven & {*first[ours.start : ours.stop], *other[theirs.start : theirs.stop]}
        if len({len(self.arrange(run)) for run in runs}) > 1:
            self.irregular = uneven


class _Families(dict[str, str]):
    """Shapes less the digits in their words, so that `t3: done` and `t12: done` are of one family."""

    def __missing__(self, shape: str) -> str:
        self[shape] = _DIGITS.sub("", shape)
        return self[shape]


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
