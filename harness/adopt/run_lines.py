"""A line of a comment or a README that starts a program, without the prose around it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.adopt.tree import is_file, joined
from harness.readers.shell import ASSIGNMENT, simple_commands, without_redirections
from harness.text import lazy_regex

_PLACEHOLDER = lazy_regex(r"<[^<>\s][^<>]*>|\$\S+|\.\.\.")
_REMARK = lazy_regex(r"\s+(?:\(|//|--?\s|->|=>|→|—|–)|\s{3,}(?!-)")
_PLAIN_WORD = lazy_regex(r"[A-Za-z][a-z']*[,.:;]?")
# Few programs take one of these for an argument, and few sentences lack one.
_PROSE_WORD = lazy_regex(
    r"(?i:an?|and|are|as|at|by|for|from|if|in|instead|is|it|its|of|only|or|same|that|the|then|this|to|when|which|will"
    r"|with|without|(?:use|run|print|show|set|force|take|give|write|read|enable|disable|check|compare)s)[,.:;]?"
)


@dataclass(frozen=True)
class Invocation:
    """One way to run a program. `program` is the executable's name in the line."""

    program: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    stdin: Path | None = None


def read_invocation(line: str, folder: Path, code: str, *, labelled: bool) -> Invocation | None:
    """The last command of a line, without any tool in front of it or any remark or optional argument after it.

    `code` is the program's source, whose strings tell an argument from a word of prose.
    """
    last = line.split("&&")[-1].strip()
    command = _REMARK.split(last.split("`")[1] if last.startswith("`") else last.strip("`"))[0]
    command = _without_prose(re.sub(r"\[[^\]]*\]", "", command.removeprefix("$ ")), code)
    commands = [] if _PLACEHOLDER.search(command) else simple_commands(command)
    words, stdin = without_redirections(next((c for c in commands if any(w.startswith("./") for w in c)), []))
    start = next((index for index, word in enumerate(words) if word.startswith("./")), None)
    if start is None or words[start].endswith((".sh", ".py")):
        return None
    before = words[:start]
    is_plain = words[start] in commands[0] and all(map(ASSIGNMENT.fullmatch, before))
    if not (labelled or is_plain):
        return None
    if stdin and not is_file(joined(folder, stdin)):
        return None
    env = dict(word.split("=", 1) for word in before if ASSIGNMENT.fullmatch(word))
    return Invocation(Path(words[start]).name, tuple(words[start + 1 :]), env, joined(folder, stdin) if stdin else None)


def _without_prose(command: str, code: str) -> str:
    """Prose starts at a plain word that the program does not know, and holds a word that marks a sentence."""
    words = list(re.finditer(r"""(?:"[^"]*"|(?<!\w)'[^']*'|\S)+""", command))
    start = next((index for index, word in enumerate(words) if word[0].startswith("./")), len(words))
    unknown = [word for word in words[start + 1 :] if _PLAIN_WORD.fullmatch(word[0]) and f'"{word[0]}"' not in code]
    marks = [word for word in unknown if _PROSE_WORD.fullmatch(word[0]) or word[0][-1] in ",.:"]
    if not marks or len(unknown) < 2:
        return command
    # The sentence reaches back over plain words, which the program may print too, to one that it compares with.
    first = marks[0]
    for word in reversed(words[start + 1 : words.index(first)]):
        if not _PLAIN_WORD.fullmatch(word[0]) or re.search(rf'(?:cmp\s*\([^;"]*|[=!]=\s*)"{word[0]}"', code):
            break
        first = word if word in unknown else first
    return command[: first.start()]
