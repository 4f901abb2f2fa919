"""Explain a failed build: which known break it met, where, and what to write instead."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct

from harness.judge.breaks import Blame, Rule, known_breaks
from harness.model.records import Diagnostic
from harness.text import lazy_regex, shorten

__all__ = ["Blame", "Diagnosis", "diagnose"]

SourceLine = Callable[[str, int], str | None]

_MISSING_INCLUDE = Rule(
    id="missing-include",
    title="a standard header is not included",
    blame=Blame.HOST_COMPILER,
    replacement="add #include <$detail> for $name: the headers of a newer gcc include less by the way",
    cascades=True,
)
_WRONG_ARGUMENTS = lazy_regex(
    "too (?:few|many) arguments|is incompatible with parameter|no suitable (?:constructor|conversion)"
    "|no instance of overloaded function|(?:could not|cannot) convert|invalid conversion|no matching function"
)
_STRAIGHT_QUOTES = str.maketrans("‘’", "''")
_COMMENT = lazy_regex(r"//.*|/\*.*?\*/")
_LONGEST_STATEMENT = 12
_LINES_WITH_INCLUDES = 300
# As nvcc, gcc and clang word it.
_QUALIFIED = (
    r'namespace "std" has no member (?:class )?"(\w+)"',
    r'incomplete type "std::(?:__cxx11::)?(\w+)',
    r"'(\w+)' (?:is not a member of|in namespace) 'std'",
    r"'std::(\w+)' has not been declared",
    r"'std::(?:__cxx11::)?(\w+)[^']*' has (?:initializer but )?incomplete type",
    r"no (?:member|template|type) named '(\w+)' in namespace 'std'",
    # Other headers declare some overloads of these, so the name is known and the call does not fit.
    r'no instance of .* "std::(min|max)" matches .*\n.*\{\.\.\.\}',
    r"no matching function for call to '(min|max)\(<brace-enclosed",
    r'no instance of .* "std::(find|search)" matches',
    r"no matching function for call to '(find|search)\((?:std::|__gnu_cxx::)",
)
_UNQUALIFIED = (
    r'identifier "(\w+)" is undefined',
    r"'(\w+)' (?:was not declared in this scope|does not name a type|has not been declared)",
    r"(?:unknown type name|use of undeclared identifier) '(\w+)'",
)
# Without <algorithm>, std::remove is the function of <cstdio> that deletes a file.
_ITERATOR_AS_PATH = lazy_regex(r"""iterator.* to ["']const char ?\*["']""")


class Diagnosis(Struct, frozen=True, kw_only=True):
    """Diagnoses of one cause share a `title`. With no `rule` the error is unknown, and the title is its text."""

    rule: str | None
    title: str
    blame: Blame
    # The first CUDA version with the break; None where the break is not CUDA's doing.
    since: str | None = None
    replacement: str = ""
    file: str | None = None
    line: int | None = None
    # The compiler's own words.
    message: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.file and self.line else ""
        origin = f" (since CUDA {self.since})" if self.since else ""
        if self.blame in (Blame.HOST_COMPILER, Blame.GLIBC):
            origin = (
                f" (a matter of {'the host compiler' if self.blame is Blame.HOST_COMPILER else 'glibc'}, not of CUDA)"
            )
        return f"{place}{self.title}{origin}" + (f"; {self.replacement}" if self.replacement else "")


class _Error:
    """A compiler's error, with the statement that it points into."""

    def __init__(self, diagnostic: Diagnostic, source_line: SourceLine) -> None:
        self.diagnostic = diagnostic
        self.message = diagnostic.message.translate(_STRAIGHT_QUOTES)
        self._source_line = source_line
        lines = list(self._statement_backwards())
        self.statement = " ".join(reversed(lines))
        # Errors of one place have one cause. A linker names no line, and says the same thing in several ways.
        self.place = (diagnostic.file, diagnostic.line - len(lines)) if diagnostic.line else diagnostic.tool

    def _line(self, number: int) -> str | None:
        file = self.diagnostic.file
        return self._source_line(file, number) if file and number > 0 else None

    def _statement_backwards(self) -> Iterator[str]:
        """An error in a call may point at any of its lines, and need not name the function."""
        last = self.diagnostic.line or 0
        yield _COMMENT.sub("", self._line(last) or "")
        for number in range(last - 1, last - _LONGEST_STATEMENT, -1):
            text = self._line(number)
            if text is None or (code := _COMMENT.sub("", text).strip()).endswith((";", "{", "}")) or code[:1] == "#":
                return
            yield code

    def file_text(self) -> str:
        lines = (self._line(number) for number in range(1, _LINES_WITH_INCLUDES))
        return "\n".join(line or "" for line in takewhile(lambda line: line is not None, lines))


def diagnose(errors: Sequence[Diagnostic], toolkit_version: str, source_line: SourceLine) -> list[Diagnosis]:
    """Each known break once for each statement, and the first error that none of them accounts for."""
    rules = [rule for rule in known_breaks().rules if rule.holds_for(toolkit_version)]
    located = [_Error(error, source_line) for error in errors]
    explained = [(error, _explain(error, rules)) for error in located]
    places = {error.place for error, found in explained if found}

    diagnoses: dict[object, Diagnosis] = {}
    wants_unknown = True
    for error, found in explained:
        if found:
            rule, replacement = found
            # Where the place is one of the toolkit's headers, the first of many says it all.
            place = error.place if error.statement.strip() else None
            diagnoses.setdefault((replacement, place), _diagnosis(error.diagnostic, rule, replacement))
            wants_unknown &= not rule.cascades
        elif wants_unknown and error.place not in places:
            diagnoses[None] = _diagnosis(error.diagnostic)
            wants_unknown = False
    return list(diagnoses.values())


def _explain(error: _Error, rules: list[Rule]) -> tuple[Rule, str] | None:
    """The rule that fits, and its replacement filled in."""
    for rule in rules:
        for name in _names(rule, error):
            if not rule.details or name in rule.details:
                return rule, _fill(rule.replacement, name, rule.details.get(name, ""))
    if missing := missing_header(error.message, error.statement, error.file_text):
        return _MISSING_INCLUDE, _fill(_MISSING_INCLUDE.replacement, *missing)
    return None


def _names(rule: Rule, error: _Error) -> Iterator[str]:
    """For each way in which the rule fits, the name that it found; that may be empty."""
    searches = []
    if rule.message:
        searches.append((rule.message, error.message))
    if rule.undefined:
        wording = r"""["'](?: is undefined| was not declared| does not name)|'$"""
        searches.append((rf"""(?:^|identifier )["'](?P<name>{rule.undefined})(?:{wording})""", error.message))
    if rule.architecture:
        wording = r"Unsupported gpu architecture '|Value '(?=\w+' is not defined for option)"
        searches.append((rf"(?:{wording})(?P<name>(?:sm|compute)_(?:{rule.architecture}))'", error.message))
    if rule.calls and _WRONG_ARGUMENTS.search(error.message):
        searches.append((rf"""\b(?P<name>{rule.calls})(?:_v\d)?["'(]""", error.message))
        searches.append((rf"\b(?P<name>{rule.calls})\s*\(", error.statement))
    for pattern, text in searches:
        if match := re.search(pattern, text):
            yield match.groupdict().get("name") or ""


def _fill(template: str, name: str, detail: str) -> str:
    return template.replace("$name", name).replace("$detail", detail)


def _diagnosis(error: Diagnostic, rule: Rule | None = None, replacement: str = "") -> Diagnosis:
    message = error.message.partition("\n")[0]
    return Diagnosis(
        rule=rule.id if rule else None,
        title=rule.title if rule else shorten(message),
        blame=rule.blame if rule else Blame.SOURCE,
        since=rule.since if rule else None,
        replacement=replacement,
        file=error.file,
        line=error.line,
        message=message,
    )


def missing_header(message: str, statement: str, file_text: Callable[[], str]) -> tuple[str, str] | None:
    """The name that the compiler missed and the header that declares it, unless the file includes that already."""
    headers = known_breaks().headers
    if name := _first_name(_QUALIFIED, message):
        tables = headers.c | headers.cpp
    elif name := _first_name(_UNQUALIFIED, message):
        # An undefined `count` is more likely the user's own variable.
        is_standard = re.search(rf"\b{name}\s*[(<]", statement) and "using namespace std" in file_text()
        tables = headers.c | headers.cpp if is_standard else headers.c
    elif _ITERATOR_AS_PATH.search(message) and re.search(r"\bremove\s*\(", statement):
        name, tables = "remove", headers.cpp
    else:
        return None
    header = next((header for header, names in tables.items() if name in names.split()), None)
    if header is None or re.search(rf"^\s*#\s*include\s*<{header}>", file_text(), re.MULTILINE):
        return None
    return name, header


def _first_name(patterns: tuple[str, ...], message: str) -> str | None:
    return next((match[1] for pattern in patterns if (match := re.search(pattern, message))), None)
