"""A summary in GitHub's Markdown, short enough for a pull request's comment."""

import re
from collections.abc import Iterable

from tabulate import tabulate

from harness.errors import ExitStatus
from harness.judge.against import spell_timing
from harness.model.results import CellResult, Purpose, Results, exit_status
from harness.model.verdicts import Verdict
from harness.readers.kernel_names import short_name
from harness.reports import digest
from harness.reports.digest import GLYPHS, caveats, matrix_of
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
_MEANINGS = {ExitStatus.PROBLEM: "Something is wrong or has changed.", ExitStatus.INCOMPLETE: "Not all was checked."}


def render(results: Results, *, strict: bool) -> str:
    status = exit_status(results, strict=strict)
    subject = "recorded baselines" if results.purpose.from_evidence else _escape(results.command)
    if against := next((result.against for result in results.cells if result.against), None):
        subject += f" against {_code(against)}"
    problems = (_problem(block, results.purpose) for block in digest.blocks(results))
    remarks = (_escape(shorten(remark, 2 * _LONGEST_LINE)) for remark in digest.remarks(results))
    parts = [
        f"## cuda-evidence: {subject}",
        f"**{digest.summary(results)}.** {_MEANINGS.get(status, '')}".strip(),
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


def _problem(block: digest.Block, purpose: Purpose) -> str:
    lines = [line for message in block.messages for line in message.replace("\n", "\n  ").split("\n")]
    if len(lines) > _LINES_OF_A_BLOCK:
        lines[_LINES_OF_A_BLOCK - 2 : -1] = ["…"]
    escaped = [_escape(shorten(line, _LONGEST_LINE)) for line in (*lines, *block.next_steps)]
    heading = f"### {GLYPHS[block.verdict]} {digest.word_for(block.verdict, purpose)}: {_code(block.title)}"
    return f"{heading}\n\n{_preformatted(_within(_ROOM_FOR_PROBLEMS // 2, escaped, 'lines'))}"


def _table(results: Results) -> str:
    # Of a pull request, only the cells that it touched.
    columns, rows = matrix_of(
        [each for each in results.cells if not (each.against and each.verdict is Verdict.SKIPPED)]
    )
    if not rows:
        return ""
    body = [
        [_code(case), *(_entry(row[column], results.purpose) if column in row else "" for column in columns)]
        for case, row in rows.items()
    ]
    headers = ["case", *(_escape(column.title) for column in columns)]
    return _bounded_table(body, headers, "cases")


def _timings(results: Results) -> str:
    """What changed most comes first."""
    timed = [(result.cell, timing) for result in results.cells for timing in result.timings]
    body = [
        [_code(cell.title), _code(shorten(short_name(each.kernel), 80)), spell_timing(each), each.outcome]
        for cell, each in sorted(timed, key=lambda pair: (pair[1].outcome == "same", -pair[1].ratio))
    ]
    return (
        _bounded_table(body, ["cell", "kernel", "GPU time and ratio (interval)", "outcome"], "kernels") if body else ""
    )


def _bounded_table(body: list[list[str]], headers: list[str], noun: str) -> str:
    table = tabulate(body, headers, tablefmt="github", disable_numparse=True)
    # One long name would pad every row.
    lines = _within(_ROOM_FOR_TABLE, re.sub(" {2,}", " ", table).split("\n"), noun)
    return "\n".join(line if line.startswith("|") else f"\n{line}" for line in lines)


def _entry(result: CellResult, purpose: Purpose) -> str:
    word = digest.word_for(result.verdict, purpose)
    word = word if result.verdict in digest.QUIET else f"**{word}**"
    return ", ".join([f"{GLYPHS[result.verdict]} {word}", *caveats(result)])
