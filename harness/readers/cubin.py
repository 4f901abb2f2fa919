"""The parts of a cubin that a disassembly leaves out: symbols, initial data, relocations and launch bounds."""

import struct

from msgspec import Struct, field

from harness.readers.elf import opened_elf

_ENTRY_POINT = 0x10
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATIONS = {"SHT_REL": struct.Struct("<QII"), "SHT_RELA": struct.Struct("<QIIq")}
_OBJECT_TYPES = (1, 13)  # STT_OBJECT, and STT_CUDA_OBJECT in relocatable code
_FUNCTION_TYPE = 2
_SIZED_ATTRIBUTE = 4
_INDIRECT_BRANCH_TARGETS = bytes([_SIZED_ATTRIBUTE, 0x34])
# Attributes that limit a launch but may leave no trace in the instructions, named as in PTX.
_LAUNCH_ATTRIBUTES = {0x05: ".maxntid", 0x10: ".reqntid", 0x3D: ".reqnctapercluster"}


class CubinSymbol(Struct, frozen=True, eq=False):
    name: str
    section: str
    offset: int
    size: int
    is_data: bool
    is_function: bool
    is_kernel: bool
    local: bool


class Relocation(Struct, frozen=True):
    target: CubinSymbol
    addend: int = 0


class Cubin(Struct):
    """`relocations` is keyed by section, then by the offset that is patched."""

    sections: dict[str, bytes]
    symbols: list[CubinSymbol] = field(default_factory=list)
    relocations: dict[str, dict[int, Relocation]] = field(default_factory=dict)

    def content(self, symbol: CubinSymbol) -> bytes:
        return self.sections.get(symbol.section, b"")[symbol.offset : symbol.offset + symbol.size]

    def pointers(self, symbol: CubinSymbol) -> list[Relocation]:
        patched = sorted(self.relocations.get(symbol.section, {}).items())
        return [relocation for offset, relocation in patched if 0 <= offset - symbol.offset < symbol.size]

    def may_branch_indirectly(self) -> bool:
        return any(_INDIRECT_BRANCH_TARGETS in data for name, data in self.sections.items() if ".nv.info" in name)

    def launch_bounds(self, function: str) -> list[str]:
        info, at, lines = self.sections.get(f".nv.info.{function}", b""), 0, []
        while at + 4 <= len(info):
            form, attribute, size = struct.unpack_from("<BBH", info, at)
            size = size if form == _SIZED_ATTRIBUTE else 0
            if attribute in _LAUNCH_ATTRIBUTES and size == 12 and at + 4 + size <= len(info):
                lines.append(
                    "{} {}, {}, {}".format(_LAUNCH_ATTRIBUTES[attribute], *struct.unpack_from("<3I", info, at + 4))
                )
            at += 4 + size
        return sorted(lines)


def read_cubin(image: bytes) -> Cubin:
    """Raises ValueError for anything that is not a cubin.

    The tables are unpacked here: pyelftools takes 0.1 ms an entry, and hides the bit that marks a kernel.
    """
    with opened_elf(image, "not a readable cubin") as elf:
        sections = list(elf.iter_sections())
        names = [section.name for section in sections]
        cubin = Cubin(
            {
                section.name: image[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]
                for section in sections
                if section["sh_type"] != "SHT_NOBITS"
            }
        )
        cubin.symbols = _read_symbols(cubin.sections[".symtab"], cubin.sections[".strtab"], names)
        for section in sections:
            if layout := _RELOCATIONS.get(section["sh_type"]):
                patches = cubin.relocations.setdefault(names[section["sh_info"]], {})
                for offset, _, index, *addend in layout.iter_unpack(cubin.sections[section.name]):
                    patches[offset] = Relocation(cubin.symbols[index], *addend)
    return cubin


def _read_symbols(table: bytes, strings: bytes, section_names: list[str]) -> list[CubinSymbol]:
    return [
        CubinSymbol(
            name=strings[name : strings.index(0, name)].decode("utf-8", "backslashreplace"),
            section=section_names[section] if section < len(section_names) else "",
            offset=offset,
            size=size,
            is_data=info & 0xF in _OBJECT_TYPES,
            is_function=info & 0xF == _FUNCTION_TYPE,
            is_kernel=info & 0xF == _FUNCTION_TYPE and bool(other & _ENTRY_POINT),
            local=info >> 4 == 0,
        )
        for name, info, other, section, offset, size in _SYMBOL.iter_unpack(table)
    ]
