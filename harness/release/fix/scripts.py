"""Edits to the options in Makefiles, CMake files, documented commands and harness.toml."""

import re
from collections.abc import Iterator, Sequence

from harness.release.fix.edits import EditSite, Rewrite, Splice
from harness.text import lazy_regex

_LOGICAL_LINE = lazy_regex(r"(?:\\\r?\n|[^\n])+")
_CMAKE_COMMAND = lazy_regex(r'#[^\n]*|(?P<command>\w+[ \t]*\((?:"(?:[^"\\]|\\.)*"|#[^\n]*|[^)"#])*+\))', re.DOTALL)
_COMMENT = lazy_regex(r"(?:^|(?<=\s))#[^\n]*")

_NUMBER = lazy_regex(r"(?<![A-Za-z0-9])(?:\d{1,2}\.\d|\d{2,3})(?!\d)")
_GENCODE = lazy_regex(
    r"(?:-gencode|--generate-code)[= \t]+(?P<quote>[\"']?)arch=compute_\d+[af]?,"
    r"code=(?:\[[\w,]+\]|\\?\"[\w,]+\\?\"|\w+)(?P=quote)"
)
_ENTRY = lazy_regex(r"(?<![\w.])(?:sm_|compute_)?(?:\d{2,3}|\d{1,2}\.\d)[af]?(?:-real|-virtual)?(?![\w.])")
_LIST = lazy_regex(rf"{_ENTRY.pattern}(?:[;\s\\]+{_ENTRY.pattern})*")
# Numbers in a row are no list of architectures if they hold another small one. A 32 is seldom Tegra K1's.
_OLD_ARCHITECTURES = {10, 11, 12, 13, 20, 21, 30, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72}
_DEFINITION = lazy_regex(r"-D(?!(?:\w*_)?ARCH)\w+=$")
_OLD_STANDARD = lazy_regex(
    r"(?:-std[= \t]+(?:c|gnu)\+\+|-std\",\s*\"c\+\+|(?:CXX|CUDA)_STANDARD[= \t\"]+|\b(?:cxx|cuda)_std_)"
    r"(98|03|0x|11|1y|14)\b"
)
_NVTX_LIBRARIES = {
    r"-lnvToolsExt\b": "-ldl",
    r"CUDA::nvToolsExt\b": "CUDA::nvtx3",
    r"(?<=\s)nvToolsExt(?=[\s)])": "dl",
}
_TABLE = lazy_regex(r"^[ \t]*\[+[ \t]*(?P<name>[\w\"'][^\]\n,]*?)[ \t]*\]+[ \t]*(?:#.*)?\r?$", re.MULTILINE)
_OPTIONS = lazy_regex(r"""\b(?:flags|args)\s*=\s*(?:\[(?:"[^"\n]*"|'[^'\n]*'|[^\]"'])*+\]|"[^"\n]*")""")

# A command's text, with its comments blanked out, and where it starts.
Command = tuple[int, str]


def commands_in(unit: str, text: str) -> list[Command]:
    """CMake's commands, or else lines with their continuations."""
    if unit.endswith(("CMakeLists.txt", ".cmake")):
        found = [match for match in _CMAKE_COMMAND.finditer(text) if match["command"]]
    else:
        found = list(_LOGICAL_LINE.finditer(text))
    return [(match.start(), _without_comments(match[0])) for match in found]


def options_of_case(text: str, case: str) -> list[Command]:
    """The flags and build arguments in a case's table of harness.toml, or else in `[defaults]`."""
    headings = list(_TABLE.finditer(text))
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    for table in (f"case.{case.partition('@')[0]}", "defaults"):
        options = [
            (heading.end() + match.start(), match[0])
            for heading, end in zip(headings, ends, strict=False)
            if re.sub("[\"' ]", "", heading["name"]) in (table, f"{table}.build")
            for match in _OPTIONS.finditer(_without_comments(text[heading.end() : end]))
        ]
        if any(option.startswith("flags") or re.search("std|sm_|STANDARD|ARCH", option) for _, option in options):
            return options
    return []


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda comment: " " * len(comment[0]), text)


def standard(command: Command) -> Iterator[EditSite]:
    start, text = command
    return (_site(start + match.start(1), start + match.end(1), "17") for match in _OLD_STANDARD.finditer(text))


def nvtx_library(command: Command) -> Iterator[EditSite]:
    start, text = command
    for pattern, replacement in _NVTX_LIBRARIES.items():
        if replacement != "dl" or "link_libraries" in text.lower():
            yield from (_site(start + m.start(), start + m.end(), replacement) for m in re.finditer(pattern, text))


def architectures(command: Command, line: range, number: int, oldest: int) -> Iterator[EditSite]:
    """Edits each list that has `number` on a line which was seen to set that architecture.

    The first entry that is too old becomes `oldest`, unless the list has that already, and the others go.
    """
    start, text = command
    rest = _GENCODE.sub(lambda match: "?" * len(match[0]), text)
    runs = (match for match in _LIST.finditer(rest) if not _DEFINITION.search(rest, 0, match.start()))
    lists = [[match.span() for match in _GENCODE.finditer(text)]]
    for run in runs:
        spans = [entry.span() for entry in _ENTRY.finditer(rest, *run.span())]
        values = {_value(each) for each in _NUMBER.finditer(rest, *run.span())} - {number}
        is_list = "_" in run[0] or all(each >= oldest or each in _OLD_ARCHITECTURES for each in values)
        lists += [spans] if is_list else [[span] for span in spans]

    def has_number(entry: tuple[int, int]) -> bool:
        return any(_value(each) == number and start + each.start() in line for each in _NUMBER.finditer(text, *entry))

    lists = [entries for entries in lists if any(map(has_number, entries))]
    # Beside an sm_50, a bare 50 is something else.
    named = [entries for entries in lists if "_" in text[slice(*entries[0])]]
    for entries in named or lists:
        if splices := list(_narrowed(text, entries, oldest)):
            yield [Rewrite([Splice(start + each.start, start + each.end, each.text) for each in splices])]


def _value(number: re.Match[str]) -> int:
    return int(number[0].replace(".", ""))


def _narrowed(text: str, entries: Sequence[tuple[int, int]], oldest: int) -> Iterator[Splice]:
    numbers = [list(_NUMBER.finditer(text, *entry)) for entry in entries]
    dropped = [[number for number in each if _value(number) < oldest] for each in numbers]
    # An entry that embeds PTX also serves every later GPU, so one such entry must stay.
    kinds = [bool(re.search(r"code=.*compute_|-virtual", text[start:end])) for start, end in entries]
    has = {
        kind for kind, each, old in zip(kinds, numbers, dropped, strict=True) if not old and _value(each[-1]) == oldest
    }
    kept_before = False
    for place, (start, end) in enumerate(entries):
        if len(dropped[place]) < len(numbers[place]) or kinds[place] not in has:
            yield from (Splice(*each.span(), str(oldest / 10 if "." in each[0] else oldest)) for each in dropped[place])
            has |= {kinds[place]} if dropped[place] else set()
            kept_before = True
        elif kept_before:
            yield Splice(len(text[:start].rstrip(" \t\r\n\\;")), end, "")
        else:
            yield Splice(start, len(text) - len(text[end:].lstrip(" \t\r\n\\;")), "")


def _site(start: int, end: int, text: str) -> EditSite:
    return [Rewrite([Splice(start, end, text)])]
