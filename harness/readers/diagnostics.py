"""A build log as errors and warnings, each with the tool that printed it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from harness.model.records import Diagnostic, Place
from harness.text import lazy_regex, split_lines

_LINKER = r"(?:[^:]*[/-])?(?:ld|ld\.\w+)"
_LEVEL = r"(?P<level>[Ee]rror|[Ww]arning|fatal)"
_LINE = r"(?P<line>\d{1,10})"
# The first pattern that fits a line decides. Without a `level`, the line is an error.
_FORMS = tuple(
    (tool, lazy_regex(pattern))
    for tool, pattern in (
        ("nvcc", rf"(?:nvcc|fatbinary) {_LEVEL} *: (?P<message>.*)"),
        ("ptxas", rf"ptxas (?:.*, line \d+; )?{_LEVEL} *: (?P<message>.*)"),
        ("linker", rf"nvlink {_LEVEL} *: (?P<message>.*)"),
        (
            "cudafe",
            rf"(?P<file>\S.*?)\({_LINE}\): (?:\(col\. \d+\) )?(?:catastrophic |internal )?"
            rf"{_LEVEL}(?: #\d+(?:-D)?)?: (?P<message>.*)",
        ),
        ("cudafe", rf"(?:Command-line |Catastrophic |Internal )?{_LEVEL}(?: #\d+(?:-D)?)? ?: (?P<message>.*)"),
        ("linker", r"\S.*?: (?P<message>(?:undefined reference to|multiple definition of) [^;]*).*"),
        ("linker", r"\S.*?:\(\.[^()]*\): (?:(?P<level>warning): )?(?P<message>.*)"),
        ("linker", rf"{_LINKER}: (?:{_LEVEL}: )?(?P<message>.*[^:])"),
        ("linker", r"(?:collect2|(?>\S*?clang)\S*): (?:fatal )?error: (?P<message>(?:ld|linker command) .*)"),
        (
            "host",
            rf"(?P<file>\S.*?):{_LINE}:(?:\d+:)? (?:fatal |internal compiler )?{_LEVEL}: (?P<message>.*)",
        ),
        ("make", rf"(?P<file>\S.*?):{_LINE}: \*\*\* (?P<message>.*?)\.?(?:  Stop\.)?"),
        ("make", r"g?make(?:\[\d+\])?: \*\*\* (?P<message>[^\[].*?)\.?(?:  Stop\.)?"),
        ("cmake", rf"CMake Error(?: at (?P<file>.*?):{_LINE}(?: \(\w+\))?| in .*?)?:(?P<message>.*)"),
        ("host", rf"(?!g?make\b)[^\s:][^:]*: (?:fatal )?{_LEVEL}: (?P<message>.*)"),
    )
)
# The linker's --trace output, and other lines that are neither errors nor warnings.
_BOILERPLATE = lazy_regex(rf"{_LINKER}: (?:.*: (?:reference to|definition of) \w+$|NOTE: |mode |skipping incompatible)")
# These only repeat that something else went wrong.
_SUMMARY = lazy_regex(r"ld returned \d+ exit status|linker command failed|Ptx assembly aborted|Waiting for unfinished")
_CARET = lazy_regex(r" *\^ *")
_DETAIL_INDENT = " " * 6
# Temporary names differ on every build, and line numbers inside a message move with every comment.
_TEMPORARY = lazy_regex(r"tmpxft_[0-9a-f]+_[0-9a-f]+(?:-\d+_?)?")
_TEMPORARY_FOLDER = lazy_regex(rf"^/.*/(?={_TEMPORARY.pattern})")
_PATH = lazy_regex(r"/[^\s'\"`‘]*")
_POSITION = lazy_regex(r"(?<!\s)\s*+\(declared at line \d[^)]*\)?| at line \d+(?: of [^)]*)?|^.*\(\d+\): here$")
# How a compiler came to an error's line. gcc and clang print the includes above the error, and gcc the templates too.
_LEADS_THERE = lazy_regex(
    rf"(?:In file included| +) from (?P<file>\S.*?):{_LINE}(?::\d+)?[,:]"
    r"|(?P<caller>\S.*?):(?P<at>\d{1,10}):\d+: +(?:(?:recursively )?required (?:from|by)|in .constexpr. expansion).*"
)
# nvcc's front end prints the templates below it, after any notes, and names a file only where that is another.
_INSTANTIATED = lazy_regex(
    rf" +(?:detected during )?(?:instantiation|implicit generation) of .* at line {_LINE}(?: of (.+))?"
)
_EXPANSION = lazy_regex(rf"(?P<file>\S.*?):{_LINE}:\d+: note: in (?P<kind>expansion|definition) of macro ")
_NOTE = lazy_regex(r"\S.*?\(\d+\): note\b")


def read_diagnostics(log: str) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Errors in the order in which they came, and warnings by place; each only once."""
    errors: dict[tuple[str, int, str], Diagnostic] = {}
    warnings: dict[tuple[str, int, str], Diagnostic] = {}
    for is_warning, found in _messages(split_lines(log)):
        (warnings if is_warning else errors).setdefault((found.file or "", found.line or 0, found.message), found)
    causes = [error for error in errors.values() if not _SUMMARY.match(error.message)]
    return causes or list(errors.values()), [warnings[place] for place in sorted(warnings)]


