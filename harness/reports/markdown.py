"""A summary in GitHub's Markdown, short enough for a pull request's comment."""

import re
from collections.abc import Iterable
from itertools import chain

from harness.model.results import CellResult, CommandPolicy, Results, Section
from harness.model.verdicts import Verdict
from harness.readers.kernel_names import short_name
from harness.reports import digest
from harness.reports.labels import GLYPHS, caveats, label_of
from harness.reports.matrix import matrix_of
from harness.reports.views.ratios import by_change
from harness.text import shorten, visible

# GitHub refuses a comment of more than 65,536 characters.
_ROOM_FOR_PROBLEMS = 35_000
_ROOM_FOR_REMARKS = 8_000
_ROOM_FOR_TABLE = 9_000
_LONGEST_LINE = 300
_LINES_OF_A_BLOCK = 40
# Character references mean the same in a table, in a heading and in HTML; backslashes do not.
_MARKUP = re.compile(r"[&<>|`*_\[\]\\~$@#]")
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_PROBLEM_TONES = (Verdict.FAILED, Verdict.CHANGED, Verdict.INCOMPLETE, Verdict.NEW, Verdict.DRIFT)


def render(results: Results, *, strict: bool) -> str:
    # A release's lesser sections, such as its new warnings, must not crowd out a problem.
    problems = chain(
        (_section(each) for each in results.sections if each.verdict),
        map(_problem, digest.blocks(results)),
        (_section(each) for each in results.sections if not each.verdict),
    )
    remarks = (_escape(shorten(remark, 2 * _LONGEST_LINE)) for remark in digest.remarks(results))
    parts = [
        f"## cuda-evidence: {digest.subject(results, _code)}",
        f"**{_escape(digest.headline(results, strict=strict))}.**",
        f"{_escape(digest.summary(results))}.",
        *_within(_ROOM_FOR_PROBLEMS, problems, "problems"),
        _timings(results),
        _table(results),
        _preformatted(_within(_ROOM_FOR_REMARKS, remarks, "remarks")),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _escape(text: str) -> str:
    return _MARKUP.sub(lambda match: _NAMED.get(match[0]) or f"&#{ord(match[0])};", visible(text))


def _code(text: str) -> str:
    """Inside <code>, GitHub makes no link, mention or emoji of a name."""
    return f"<code>{_escape(text.replace(chr(10), ' '))}</code>"


def _preformatted(escaped: list[str]) -> str:
    return "<pre>\n" + "\n".join(escaped) + "\n</pre>" if escaped else ""


def _within(room: int, parts: Iterable[str], noun: str) -> list[str]:
    kept: list[str] = []
    rest = iter(parts)
    for part in rest:
        room -= len(part) + 2
        if room < 0:
            return [*kept, f"({noun} left out: {1 + sum(1 for _ in rest):,}; the HTML report has them all)"]
        kept.append(part)
    return kept


def _problem(block: digest.CellGroup) -> str:
    lines = [line for message in block.messages for line in message.replace("\n", "\n  ").split("\n")]
    if len(lines) > _LINES_OF_A_BLOCK:
        lines[_LINES_OF_A_BLOCK - 2 : -1] = ["…"]
    heading = f"{block.label.glyph} {block.label.word}: {_code(block.title)}"
    # A command that was cut short would select other cells.
    return _headed(heading, [*(shorten(line, _LONGEST_LINE) for line in lines), *block.next_steps])


def _section(section: Section) -> str:
    glyph = f"{GLYPHS[section.verdict]} " if section.verdict else ""
    lines = (shorten(line, 2 * _LONGEST_LINE) for line in digest.section_lines(section))
    return _headed(glyph + _escape(section.title), lines)


def _headed(heading: str, lines: Iterable[str]) -> str:
    return f"### {heading}\n\n{_preformatted(_within(_ROOM_FOR_PROBLEMS // 3, map(_escape, lines), 'lines'))}"


def _table(results: Results) -> str:
    # Of a pull request, only the cells that it touched.
    columns, rows = matrix_of(
        [each for each in results.cells if not (each.baseline.revision and each.verdict is Verdict.SKIPPED)]
    )
    body = [
        [_code(case), *(_entry(row[column], results.policy) if column in row else "" for column in columns)]
        for case, row in rows.items()
    ]
    headers = ["case", *(_escape(column.title) for column in columns)]
    return _bounded_table(body, headers, "cases")


def _timings(results: Results) -> str:
    body = [
        [_code(cell.title), _code(shorten(short_name(each.kernel), 80)), str(each), each.outcome]
        for cell, each in by_change(results.cells)
    ]
    return _bounded_table(body, ["cell", "kernel", "GPU time and ratio (interval)", "outcome"], "kernels")


def _bounded_table(body: list[list[str]], headers: list[str], noun: str) -> str:
    if not body:
        return ""
    # Columns are not padded, since one long name would lengthen every row.
    rows = (f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *body))
    lines = _within(_ROOM_FOR_TABLE, rows, noun)
    return "\n".join(line if line.startswith("|") else f"\n{line}" for line in lines)


def _entry(result: CellResult, policy: CommandPolicy) -> str:
    label = label_of(result, policy)
    word = f"**{label.word}**" if label.tone in _PROBLEM_TONES else label.word
    return ", ".join([f"{label.glyph} {word}", *caveats(result, policy)])
