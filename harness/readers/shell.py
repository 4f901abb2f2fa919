"""Shell lines and compiler commands, as a repository's text shows them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from harness.text import lazy_regex

GPU_SOURCE_SUFFIXES = (".cu", ".hip")
SOURCE_SUFFIXES = (*GPU_SOURCE_SUFFIXES, ".cpp", ".cc", ".cxx", ".c")
ASSIGNMENT = lazy_regex(r"[A-Za-z_]\w*=.*")
ARCHITECTURE_OPTION = lazy_regex(r"--?(arch|gpu-architecture|code|gpu-code|gencode|generate-code)")
# Options whose value shapes the code, and is worth copying.
CODE_OPTION = lazy_regex(
    r"--?(std|rdc|relocatable-device-code|maxrregcount|fmad|ftz|prec-div|prec-sqrt|default-stream|Werror|x"
    r"|diag-suppress|Xcompiler|compiler-options|Xptxas|ptxas-options|Xcudafe|define-macro|static-global-template-stub)"
)
# With one of these, nvcc leaves an object, an archive, a shared library or bare device code.
NO_PROGRAM_OPTION = lazy_regex(r"--?(c|compile|dc|device-c|dw|device-w|lib|shared|ptx|cubin|fatbin)")
NO_PROGRAM_FILE = lazy_regex(r"\.(?:a|o|so(?:\.\d+)*|fatbin|cubin|ptx)$")
_OTHER_WITH_VALUE = lazy_regex(
    r"-[oILlDUt]|--?(output-file|include-path|isystem|ccbin|compiler-bindir|Xlinker|include|threads|run-args|keep-dir"
    r"|optf|options-file|X[a-z]+|[\w-]+-options)"
)


def joined_lines(text: str, first: int = 1) -> Iterator[tuple[int, str]]:
    """Each line with its continuations, under the number of its start."""
    for line in re.split(r"(?<!\\)\n", text):
        yield first, line.replace("\\\n", " ")
        first += line.count("\n") + 1


def shell_words(line: str) -> list[str]:
    """A line's words and operators; none if its quotes do not match."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def simple_commands(line: str) -> list[list[str]]:
    """The commands that a line joins with `&&`, `;` or a pipe. Redirections stay among their words."""
    groups = groupby(shell_words(line), lambda word: word in ("&&", "||", ";", "|", "|&", "&", "(", ")"))
    return [list(words) for is_operator, words in groups if not is_operator]


def without_redirections(words: Sequence[str]) -> tuple[list[str], str | None]:
    """A command's words, and the file that it takes for standard input."""
    end = next((index for index, word in enumerate(words) if word and not word.strip("<>&")), len(words))
    stdin = next((name for sign, name in pairwise(words) if sign == "<"), None)
    names_a_stream = 0 < end < len(words) and words[end - 1] == "2" and words[end][0] == ">"
    return list(words[: end - names_a_stream]), stdin


def compiler_options(words: Sequence[str], absent: str = "") -> Iterator[tuple[str, str]]:
    """Each option with its value, however the two are joined; a word that is no option comes under ""."""
    remaining = iter(words)
    for word in remaining:
        option, equals, value = word.partition("=")
        if any(kind.fullmatch(option) for kind in (CODE_OPTION, ARCHITECTURE_OPTION, _OTHER_WITH_VALUE)):
            yield option, value if equals else next(remaining, absent)
        elif word.startswith("-I"):
            yield "-I", word[2:]
        else:
            yield (word, "") if word.startswith("-") else ("", word)


def leaves_no_program(flags: Sequence[str]) -> bool:
    return any(NO_PROGRAM_OPTION.fullmatch(option) for option, _ in compiler_options(flags))
