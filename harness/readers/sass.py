"""A cubin and its disassembly (`nvdisasm -c`) as definitions that hold no address, counter or line number."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from harness.model.records import Place
from harness.readers.cubin import Cubin, CubinSymbol, Relocation
from harness.readers.device_symbols import Definition, SymbolKind, describe_data, is_literal, operand_name, quote
from harness.readers.listings import renumber_labels
from harness.text import lazy_regex

_SECTION = lazy_regex(r"^[ \t]*\.section\s+\.text\.([^,\s]+),.*$", re.MULTILINE)
_LINE = lazy_regex(r"^(?:[ \t]*/\*([0-9a-f]{4,})\*/(.*)|(?!\.text\.)(\S+):)$", re.MULTILINE)
_SOURCE_MARK = lazy_regex(r'\s*//## File "(.*?)", line (\d{1,9})')
_LABEL = lazy_regex(r"\.L_\w+")
_CALLED = lazy_regex(r"`\(([^()\s]+)\)")
_INSTRUCTION = lazy_regex(r"(@\S+ )?(\w+)\S* ?(.*)")
_BANK_READ = lazy_regex(r"c\[(?P<bank>0x[0-9a-f]+)\] ?\[(?P<register>U?R\w+)?\+?(?P<offset>-?0x[0-9a-f]+)?\]")
_ADDRESS_TABLE = ".nv.constant4"
_TABLE_SLOT = lazy_regex(r"c\[0x4\]\[(0x[0-9a-f]+|U?RZ)\]")
_TABLE_INDEX = lazy_regex(r"c\[0x4\]\[(U?R\d+)\]")
_WRITTEN = lazy_regex(r"(?:@\S+ )?\S+ (U?R\d+),")
# ptxas loads a constant with whichever of these suits its schedule.
_MOVE = lazy_regex(r"(?:@\S+ )?(?:U?MOV(?:32I)? \w+|IMAD\.(?:MOV\.)?U32 \w+, RZ, RZ), (0x[0-9a-f]+|U?R\d+)(?:\.reuse)?")
_HALF_MOVE = lazy_regex(r"(?:@\S+ )?HFMA2(?:\.MMA)? \w+, -RZ, RZ, [^,R]+, [^,R]+")
_CALLS = frozenset({"CALL", "JCAL", "JMX"})
_BRANCHES = _CALLS | {"BRA", "BRX", "CAL", "JMP", "RET", "EXIT"}
# With -G, __assert_fail stands between a kernel and __assertfail.
_ASSERT = lazy_regex(r"\b__assert_?fail\b")
# The calling convention passes the third argument of __assertfail(message, file, line, ...) here.
_LINE_REGISTER = "R8"


def read_sass(cubin: Cubin, disassembly: str) -> list[Definition]:
    """Raises ValueError where the disassembly lacks a function that the cubin has."""
    parts = _SECTION.split(disassembly)
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    listing = _SassListing(cubin)
    for symbol, definition in listing.definitions.items():
        if symbol.is_data:
            listing.describe(symbol, definition)
        elif instructions := listing.instructions(symbol, bodies.get(symbol.name, "")):
            definition.lines = [*cubin.launch_bounds(symbol.name), *listing.constants(symbol), *instructions]
            definition.mix = Counter(_opcode(line) for line in instructions if not line.endswith(":"))
        else:
            raise ValueError(f"no instructions for {operand_name(symbol.name)}")
    return list(listing.definitions.values())


class PlacedInstruction(NamedTuple):
    """`places` are its line and then each call that it was inlined through, in the user's own files."""

    offset: int
    text: str
    places: tuple[Place, ...]


# By name and architecture.
PlacedKernels = dict[tuple[str, str], list[PlacedInstruction]]
# The project's name for a place that the compiler named, if it is the user's own.
OwnPlace = Callable[[Place], Place | None]


def read_source_lines(disassembly: str, kernels: Collection[str], own: OwnPlace) -> dict[str, list[PlacedInstruction]]:
    """By mangled name, from `nvdisasm -c -gi`. The functions that a kernel calls follow it, with offsets of -1."""
    parts, found, own = _SECTION.split(disassembly), {}, cache(own)
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    for kernel in bodies.keys() & kernels:
        reached = [kernel]
        for name in reached:
            reached += sorted(set(_CALLED.findall(bodies[name])).intersection(bodies).difference(reached))
        called = (each._replace(offset=-1) for name in reached[1:] for each in _placed(bodies[name], own))
        found[kernel] = [*_placed(bodies[kernel], own), *called]
    return found


