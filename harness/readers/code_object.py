"""The AMD code objects in a HIP program, and what a disassembly leaves out of each: symbols, data and resources."""

import struct
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from harness.errors import Unavailable
from harness.readers.elf import opened_elf
from harness.text import lazy_regex

# The names in evidence, shared with CUDA where the thing is the same, for the keys of the object's metadata.
_RESOURCES = {
    "registers": ".vgpr_count",
    "scalar_registers": ".sgpr_count",
    "accumulator_registers": ".agpr_count",
    "shared": ".group_segment_fixed_size",
    "stack": ".private_segment_fixed_size",
    "spilled_registers": ".vgpr_spill_count",
    "spilled_scalar_registers": ".sgpr_spill_count",
}
# These limit a launch, but may leave no trace in the instructions.
_LAUNCH_KEYS = (".wavefront_size", ".max_flat_workgroup_size")
_METADATA_NOTE = 32
# COMPUTE_PGM_RSRC1 in a kernel's descriptor. Its bits 12 to 19 choose rounding and the handling of denormals.
_PROGRAM_SETTINGS = struct.Struct("<48xI")
_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_COUNT = struct.Struct("<Q")
_ENTRY = struct.Struct("<QQQ")
_NOT_PADDING = lazy_regex(rb"[^\0]")


class CodeObjectSymbol(Struct, frozen=True):
    name: str
    address: int
    size: int
    is_function: bool = False


class KernelNeeds(Struct, frozen=True):
    resources: dict[str, int]
    directives: list[str]


class CodeObject(Struct, frozen=True, kw_only=True):
    """`sections` are keyed by their addresses. `pointers` says which address the loader stores at each place."""

    arch: str
    sections: dict[int, bytes]
    symbols: list[CodeObjectSymbol]
    pointers: dict[int, int] = {}
    kernels: dict[str, KernelNeeds] = {}

    def content(self, address: int, size: int) -> bytes:
        """Empty for data that starts as zeros."""
        for start, data in self.sections.items():
            if 0 <= address - start < len(data):
                return data[address - start : address - start + size]
        return b""


def read_code_object(target: str, image: bytes) -> CodeObject:
    """Raises ValueError for anything but a code object of version 3 or later."""
    with opened_elf(image, f"the code for {target} is not a readable code object") as elf:
        sections = {s["sh_addr"]: s.data() for s in elf.iter_sections("SHT_PROGBITS") if s["sh_addr"]}
        code = CodeObject(arch=target.partition(":")[0], sections=sections, symbols=list(_symbols(elf)))
        addresses = {symbol.name: symbol.address for symbol in code.symbols}
        for kernel in _kernel_metadata(elf):
            descriptor = code.content(addresses[kernel[".symbol"]], _PROGRAM_SETTINGS.size)
            code.kernels[kernel[".symbol"].removesuffix(".kd")] = _needs(kernel, target, descriptor)
        code.pointers.update(_pointers(elf))
    return code


def _symbols(elf: Any) -> Iterator[CodeObjectSymbol]:
    table = elf.get_section_by_name(".symtab")
    if table is None:
        raise ValueError("it has no symbol table")
    for symbol in table.iter_symbols():
        if (kind := symbol["st_info"]["type"]) in ("STT_FUNC", "STT_OBJECT") and symbol["st_size"]:
            yield CodeObjectSymbol(symbol.name, symbol["st_value"], symbol["st_size"], is_function=kind == "STT_FUNC")


def _kernel_metadata(elf: Any) -> list[dict[str, Any]]:
    notes = [note for section in elf.iter_sections("SHT_NOTE") for note in section.iter_notes()]
    found = [note["n_descdata"] for note in notes if (note["n_name"], note["n_type"]) == ("AMDGPU", _METADATA_NOTE)]
    if not found:
        raise ValueError("it has no metadata of version 3 or later")
    return [kernel for data in found for kernel in msgspec.msgpack.decode(data).get("amdhsa.kernels") or ()]


def _needs(kernel: dict[str, Any], target: str, descriptor: bytes) -> KernelNeeds:
    (settings,) = _PROGRAM_SETTINGS.unpack(descriptor)
    directives = [f"{key} {kernel[key]}" for key in _LAUNCH_KEYS] + [f".float_mode {settings >> 12 & 0xFF:#x}"]
    return KernelNeeds(
        resources={name: msgspec.convert(kernel[key], int) for name, key in _RESOURCES.items() if key in kernel},
        directives=[f".target {target}", *directives] if ":" in target else directives,
    )


def _pointers(elf: Any) -> Iterator[tuple[int, int]]:
    for section in elf.iter_sections("SHT_RELA"):
        table = elf.get_section(section["sh_link"])
        for entry in section.iter_relocations():
            yield entry["r_offset"], table.get_symbol(entry["r_info_sym"])["st_value"] + entry["r_addend"]


def bundled_images(program: bytes) -> list[tuple[str, bytes]]:
    """The code objects in link order, each with a target like `gfx90a:xnack-`. Raises ValueError for a damaged one."""
    with opened_elf(program, "not a readable program") as elf:
        section = elf.get_section_by_name(".hip_fatbin")
        data = section.data() if section else b""
    return read_bundles(data)


def read_bundles(data: bytes) -> list[tuple[str, bytes]]:
    images, end = [], 0
    while found := _NOT_PADDING.search(data, end):
        if data.startswith(_COMPRESSED_MAGIC, found.start()):
            raise Unavailable("compressed device code cannot be inspected", "build without --offload-compress")
        entries, end = _read_bundle(data, found.start())
        images += [(name.partition("--")[2], image) for name, image in entries if not name.startswith("host-")]
    return images


def _read_bundle(data: bytes, start: int) -> tuple[list[tuple[str, bytes]], int]:
    """Its entries, and where it ends."""
    if not data.startswith(_MAGIC, start):
        raise ValueError("it is not an offload bundle")
    entries, at = [], start + len(_MAGIC) + _COUNT.size
    end = at
    try:
        for _ in range(_COUNT.unpack_from(data, at - _COUNT.size)[0]):
            offset, size, name_size = _ENTRY.unpack_from(data, at)
            at += _ENTRY.size + name_size
            end = max(end, at, start + offset + size)
            entries.append((data[at - name_size : at].decode(), data[start + offset : start + offset + size]))
    except (struct.error, OverflowError) as error:
        raise ValueError("an offload bundle is cut short") from error
    if end > len(data):
        raise ValueError("an offload bundle is cut short")
    return entries, end
