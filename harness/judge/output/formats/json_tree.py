"""The JSON documents among a program's lines, with the place of every value."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

from harness.judge.output.formats.records import Scalar, name_of, naming_keys
from harness.text import lazy_regex, visible

Tree: TypeAlias = "Scalar | list[Tree] | dict[str, Tree]"

_OPENING = lazy_regex(r'^[ \t]*((?:\[\s*)?\{\s*")', re.MULTILINE)
_SCALAR = lazy_regex(r'"((?:[^"\\]++|\\.)*+)"(\s*:)?|[^\s,:\[\]{}"]+')


class _Pairs(list[tuple[str, Any]]):
    """An object, with every key in its order."""


def json_documents(lines: Sequence[str]) -> Iterator[tuple[Tree, range]]:
    """Each object, or list of objects, that has its lines to itself, and those lines."""
    text = "\n".join(lines)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs, parse_int=str, parse_float=str)
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start(1)
        try:
            parsed, position = decoder.raw_decode(text, start)
            tree = _placed(parsed, _cells(text, start, position, starts))
        except (ValueError, RecursionError):
            # What follows may be a part of the broken document, which must not pass for a whole one.
            return
        first, last = (bisect_right(starts, at) - 1 for at in (start, position - 1))
        if not text[position : starts[last + 1]].strip():
            yield tree, range(first, last + 1)


def _cells(text: str, start: int, end: int, starts: Sequence[int]) -> Iterator[Scalar]:
    """The `json` module gives no positions, but it gives the values in the order in which they are written."""
    for match in _SCALAR.finditer(text, start, end):
        if not match[2]:
            at = match.start() + (match[1] is not None)
            line = bisect_right(starts, at) - 1
            yield Scalar(line, at - starts[line], match[0] if match[1] is None else _unescaped(match[1]))


def _unescaped(text: str) -> str:
    """Control characters and lone surrogates stay spelled out."""
    if "\\" not in text:
        return text
    return visible(json.loads(f'"{text}"').encode(errors="backslashreplace").decode()).replace("\n", "\\n")


def _placed(parsed: object, cells: Iterator[Scalar]) -> Tree:
    if isinstance(parsed, _Pairs):
        members: dict[str, Tree] = {}
        for key, value in parsed:
            members[f"{key} #{len(members)}" if key in members else key] = _placed(value, cells)
        return members
    return [_placed(each, cells) for each in parsed] if isinstance(parsed, list) else next(cells)


def scalars(tree: "Tree | None") -> dict[str, Scalar]:
    """An object's members that are neither lists nor objects."""
    return {key: each for key, each in tree.items() if isinstance(each, Scalar)} if isinstance(tree, dict) else {}


def members(tree: "Tree | None", key: str) -> list[Tree]:
    """The list under an object's key, or none."""
    found = tree.get(key) if isinstance(tree, dict) else None
    return found if isinstance(found, list) else []


def record_name(tree: Tree) -> str:
    record = scalars(tree)
    return name_of(record, naming_keys(record))
