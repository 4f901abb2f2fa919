"""The unit of an expression, so that a claim cannot compare a time with a size, or with a number that has no unit."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from itertools import product

from harness.errors import UsageError

_SYMBOLS = ("byte", "flop", "ns", "s")
# The power of each symbol. Times are in ns and rates are per s, so the two are kept apart.
Powers = tuple[int, ...]
# The units that a number may have, likeliest first. None fits any unit, as a bare literal does.
Units = list[Powers] | None


def _powers(unit: str) -> Powers:
    above, _, below = ("/s" if unit == "Hz" else unit).partition("/")
    return tuple(above.split("·").count(symbol) - below.split("·").count(symbol) for symbol in _SYMBOLS)


_PLAIN = _powers("")
_NS_PER_S = _powers("ns/s")
# In a product, a number that was printed with no unit may count bytes or operations.
_COUNTS = [_PLAIN, _powers("byte"), _powers("flop")]


def units_named(unit: str) -> Units:
    """`unit` is a base unit. Shares, ratios and cycles count as plain numbers."""
    return [_powers(f"{noun}/s") for noun in ("", "byte", "flop")] if unit == "/s" else [_powers(unit)]


def format_powers(powers: Powers) -> str:
    above, below = (
        "·".join(symbol for symbol, power in zip(_SYMBOLS, powers, strict=True) for _ in range(power * sign))
        for sign in (1, -1)
    )
    return f"{above}/{below}" if below else above


def base_unit(units: Units) -> str:
    """The name of the likeliest unit. A rate is preferred, since a time may have been divided by `s`."""
    rates = [powers for powers in units or () if powers[2:] == (0, -1)]
    return format_powers((rates or units or [_PLAIN])[0])


class UnitCheck:
    """`names` gives each name's base unit, and `call` the units of a lookup such as `metric(...)`."""

    def __init__(self, names: Mapping[str, str], call: Callable[[ast.Call], Units]) -> None:
        self._names = names
        self._call = call

    def units(self, node: ast.expr) -> Units:
        """Raises UsageError where different units are compared, added or subtracted."""
        match node:
            case ast.Name(id=name):
                return [_powers("ns"), _NS_PER_S] if self._is_second(node) else units_named(self._names[name])
            case ast.BoolOp(values=operands):
                for operand in operands:
                    self.units(operand)
            case ast.UnaryOp(operand=operand):
                return self.units(operand)
            case ast.Compare(left=left, comparators=others):
                self._alike([left, *others])
            case ast.Call(func=ast.Name(id="abs" | "min" | "max"), args=arguments):
                return self._alike(arguments)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mod(), right=right):
                return self._alike([left, right])
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div() | ast.FloorDiv() as sign, right=right):
                return self._product(left, right, operator.add if isinstance(sign, ast.Mult) else operator.sub)
            case ast.BinOp(left=left, right=right):
                # A power's unit is left open, but its parts are still checked.
                self.units(left), self.units(right)
        return None

    def _is_second(self, node: ast.Name) -> bool:
        return node.id == "s" and self._names["s"] == "ns"

    def _factor(self, node: ast.expr) -> Units:
        if _is_literal(node):
            scale = node.value if isinstance(node, ast.Constant) else None
            return [_PLAIN, _NS_PER_S] if scale == 1e9 else [_PLAIN, _powers("s/ns")] if scale == 1e-9 else [_PLAIN]
        units = self.units(node)
        return _COUNTS if units == [_PLAIN] and isinstance(node, ast.Name) else units

    def _product(self, left: ast.expr, right: ast.expr, combine: Callable[[int, int], int]) -> Units:
        first, second = self._factor(left), self._factor(right)
        if first is None or second is None or (_is_literal(left) and _is_literal(right)):
            return None
        return list(dict.fromkeys(tuple(map(combine, a, b)) for a, b in product(first, second)))

    def _alike(self, nodes: list[ast.expr]) -> Units:
        known = [(node, units) for node in nodes if (units := self.units(node)) is not None]
        if not known:
            return None
        first, shared = known[0]
        for node, units in known[1:]:
            if not any(powers in units for powers in shared):
                raise UsageError(
                    f"unlike units: {_has(first, shared)}, but {_has(node, units)}",
                    "print the unit, give the value a `unit`, or divide by a constant such as ms or s",
                )
            shared = [powers for powers in shared if powers in units]
        return shared


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(each, ast.Name) for each in ast.walk(node))


def _has(node: ast.expr, units: list[Powers]) -> str:
    unit = re.sub("^/", "1/", format_powers(units[0]))
    return f"{ast.unparse(node)} {f'is in {unit}' if unit else 'has no unit'}"
