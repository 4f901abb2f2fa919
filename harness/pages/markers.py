"""A page as lines that encode back to exactly its bytes, and its marked regions."""

import codecs
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.errors import UsageError

MARKDOWN_SUFFIXES = frozenset({".md", ".markdown"})

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_WORDS = r"(?:evidence\s*:(?P<reference>.*?)|end\s+evidence)"
_IN_MARKDOWN = re.compile(rf"(?P<prefix>[ \t>]*)<!--\s*{_WORDS}\s*-->\s*")
_IN_SOURCE = re.compile(rf"(?P<prefix>[ \t]*(?://|#|\*))[ \t]*{_WORDS}\s*")
_INLINE = re.compile(
    r"<!--\s*evidence\s*:(?P<reference>\s*value\s(?:(?!-->).)*)-->(?P<text>(?:(?!<!--).)*)<!--\s*end\s+evidence\s*-->"
)
# Markdown takes a line that opens with a comment for HTML, even in a list or a quote.
_LINE_OPENING = re.compile(r"(?:[\s>]|[-+*]\s|\d+[.)]\s)*")
_LIKE_A_VALUE = re.compile(r"<!--\s*evidence\s*:\s*value\s")
_LIKE_A_MARKER = re.compile(r"<!--\s*(?:evidence\s*:|end\s+evidence\b)")
_CODE_SPAN = re.compile(r"(`+).*?\1")


@dataclass(frozen=True)
class Page:
    """`name` is from the project's root. `lines` keep their ends."""

    name: str
    lines: list[str]
    mark: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def decode(cls, name: str, data: bytes) -> "Page":
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if data.startswith(mark):
                with suppress(UnicodeDecodeError):
                    # Only UTF-8 can give an escaped byte back.
                    text = data.removeprefix(mark).decode(
                        encoding, "surrogateescape" if encoding == "utf-8" else "strict"
                    )
                    return cls(name, _LINE.findall(text), mark, encoding)
        return cls(name, _LINE.findall(data.decode("utf-8", "surrogateescape")))

    def encode(self) -> bytes:
        return self.mark + self.text.encode(self.encoding, "surrogateescape")

    def dress(self, lines: Sequence[str], prefix: str, *, like: int) -> list[str]:
        """New lines, which end as the line at that index does."""
        ending = self.lines[like][len(self.lines[like].rstrip("\r\n")) :]
        return [(prefix + line if line else prefix.rstrip()) + ending for line in lines]

    @property
    def text(self) -> str:
        return "".join(self.lines)

    @property
    def is_markdown(self) -> bool:
        return PurePosixPath(self.name).suffix.lower() in MARKDOWN_SUFFIXES


@dataclass(frozen=True)
class Region:
    """`line` and `end_line` are the markers', counted from 1. `prefix` starts every line between them.

    A region inside one line has `columns`: where its text starts and ends.
    """

    kind: str
    options: dict[str, str]
    line: int
    end_line: int
    prefix: str = ""
    columns: tuple[int, int] | None = None

    def body(self, page: Page) -> list[str]:
        if self.columns:
            return [page.lines[self.line - 1][slice(*self.columns)]]
        return page.lines[self.line : self.end_line - 1]

    def undressed(self, page: Page) -> list[str]:
        return [line.removeprefix(self.prefix.rstrip()).strip() for line in self.body(page)]

    def dressed(self, page: Page, lines: Sequence[str]) -> list[str]:
        """These lines with the opening marker's prefix and line end."""
        return list(lines) if self.columns else page.dress(lines, self.prefix, like=self.line - 1)

    def fill(self, lines: list[str], body: Sequence[str]) -> None:
        """Put the body among a page's lines. That moves the regions after this one."""
        if self.columns:
            line, (start, end) = lines[self.line - 1], self.columns
            lines[self.line - 1] = "".join([line[:start], *body, line[end:]])
        else:
            lines[self.line : self.end_line - 1] = body


