"""The code objects that clang embeds in a HIP program: a bundle for each source, an entry for each target."""

import struct

from harness.errors import Unavailable
from harness.readers.elf import opened_elf
from harness.text import lazy_regex

_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_COUNT = struct.Struct("<Q")
_ENTRY = struct.Struct("<QQQ")
_NOT_PADDING = lazy_regex(rb"[^\0]")


def bundled_images(program: bytes) -> list[tuple[str, bytes]]:
    """In link order, each with its target, like `gfx90a` or `gfx90a:xnack-`. Raises ValueError for a damaged one."""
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
