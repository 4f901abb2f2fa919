"""Having the preprocessor and the linker say what they read, which costs no extra pass."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.text import lazy_regex, split_lines

# Every program refers to it, so its absence from a trace means that the linker was not traced.
_WITNESS = "main"
_REFERENCE = lazy_regex(r"^(.*): reference to (\w+)$", re.MULTILINE)
# NVIDIA's own libraries name everything that they could ever use.
_VENDOR_LIBRARY = lazy_regex(
    r"/lib(?:cu(?:da|dart|dadevrt)(?:_static)?|(?:cu(?:blas|fft|rand|solver|sparse)|npp|nvrtc)\w*)\.(?:a\(|so)"
)
_RULE_WORD = lazy_regex(r"(?:\\[ #]|[^\s])+")


def header_tracing(listing: Path) -> tuple[list[str], dict[str, str]]:
    """A prefix for a command, and the environment in which gcc and clang append the headers they read to a file."""
    prefix, name = [], str(listing)
    if " " in name:
        # gcc ends the file's name at the first space, so it is handed the file already open.
        prefix, name = ["sh", "-c", 'exec "$@" 9>>"$0"', name], "/dev/fd/9"
    return prefix, {"SUNPRO_DEPENDENCIES": name, "CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": f"{listing}.clang"}


def traced_headers(listing: Path) -> set[str] | None:
    """None where no compiler wrote the list."""
    by_clang = Path(f"{listing}.clang")
    headers = prerequisites(listing) if listing.is_file() else set()
    if by_clang.is_file():
        headers.update(split_lines(os.fsdecode(by_clang.read_bytes())))
    return headers or None


def prerequisites(rules: Path) -> set[str]:
    """The right-hand sides of a file of Make rules."""
    words = set(_RULE_WORD.findall(os.fsdecode(rules.read_bytes()))) - {"\\"}
    return {re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words if not word.endswith(":")}


def linker_options(symbols: Iterable[str]) -> list[str]:
    return ["--trace", *(f"--trace-symbol={symbol}" for symbol in (_WITNESS, *symbols))]


def linked_files(log: str) -> set[str]:
    """The objects and libraries in a linker's trace. Older linkers write `-lm (path)` and `(archive)member`."""
    pattern = r"^(?:-l\S+ )?\(?([^\s(][^():\n]*\.(?:o|a|so[.\d]*))(?:\).*|\(.*\))?$"
    return set(re.findall(pattern, log, re.MULTILINE))


def used_symbols(log: str, symbols: Iterable[str]) -> frozenset[str] | None:
    """Which traced symbols the program's own code names; None where there is no trace."""
    mentions = _REFERENCE.findall(log)
    if all(symbol != _WITNESS for _, symbol in mentions):
        return None
    return frozenset(symbol for file, symbol in mentions if not _VENDOR_LIBRARY.search(file)) & frozenset(symbols)
