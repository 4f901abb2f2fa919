"""Opening an ELF file that may be damaged."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def opened_elf(image: bytes, complaint: str) -> Iterator[Any]:
    """Whatever goes wrong while the file is read becomes a ValueError that begins with `complaint`."""
    from elftools.elf.elffile import ELFFile

    try:
        yield ELFFile(io.BytesIO(image))
    # pyelftools reads lazily and trusts each offset and type, so damage comes out as almost any exception.
    except Exception as error:
        raise ValueError(f"{complaint}: {error}") from error
