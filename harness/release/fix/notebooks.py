"""Changing the cells of a notebook, and no other byte of its JSON."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from harness.text import lazy_regex

_STRING = lazy_regex(rb'"(?:[^"\\]|\\.)*+"')
_LINE = lazy_regex(r"[^\n]*\n|[^\n]+")


class _RawNotebook(Struct):
    cells: list[Raw]


class _RawCell(Struct):
    cell_type: str
    source: Raw = Raw(b'""')


def _sources(data: bytes) -> dict[int, tuple[int, bytes]]:
    """Where each code cell's source stands in the file, and its JSON."""
    found, position = {}, 0
    for number, raw in enumerate(msgspec.json.decode(data[data.index(b"{") :], type=_RawNotebook).cells, 1):
        position = data.index(bytes(raw), position)
        cell = msgspec.json.decode(raw, type=_RawCell)
        key = re.search(rb'(?<!\\)"source"\s*:\s*(?=' + re.escape(bytes(cell.source)[:200]) + b")", bytes(raw))
        if cell.cell_type == "code" and key:
            found[number] = position + key.end(), bytes(cell.source)
        position += len(raw)
    return found


@lru_cache(maxsize=8)
def cells_of(data: bytes) -> dict[int, bytes]:
    """The text of each code cell. Empty if the data is not a notebook in UTF-8."""
    try:
        return {number: "".join(json.loads(source)).encode() for number, (_, source) in _sources(data).items()}
    except (ValueError, TypeError, RecursionError):
        return {}


def with_cells(data: bytes, cells: Mapping[int, str]) -> bytes:
    sources = _sources(data)
    for number in sorted(cells, reverse=True):
        start, source = sources[number]
        data = data[:start] + _respelled(source, cells[number]) + data[start + len(source) :]
    return data


def _respelled(source: bytes, text: str) -> bytes:
    """A line that stays keeps its escapes, and a new one is laid out as its neighbours are."""
    strings = list(_STRING.finditer(source))
    known = {json.loads(string[0]): string[0] for string in strings}
    lines = _LINE.findall(text) if source.startswith(b"[") else [text]
    opening, closing = source[: strings[0].start()], source[strings[-1].end() :]
    separator = source[strings[0].end() : strings[1].start()] if strings[1:] else b"," + opening[1:]
    spelled = (known.get(line) or json.dumps(line, ensure_ascii=source.isascii()).encode() for line in lines)
    return opening + separator.join(spelled) + closing
