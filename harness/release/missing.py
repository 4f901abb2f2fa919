"""What a compiler did not find, and what the toolkits' own headers say of it."""

import re
from collections.abc import Callable, Mapping

from msgspec import Struct

from harness.model.versions import parse_version
from harness.release.breaks import Blame, Rule, known_breaks, version_guard
from harness.text import lazy_regex, shorten


class Declaration(Struct, frozen=True):
    """`deprecation` is in the header's own words."""

    header: str
    deprecation: str = ""


# For a qualified name, or a header in angle brackets: each CUDA version whose headers are at hand, and what they hold.
HeaderLookup = Callable[[str], Mapping[str, Declaration | None]]

OF_CUDA = lazy_regex(r"(?<![.\w])_*(cuda|cccl|cub|cufft|curand|cus[op]|thrust|nv|(?-i:cu[A-Z]|CU))", re.IGNORECASE)
NOT_INCLUDED = "not-included"

# As nvcc, gcc and clang word it.
_NAMES = (
    r'(?:namespace|class) "(?P<scope>.+?)" has no member (?:class )?"(?P<name>\w+)"',
    r"'(?P<name>\w+)' (?:is not a member of|in namespace) '(?P<scope>.+?)'",
    r"'(?:const )?(?:struct |class )?(?P<scope>[^']+)'(?: \{aka .*?\})? has no member named '(?P<name>\w+)'",
    r"no (?:member|template|type) named '(?P<name>\w+)' in (?:namespace )?'(?P<scope>.+?)'",
    r'(?:the global scope has no|identifier) "(?P<name>\w+)"(?: is undefined|$)',
    r"^'(?:::)?(?P<name>[\w:]+)'(?: was not declared| does not name| has not been declared|$)",
    r"(?:unknown type name|use of undeclared identifier) '(?P<name>\w+)'",
)
_HEADER = lazy_regex(r"""^'?([\w./+-]+)(?:: No such file|' file not found)|cannot open source file "([^"]+)\"""")
# Template arguments, and the inline namespaces that carry a library's version.
_NO_PART_OF_A_NAME = lazy_regex(r"<.*>|::(?:(?:CUB|THRUST|_V)_\d\w*|__v?\d\w*)")
_USING = lazy_regex(r"\busing\s+namespace\s+(?:::)?([\w:]+)")
_STANDARD_NAMES = (
    r'incomplete type "std::(?:__cxx11::)?(\w+)',
    r"'std::(?:__cxx11::)?(\w+)[^']*' has (?:initializer but )?incomplete type",
    # Other headers declare some overloads of these, so the name is known and the call does not fit.
    r'no instance of .* "std::(min|max)" matches .*\n.*\{\.\.\.\}',
    r"no matching function for call to '(min|max)\(<brace-enclosed",
    r'no instance of .* "std::(find|search)" matches',
    r"no matching function for call to '(find|search)\((?:std::|__gnu_cxx::)",
)
# Without <algorithm>, std::remove is the function of <cstdio> that deletes a file.
_ITERATOR_AS_PATH = lazy_regex(r"""iterator.* to ["']const char ?\*["']""")


def missing_names(message: str, file_text: Callable[[], str]) -> list[str]:
    """The header in angle brackets, or the name as written and then in each namespace that the file uses."""
    if header := _HEADER.search(message):
        return [f"<{header[1] or header[2]}>"]
    match = next(filter(None, (re.search(pattern, message) for pattern in _NAMES)), None)
    if match is None:
        return []
    if scope := match.groupdict().get("scope"):
        return [f"{_NO_PART_OF_A_NAME.sub('', scope)}::{match['name']}"]
    return [match["name"], *(f"{space}::{match['name']}" for space in dict.fromkeys(_USING.findall(file_text())))]


def standard_header(message: str, names: list[str], statement: str) -> tuple[str, str] | None:
    """The standard name that the compiler did not find, and the header that declares it."""
    headers, written = known_breaks().headers, names[0] if names else ""
    tables = headers.c | headers.cpp
    if match := next(filter(None, (re.search(pattern, message) for pattern in _STANDARD_NAMES)), None):
        name = match[1]
    elif _ITERATOR_AS_PATH.search(message) and re.search(r"\bremove\s*\(", statement):
        name = "remove"
    else:
        name = written.removeprefix("std::")
        # An undefined `count` is more likely the user's own variable.
        if name == written and not (f"std::{name}" in names and re.search(rf"\b{name}\s*[(<]", statement)):
            tables = headers.c
    return next(((name, header) for header, declared in tables.items() if name in declared.split()), None)


def include_rule(rule: str, kind: str, blame: Blame, name: str, header: str) -> Rule:
    advice = "add #include <$detail> for $name"
    title = f"{kind} is not included"
    return Rule(id=rule, title=title, blame=blame, replacement=advice, details={name: header}, edit="include")


def includes(text: str, header: str) -> bool:
    return re.search(rf'^\s*#\s*include\s*[<"]{re.escape(header)}[>"]', text, re.MULTILINE) is not None


class NameHistory:
    """Which installed toolkits declare a name that this toolkit's compiler did not find."""

    def __init__(self, name: str, version: str, lookup: HeaderLookup) -> None:
        # A short name in lower case is the user's own, and searching every header for it would be slow.
        could_be_cudas = OF_CUDA.match(name) or (not name.startswith("std::") and re.search(r"[<:]|\w{3}_\w{3}", name))
        found = lookup(name) if could_be_cudas else {}
        known = sorted({*found, version}, key=parse_version)
        position = known.index(version)
        self.name = name
        self._here = found.get(version)
        self._older = {each: declared for each in known[:position] if (declared := found[each])}
        self._newer = [each for each in known[position + 1 :] if found[each]]
        self._next = known[known.index([*self._older][-1]) + 1] if self._older else version

    def __str__(self) -> str:
        if self._here or not self._older:
            return ""
        *_, (last, declared) = self._older.items()
        quoted = f', and its deprecation there says "{shorten(declared.deprecation, 300)}"'
        return f"of the installed toolkits, CUDA {last} is the last that has {self.name}" + (
            quoted if declared.deprecation else ""
        )

    def rule(self) -> Rule | None:
        """An explanation that needs no entry in the table of known breaks."""
        name = self.name
        if self._here:
            header = self._here.header
            if name.startswith("<") or re.search(r"(?:^|/)(?:crt/|detail/|__)", header):
                return None
            return include_rule(NOT_INCLUDED, "a CUDA header", Blame.SOURCE, name, header)
        if self._older:
            guard = version_guard(self._next)
            replacement = f"keep $name under the #else of {guard}, and do without it from there on"
            return Rule(id="lost-name", title=f"{name} was removed", replacement=replacement)
        if self._newer:
            first = self._newer[0]
            replacement = (
                f"use $name only under {version_guard(first)}: "
                f"of the installed toolkits, CUDA {first} is the first that has it"
            )
            return Rule(id="newer-name", title=f"{name} is newer than the toolkit", replacement=replacement)
        return None
