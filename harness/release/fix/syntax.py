"""C, C++ and CUDA source as tree-sitter parses it, with the bodies of macros parsed too."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from harness.text import lazy_regex

_DEFINITION = lazy_regex(
    r"#\s*define\s+(?P<name>\w+)(?:\([^)]*\))?(?P<body>(?:\\[ \t]*\r?\n|/\*.*?\*/|[^\n])*)", re.DOTALL
)
_INCLUDE_GUARD = lazy_regex(r"#\s*pragma\s+once.*\n|#\s*ifndef\s+(\w+).*\n\s*#\s*define\s+\1\b.*\n")
_REST_OF_LINE = lazy_regex(r"(?:/\*.*?\*/|[^\n])*\n?", re.DOTALL)
# A macro's body is parsed as that of a function, written over the text before it.
_OPENING = "int f(){"
_WHOLE_TOKENS = ("string_literal", "raw_string_literal", "char_literal", "system_lib_string")


class Macro(NamedTuple):
    name: str
    start: int
    body: int
    end: int


class Source:
    """`text` has one character for each byte of the file. Code begins at `start`, after a mark or a cell's magic."""

    def __init__(self, text: str, start: int = 0) -> None:
        self.text = text
        self._start = start
        parser = Parser(Language(tree_sitter_cuda.language()))
        nodes = list(_walk(parser.parse((" " * start + text[start:]).encode("latin-1")).root_node))
        directives = (node for node in nodes if not node.child_count and self._directive(node) == "define")
        matches = filter(None, (_DEFINITION.match(text, text.index("#", node.start_byte)) for node in directives))
        self.macros = [Macro(match["name"], match.start(), match.start("body"), match.end()) for match in matches]
        self.nodes = [node for node in nodes if not any(m.body <= node.start_byte < m.end for m in self.macros)]
        for macro in self.macros:
            body = re.sub(r"\\(?=[ \t]*\r?\n)", " ", text[macro.body : macro.end])
            root = parser.parse(f"{_OPENING.ljust(macro.body)}{body}\n;}}".encode("latin-1")).root_node
            self.nodes += [node for node in _walk(root) if macro.body <= node.start_byte < macro.end]

    def text_of(self, node: Node | None) -> str:
        return self.text[node.start_byte : node.end_byte] if node else ""

    @cached_property
    def tokens(self) -> list[Node]:
        """In order, without comments. A string is one token."""
        leaves = (node for node in self.nodes if not node.child_count or node.type in _WHOLE_TOKENS)
        kept = (node for node in leaves if node.type != "comment" and self.text_of(node).strip())
        return sorted(kept, key=lambda node: node.start_byte)

    def find(self, kind: str, span: range) -> list[Node]:
        """The nodes of one kind that overlap the span."""
        return [node for node in self.nodes if node.type == kind and overlaps(node, span)]

    def calls(self, span: range) -> Iterator[tuple[str, Node, list[Node]]]:
        """The name, node and arguments of each call."""
        for call in self.find("call_expression", span):
            listed = call.child_by_field_name("arguments")
            if listed and not listed.has_error:
                arguments = [node for node in listed.named_children if node.type != "comment"]
                yield self.text_of(call.child_by_field_name("function")).removeprefix("::"), call, arguments

    def widened(self, span: range) -> range:
        """The span extended over every call that it overlaps: an error in a macro's arguments is on its first line."""
        calls = self.find("call_expression", span)
        return range(min([span.start, *(c.start_byte for c in calls)]), max([span.stop, *(c.end_byte for c in calls)]))

    def words(self, span: range) -> set[str]:
        return {self.text_of(token) for token in self.tokens if overlaps(token, span)}

    def place_for_helper(self, uses: Sequence[int], *, needs_includes: bool) -> tuple[int, bool]:
        """After the last include that every use sees. Also whether an `#if` hides some use and not that place."""
        scopes = [self._scope_at(use) for use in uses]
        first = next((self.text.rfind("\n", 0, token.start_byte) + 1 for token in self.tokens), 0)
        guard = _INCLUDE_GUARD.match(self.text, max(first, self._start))
        top = guard.end() if guard else max(first, self._start)
        offsets = [offset for offset, directive in self._after_includes if needs_includes or directive == "include"]
        for offset in [*reversed(offsets), top]:
            scope = self._scope_at(offset)
            if offset <= min(uses) and all(each[: len(scope)] == scope for each in scopes):
                return offset, any(each != scope for each in scopes)
        return self._start, True

    def _directive(self, token: Node) -> str:
        return word[1:].strip() if (word := self.text_of(token).strip()).startswith("#") else ""

    def _scope_at(self, offset: int) -> list[int]:
        """The arms of `#if` that hold the offset, each named by where it begins."""
        scope: list[int] = []
        for token in self.tokens:
            if token.start_byte >= offset:
                break
            directive = self._directive(token)
            if directive.startswith(("el", "endif")):
                scope = scope[:-1]
            if directive.startswith(("el", "if")):
                scope.append(token.start_byte)
        return scope

    @cached_property
    def _after_includes(self) -> list[tuple[int, str]]:
        """The ends of includes outside all braces, and of the `#endif` lines that follow them at once."""
        offsets, depth, follows_include = [], 0, False
        for token in self.tokens:
            word, directive = self.text_of(token), self._directive(token)
            if not any(macro.start <= token.start_byte < macro.end for macro in self.macros):
                depth += (word == "{") - (word == "}")
                follows_include = directive == "include" or (follows_include and word not in "{;")
            if not depth and follows_include and directive in ("include", "endif"):
                line = _REST_OF_LINE.match(self.text, token.end_byte)
                offsets.append((line.end() if line else token.end_byte, directive))
        return offsets


def span_of_line(text: str, line: int) -> range:
    start = sum(len(each) + 1 for each in text.split("\n")[: line - 1])
    end = text.find("\n", start)
    return range(start, len(text) if end < 0 else end)


def overlaps(node: Node, span: range) -> bool:
    return node.start_byte < span.stop and span.start < node.end_byte


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if node.type not in _WHOLE_TOKENS:
            pending += reversed(node.children)
