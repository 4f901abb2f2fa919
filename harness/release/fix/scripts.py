"""Edits to the options in Makefiles, CMake files, shell scripts, documented commands and harness.toml."""

import re
from collections.abc import Iterator, Sequence

from harness.readers.notebook import split_cell_name
from harness.release.fix.edits import EditSite, Rewrite, Splice
from harness.stages.building.mirror import BUILD_SCRIPT
from harness.text import lazy_regex

_DOCUMENT = lazy_regex(r"\.(?:md|markdown|rst|ipynb)$|(?:^|/)(?:README|INSTALL)(?:\.txt)?$", re.IGNORECASE)
_LOGICAL_LINE = lazy_regex(r"(?:\\\r?\n|[^\n])+")
_CMAKE_COMMAND = lazy_regex(r'#[^\n]*|(?P<command>\w+[ \t]*\((?:"(?:[^"\\]|\\.)*"|#[^\n]*|[^)"#])*+\))', re.DOTALL)
_COMMENT = lazy_regex(r"(?:^|(?<=\s))#[^\n]*")
# A command stands at the start of a line or of inline code, perhaps after a prompt.
_COMMAND = lazy_regex(r"(?:^|`|&&)[ \t]*(?:[$>!%][ \t]*)?(?:[\w/.-]*/)?(?P<command>(?:nvcc|cmake|make)[ \t][^`]*)")
_OPENS = lazy_regex(r"\s*(?:ifn?eq|ifn?def|if)\b", re.IGNORECASE)
_CLOSES = lazy_regex(r"\s*(?:endif|fi)\b|.*;\s*fi\s*$", re.IGNORECASE)
_ASKS_VERSION = lazy_regex(r"ver(?:sion)?(?![a-z])|major|cuda_?1\d|release", re.IGNORECASE)
_PRINTS = lazy_regex(r"\s*@?(?:echo|printf|message)\b|\s*\$\((?:info|warning|error)\b", re.IGNORECASE)

_NUMBER = lazy_regex(r"(?<![A-Za-z0-9])\d{2,3}(?!\d)")
_GENCODE = lazy_regex(
    r"(?:-gencode|--generate-code)[= \t]+(?P<quote>[\"']?)arch=compute_\d+[af]?,"
    r"code=(?:\[[\w,]+\]|\\?\"[\w,]+\\?\"|\w+)(?P=quote)"
)
_ARCHITECTURE = lazy_regex(r"(?:-arch|--gpu-architecture|-code|--gpu-code)[= \t]+[\"']?((?:(?:sm|compute)_\d+,?)+)")
_ENTRY = r"(?:sm_|compute_)?\d{2,3}[af]?(?:-real|-virtual)?(?![\w.])"
_LIST = lazy_regex(
    r"(?<![A-Za-z0-9])(?:\w*ARCH(?:S|ITECTURES?)?|\w*COMPUTE_CAP\w*|SMS?|SM_\w+|\w+_SMS?|CUDA_CC)"
    rf"(?:[ \t]*[?:+]?=[ \t]*|\s+)[\"']?(?P<list>{_ENTRY}(?:[;\s]+{_ENTRY})*)"
)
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


def is_script(file: str) -> bool:
    return bool(BUILD_SCRIPT.search(file)) or file.endswith(".sh")


def is_document(file: str) -> bool:
    return bool(_DOCUMENT.search(file)) and not is_script(file)


def commands_in(unit: str, text: str) -> Iterator[Command]:
    """What a script does, or the commands that a document shows."""
    if is_document(split_cell_name(unit)[0]):
        for line in _LOGICAL_LINE.finditer(text):
            for shown in _COMMAND.finditer(line[0].replace("\xef\xbb\xbf", "   ")):
                yield line.start() + shown.start("command"), _without_comments(shown["command"])
        return
    if unit.endswith(("CMakeLists.txt", ".cmake")):
        found = [match for match in _CMAKE_COMMAND.finditer(text) if match["command"]]
    else:
        found = list(_LOGICAL_LINE.finditer(text))
    # Under a condition that asks for the version, the author has seen to the differences already.
    conditions: list[bool] = []
    for match in found:
        command = _without_comments(match[0])
        if _OPENS.match(command):
            conditions.append(bool(_ASKS_VERSION.search(command)))
        elif not any(conditions) and not _PRINTS.match(command):
            yield match.start(), command
        if _CLOSES.match(command):
            conditions = conditions[:-1]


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


def architectures(command: Command, oldest: int) -> Iterator[EditSite]:
    """The first that is too old becomes `oldest`, unless the list has that already, and the others go."""
    start, text = command
    lists = [[match.span() for match in _GENCODE.finditer(text)]]
    for match in _LIST.finditer(text):
        lists.append([entry.span() for entry in re.compile(_ENTRY).finditer(text, *match.span("list"))])
    lists += [[match.span(1)] for match in _ARCHITECTURE.finditer(text)]
    for entries in lists:
        if splices := list(_narrowed(text, entries, oldest)):
            yield [Rewrite([Splice(start + each.start, start + each.end, each.text) for each in splices])]


def named_architectures(command: Command, oldest: int) -> Iterator[EditSite]:
    """In harness.toml an option and its value may be two strings, so nothing is deleted there."""
    start, text = command
    for match in re.finditer(r"(?:\b(?:sm|compute)_|ARCHITECTURES=)(\d+)\b", text):
        if int(match[1]) < oldest:
            yield _site(start + match.start(1), start + match.end(1), str(oldest))


def _narrowed(text: str, entries: Sequence[tuple[int, int]], oldest: int) -> Iterator[Splice]:
    numbers = [list(_NUMBER.finditer(text, *entry)) for entry in entries]
    # 32 and 64 are also the widths of a host's architecture.
    dropped = [
        [n for n in each if int(n[0]) < oldest and (n[0] not in ("32", "64") or "_" in text[n.start() - 1])]
        for each in numbers
    ]
    # An entry that embeds PTX also serves every later GPU, so one such entry must stay.
    kinds = [bool(re.search(r"code=.*compute_|-virtual", text[start:end])) for start, end in entries]
    has = {
        kind for kind, each, old in zip(kinds, numbers, dropped, strict=True) if not old and int(each[-1][0]) == oldest
    }
    kept_before = False
    for place, (start, end) in enumerate(entries):
        if len(dropped[place]) < len(numbers[place]) or kinds[place] not in has:
            yield from (Splice(*number.span(), str(oldest)) for number in dropped[place])
            has |= {kinds[place]} if dropped[place] else set()
            kept_before = True
        elif kept_before:
            yield Splice(len(text[:start].rstrip(" \t\r\n\\;")), end, "")
        else:
            yield Splice(start, len(text) - len(text[end:].lstrip(" \t\r\n\\;")), "")


def _site(start: int, end: int, text: str) -> EditSite:
    return [Rewrite([Splice(start, end, text)])]
