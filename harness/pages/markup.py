"""Markdown in which any text stays text."""

import re
from collections.abc import Iterable, Sequence

from harness.text import visible

# An underscore inside a word means nothing, and names read better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]|{}]|(?<![^\W_])_|_(?![^\W_])")
# MkDocs would show a backslash before the last two.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "$": "&#36;"})


def plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text)).translate(_ENTITIES)


def code(text: str) -> str:
    """A code span. What would end a table's cell, or pass for a marker, is escaped as plain text instead."""
    if not text.strip() or re.search(r"[`|]|<!--|\{\s*/\*", text):
        return plain(text)
    return f"`{_one_line(text)}`"


def fenced(lines: Iterable[str], language: str = "text") -> list[str]:
    body = [visible(part) for line in lines for part in line.split("\n")]
    longest = max(map(len, re.findall("`+", "\n".join(body))), default=0)
    fence = "`" * max(3, longest + 1)
    return [fence + language, *body, fence]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, numbers_from: int | None = None) -> list[str]:
    """Of cells that are Markdown already. Columns are not padded, so that one new number is one changed line."""
    first_number = len(headings) if numbers_from is None else numbers_from
    rule = ["---" if column < first_number else "--:" for column in range(len(headings))]
    return [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]


def paragraphs(*blocks: Sequence[str]) -> list[str]:
    """The blocks that have any lines, with a blank line between them."""
    return [line for block in blocks if block for line in ("", *block)][1:]


def _one_line(text: str) -> str:
    return visible(text.replace("\n", " ").strip())
