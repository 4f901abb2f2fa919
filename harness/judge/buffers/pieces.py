"""Looks for a solution's results among another program's, which may be cut into other pieces and have more beside."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.judge.buffers.elements import WrongElements, wrong_elements
from harness.judge.buffers.rounding import Likeness, excused_by_noise, likeness, tolerance_of
from harness.model.elements import ELEMENT_TYPES
from harness.model.records import Contents, GpuResult
from harness.model.verdicts import Verdict

Bytes = NDArray[np.uint8]
Problem = tuple[Verdict, str]
# Up to so many tolerances, an error may come from another order of summation. Few elements mean long sums.
_DOUBT, _DOUBT_OF_FEW, _FEW = 4, 100, 16
# Up to here, floats add whole numbers exactly in any order.
_EXACT = 1 << 23


class Piece(NamedTuple):
    """`data` is empty if it could not be kept."""

    result: GpuResult
    data: Bytes


class PieceSearch:
    """`printed` are the numbers that the solution printed."""

    def __init__(self, pieces: Sequence[Piece], tolerance: float | None, printed: Sequence[float]) -> None:
        self._pieces, self._tolerance, self._printed = pieces, tolerance, printed
        self._spare = {at: piece.data for at, piece in enumerate(pieces)}
        self._last_of_size: dict[int, int] = {}

    def first_problem(self, wanted: Sequence[tuple[str, Piece]]) -> Problem | None:
        """`wanted` has each of the solution's results, after its name."""
        for at, (name, piece) in enumerate(wanted):
            if problem := self._find(piece, sum(each.result.bytes for _, each in wanted[at:])):
                return problem[0], f"{name}: {problem[1]}"
        if any(len(data) < len(self._pieces[at].data) for at, data in self._spare.items()):
            return Verdict.INCOMPLETE, "the solution's results are only the start of a larger one"
        return None

    def _find(self, wanted: Piece, bytes_to_find: int) -> Problem | None:
        size, contents, before = wanted.result.bytes, wanted.result.contents, dict(self._spare)
        whole = [at for at in before if self._pieces[at].result.bytes == size]
        for at in whole:
            is_same = likeness(contents, self._pieces[at].result.contents, self._tolerance) is Likeness.SAME
            if is_same or (len(before[at]) == len(wanted.data) == size and not self._judge(wanted, before[at])):
                del self._spare[at]
                return self._check_order(size, [at])
        if not all(map(len, (wanted.data, *before.values()))):
            return Verdict.INCOMPLETE, "the results are too large or too many to compare element by element"
        used, found = self._assemble(wanted)
        if len(found) == size:
            return self._judge(wanted, found) or self._check_order(size, used)
        spare = sum(map(len, before.values()))
        is_repeat = any(each.result.contents.digest == contents.digest for each in self._pieces)
        if spare < bytes_to_find and (whole or is_repeat):
            return Verdict.INCOMPLETE, "it has fewer results than the solution, which may copy back more than it must"
        if whole or spare == bytes_to_find:
            joined = before[whole[0]] if whole else np.concatenate(list(before.values()))[:size]
            return self._judge(wanted, joined) or (Verdict.INCOMPLETE, "they could not be put together")
        if not before or (len(found) > _FEW and not self._spare):
            return Verdict.FAILED, f"only {len(found):,} of their {size:,} bytes came back from the GPU"
        return Verdict.INCOMPLETE, "no result has that size, so they could not be compared"

    def _assemble(self, wanted: Piece) -> tuple[list[int], Bytes]:
        """As much of it as the spare pieces make up, with their places."""
        used, parts, rest = [], [wanted.data[:0]], wanted.data
        while len(rest):
            heads = ((at, data[: len(rest)]) for at, data in self._spare.items())
            fitting = (each for each in heads if not self._wrong(wanted, rest[: len(each[1])], each[1], _DOUBT).count)
            if (found := next(fitting, None)) is None:
                break
            at, head = found
            used.append(at)
            parts.append(head)
            rest, self._spare[at] = rest[len(head) :], self._spare[at][len(head) :]
            if not len(self._spare[at]):
                del self._spare[at]
        return used, np.concatenate(parts)

    def _check_order(self, size: int, used: list[int]) -> Problem | None:
        is_in_order = used == sorted(used) and used[0] >= self._last_of_size.get(size, 0)
        self._last_of_size[size] = used[0]
        return None if is_in_order else (Verdict.INCOMPLETE, "they came back in another order, or are swapped")

    def _wrong(self, wanted: Piece, old: Bytes, new: Bytes, factor: float) -> WrongElements:
        contents = wanted.result.contents
        noise = excused_by_noise(contents) / (contents.floats.norm or 1) if contents.floats else 0
        tolerance = factor * max(tolerance_of(contents, self._tolerance), noise)
        return wrong_elements(_elements(old, contents), _elements(new, contents), contents, tolerance)

    def _judge(self, wanted: Piece, data: Bytes) -> Problem | None:
        old, new = (_elements(each, wanted.result.contents) for each in (wanted.data, data))
        is_exact = all(((each == each.round()) & (np.abs(each) <= _EXACT)).all() for each in (old, new))
        strict, loose = (0, 0) if is_exact and wanted.result.contents.type in ("float", "double") else (1, _DOUBT)
        if len(old) <= _FEW:
            loose = 1 if is_exact else _DOUBT_OF_FEW
        if self._tolerance is not None:
            strict = loose = 1
        if not (wrong := self._wrong(wanted, wanted.data, data, strict)).count:
            return None
        words = f"{wrong.count:,} of them {'differs' if wrong.count == 1 else 'differ'} from the solution's"
        words += f", first at [{wrong.first:,}]"
        if not self._wrong(wanted, wanted.data, data, loose).count:
            return Verdict.INCOMPLETE, f"{words}, by so little that it may be rounding; buffers.tolerance decides that"
        totals = [float(each.sum(dtype=float)) for each in (old, new)]
        is_total = len(old) > 1 and any(math.isclose(totals[0], each, rel_tol=1e-5) for each in self._printed)
        if (
            is_total
            and totals[0]
            and math.isclose(*totals, rel_tol=1e-5 * bool(strict and wanted.result.contents.floats))
        ):
            return Verdict.INCOMPLETE, f"{words}, but they have the same total, and may be other partial sums"
        return Verdict.FAILED, words


def _elements(data: Bytes, contents: Contents) -> NDArray[np.number]:
    element = ELEMENT_TYPES[contents.type]
    return data.view(element.dtype) if len(data) % element.size == 0 else data
