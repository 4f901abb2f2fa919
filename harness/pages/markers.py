"""The marked regions of a page."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.errors import UsageError
from harness.pages.page import Page

# HTML's comments, and MDX's.
_OPEN, _CLOSE = r"(?:<!--|\{/\*)\s*", r"(?:-->|\*/\})"
_WORDS = rf"(?:evidence\s*:(?P<reference>(?:(?!{_CLOSE}).)*?)|end\s+evidence)"
_IN_MARKDOWN = re.compile(rf"(?P<prefix>[ \t>]*){_OPEN}{_WORDS}\s*{_CLOSE}\s*")
_IN_SOURCE = re.compile(rf"(?P<prefix>[ \t]*(?://|#|\*))[ \t]*{_WORDS}\s*")
_INLINE = re.compile(
    rf"{_OPEN}evidence\s*:(?P<reference>\s*value\s(?:(?!{_CLOSE}).)*){_CLOSE}"
    rf"(?P<text>(?:(?!{_OPEN}).)*){_OPEN}end\s+evidence\s*{_CLOSE}"
)
# Markdown takes a line that opens with a comment for HTML, even in a list or a quote.
_LINE_OPENING = re.compile(r"(?:[\s>]|[-+*]\s|\d+[.)]\s)*")
_LIKE_A_VALUE = re.compile(rf"{_OPEN}evidence\s*:\s*value\s")
_LIKE_A_MARKER = re.compile(r"(?i)(?:<!-+|\{\s*/\*)\s*(?:evidence\s*:|end\s+evidence\b)")
# In any language's comment. Prose may begin with "evidence:", but not with this.
_LIKE_AN_END = re.compile(r"""(?i)[^\w"'`]*end\s+evidence\W*""")
# MyST puts prose in fences.
_DIRECTIVE = re.compile(r"\{(?:admonition|note|tip|hint|important|warning|caution|dropdown|tab[\w-]*)\}")
_CODE_SPAN = re.compile(r"(`+).*?\1")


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
    if "evidence" not in page.text.lower():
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
        texts = filter(None, map(str.strip, region.body(page)))
        if not page.is_markdown and not all(text.startswith(region.prefix.strip()) for text in texts):
            raise _unclosed(page, line, region.prefix)
        regions.append(region)
    # What stands inside a region is written over with it.
    regions += [each for each in inline if not any(outer.line < each.line < outer.end_line for outer in regions)]
    return sorted(regions, key=lambda region: region.line)


def _unclosed(page: Page, line: int, prefix: str) -> UsageError:
    closing = page.comment("end evidence") if page.is_markdown else f"{prefix.strip()} end evidence"
    return UsageError(f"{page.name}:{line}: this marker is not closed", f"put `{closing}` on the line after it")


def _source_markers(page: Page) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in enumerate(page.lines, 1):
        if match := _IN_SOURCE.fullmatch(line):
            yield number, match
        elif _LIKE_AN_END.fullmatch(line):
            remedy = "use a Markdown, MDX or Quarto page or a notebook; a source takes only a stamp, after // or #"
            raise UsageError(f"{page.name}:{number}: this region cannot be filled here", remedy)


def _markdown_markers(page: Page, inline: list[Region]) -> Iterator[tuple[int, re.Match[str]]]:
    """Those that are whole lines. The regions within lines are added to `inline`."""
    if not _LIKE_A_MARKER.search(page.text):
        return
    code = _code_lines(page)
    for number, line in enumerate(page.lines, 1):
        if number in code:
            continue
        if (match := _IN_MARKDOWN.fullmatch(line)) and not _LIKE_A_VALUE.search(line):
            yield number, match
        else:
            inline += _inline_regions(line, number, f"{page.name}:{number}")


def _inline_regions(line: str, number: int, place: str) -> Iterator[Region]:
    prose = _CODE_SPAN.sub(lambda span: "x" * len(span[0]), line)
    rest = _INLINE.sub("", prose)
    if _LIKE_A_VALUE.search(rest):
        raise UsageError(f"{place}: this value is not closed", "put `<!-- end evidence -->` after it, on the same line")
    if _LIKE_A_MARKER.search(rest):
        raise UsageError(f"{place}: a marker must be the whole of one line", "give it its own line, in lower case")
    for match in _INLINE.finditer(prose):
        if _LINE_OPENING.fullmatch(prose[: match.start()]):
            cause = f"{place}: a value cannot open a line, since Markdown would take the line for HTML"
            raise UsageError(cause, "put a word before it")
        kind, options = _read_request(match["reference"], place)
        yield Region(kind, options, number, number, columns=match.span("text"))


def _code_lines(page: Page) -> set[int]:
    """The lines of fenced code, where a marker is only text. Indentation makes no code: notes and tabs use it."""
    from markdown_it import MarkdownIt

    lines: set[int] = set()
    for token in MarkdownIt("commonmark").disable(["inline", "code", "html_block"]).parse(page.text):
        if token.type == "fence" and token.map:
            start, end = token.map
            lines.update(range(start + 1, end + 1))
            runs_on = token.content.removesuffix("\n").count("\n") + 2 == end - start
            # An indented ``` may be a line of code, which a later fence only seems to close.
            indent = _indent(page.lines[start])
            runs_on |= any(line.strip() and _indent(line) <= indent - 4 for line in page.lines[start:end])
            if runs_on and _LIKE_A_MARKER.search(token.content):
                raise UsageError(f"{page.name}:{start + 1}: this code fence is not closed, and hides a marker")
            if _DIRECTIVE.match(token.info) and _LIKE_A_MARKER.search(token.content):
                raise UsageError(f"{page.name}:{start + 1}: this directive hides a marker", "fence it with ::: instead")
    return lines


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" >"))


def _read_request(reference: str, place: str) -> tuple[str, dict[str, str]]:
    example = "write it like `evidence: transcript case=NAME`"
    try:
        kind, *words = shlex.split(re.sub(r"\s", " ", reference)) or [""]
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
