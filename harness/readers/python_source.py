"""The calls in a Python file and the strings that it gives them, read without running it."""

import ast
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache

from simpleeval import EvalWithCompoundTypes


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


def spelled_in(node: ast.AST, module: ast.Module) -> Iterator[str]:
    """Every string in an expression, and in the variables that it reads."""
    for each in ast.walk(node):
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield each.value
        elif isinstance(each, ast.Name):
            yield from spelled_in(_assigned(each, module), module)


def strings_of(node: ast.expr, module: ast.Module) -> list[str]:
    """Those items of a list that need no run to be known. Of a choice, it is the one for a switch that is off."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [text for each in items for text in strings_of(each, module)]
        case ast.Starred(inner) | ast.Call(ast.Name("list" | "tuple"), [inner]):
            return strings_of(inner, module)
        case ast.Name():
            return strings_of(_assigned(node, module), module)
        case ast.IfExp(test, body, orelse):
            return strings_of(body if ast.unparse(test).startswith("not ") else orelse, module)
        case ast.BinOp(left, ast.Add(), right) if not any(
            isinstance(_value(each, module), str) for each in (left, right)
        ):
            return strings_of(left, module) + strings_of(right, module)
    value = _value(node, module)
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _value(node: ast.expr, module: ast.Module) -> object:
    """None where it takes a run."""

    def variable(name: ast.Name) -> object:
        if (value := _value(_assigned(name, module), module)) is None:
            raise KeyError(name.id)
        return value

    # The expression is the user's, and may raise anything.
    with suppress(Exception):
        return EvalWithCompoundTypes(names=variable, functions={"str": str}).eval("", node)
    return None


def _assigned(name: ast.Name, module: ast.Module) -> ast.expr:
    """A variable's value on its line. What is indented further than its first assignment may not happen."""
    statements = (each for each in ast.walk(module) if isinstance(each, ast.Assign | ast.AnnAssign | ast.AugAssign))
    earlier = [
        each
        for each in sorted(statements, key=lambda each: each.lineno)
        if (each.end_lineno or 0) < name.lineno
        if getattr(each.targets[0] if isinstance(each, ast.Assign) else each.target, "id", "") == name.id
    ]
    value: ast.expr = ast.Constant(None)
    for each in earlier:
        if each.value and each.col_offset <= earlier[0].col_offset:
            value = ast.BinOp(value, each.op, each.value) if isinstance(each, ast.AugAssign) else each.value
    return value
