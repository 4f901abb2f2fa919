"""Results as text: each problem with its next command, what went unchecked, and one summary."""

from collections.abc import Sequence

from harness.model.results import Results
from harness.model.verdicts import RANK, Verdict
from harness.reports import digest
from harness.reports.ci_log import inert
from harness.text import shorten, visible

_COLOURS = {
    Verdict.FAILED: "1;31",
    Verdict.CHANGED: "1;35",
    Verdict.INCOMPLETE: "1;33",
    Verdict.NEW: "1;36",
    Verdict.DRIFT: "1;33",
    Verdict.SAME: "1;32",
    Verdict.SKIPPED: "2",
}
_WIDEST = 600
_WIDEST_COMMANDS = 98


def render(results: Results, *, colour: bool = False, verbose: bool = False) -> str:
    def paint(text: str, verdict: Verdict) -> str:
        return f"\x1b[{_COLOURS[verdict]}m{text}\x1b[0m" if colour else text

    lines: list[str] = []
    # The gravest go last, where the eye lands.
    for block in sorted(digest.blocks(results, verbose=verbose), key=lambda block: -RANK[block.verdict]):
        word = digest.word_for(block.verdict, results.purpose).upper()
        lines.append(f"{paint(word, block.verdict)}  {visible(block.title)}")
        lines += [line for text in (*block.messages, *_side_by_side(block.next_steps)) for line in indented(text)]
        if block.messages:
            lines.append("")
    lines += [line for remark in digest.remarks(results, verbose=verbose) for line in indented(remark, "")]
    counts = [paint(text, verdict) for verdict, text in digest.counts(results).items()]
    return "\n".join([*lines, digest.summary(results, counts)])


def indented(text: str, indent: str = "  ") -> list[str]:
    """Later lines are a program's or a compiler's own. The bar keeps a CI log from taking them as commands."""
    first, *rest = (visible(shorten(line, _WIDEST)) for line in text.split("\n"))
    return [inert(line) for line in (indent + first, *(f"{indent}  | {line}" for line in rest))]


def _side_by_side(commands: Sequence[str]) -> Sequence[str]:
    """A command that wraps is hard to copy, so long ones get a line each."""
    joined = "    ".join(commands)
    return [joined] if 0 < len(joined) <= _WIDEST_COMMANDS else commands
