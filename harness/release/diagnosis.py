"""Explain a failed build: which known break it met, where, and what to write instead."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, takewhile

from msgspec import Struct

from harness.model.records import Diagnostic
from harness.readers.source import without_comments
from harness.release.breaks import Blame, Rule, known_breaks
from harness.release.missing import HeaderLookup, NameHistory, include_rule, includes, missing_names, standard_header
from harness.text import lazy_regex, shorten

SourceLine = Callable[[str, int], str | None]

MISSING_INCLUDE = "missing-include"
_WRONG_ARGUMENTS = lazy_regex(
    "too (?:few|many) arguments|is incompatible with parameter|no suitable (?:constructor|conversion)"
    "|no instance of overloaded function|(?:could not|cannot) convert|invalid conversion|no matching function"
    r"|incompatible type for argument|passing argument \d+ of"
)
# Syntax errors that usually follow from an earlier error.
_SYNTAX = lazy_regex(r"expected |type name is not allowed|this declaration has no storage class")
_UNDEFINED_REFERENCE = lazy_regex(r"undefined reference to [`'](?:void )?(?:\w+::)*(?P<name>\w+)(?P<template><.*>)?\(")
_STRAIGHT_QUOTES = str.maketrans("‘’", "''")
_COMMENT = lazy_regex(r"//.*|/\*.*?\*/")
_LONGEST_STATEMENT = 12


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
    # The name, header or architecture that the rule found.
    name: str = ""
    # What the toolkits' own headers say of it.
    history: str = ""
    # The rule that fits, where `fix` has an edit for it.
    fixable: Rule | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.file and self.line else ""
        origin = f" (since CUDA {self.since})" if self.since else ""
        # One cell cannot tell whether CUDA's headers or the host compiler's stopped including a standard header.
        if self.blame in (Blame.HOST_COMPILER, Blame.GLIBC) and self.rule != MISSING_INCLUDE:
            origin = (
                f" (caused by {'the host compiler' if self.blame is Blame.HOST_COMPILER else 'glibc'}, not by CUDA)"
            )
        return "; ".join(filter(None, (f"{place}{self.title}{origin}", self.replacement, self.history)))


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
        self.missing = missing_names(self.message, self.file_text)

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
        return _text_of(self.diagnostic.file or "", self._source_line)


def _text_of(file: str, source_line: SourceLine) -> str:
    lines = takewhile(lambda line: line is not None, (source_line(file, number) for number in count(1)))
    return "\n".join(line or "" for line in lines)


def no_headers(name: str) -> dict[str, None]:
    return {}


def diagnose(
    errors: Sequence[Diagnostic],
    toolkit_version: str,
    source_line: SourceLine,
    lookup: HeaderLookup = no_headers,
    files: Iterable[str] = (),
) -> list[Diagnosis]:
    """The errors that do not follow from another, one for each statement. `files` are those that the build read."""
    explainer = _Explainer(toolkit_version, lookup, lambda: (_text_of(file, source_line) for file in files))
    located = [_Error(error, source_line) for error in errors]
    explained = [(error, explainer.explain(error)) for error in located]
    places = {error.place for error, found in explained if found}

    diagnoses: dict[object, Diagnosis] = {}
    # What a statement with an error was to declare is undefined from there on.
    spoiled: set[str] = set()
    cascading = any_unknown = False
    for error, found in explained:
        if found:
            # Of many errors in the toolkit's headers, only the first is reported.
            place = error.place if error.statement.strip() else None
            diagnoses.setdefault((found[0].advice(found[1]), place), explainer.diagnosis(error, *found))
            cascading |= found[0].cascades
        elif not (cascading or error.place in places or _follows(error, spoiled, any_unknown=any_unknown)):
            any_unknown = True
            unknown = explainer.diagnosis(error)
            diagnoses.setdefault((unknown.file, error.place) if unknown.line else unknown.title, unknown)
        spoiled.update(re.findall(r"\w+", error.statement))
    return list(diagnoses.values())


def _follows(error: _Error, spoiled: set[str], *, any_unknown: bool) -> bool:
    if error.missing:
        return error.missing[0] in spoiled
    return any_unknown and _SYNTAX.match(error.message) is not None and error.diagnostic.line is not None


class _Explainer:
    def __init__(self, version: str, lookup: HeaderLookup, texts: Callable[[], Iterator[str]]) -> None:
        self._version = version
        self._lookup = lookup
        self._texts = texts
        self._rules = [rule for rule in known_breaks().rules if rule.holds_for(version)]

    def explain(self, error: _Error) -> tuple[Rule, str] | None:
        """The rule that fits, and the name that it found."""
        for rule in self._rules:
            for name in self._names(rule, error):
                if name in (rule.details or rule.names or [name]):
                    return rule, name
        if standard := standard_header(error.message, error.missing, error.statement):
            rule = include_rule(MISSING_INCLUDE, "a standard header", Blame.HOST_COMPILER, *standard)
            candidates = [(rule, standard[0])]
        else:
            rules = ((NameHistory(name, self._version, self._lookup).rule(), name) for name in error.missing)
            candidates = [(rule, name) for rule, name in rules if rule]
        # Where the file has the header already, the name is missing for another reason.
        unmet = (
            each for each in candidates if not any(includes(error.file_text(), h) for h in each[0].details.values())
        )
        return next(unmet, None)

    def _names(self, rule: Rule, error: _Error) -> Iterator[str]:
        """For each way in which the rule fits, the name that it found; that may be empty."""
        yield from (
            name for name in error.missing if name in rule.names or re.fullmatch(rule.undefined or "(?!)", name)
        )
        searches = []
        if rule.message:
            searches.append((rule.message, error.message))
        if rule.architecture:
            wording = r"Unsupported gpu architecture '|Value '(?=\w+' is not defined for option)"
            searches.append((rf"(?:{wording})(?P<name>(?:sm|compute)_(?:{rule.architecture}))'", error.message))
        if rule.calls and _WRONG_ARGUMENTS.search(error.message):
            searches.append((rf"""\b(?P<name>{rule.calls})(?:_v\d)?["'(]""", error.message))
            searches.append((rf"\b(?P<name>{rule.calls})\s*[(,)]", error.statement))
        for pattern, text in searches:
            if match := re.search(pattern, text):
                yield match.groupdict().get("name") or ""
        symbol = _UNDEFINED_REFERENCE.search(error.message) if rule.kernel else None
        if symbol and bool(symbol["template"]) == (rule.kernel == "template") and self._is_kernel(symbol["name"]):
            yield symbol["name"]

    def _is_kernel(self, name: str) -> bool:
        definition = re.compile(rf"\b__global__\b[^;{{}}]{{0,200}}?\b{name}\s*\([^;{{}}]*\{{")
        return any(definition.search(without_comments(text)) for text in self._texts() if name in text)

    def diagnosis(self, error: _Error, rule: Rule | None = None, name: str = "") -> Diagnosis:
        found = error.diagnostic
        # CMake gives its reason in the lines that follow.
        message = " ".join(found.message.split("\n")) if found.tool == "cmake" else found.message.partition("\n")[0]
        file, line = found.file, found.line
        if found.reached_from:
            message = f"{message} (in {file}:{line})"
            file, line = found.reached_from[0].file, found.reached_from[0].line
        if rule is None:
            title = shorten(message, 1000 if found.tool == "cmake" or found.reached_from else 200)
            return Diagnosis(rule=None, title=title, blame=Blame.SOURCE, file=file, line=line, message=message)
        return Diagnosis(
            rule=rule.id,
            title=rule.title,
            blame=rule.blame,
            since=rule.since,
            replacement=rule.advice(name),
            file=file,
            line=line,
            message=message,
            name=name,
            history=str(NameHistory(name, self._version, self._lookup)) if name in error.missing else "",
            fixable=rule if rule.edit else None,
        )