def find_regions(page: Page) -> list[Region]:
    if "evidence" not in page.text:
        return []
    inline: list[Region] = []
    markers = _markdown_markers(page, inline) if page.is_markdown else _source_markers(page)
    regions = []
    for line, opening in markers:
        if opening["reference"] is None:
            raise UsageError(f"{page.name}:{line}: this end marker closes nothing", "remove it, or fix its opening")
        end_line, closing = next(markers, (0, None))
        if closing is None or closing["reference"] is not None:
            raise _unclosed(page, line, opening["prefix"])
        kind, options = _read_request(opening["reference"], f"{page.name}:{line}")
        region = Region(kind, options, line, end_line, opening["prefix"])
        # Code between a stamp's markers is the author's, and must not be written over.
        leader = region.prefix.strip()
        if not page.is_markdown and not all(_is_comment(text, leader) for text in region.body(page)):
            raise _unclosed(page, line, region.prefix)
        regions.append(region)
    # What stands inside a region is written over with it.
    regions += [each for each in inline if not any(outer.line < each.line < outer.end_line for outer in regions)]
    return sorted(regions, key=lambda region: region.line)


def _is_comment(line: str, leader: str) -> bool:
    return not line.strip() or line.lstrip().startswith(leader)


def _unclosed(page: Page, line: int, prefix: str) -> UsageError:
    closing = "<!-- end evidence -->" if page.is_markdown else f"{prefix.strip()} end evidence"
    return UsageError(f"{page.name}:{line}: this marker is not closed", f"put `{closing}` on the line after it")


def _source_markers(page: Page) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in enumerate(page.lines, 1):
        if match := _IN_SOURCE.fullmatch(line):
            yield number, match


def _markdown_markers(page: Page, inline: list[Region]) -> Iterator[tuple[int, re.Match[str]]]:
    """Those that are whole lines. The regions within lines are added to `inline`."""
    if not _LIKE_A_MARKER.search(page.text):
        return
    code = _code_lines(page)
    for number, line in enumerate(page.lines, 1):
        if number in code or "<!--" not in line:
            continue
        if (match := _IN_MARKDOWN.fullmatch(line)) and line.count("-->") == 1 and not _LIKE_A_VALUE.search(line):
            yield number, match
        else:
            inline += _inline_regions(line, number, f"{page.name}:{number}")


def _inline_regions(line: str, number: int, place: str) -> Iterator[Region]:
    prose = _CODE_SPAN.sub(lambda span: "x" * len(span[0]), line)
    rest = _INLINE.sub("", prose)
    if _LIKE_A_VALUE.search(rest):
        raise UsageError(f"{place}: this value is not closed", "put `<!-- end evidence -->` after it, on the same line")
    if _LIKE_A_MARKER.search(rest):
        raise UsageError(f"{place}: a marker must be the whole of one line", "give it its own line")
    for match in _INLINE.finditer(prose):
        if _LINE_OPENING.fullmatch(prose[: match.start()]):
            cause = f"{place}: a value cannot open a line, since Markdown would take the line for HTML"
            raise UsageError(cause, "put a word before it")
        kind, options = _read_request(match["reference"], place)
        yield Region(kind, options, number, number, columns=match.span("text"))


def _code_lines(page: Page) -> set[int]:
    """The lines of code blocks, where a marker is only text."""
    from markdown_it import MarkdownIt

    lines: set[int] = set()
    for token in MarkdownIt("commonmark").disable("inline").parse(page.text):
        if token.type in ("fence", "code_block") and token.map:
            start, end = token.map
            lines.update(range(start + 1, end + 1))
            runs_on = token.type == "fence" and token.content.removesuffix("\n").count("\n") + 2 == end - start
            if runs_on and _LIKE_A_MARKER.search(token.content):
                raise UsageError(f"{page.name}:{start + 1}: this code fence is not closed, and hides a marker")
    return lines


def _read_request(reference: str, place: str) -> tuple[str, dict[str, str]]:
    example = "write it like `evidence: transcript case=NAME`"
    try:
        kind, *words = shlex.split(reference) or [""]
    except ValueError as error:
        raise UsageError(f"{place}: a quote is not closed", example) from error
    options: dict[str, str] = {}
    for word in words:
        key, _, value = word.partition("=")
        if not value:
            raise UsageError(f"{place}: {word!r} is not KEY=VALUE", example)
        if key in options:
            raise UsageError(f"{place}: {key}= is given twice", "keep one")
        options[key] = value
    return kind, options
