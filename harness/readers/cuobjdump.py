"""A program's embedded code: its fat binaries, and what cuobjdump and ptxas say of it."""

import re
import struct
from collections import defaultdict

from msgspec import Struct

from harness.text import lazy_regex

_ENTRY = lazy_regex(r"^Fatbin (\w+) code:$", re.MULTILINE)
_ARCH = lazy_regex(r"^arch = (?:sm|compute)_(\d{1,9}[af]?)$", re.MULTILINE)
_VERSION = lazy_regex(r"^code version = \[(\d{1,9}),(\d{1,9})\]$", re.MULTILINE)
_FUNCTION = lazy_regex(r"^ Function (\S+):\n(.*)", re.MULTILINE)
_RESOURCES = {"REG": "registers", "SHARED": "shared", "STACK": "stack", "LOCAL": "local"}
_EXTRACTED = lazy_regex(r"^Extracting (?:ELF|PTX) file[a-z ]*\d+: (.+\.(?:cubin|ptx))(?= |$)", re.MULTILINE)
_CUBIN_NAME = lazy_regex(r"\.(sm_\d{1,9}[af]?)\.cubin$", re.MULTILINE)
_PTX_HEADER = lazy_regex(r"^\.version (\d{1,9}\.\d{1,9})\s+\.target sm_(\d{1,9}[af]?)", re.MULTILINE)
_COMPILING = lazy_regex(r"Compiling entry function '(\S+)' for '(\w+)'")
_SPILLS = lazy_regex(r"Function properties for (\S+)\n.* (\d{1,18}) bytes spill stores, (\d{1,18}) bytes spill loads")
_PERFORMANCE_NOTE = lazy_regex(
    r"(Potential Performance Loss: .*?)(?: (?:in|for) the function '(\S+)')?\r?$", re.MULTILINE
)
# The magic number, version 1, and the size of this header, which ends in the size of the entries that follow.
_HEADER = lazy_regex(rb"\x50\xed\x55\xba\x01\x00\x10\x00(.{8})", re.DOTALL)
_FATBIN_ENTRY = struct.Struct("<HHIQ")
_IDENTIFIER_AT, _IDENTIFIER_SIZE = 32, 8
_SMALLEST_ENTRY_HEADER = 64


class EmbeddedModule(Struct, frozen=True):
    """One cubin (`sm_90a`) or PTX module (`compute_90`). `resources` is keyed by mangled name."""

    arch: str
    version: str
    resources: dict[str, dict[str, int]]

    @property
    def is_ptx(self) -> bool:
        return self.arch.startswith("compute_")


def read_entries(text: str) -> list[EmbeddedModule]:
    """The output of `cuobjdump -res-usage`, in the program's order."""
    parts = _ENTRY.split(text)
    entries = []
    for kind, body in zip(parts[1::2], parts[2::2], strict=True):
        arch, version = _ARCH.search(body), _VERSION.search(body)
        if kind in ("elf", "ptx") and arch and version:
            prefix = "sm" if kind == "elf" else "compute"
            entries.append(EmbeddedModule(f"{prefix}_{arch[1]}", ".".join(version.groups()), _resources_by_name(body)))
    return entries


def read_cubin_entry(names: str, usage: str) -> list[EmbeddedModule]:
    """The one entry of a bare cubin, from `cuobjdump -lelf` and `-res-usage`."""
    return [EmbeddedModule(arch, "", _resources_by_name(usage)) for arch in _CUBIN_NAME.findall(names)[:1]]


def read_ptx_header(text: str) -> EmbeddedModule | None:
    """The entry that a PTX file would be."""
    header = _PTX_HEADER.search(text)
    return EmbeddedModule(f"compute_{header[2]}", header[1], {}) if header else None


def _resources_by_name(text: str) -> dict[str, dict[str, int]]:
    return {name: _read_resources(line) for name, line in _FUNCTION.findall(text)}


def _read_resources(line: str) -> dict[str, int]:
    """A recursive kernel's stack is `UNKNOWN`, and so is left out."""
    stated = dict(re.findall(r"\b(\w+):(\d{1,18})\b", line))
    return {name: int(stated[key]) for key, name in _RESOURCES.items() if key in stated}


def read_extracted(text: str) -> list[str]:
    """The files that `cuobjdump -xelf all -xptx all` wrote, in the program's order."""
    return _EXTRACTED.findall(text)


def read_spills(log: str) -> dict[tuple[str, str], dict[str, int]]:
    """Spilled bytes by mangled name and architecture, from `-Xptxas -v`.

    Static kernels of two files can share a name; if their counts differ, both are left out.
    """
    seen: defaultdict[tuple[str, str], set[tuple[int, int]]] = defaultdict(set)
    parts = _COMPILING.split(log.replace("\r\n", "\n"))
    for kernel, arch, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        for name, stores, loads in _SPILLS.findall(body):
            if name == kernel:
                seen[kernel, arch].add((int(stores), int(loads)))
    return {
        key: dict(zip(("spill_stores", "spill_loads"), counts.pop(), strict=True))
        for key, counts in seen.items()
        if len(counts) == 1
    }


def read_performance_notes(log: str) -> list[tuple[str, str]]:
    """Each of ptxas's notes, with the mangled name of its function if it gives one."""
    return sorted(set(_PERFORMANCE_NOTE.findall(log)))


def without_identifiers(program: bytes) -> bytes:
    """The program without the source file names that `-lineinfo` and `-G` put in its fat binaries.

    cuobjdump names what it extracts after those files, so `a/k.cu` would overwrite `b/k.cu`. It numbers unnamed ones.
    """
    patched = bytearray(program)
    for header in _HEADER.finditer(program):
        at, end = header.end(), header.end() + int.from_bytes(header[1], "little")
        while at + _SMALLEST_ENTRY_HEADER <= end <= len(program):
            _kind, _version, header_size, payload_size = _FATBIN_ENTRY.unpack_from(program, at)
            if header_size < _SMALLEST_ENTRY_HEADER:
                break
            patched[at + _IDENTIFIER_AT : at + _IDENTIFIER_AT + _IDENTIFIER_SIZE] = bytes(_IDENTIFIER_SIZE)
            at += header_size + payload_size
    return bytes(patched)
