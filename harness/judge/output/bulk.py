"""Chooses the lines of a long output that are worth judging, so that cost does not grow with lines times runs.

Lines that read alike but for their numbers are a family. Of a large family every run keeps the same rows: an even
sample, and for each column the rows in which the candidates differ most. The usual rules then judge those.
"""

import zlib
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.judge.bands import MOST_FACTOR
from harness.judge.output.checks import DIVERGED_FACTOR
from harness.judge.output.rows import LONG, Excerpt
from harness.judge.output.series import ROUNDING
from harness.text import lazy_regex

Array = NDArray[Any]

_LARGE_FAMILY = 1000
_STRETCH = 500
_LINES_AT_ONCE = 10_000
_SAMPLED = 200
_AT_EACH_END = 20
_OUTLIERS = 30
# A pattern that opens with a set of characters is searched for twice as fast.
_NUMBER = lazy_regex(r"([-0-9](?:(?<=[0-9])|[0-9])[0-9a-fA-Fx.]*+(?:(?<=[eE])[-+][0-9]+)?)")
_MARK = "\0"


def downsample(runs: Sequence[Excerpt], recorded: int) -> tuple[list[Excerpt], dict[int, int]]:
    """The first `recorded` runs are the baseline.

    Also gives, for the first line of each thinned family, how many of its kind were left out of the first run.
    """
    kept = list(runs)
    for backwards in (False, True):
        if max(len(run.lines) for run in kept) > LONG:
            kept = _without_shared(kept, backwards)
    return _downsample_families(kept, recorded) if max(len(run.lines) for run in kept) > LONG else (kept, {})


def _without_shared(runs: list[Excerpt], backwards: bool) -> list[Excerpt]:
    """Drops the stretches that every run has at the same distance from its start, or from its end."""

    def place(run: Excerpt, offset: int) -> slice:
        end = len(run.lines) - offset
        return slice(max(0, end - _STRETCH), max(0, end)) if backwards else slice(offset, offset + _STRETCH)

    def is_shared(offset: int) -> bool:
        first = runs[0].lines[place(runs[0], offset)]
        return all(run.lines[place(run, offset)] == first for run in runs[1:])

    offsets = range(0, max(len(run.lines) for run in runs), _STRETCH)
    wanted = [offset for offset in offsets if not offset or not is_shared(offset)]
    if len(wanted) == len(offsets):
        return runs
    places = [[place(run, offset) for offset in (wanted[::-1] if backwards else wanted)] for run in runs]
    return [
        Excerpt(
            list(chain.from_iterable(run.lines[each] for each in slices)),
            array("I", chain.from_iterable(run.numbers[each] for each in slices)),
        )
        for run, slices in zip(runs, places, strict=True)
    ]


class _FamilyNumbers(dict[str, int]):
    """A number for each line's text without its numbers. Spacing does not count."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.widths: list[int] = []

    def __missing__(self, form: str) -> int:
        self[form] = self._numbers.setdefault(" ".join(form.replace(_MARK, f" {_MARK} ").split()), len(self.widths))
        if self[form] == len(self.widths):
            self.widths.append(form.count(_MARK))
        return self[form]


class _Run:
    """A run as the family of each line, and all its numbers in one array."""

    def __init__(self, lines: Sequence[str], families: _FamilyNumbers) -> None:
        members, values = array("I"), array("d")
        for start in range(0, len(lines), _LINES_AT_ONCE):
            parts = _NUMBER.split("\n".join(lines[start : start + _LINES_AT_ONCE]).replace(_MARK, "␀"))
            members.extend(map(families.__getitem__, _MARK.join(parts[::2]).split("\n")))
            values.extend(_values(parts[1::2]))
        self.members = np.frombuffer(members, dtype=np.uint32)
        self._values = np.frombuffer(values)
        self._ends = np.cumsum(np.array(families.widths, dtype=np.uint32)[self.members], dtype=np.uint32)

    def table(self, family: int, width: int) -> tuple[Array, Array]:
        """The positions of a family's lines, and their numbers with a row for each."""
        positions = np.flatnonzero(self.members == family)
        return positions, self._values[self._ends[positions, None] - np.arange(width, 0, -1)]


def _values(tokens: list[str]) -> Sequence[float]:
    try:
        values = list(map(float, tokens))
        if max(map(abs, values), default=0) < 2**53:
            return values
    except ValueError:
        pass
    return list(map(_value, tokens))


def _value(token: str) -> float:
    """What no double holds exactly, such as a hash, stands for itself by its checksum."""
    try:
        value = float(token)
        return value if abs(value) < 2**53 or ("." in token and abs(value) < 1e300) else zlib.crc32(token.encode())
    except ValueError:
        return zlib.crc32(token.encode())


