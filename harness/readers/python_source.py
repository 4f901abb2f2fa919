"""The calls in a Python file and the strings that it gives them, read without running it."""

import ast
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache

from simpleeval import EvalWithCompoundTypes

from harness.text import lazy_regex

_USES_CUDA = lazy_regex(r"(?i)\(?(?:\w+ == '|torch\.|use_|with_|force_|build_)?cuda(?:_home)?\b(?!\.get| is None)")


@lru_cache(maxsize=256)
def parse_python(text: str) -> ast.Module:
    """Empty where it is not Python 3."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text)
    return ast.parse("")


def called(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def calls_of(node: ast.AST, names: Collection[str]) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call) and called(each) in names]


def imports_in(module: ast.Module) -> Iterator[str]:
    """Dotted names, of which a relative import's begin with a dot. `from a import b` gives `a.b`."""
    for node in ast.walk(module):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(source, names, level):
                yield from ("." * level + ".".join(filter(None, [source, each.name])) for each in names)
            case ast.Call(_, [name, *_]) if called(node) in ("import_module", "__import__", "importorskip"):
                yield from strings_of(name, module)


def spelled_in(node: ast.AST, module: ast.Module) -> Iterator[str]:
    """Every string in an expression, and in the variables that it reads, from left to right."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for each in [_assigned(node, module)] if isinstance(node, ast.Name) else ast.iter_child_nodes(node):
        yield from spelled_in(each, module)


def items_of(node: ast.expr, module: ast.Module) -> list[ast.expr]:
    """The expressions in a list. Of a choice, it is the one for CUDA, or for a switch that is off."""
    match node:
        case ast.List(items):
            return [item for each in items for item in items_of(each, module)]
        case ast.Starred(inner) | ast.Call(ast.Name("list" | "tuple"), [inner]):
            return items_of(inner, module)
        # A helper that is given flags adds to them, as FlashAttention's append_nvcc_threads does.
        case ast.Call(ast.Name(), [inner]) if "".join(strings_of(inner, module)).startswith("-"):
            return items_of(inner, module)
        case ast.Name():
            return items_of(_assigned(node, module), module)
        case ast.IfExp(test, body, orelse):
            is_taken = ast.unparse(test).startswith("not ") or _USES_CUDA.match(ast.unparse(test))
            return items_of(body if is_taken else orelse, module)
        case ast.BinOp(left, ast.Add(), right) if not any(
            isinstance(value_of(each, module), str) for each in (left, right)
        ):
            return items_of(left, module) + items_of(right, module)
    return [node]


def strings_of(node: ast.expr, module: ast.Module) -> list[str]:
    """Those items of a list or a tuple that need no run to be known."""
    strings = []
    for item in items_of(node, module):
        value = strings_of(ast.List(item.elts), module) if isinstance(item, ast.Tuple) else value_of(item, module)
        strings += [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
    return strings


def value_of(node: ast.expr, module: ast.Module) -> object:
    """None where it takes a run."""

    def variable(name: ast.Name) -> object:
        if (value := value_of(_assigned(name, module), module)) is None:
            raise KeyError(name.id)
        return value

    # The expression is the user's, and may raise anything.
    with suppress(Exception):
        return EvalWithCompoundTypes(names=variable, functions={"str": str}).eval("", node)
    return None


def _assigned(name: ast.Name, module: ast.Module) -> ast.expr:
    """A variable's value on its line. What is indented further than at first may not happen, unless it is for CUDA."""
    nodes = [each for each in ast.walk(module) if isinstance(each, ast.stmt) and (each.end_lineno or 0) < name.lineno]
    choices = (each for each in nodes if isinstance(each, ast.If) and _USES_CUDA.match(ast.unparse(each.test)))
    happens = {each: each in choice.body for choice in choices for each in (*choice.body, *choice.orelse)}
    value: ast.expr = ast.Constant(None)
    indents = []
    for each in sorted(nodes, key=lambda each: each.lineno):
        match each:
            case ast.Assign([ast.Name(name.id), *_], new) | ast.AnnAssign(ast.Name(name.id), _, ast.expr() as new):
                pass
            case ast.AugAssign(ast.Name(name.id), operator, added):
                new = ast.BinOp(value, operator, added)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name.id), "append" | "extend" as method), [added])):
                new = ast.BinOp(value, ast.Add(), ast.List([added]) if method == "append" else added)
            case _:
                continue
        indents.append(each.col_offset)
        value = new if happens.get(each, each.col_offset <= indents[0]) else value
    return value
