"""What a file defines for other files, and what it expects of them, read from the shape of its code."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.adopt.unit import TranslationUnit
from harness.text import lazy_regex

_LITERAL = lazy_regex(r'R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|\'(?:\\.[^\'\n]*|[^\'\\\n])\'', re.DOTALL)
_ATTRIBUTE = lazy_regex(
    r"\b(__launch_bounds__|__cluster_dims__|__align__|__attribute__|__declspec|alignas)\s*\((?:[^()]|\([^()]*\))*\)"
)
_OPEN_SCOPE = lazy_regex(r'(\bnamespace\s+[\w:]+|\bextern\s*"")\s*$')
_CLASS = lazy_regex(r"\b(?:class|struct)\s+(\w+)[^()=>]*(?::[^()]*)?$")
_FUNCTION = lazy_regex(r"(?:\b(\w+)\s*(?:<[^<>()]*>)?\s*::\s*)?~?\b(\w+)\s*(?:<[^<>()]*>\s*)?\(")
_VARIABLE = lazy_regex(r"\w[\s*&>]+(\w+)\s*(?:\[[^\]]*\]\s*)*$")
_PRIVATE = lazy_regex(r"\b(static|inline|__forceinline__|constexpr|typedef|using|namespace|enum|class|struct)\b")
_ON_DEVICE = lazy_regex(r"\b__(device|constant|managed)__\b")
_LAUNCH = lazy_regex(r"<<<|\bcudaLaunchDevice\b")
_TEST = lazy_regex(r"^[ \t]*(?:TYPED_)?TEST(?:_[FP])?\s*\(", re.MULTILINE)
_MAIN = lazy_regex(r"(?:^|\b(?:int|void|auto)\s+)main\s*\([^;{}]*\)[^;{}]*\{", re.MULTILINE)


@dataclass
class Symbols:
    """Methods are named `Class::method`, and count as used wherever their class is."""

    defined: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)
    declared_on_device: set[str] = field(default_factory=set)
    words: Counter[str] = field(default_factory=Counter)
    has_main: bool = False
    has_tests: bool = False
    launches_on_device: bool = False

    @property
    def wanted(self) -> set[str]:
        """Names that are used, and that another file may have to define."""
        lacking = self.declared - self.defined - self.private
        return {name for name in lacking if self.words[name.partition("::")[0]] > 1}

    @property
    def needs_device_linking(self) -> bool:
        return self.launches_on_device or bool(self.wanted & self.declared_on_device)


def without_literals(code: str) -> str:
    return _LITERAL.sub('""', code)


def symbols_of(unit: TranslationUnit) -> Symbols:
    whole = Symbols(words=Counter(re.findall(r"\w+", " ".join(filter(None, unit.macros.values())))))
    for code in unit.code.values():
        part = symbols_in(code)
        whole.defined |= part.defined
        whole.private |= part.private
        whole.declared |= part.declared
        whole.declared_on_device |= part.declared_on_device
        whole.words.update(part.words)
        whole.has_main |= part.has_main
        whole.has_tests |= part.has_tests
        whole.launches_on_device |= part.launches_on_device
    return whole


@functools.lru_cache(maxsize=4096)
def symbols_in(code: str) -> Symbols:
    bare = _ATTRIBUTE.sub(" ", without_literals(code))
    symbols = Symbols(words=Counter(re.findall(r"\w+", bare)), has_main=bool(_MAIN.search(bare)))
    symbols.has_tests = bool(_TEST.search(bare))
    for head, body in _declarations(bare):
        if body is not None and (kind := _CLASS.search(head)):
            _note_methods(symbols, kind[1], body)
        else:
            _note(symbols, head, body)
    return symbols


def _note_methods(symbols: Symbols, owner: str, members: str) -> None:
    for head, body in _declarations(members):
        if body is None and "=" not in head.rpartition(")")[2] and (method := _FUNCTION.search(head)):
            symbols.declared.add(f"{owner}::{method[2]}")
            if _ON_DEVICE.search(head):
                symbols.declared_on_device.add(f"{owner}::{method[2]}")


def _note(symbols: Symbols, head: str, body: str | None) -> None:
    declarator = re.sub(r"\btemplate\s*<[^()]*?>", " ", head).partition("=")[0]
    if function := _FUNCTION.search(declarator):
        # What qualifies a name may be a class or a namespace.
        names, is_definition = {function[2], "::".join(filter(None, function.groups()))}, body is not None
        if body and re.search(r"\b__(global|device)__\b", head) and _LAUNCH.search(body):
            symbols.launches_on_device = True
    elif variable := _VARIABLE.search(declarator):
        names, is_definition = {variable[1]}, not re.search(r"\bextern\b", head) or "=" in head
    else:
        return
    if _PRIVATE.search(declarator.partition("(")[0]) or "__shared__" in head:
        symbols.private |= names
    elif is_definition:
        symbols.defined |= names
    else:
        symbols.declared |= names
        if _ON_DEVICE.search(head):
            symbols.declared_on_device |= names


def _declarations(code: str) -> Iterator[tuple[str, str | None]]:
    """Each statement outside all functions and classes, with the text between its braces if it has any."""
    depth = start = opening = 0
    for mark in re.finditer(r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            if not depth:
                yield code[start:opening], code[opening + 1 : mark.start()]
                start = mark.end()
        elif mark[0] == "{" and not _OPEN_SCOPE.search(code, start, mark.start()):
            depth, opening = 1, mark.start()
        else:
            if mark[0] == ";":
                yield code[start : mark.start()], None
            start = mark.end()
