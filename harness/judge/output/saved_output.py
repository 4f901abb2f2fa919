"""A program's output as its author kept it: pasted from a terminal, in a Markdown block, or under a comment."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.readers.statements import read_statements
from harness.text import lazy_regex, strip_colour

_PROMPT = lazy_regex(
    r"""\s*(?:\([^()]{1,40}\)[ ])?(?:
        (?:\[?[\w.-]+@[\w.-]+(?:[: ][^$\#%]{0,200})?\]?|[~/][^\s$\#]{0,200}|(?:ba)?sh-[\d.]+)[ ]?[$\#%](?:[ ]+|$)
      | (?:PS[ ])?[A-Z]:\\[^>]{0,200}>[ ]*
      | [$❯](?:[ ]+(?=[A-Za-z_./~(])|$)
      # Programs begin their own lines with these too, so the command must be plain to see.
      | (?:[$%>\#!]|➜[ ]+\S+(?:[ ]git:\S+)?(?:[ ]✗)?)[ ]*(?=(?:time[ ])?(?:\.[/\\]\w|(?:nvcc|hipcc|nvidia-smi)\b))
    )(?P<command>.*)""",
    re.VERBOSE,
)
# Many programs open with their own name, as in "./transpose Starting...", so a bare command has no capital words.
_BARE_COMMAND = lazy_regex(r"\s*(?P<command>(?:nvcc|hipcc) +[-\w].*\.(?:cu|hip|cpp)\b.*|\./[\w./-]+(?: +[-\d]\S*)*)\s*")
_WINDOW_TITLE = lazy_regex(r"\x1b\][^\x07]{0,300}\x07")
_SCRIPT_LOG = lazy_regex(r"Script (?:started|done) on ")
_SHELL_TIME = lazy_regex(r"(?:(?:real|user|sys)\s+\d+m[\d.,]+s)?\s*")
_COMMENT = lazy_regex(r"\s*(?:#|//|/\*|\*|<!--)")
_ELLIPSIS = lazy_regex(
    r"\s*[\[(<]?(?:\.\.\.|…|⋮|snip)[\])>]?(?: *[\[(]?[\w, ]*(?:omitted|truncated|more lines)[\])]?[ .…]*)?\s*"
)
_OUTPUT_LANGUAGES = frozenset(
    {"", "text", "txt", "plain", "plaintext", "none", "output", "log", "console", "terminal", "shell-session"}
)
_SHELL_LANGUAGES = frozenset({"sh", "bash", "shell", "zsh", "powershell", "cmd"})
_ANNOUNCES_OUTPUT = lazy_regex(r"(?i)\b(?:output|prints|should see)\b[^.`]*$")
_SHELL_LINE = lazy_regex(r"\s*(?:#|\.[/\\]|(?:nvcc|hipcc|make|cmake|cd|git|mkdir|ncu|nsys|nvprof|export|sudo|pip)\b|$)")


class CommandOutput(NamedTuple):
    """A command and what it printed. `command` is None for output under no prompt; `start` indexes its first line."""

    command: str | None
    start: int
    lines: list[str]


class CodeBlock(NamedTuple):
    """A Markdown code block. `start` and `end` index the page's lines, and take in the fences."""

    start: int
    end: int
    fenced: bool
    lines: list[str]
    # The line above it ends in words such as "Expected output:".
    announced: bool


def is_ellipsis(line: str) -> bool:
    """Whether the line stands for others that the author left out."""
    return _ELLIPSIS.fullmatch(line) is not None


def read_steps(lines: Sequence[str]) -> list[CommandOutput]:
    """Less the author's own remarks, and the blank lines around each output."""
    steps = [CommandOutput(None, 0, [])]
    for index, line in enumerate(lines):
        last, text = steps[-1], strip_colour(_WINDOW_TITLE.sub("", line)).strip("\r")
        is_silent = not any(map(str.strip, _without_remarks(last).lines)) if len(last.lines) < 20 else False
        if last.command and last.command.endswith("\\") and not last.lines:
            steps[-1] = CommandOutput(f"{last.command[:-1]} {text.strip().removeprefix('> ')}", index + 1, [])
        elif match := _PROMPT.fullmatch(text) or (is_silent and _BARE_COMMAND.fullmatch(text)):
            steps.append(CommandOutput(match["command"].strip(), index + 1, []))
        else:
            last.lines.append("" if _SCRIPT_LOG.match(text) else line)
    return [step for step in map(_without_remarks, steps) if step.lines or step.command]


def _without_remarks(step: CommandOutput) -> CommandOutput:
    timed = bool(step.command and re.search(r"(?:^|[;&] *)time ", step.command))
    lines = step.lines
    start = _remarks_opening(lines)
    end = len(lines) - _remarks_opening(lines[start:][::-1])
    while timed and end > start and _SHELL_TIME.fullmatch(lines[end - 1]):
        end -= 1
    return CommandOutput(step.command, step.start + start, lines[start:end])


def _remarks_opening(lines: Sequence[str]) -> int:
    """How many of the first lines are blank, or say where the program was verified."""

    def past_blanks(start: int) -> int:
        return next((index for index in range(start, len(lines)) if lines[index].strip()), len(lines))

    start = past_blanks(0)
    end = next((index for index in range(start, len(lines)) if not _COMMENT.match(lines[index])), len(lines))
    # With no comment sign, only the words tell the author's line from one such as "Verified 256 sums on Tesla T4".
    if start == end < len(lines) and re.match(r"(?i)\W*(?:verified|tested)\W+(?:on|with|\d{4}-)", lines[start]):
        end += 1
    remarks = lines[start:end]
    return past_blanks(end) if read_statements(remarks) or read_statements(remarks[::-1]) else start


def output_blocks(markdown: str, *, fenced_only: bool = False) -> list[CodeBlock]:
    """The code blocks that may hold output: those that are neither source code nor commands alone.

    Only with `fenced_only` are the fences found that are indented, as in a note or a tab.
    """
    from markdown_it import MarkdownIt

    blocks, lead = [], ""
    for token in MarkdownIt("commonmark").disable(["inline", *["code"] * fenced_only]).parse(markdown):
        language = next(iter(token.info.lower().split()), "")
        if token.type in ("fence", "code_block") and token.map and language in _OUTPUT_LANGUAGES | _SHELL_LANGUAGES:
            lines = token.content.removesuffix("\n").split("\n")
            announced = bool(_ANNOUNCES_OUTPUT.search(lead[-60:]))
            if not all(_SHELL_LINE.match(line) for step in read_steps(lines) for line in step.lines):
                blocks.append(CodeBlock(token.map[0], token.map[1], token.type == "fence", lines, announced))
        lead = token.content if token.type == "inline" else "" if token.content else lead
    return blocks
