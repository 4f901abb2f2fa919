"""Tell when an error means that a standard header is not included."""

import re
from collections.abc import Callable

from harness.judge.breaks import known_breaks
from harness.text import lazy_regex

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
