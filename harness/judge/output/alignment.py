"""Line up two sequences, in time that stays near linear however unlike they are."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

# difflib is cubic at worst, so it only gets small problems.
_MOST_CELLS = 20_000

Pair = tuple[int, int]
Item = TypeVar("Item")


def common_start(sequences: Sequence[Sequence[Hashable]]) -> int:
    """How many leading items the sequences share."""
    differing = (index for index, items in enumerate(zip(*sequences, strict=False)) if len(set(items)) > 1)
    return next(differing, min(map(len, sequences)))


def common_end(sequences: Sequence[Sequence[Hashable]], start: int) -> int:
    """How many trailing items the sequences share, not counting the first `start` items of each."""
    return common_start([sequence[start:][::-1] for sequence in sequences])


def has_ends(words: list[str], head: Sequence[str], tail: Sequence[str]) -> bool:
    """Whether the words begin with `head` and end with `tail`, without the two overlapping."""
    end = len(words) - len(tail)
    return end >= len(head) and words[: len(head)] == list(head) and words[end:] == list(tail)


def _matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """Positions of equal items, rising on both sides."""
    head = common_start([old, new])
    tail = common_end([old, new], head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = _closest(left, right) if len(left) * len(right) <= _MOST_CELLS else _longest_chain(left, right)
    return [
        *((index, index) for index in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(old) - back, len(new) - back) for back in range(tail, 0, -1)),
    ]


def paired(
    old: Sequence[Item], new: Sequence[Item], *keys: Callable[[Item], Hashable]
) -> Iterator[tuple[Item | None, Item | None]]:
    """Pairs items by the first key, those that lie between them by the next, and the rest by position or with None."""
    if not (keys and old and new):
        yield from zip_longest(old, new)
        return
    left = right = 0
    for i, j in _matches(list(map(keys[0], old)), list(map(keys[0], new))):
        yield from paired(old[left:i], new[right:j], *keys[1:])
        yield old[i], new[j]
        left, right = i + 1, j + 1
    yield from paired(old[left:], new[right:], *keys[1:])


def _closest(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(block.a + offset, block.b + offset) for block in blocks for offset in range(block.size)]


def _longest_chain(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """Pair each item's nth occurrences, and keep the most pairs that rise on both sides."""
    places: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(new):
        places[item].append(index)
    pairs = [(index, places[item].popleft()) for index, item in enumerate(old) if places.get(item)]
    ends: list[int] = []
    previous = []
    for position, (_, index) in enumerate(pairs):
        length = bisect_left(ends, index, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [position]
    chain = []
    position = ends[-1] if ends else -1
    while position >= 0:
        chain.append(pairs[position])
        position = previous[position]
    return chain[::-1]
