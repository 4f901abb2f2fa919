"""Decoding, splitting and formatting text."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._arguments = pattern, flags

    def __getattr__(self, name: str) -> object:
        found = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return found


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Compiled on first use. Compiling every module's patterns would be a third of a command's start-up time."""
    return cast(re.Pattern[AnyStr], _LazyPattern(pattern, flags))


_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
COLOUR_CODE = r"\x1b\[[0-9;?]{0,20}[A-Za-z]"
COLOUR = lazy_regex(COLOUR_CODE)
_CONTROL = lazy_regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def decode_output(data: bytes) -> str:
    """A program's output. Bytes that are not UTF-8 become `\\xNN`, so that none is lost."""
    return data.decode("utf-8", "backslashreplace").replace("\r\n", "\n")


def decode_file(data: bytes, errors: str = "backslashreplace") -> str:
    """A saved file, whatever its byte order mark and line ends."""
    encoding = _ENCODINGS.get(data[:4]) or _ENCODINGS.get(data[:3]) or _ENCODINGS.get(data[:2], "utf-8")
    return data.decode(encoding, errors).replace("\r\n", "\n")


def is_utf_8(name: str) -> bool:
    """Whether a file name is valid UTF-8. Python decodes each invalid byte as a lone surrogate."""
    return re.search("[\ud800-\udfff]", name) is None


def split_lines(text: str) -> list[str]:
    """Lines separated by newlines alone; `str.splitlines` also splits at form feeds and the like."""
    return text.removesuffix("\n").split("\n") if text else []


def last_line(text: str) -> str:
    """The last line that is not blank, where a tool usually says why it failed."""
    return text.strip().rpartition("\n")[2]


def strip_colour(text: str) -> str:
    return COLOUR.sub("", text) if "\x1b" in text else text


def visible(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shorten(text: str, width: int = 200) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(entries: list[str], most: int, noun: str = "") -> list[str]:
    """At most `most` entries, and then one such as "and 3 more lines" for the rest."""
    if (rest := len(entries) - most) <= 0:
        return entries
    return [*entries[:most], f"and {count(rest, f'more {noun}')}" if noun else f"and {rest:,} more"]


def split_csv_line(line: str, delimiter: str) -> list[str]:
    """One line is parsed alone, so that a stray quote in a program's output cannot swallow the rows after it."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def has_conflict_markers(text: str) -> bool:
    return re.search(r"^<{7}(?: |$)", text, re.MULTILINE) is not None


def in_words(items: list[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def text_table(
    rows: Iterable[Sequence[object]], headings: Sequence[str], alignment: Sequence[str] | None = None
) -> str:
    from tabulate import tabulate

    cells = [["-" if cell is None else visible(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, headings, disable_numparse=True, colalign=alignment)