def _messages(lines: Sequence[str]) -> Iterator[tuple[bool, Diagnostic]]:
    above: list[Place] = []
    for number, line in enumerate(lines):
        if step := _LEADS_THERE.fullmatch(line.rstrip()):
            above.append(Place(step["file"] or step["caller"], int(step["line"] or step["at"])))
            continue
        if not line[:1].strip() or _BOILERPLATE.match(line):
            continue
        for tool, form in _FORMS:
            if match := form.fullmatch(line.rstrip()):
                parts = match.groupdict()
                text = [parts["message"], *_details(tool, lines, number + 1)]
                is_warning, found = (parts.get("level") or "").lower() == "warning", _diagnostic(tool, text, parts)
                if found.file and not is_warning:
                    found.file, found.line = _use_of_macro(lines, number + 1) or (found.file, found.line)
                    found.reached_from = _instantiations(found.file, lines, number + 1) if tool == "cudafe" else above
                yield is_warning, found
                above = []
                break
        else:
            # The includes above a note led to that note, and those above a template led only to its definition.
            if ": note: " in line or ": In instantiation of " in line:
                above = []


def _use_of_macro(lines: Sequence[str], start: int) -> tuple[str, int] | None:
    """gcc puts an error inside a macro at the definition, and then lists the expansions, the outermost last."""
    rest = (lines[number] for number in range(start, len(lines)))
    block = takewhile(lambda line: line.startswith(" ") or _EXPANSION.match(line), rest)
    uses = [use for use in map(_EXPANSION.match, block) if use and use["kind"] == "expansion"]
    return (uses[-1]["file"], int(uses[-1]["line"])) if uses else None


def _instantiations(file: str, lines: Sequence[str], start: int) -> list[Place]:
    rest = (lines[number] for number in range(start, len(lines)))
    block = takewhile(lambda line: line.startswith(" ") or _NOTE.match(line), rest)
    steps = filter(None, (_INSTANTIATED.fullmatch(line.rstrip()) for line in block))
    return [Place(step[2] or file, int(step["line"])) for step in steps]


def _details(tool: str, lines: Sequence[str], start: int) -> list[str]:
    """The indented lines that explain a message, without the echo of the source and its caret."""
    if tool not in ("cudafe", "cmake"):
        return []
    rest = (lines[number] for number in range(start, len(lines)))
    block = list(takewhile(lambda line: line.startswith(" ") or not line, rest))
    if tool == "cmake":
        return block
    return [
        line
        for line, below in zip(block, [*block[1:], ""], strict=False)
        if line.startswith(_DETAIL_INDENT) and not _CARET.fullmatch(line) and not _CARET.fullmatch(below)
    ]


def _diagnostic(tool: str, text: Sequence[str], parts: dict[str, str | None]) -> Diagnostic:
    lines = (_without_temporaries(_POSITION.sub("", line.strip())) for line in text)
    message = "\n".join(filter(None, lines))
    file, line = parts.get("file"), parts.get("line")
    if not file or not line or "tmpxft_" in file:
        return Diagnostic(message=message, tool=tool)
    return Diagnostic(message=message, file=file, line=int(line), tool=tool)


def _without_temporaries(text: str) -> str:
    return _TEMPORARY.sub("", _PATH.sub(lambda path: _TEMPORARY_FOLDER.sub("", path[0]), text))
