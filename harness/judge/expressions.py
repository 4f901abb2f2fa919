"""The language of claims: what a check may say, and what it needs to have been observed."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from harness.errors import UsageError, perhaps
from harness.model.verdicts import NUMBER_KINDS, Stage
from harness.text import shorten

_SIZES = {"KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30}
_CONSTANTS = {
    "ns": {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9},
    "Hz": {"MHz": 1e6, "GHz": 1e9},
    "flop/s": {"GFLOPS": 1e9, "TFLOPS": 1e12},
    "byte": _SIZES,
    "byte/s": {f"{name}ps": scale for name, scale in _SIZES.items()},
}
UNIT_CONSTANTS = {name: scale for constants in _CONSTANTS.values() for name, scale in constants.items()}
CONSTANT_UNITS = {name: unit for unit, constants in _CONSTANTS.items() for name in constants}

ARITHMETIC: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}

_LONGEST_CHECK = 1000
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
# A check reads printed numbers by name, and the others with a function named after their kind.
LOOKUPS = {kind: stage for kind, stage in NUMBER_KINDS.items() if stage is not Stage.RUN}
_USAGE = {
    "abs": "abs(x)",
    "min": "min(x, y)",
    "max": "max(x, y)",
    **{kind: f'{kind}("KERNEL", "NAME")' for kind in LOOKUPS},
    "metric": 'metric("KERNEL", "NAME") or metric("KERNEL", "NAME", LAUNCH)',
    "resource": 'resource("KERNEL", "registers")',
    "trace": 'trace("KERNEL", "duration") or trace("host to device", "bytes")',
}


class Lookup(NamedTuple):
    """A call of one of LOOKUPS."""

    function: str
    kernel: str
    name: str
    launch: int | None = None


class Expression:
    """A check, with the values and lookups that it uses. Raises UsageError if it could never be evaluated, or fail."""

    def __init__(self, check: str, value_names: Collection[str], *, is_formula: bool = False) -> None:
        """A formula gives a number, and a check gives true or false."""
        self._kind = "formula" if is_formula else "check"
        self.text = " ".join(check.split())
        self.values: list[str] = []
        self.lookups: list[Lookup] = []
        self._value_names = value_names
        if len(self.text) > _LONGEST_CHECK:
            raise self._error("is too long", "split it into several claims")
        try:
            self.tree = ast.parse(self.text, mode="eval").body
            (self._number if is_formula else self._condition)(self.tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._error("is not an expression", 'write one such as "tiled / padded > 1.3"') from error
        if not self.values and not self.lookups:
            raise self._error("uses only constants", "use a name from `values`, metric(), resource() or trace()")

    @property
    def stages(self) -> list[Stage]:
        """Those that must have been observed before it can be evaluated, in their order."""
        needed = {LOOKUPS[lookup.function] for lookup in self.lookups} | ({Stage.RUN} if self.values else set())
        return [stage for stage in Stage if stage in needed]

    def _error(self, fault: str, remedy: str) -> UsageError:
        return UsageError(f"the {self._kind} {shorten(self.text, 120)!r} {fault}", remedy)

    def _condition(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(values=operands):
                for operand in operands:
                    self._condition(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self._condition(operand)
            case ast.Compare(ops=signs) if all(isinstance(sign, _COMPARISONS) for sign in signs):
                for operand in (node.left, *node.comparators):
                    self._number(operand)
            case _:
                part = (
                    "is not a comparison"
                    if node is self.tree
                    else f"has {ast.unparse(node)!r} where a comparison belongs"
                )
                raise self._error(part, "compare numbers with <, <=, >, >=, == or !=")

    def _number(self, node: ast.expr) -> None:
        match node:
            case ast.Constant(value=int() | float()) if not isinstance(node.value, bool):
                pass
            case ast.Name(id=name):
                self._name(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                self._number(operand)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in ARITHMETIC:
                self._number(left)
                self._number(right)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                self._call(function, arguments)
            case _:
                remedy = "use numbers, names, + - * / // % ** and " + ", ".join(_USAGE)
                raise self._error(f"has {ast.unparse(node)!r} where a number belongs", remedy)

    def _name(self, name: str) -> None:
        if name in self._value_names:
            if name not in self.values:
                self.values.append(name)
        elif name not in UNIT_CONSTANTS:
            remedy = perhaps(name, self._value_names) if self._value_names else "give its label in the case's `values`"
            raise self._error(f"uses the unknown name {name!r}", remedy)

    def _call(self, function: str, arguments: list[ast.expr]) -> None:
        if function not in _USAGE:
            raise self._error(f"calls the unknown function {function!r}", perhaps(function, _USAGE))
        constants = [argument.value if isinstance(argument, ast.Constant) else None for argument in arguments]
        match function, constants:
            case ("abs", [_]) | ("min" | "max", [_, _, *_]):
                for argument in arguments:
                    self._number(argument)
            case (_, [str(kernel), str(name)]) if function in LOOKUPS:
                self.lookups.append(Lookup(function, kernel, name))
            case ("metric", [str(kernel), str(name), int(launch)]):
                self.lookups.append(Lookup(function, kernel, name, launch))
            case _:
                raise self._error(f"calls {function} with the wrong arguments", f"write {_USAGE[function]}")


def _finite(operation: Callable[[float, float], float]) -> Callable[[float, float], float]:
    """An overflow would otherwise become inf or nan, which satisfy some comparisons."""

    def checked(left: float, right: float) -> float:
        if not math.isfinite(result := operation(left, right)):
            raise OverflowError
        return result

    return checked


def evaluate(expression: Expression, numbers: Mapping[str, float], looked_up: Mapping[Lookup, float]) -> float:
    """Raises ArithmeticError where there is no real result. A check gives 1 or 0."""
    from simpleeval import SimpleEval

    def look_up(kind: str, kernel: str, name: str, launch: int | None = None) -> float:
        return looked_up[Lookup(kind, kernel, name, launch)]

    functions = {"abs": abs, "min": min, "max": max} | {kind: partial(look_up, kind) for kind in LOOKUPS}
    evaluator = SimpleEval(names={**UNIT_CONSTANTS, **numbers}, functions=functions)
    evaluator.operators = evaluator.operators | {node: _finite(operation) for node, operation in ARITHMETIC.items()}
    try:
        return float(evaluator.eval(expression.text, previously_parsed=expression.tree))
    except (ValueError, RecursionError) as error:
        raise ArithmeticError from error