def _downsample_families(runs: list[Excerpt], recorded: int) -> tuple[list[Excerpt], dict[int, int]]:
    families = _FamilyNumbers()
    twins = [next(at for at, other in enumerate(runs) if other.lines == run.lines) for run in runs]
    distinct = {at: _Run(runs[at].lines, families) for at in dict.fromkeys(twins)}
    keep = {at: np.ones(len(run.members), dtype=bool) for at, run in distinct.items()}
    sizes = np.max([np.bincount(run.members, minlength=len(families.widths)) for run in distinct.values()], axis=0)
    old = sum(at < recorded for at in distinct)
    left_out = {}
    for family in np.flatnonzero(sizes > _LARGE_FAMILY).tolist():
        positions, tables = zip(*(run.table(family, families.widths[family]) for run in distinct.values()), strict=True)
        chosen = _choose(tables, old)
        for at, places, rows in zip(distinct, positions, chosen, strict=True):
            keep[at][places] = False
            keep[at][places[rows]] = True
        if len(chosen[0]):
            left_out[runs[0].numbers[positions[0][chosen[0].min()]]] = len(positions[0]) - len(chosen[0])
    thinned = []
    for run, twin in zip(runs, twins, strict=True):
        kept = np.flatnonzero(keep[twin]).tolist()
        thinned.append(Excerpt([run.lines[at] for at in kept], [run.numbers[at] for at in kept]))
    return thinned, left_out


def _choose(tables: Sequence[Array], old: int) -> list[Array]:
    """The rows to keep of each run's table. The first `old` tables are the baseline's."""
    size = len(tables[0])
    if any(len(table) != size for table in tables[:old]) or not size:
        return [_ends(len(table), _SAMPLED // 2) for table in tables]
    columns = range(tables[0].shape[1])
    # Rows may come in any order, so they are matched by the columns that hold the same values in every recorded run.
    keys = [at for at in columns if all(_same_values(tables[0][:, at], table[:, at]) for table in tables[1:old])]
    keys = keys if old > 1 else [at for at in keys if not np.any(tables[0][:, at] % 1)]
    orders = [np.lexsort(table[:, keys[::-1]].T) if keys else np.arange(len(table)) for table in tables]
    whole = [at for at, table in enumerate(tables) if len(table) == size]
    picked = [_ends(size, _AT_EACH_END), np.linspace(0, size - 1, _SAMPLED, dtype=int)]
    for column in columns if len(whole) > old else ():
        values = np.array([tables[at][orders[at], column] for at in whole])
        picked += _outliers(values[:old], values[old:])
    for at in whole[1:]:
        picked.append(np.flatnonzero(orders[at] != orders[0])[:_OUTLIERS])
    uneven = [at for at in range(len(tables)) if at not in whole]
    if not uneven:
        rows = np.unique(np.concatenate(picked))
        return [order[rows] for order in orders]
    # A candidate has rows too few or too many. That is a change, so it is enough to show where it begins.
    ours, theirs = (tables[at][orders[at]][:, keys] for at in (0, uneven[0]))
    shared = min(len(ours), len(theirs))
    first = min(np.flatnonzero(np.any(ours[:shared] != theirs[:shared], axis=1))[:1], default=shared)
    start, reach = max(0, first - _AT_EACH_END), first + _SAMPLED // 2
    ends = (min(reach, size) + np.clip(len(order) - size, -_AT_EACH_END, _SAMPLED // 2) for order in orders)
    return [order[start : max(start, end)] for order, end in zip(orders, ends, strict=True)]


def _ends(size: int, count: int) -> Array:
    return np.union1d(np.arange(min(size, count)), np.arange(max(0, size - count), size))


def _same_values(first: Array, second: Array) -> bool:
    return np.array_equal(np.sort(first), np.sort(second))


def _outliers(before: Array, now: Array) -> Iterator[Array]:
    """The rows of one column that may have changed. Each array has a line for each run."""
    least, most = before.min(axis=0), before.max(axis=0)
    size = np.maximum(np.abs(before).max(axis=0), np.finfo(float).tiny)
    with np.errstate(all="ignore"):
        outside = np.maximum(now.max(axis=0) - most, least - now.min(axis=0)) / size
        middle = np.median(now, axis=0)
        moved = np.where((least > 0) & (middle > 0), np.maximum(middle / most, least / middle), 0)
    yield _largest(np.where(least == most, outside, 0), 0)
    yield _largest(np.where(most - least <= size * ROUNDING, outside, 0), 0)
    yield _largest(outside, DIVERGED_FACTOR)
    yield _largest(moved, MOST_FACTOR)
    # Among so many values a few are zero by chance.
    if np.sum(now == 0, axis=1).max() > np.sum(before == 0, axis=1).max() * 3 + 5:
        yield np.flatnonzero(np.any(now == 0, axis=0) & np.all(before != 0, axis=0))[:_OUTLIERS]


def _largest(scores: Array, above: float) -> Array:
    rows = np.flatnonzero(scores > above)
    return rows[np.argsort(-scores[rows], kind="stable")[:_OUTLIERS]]