def _placed(body: str, own: OwnPlace) -> Iterator[PlacedInstruction]:
    places: tuple[Place, ...] = ()
    marks: list[Place] = []
    for line in body.split("\n"):
        if mark := _SOURCE_MARK.match(line):
            marks.append(Place(mark[1], int(mark[2])))
        elif line.startswith("$"):
            # ptxas's own routines follow the kernel, and have no source.
            places = ()
        elif (found := _LINE.match(line)) and found[1]:
            places, marks = tuple(filter(None, map(own, marks))) if marks else places, []
            text = _CALLED.sub(lambda call: call[1], " ".join(found[2].split()).strip("{}; "))
            yield PlacedInstruction(int(found[1], 16), text, places)


class _SassListing:
    def __init__(self, cubin: Cubin) -> None:
        self.cubin = cubin
        self.table = cubin.relocations.get(_ADDRESS_TABLE, {})
        self.variables: defaultdict[str, list[CubinSymbol]] = defaultdict(list)
        for symbol in cubin.symbols:
            if symbol.is_data:
                self.variables[symbol.section].append(symbol)
        self.definitions = {
            symbol: Definition(symbol.name, kind, symbol.local)
            for symbol in cubin.symbols
            if (kind := self._kind(symbol))
        }

    def _kind(self, symbol: CubinSymbol) -> SymbolKind | None:
        if symbol.is_function and symbol.section == f".text.{symbol.name}":
            return SymbolKind.KERNEL if symbol.is_kernel else SymbolKind.FUNCTION
        if symbol.is_data and not is_literal(symbol.name):
            return SymbolKind.DATA if any(self.cubin.content(symbol)) or self.cubin.pointers(symbol) else None
        return None

    def describe(self, symbol: CubinSymbol, definition: Definition) -> None:
        pointers = [self._address(pointer, definition) for pointer in self.cubin.pointers(symbol)]
        definition.lines = [describe_data(operand_name(symbol.name), self.cubin.content(symbol), pointers)]

    def constants(self, function: CubinSymbol) -> list[str]:
        """The bank where ptxas keeps a function's jump tables and the constants too wide for an instruction."""
        content = self.cubin.sections.get(f".nv.constant2.{function.name}")
        return [describe_data("c[0x2]", content)] if content else []

    def instructions(self, function: CubinSymbol, body: str) -> list[str]:
        user = self.definitions[function]
        relocations = self.cubin.relocations.get(function.section, {})
        lines = []
        for address, text, label in _LINE.findall(body):
            if label and label != function.name:
                lines.append(f"{_local_name(label, function.name)}:")
            elif address:
                lines.append(self._instruction(text, relocations.get(int(address, 16)), user))
        lines = renumber_labels(_without_padding(lines), _LABEL)
        self._name_indexed_slots(lines, user)
        _mask_assert_lines(lines)
        return [_BANK_READ.sub(lambda read: self._constant(read, user), line) for line in lines]

    def _constant(self, read: re.Match[str], user: Definition) -> str:
        """Name the __constant__ variable behind a fixed offset, which moves with the others in its bank."""
        register, offset = read["register"], int(read["offset"] or "0", 16)
        is_indexed = register not in (None, "RZ", "URZ")
        text = read[0]
        for symbol in self.variables.get(f".nv.constant{int(read['bank'], 16)}", ()):
            # An index may reach any variable of the bank, and one load up to 16 bytes.
            in_reach = is_indexed or (offset < symbol.offset + symbol.size and symbol.offset <= offset | 0xF)
            if in_reach and symbol in self.definitions:
                user.uses.append(self.definitions[symbol])
            if not is_indexed and 0 <= offset - symbol.offset < symbol.size:
                text = f"c[{read['bank']}][{operand_name(symbol.name)}+{offset - symbol.offset:#x}]"
        return text

    def _instruction(self, text: str, relocation: Relocation | None, user: Definition) -> str:
        text = " ".join(text.split()).strip("{}; ")
        if relocation and relocation.target.name:
            # In a linked cubin, nvdisasm adds a suffix to symbols that share a name.
            name = self._name(relocation.target, user)
            return re.sub(rf"(?<=\(){re.escape(relocation.target.name)}(?:__\d+)?", lambda _: name, text)
        if "`" in text:
            return _CALLED.sub(lambda match: _local_name(match[1], user.symbol), text)
        return _TABLE_SLOT.sub(lambda match: self._table_slot(match, user), text)

    def _table_slot(self, match: re.Match[str], user: Definition) -> str:
        """Slots of the address table are shared by all kernels, so they move when any of them changes."""
        slot, upper_half = divmod(0 if match[1].endswith("RZ") else int(match[1], 16), 8)
        slots = (slot, slot + 1) if ".128 " in match.string else (slot,)
        if addresses := [self._address(self.table[each * 8], user) for each in slots if each * 8 in self.table]:
            return f"c[0x4][{', '.join(addresses)}]{'.hi' if upper_half else ''}"
        return match[0]

    def _name_indexed_slots(self, lines: list[str], user: Definition) -> None:
        """A call to printf or assert moves the number of its slot into a register first."""
        last_writer: dict[str, int] = {}
        for index, line in enumerate(lines):
            source = last_writer.get(register[1]) if (register := _TABLE_INDEX.search(line)) else None
            move = None if source is None else _MOVE.fullmatch(lines[source])
            if source is not None and move and move[1].startswith("0x") and int(move[1], 16) in self.table:
                lines[source] = lines[source][: move.start(1)] + self._address(self.table[int(move[1], 16)], user)
            if written := _WRITTEN.match(line):
                last_writer[written[1]] = index

    def _address(self, relocation: Relocation, user: Definition) -> str:
        return f"&{self._name(relocation.target, user)}" + (f"+{relocation.addend:#x}" if relocation.addend else "")

    def _name(self, symbol: CubinSymbol, user: Definition) -> str:
        if symbol.is_data and is_literal(symbol.name):
            return quote(self.cubin.content(symbol))
        if used := self.definitions.get(symbol):
            user.uses.append(used)
        return _local_name(symbol.name, user.symbol)


