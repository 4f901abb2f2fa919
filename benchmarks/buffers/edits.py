"""Small edits to a program's source: mutations of its kernels, and edits that should change no result."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "+=": "-=", "-=": "+=", "*=": "+="}
_BOUNDS = {"<": b" - 1", "<=": b" - 1", ">": b" + 1", ">=": b" + 1"}
_BLOCK_SIZE = re.compile(
    rb"(?i)((?:#define|int|unsigned|size_t)\s+\w*(?:block_?(?:size|dim)|threads)\w*\s*=?\s*)(\d+)\b"
)


class Edit(NamedTuple):
    kind: str
    # The kernel that was mutated; empty for a harmless edit.
    kernel: str = ""
    place: str = ""
    texts: Mapping[str, bytes] = {}
    flags: tuple[str, ...] = ()


def mutations(texts: Mapping[str, bytes], launched: Collection[str]) -> Iterator[Edit]:
    parser = Parser(Language(tree_sitter_cuda.language()))
    for name, text in texts.items():
        for kernel, body in _kernels(parser.parse(text).root_node):
            for kind, node, new in _changes(body, in_index=False) if kernel in launched else ():
                edited = text[: node.start_byte] + new + text[node.end_byte :]
                yield Edit(kind, kernel, f"{name}:{node.start_point.row + 1}", {name: edited})


def harmless_edits(texts: Mapping[str, bytes], launched: Collection[str]) -> Iterator[Edit]:
    yield Edit("-fmad=false", flags=("-fmad=false",))
    if own := [
        name
        for name in launched
        if any(re.search(rb"\b%s\s*<" % re.escape(name.encode()), text) for text in texts.values())
    ]:
        named = re.compile(rb"\b%s\b(?=\s*[<(])" % re.escape(min(own).encode()))
        yield Edit("rename", texts={name: named.sub(rb"\g<0>_renamed", text) for name, text in texts.items()})
    for name, text in texts.items():
        if match := next((each for each in _BLOCK_SIZE.finditer(text) if int(each[2]) in (128, 256, 512, 1024)), None):
            yield Edit(
                "block size", texts={name: text[: match.start(2)] + b"%d" % (int(match[2]) // 2) + text[match.end(2) :]}
            )
            return


def _text(node: Node | None) -> bytes:
    return (node and node.text) or b""


def _kernels(node: Node) -> Iterator[tuple[str, Node]]:
    body = node.child_by_field_name("body")
    if node.type == "function_definition" and body:
        head = _text(node)[: body.start_byte - node.start_byte].decode(errors="replace")
        if "__global__" in head and (names := re.findall(r"\b(?!__launch_bounds__)(\w+)\s*\(", head)):
            yield names[0], body
        return
    for child in node.children:
        yield from _kernels(child)


def _changes(node: Node, *, in_index: bool) -> Iterator[tuple[str, Node, bytes]]:
    """What ends a loop is left alone, apart from a bound that ends it sooner, so that no mutant runs for ever."""
    operator, right = node.child_by_field_name("operator"), node.child_by_field_name("right")
    sign = _text(operator).decode()
    if node.type in ("while_statement", "do_statement"):
        return
    if node.type == "expression_statement" and _text(node).startswith(b"__syncthreads"):
        yield "barrier", node, b";"
    elif node.type == "subscript_argument_list" and node.named_children:
        yield "index", node.named_children[0], b"(" + _text(node.named_children[0]) + b") ^ 1"
    elif node.type == "binary_expression" and right and sign in _BOUNDS:
        yield "bound", right, b"(" + _text(right) + b")" + _BOUNDS[sign]
    elif operator and sign in _OPERATORS and right and not in_index and b"[" in _text(node.parent):
        yield "operator", operator, _OPERATORS[sign].encode()
    elif node.type == "number_literal" and not in_index and b"." in _text(node):
        yield "constant", node, b"(" + _text(node) + b" * 1.01f + 0.01f)"
    for child in node.children:
        if child != node.child_by_field_name("update"):
            yield from _changes(child, in_index=in_index or node.type == "subscript_argument_list")
