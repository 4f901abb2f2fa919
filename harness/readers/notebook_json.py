"""Changing the cells of a notebook, and no other byte of its JSON."""

import json
import re
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from harness.text import lazy_regex

_STRING = lazy_regex(rb'"(?:[^"\\]|\\.)*+"')
_LINE = lazy_regex(r"[^\n]*\n|[^\n]+")


class _RawNotebook(Struct):
    cells: list[Raw]


class _RawCell(Struct):
    source: Raw = Raw(b'""')


def _sources(data: bytes) -> dict[int, tuple[int, bytes]]:
    """Where each cell's source stands in the file, and its JSON."""
    found, position = {}, 0
    for number, raw in enumerate(msgspec.json.decode(data[data.index(b"{") :], type=_RawNotebook).cells, 1):
        position = data.index(bytes(raw), position)
        cell = msgspec.json.decode(raw, type=_RawCell)
        key = re.search(rb'(?<!\\)"source"\s*:\s*(?=' + re.escape(bytes(cell.source)[:200]) + b")", bytes(raw))
        if key:
            found[number] = position + key.end(), bytes(cell.source)
        position += len(raw)
    return found


@lru_cache(maxsize=8)
def cell_texts(data: bytes) -> dict[int, str]:
    """Of cells of every kind, by number, and with their line ends as they were saved."""
    sources = _sources(data).items()
    return {number: "".join(json.loads(source.decode(errors="replace"))) for number, (_, source) in sources}


def with_cell(data: bytes, number: int, text: str) -> bytes:
    """A line that stays keeps its escapes, and a new one is laid out as its neighbours are."""
    start, source = _sources(data)[number]
    strings = list(_STRING.finditer(source))
    known = {json.loads(string[0].decode(errors="replace")): string[0] for string in strings}
    lines = _LINE.findall(text) if source.startswith(b"[") else [text]
    opening, closing = source[: strings[0].start()], source[strings[-1].end() :]
    separator = source[strings[0].end() : strings[1].start()] if strings[1:] else b"," + opening[1:]
    spelled = (known.get(line) or json.dumps(line, ensure_ascii=source.isascii()).encode() for line in lines)
    return data[:start] + opening + separator.join(spelled) + closing + data[start + len(source) :]
