"""The headers of the fat binaries in a program."""

import re
import struct

from harness.text import lazy_regex

# The magic number, version 1, and the size of this header, which ends in the size of the entries that follow.
_HEADER = lazy_regex(rb"\x50\xed\x55\xba\x01\x00\x10\x00(.{8})", re.DOTALL)
_ENTRY = struct.Struct("<HHIQ")
_IDENTIFIER_AT, _IDENTIFIER_SIZE = 32, 8
_SMALLEST_ENTRY_HEADER = 64


def without_identifiers(program: bytes) -> bytes:
    """The program with no entry naming its source files, as they do after `-lineinfo` or `-G`.

    cuobjdump names what it extracts after those files, so that `a/k.cu` overwrites `b/k.cu`. Unnamed, it counts.
    """
    patched = bytearray(program)
    for header in _HEADER.finditer(program):
        at, end = header.end(), header.end() + int.from_bytes(header[1], "little")
        while at + _SMALLEST_ENTRY_HEADER <= end <= len(program):
            _kind, _version, header_size, payload_size = _ENTRY.unpack_from(program, at)
            if header_size < _SMALLEST_ENTRY_HEADER:
                break
            patched[at + _IDENTIFIER_AT : at + _IDENTIFIER_AT + _IDENTIFIER_SIZE] = bytes(_IDENTIFIER_SIZE)
            at += header_size + payload_size
    return bytes(patched)