def _local_name(symbol: str, function: str) -> str:
    """A function that is not inlined is copied into each kernel as `$kernel$function`."""
    if symbol == function:
        return "self"
    return symbol if _LABEL.fullmatch(symbol) else operand_name(symbol.removeprefix(f"${function}$"))


def _opcode(line: str) -> str:
    instruction = _INSTRUCTION.match(line)
    return instruction[2] if instruction else line


def _without_padding(lines: list[str]) -> list[str]:
    """Each function ends in a branch to itself, and NOPs up to its alignment."""
    end = len(lines)
    while end and (lines[end - 1] == "NOP" or lines[end - 1].endswith(":")):
        end -= 1
    if end >= 2 and lines[end - 1] == f"BRA {lines[end - 2].removesuffix(':')}":
        # The label stays for as long as anything else refers to it.
        return lines[: end - 1]
    return lines[:end]


def _writers(lines: list[str], register: str, indexes: range) -> Iterator[int]:
    return (index for index in indexes if (written := _WRITTEN.match(lines[index])) and written[1] == register)


def _mask_assert_lines(lines: list[str]) -> None:
    """Mask the line argument of each call to __assertfail, looking no further than the call's own basic block."""
    start = 0
    for index, line in enumerate(lines):
        if line.endswith(":") or _opcode(line) in _BRANCHES:
            if _opcode(line) in _CALLS and any(map(_ASSERT.search, lines[start : index + 1])):
                _mask_constant(lines, _LINE_REGISTER, start, index)
            start = index + 1


def _mask_constant(lines: list[str], register: str, start: int, end: int) -> None:
    while (index := next(_writers(lines, register, range(end - 1, start - 1, -1)), None)) is not None:
        move = _MOVE.fullmatch(lines[index])
        if move and not move[1].startswith("0x"):
            register, end = move[1], index
            continue
        if move or _HALF_MOVE.fullmatch(lines[index]):
            guard = lines[index].split()[0] + " " if lines[index].startswith("@") else ""
            lines[index] = f"{guard}MOV {register}, <line>"
        return
