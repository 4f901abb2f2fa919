"""llvm-objdump's listing of an AMD code object, with every address replaced by a name or a label."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness.readers.code_object import CodeObject, CodeObjectSymbol
from harness.readers.device_symbols import DATA, Definition, SymbolKind, describe_data, operand_name, quote
from harness.text import lazy_regex

_INSTRUCTION = lazy_regex(r"^[ \t]+(\S.*?)// ([0-9A-Fa-f]+):", re.MULTILINE)
_BRANCH = lazy_regex(r"(s_c?branch\w*) (\d+)")
# An address is made in three steps: read the program counter, then add a distance to each of its halves.
_READ_COUNTER = lazy_regex(r"s_getpc_b64 s\[(\d+):(\d+)\]")
_ADD_LOW = lazy_regex(r"s_add(?:_co)?_u32 s(\d+), s\1, (-?\w+)")
_ADD_HIGH = lazy_regex(r"s_add(?:c|_co_ci)_u32 s(\d+), s\1, -?\w+")
_WORD = 4
# Kernel descriptors hold addresses, a file's identifier is a hash of its path, and `threadIdx.x` is an empty object.
_BOOKKEEPING = lazy_regex(r".*\.kd|__hip_cuid_.*|_ZN\d+(?:__HIP_Coordinates|__hip_builtin_).*")
_LITERAL = lazy_regex(r"(?:\.L)?(?:\.str|__(?:PRETTY_FUNCTION|FUNCTION|func)__)")
_FILE_LOCAL = lazy_regex(r"_Z(?:N\w*?)?L\d|.*_GLOBAL__N_")
_UNNAMED = "(unnamed)"


class _Instruction(NamedTuple):
    address: int
    text: str
    # For either half of an address, the whole.
    refers_to: int | None = None


def read_assembly(code: CodeObject, text: str) -> list[Definition]:
    """Raises ValueError where a function is missing from the text, or was not understood."""
    instructions = [_Instruction(int(at, 16), " ".join(words.split())) for words, at in _INSTRUCTION.findall(text)]
    bodies = {
        symbol: list(_with_addresses(_body(symbol, instructions))) for symbol in code.symbols if symbol.is_function
    }
    wanted = {one.refers_to for body in bodies.values() for one in body if one.refers_to is not None}
    listing = _AmdListing(code, wanted | set(code.pointers.values()))
    for symbol, definition in listing.definitions.items():
        if symbol.is_function:
            listing.list_code(definition, symbol, bodies[symbol])
        else:
            listing.list_data(definition, symbol)
    return list(listing.definitions.values())


def _body(symbol: CodeObjectSymbol, instructions: list[_Instruction]) -> list[_Instruction]:
    first, last = (bisect_left(instructions, (at,)) for at in (symbol.address, symbol.address + symbol.size))
    body = instructions[first:last]
    if not body or any(one.text.startswith("<unknown>") for one in body):
        raise ValueError(f"{operand_name(symbol.name)} was not disassembled")
    return body


def _with_addresses(body: Iterable[_Instruction]) -> Iterator[_Instruction]:
    counters: dict[int, int] = {}
    high_halves: dict[int, int] = {}
    for one in body:
        refers_to = None
        if read := _READ_COUNTER.fullmatch(one.text):
            counters[int(read[1])] = one.address + _WORD
        elif (low := _ADD_LOW.fullmatch(one.text)) and int(low[1]) in counters:
            refers_to = high_halves[int(low[1]) + 1] = counters.pop(int(low[1])) + _signed(int(low[2], 0), 32)
        elif high := _ADD_HIGH.fullmatch(one.text):
            refers_to = high_halves.pop(int(high[1]), None)
        yield one._replace(refers_to=refers_to)


def _signed(number: int, bits: int) -> int:
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


def _branch_target(one: _Instruction) -> int | None:
    branch = _BRANCH.fullmatch(one.text)
    return one.address + _WORD * (1 + _signed(int(branch[2]), 16)) if branch else None


class _AmdListing:
    def __init__(self, code: CodeObject, wanted: set[int]) -> None:
        self._code = code
        named = [symbol for symbol in code.symbols if not _BOOKKEEPING.fullmatch(symbol.name)]
        self._symbols = sorted([*named, *_unnamed_data(code, named, wanted)], key=lambda symbol: symbol.address)
        self.definitions = {symbol: self._define(symbol) for symbol in self._symbols}

    def _define(self, symbol: CodeObjectSymbol) -> Definition:
        kind = SymbolKind.FUNCTION if symbol.is_function else SymbolKind.DATA
        if symbol.name in self._code.kernels:
            kind = SymbolKind.KERNEL
        return Definition(symbol.name, kind, local=bool(_FILE_LOCAL.match(symbol.name)))

    def list_code(self, definition: Definition, symbol: CodeObjectSymbol, body: list[_Instruction]) -> None:
        inside = range(symbol.address, symbol.address + symbol.size)
        targets = {at for one in body for at in (_branch_target(one), one.refers_to) if at is not None and at in inside}
        labels = {address: f".L{number}" for number, address in enumerate(sorted(targets))}
        if definition.kind is SymbolKind.KERNEL:
            definition.lines += self._code.kernels[symbol.name].directives
        for one in body:
            if one.address in labels:
                definition.lines.append(f"{labels[one.address]}:")
            text, target = one.text, _branch_target(one) or one.refers_to
            if target is not None:
                text = f"{text.rpartition(' ')[0]} {labels.get(target) or self._refer(definition, target)}"
            definition.lines.append(text)
            definition.mix[re.sub(r"_e(?:32|64)$", "", text.partition(" ")[0])] += 1

    def list_data(self, definition: Definition, symbol: CodeObjectSymbol) -> None:
        if _LITERAL.match(symbol.name):
            return
        places = sorted(place for place in self._code.pointers if 0 <= place - symbol.address < symbol.size)
        pointers = [self._refer(definition, self._code.pointers[place]) for place in places]
        name, data = self._name(symbol), self._code.content(symbol.address, symbol.size)
        definition.lines.append(describe_data(name, data, pointers) if data else f"{DATA}{name} = {symbol.size} zeros")

    def _refer(self, user: Definition, address: int) -> str:
        symbol = _holder(self._symbols, address)
        if symbol is None and address in self._code.pointers:
            # A slot of the global offset table.
            address = self._code.pointers[address]
            symbol = _holder(self._symbols, address)
        # The end of an array is the address just beyond it.
        symbol = symbol or _holder(self._symbols, address - 1)
        if symbol is None:
            return f"{address:#x}"
        user.uses.append(self.definitions[symbol])
        return self._name(symbol) + (f"+{address - symbol.address:#x}" if address != symbol.address else "")

    def _name(self, symbol: CodeObjectSymbol) -> str:
        if _LITERAL.match(symbol.name):
            return quote(self._code.content(symbol.address, symbol.size))
        return operand_name(symbol.name)


def _holder(symbols: list[CodeObjectSymbol], address: int) -> CodeObjectSymbol | None:
    """`symbols` are in order of address."""
    index = bisect_right(symbols, address, key=lambda symbol: symbol.address) - 1
    return symbols[index] if index >= 0 and address < symbols[index].address + symbols[index].size else None


def _unnamed_data(code: CodeObject, named: list[CodeObjectSymbol], wanted: set[int]) -> Iterator[CodeObjectSymbol]:
    """A linker may drop the names of strings and tables. Each is taken to last until the next thing starts."""
    named = sorted(named, key=lambda symbol: symbol.address)
    ends = [start + len(data) for start, data in code.sections.items()]
    bounds = sorted({*wanted, *ends, *(symbol.address for symbol in code.symbols)})
    for address in sorted(wanted - code.pointers.keys()):
        if not _holder(named, address) and code.content(address, 1):
            data = code.content(address, bounds[bisect_right(bounds, address)] - address).rstrip(b"\0")
            is_text = re.fullmatch(rb"[\t-\r -~]{2,}", data)
            yield CodeObjectSymbol(".str" if is_text else _UNNAMED, address, len(data) or 1)
