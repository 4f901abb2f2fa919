"""Lines of a project's files, for explaining a compiler's errors."""

import functools
from collections.abc import Callable
from pathlib import Path

from harness.text import decode_file, split_lines


def source_reader(root: Path) -> Callable[[str, int], str | None]:
    @functools.cache
    def lines_of(name: str) -> list[str]:
        try:
            return split_lines(decode_file((root / name).read_bytes()))
        except OSError:  # a header of the toolkit, or a file that the build made
            return []

    def source_line(name: str, number: int) -> str | None:
        lines = lines_of(name)
        return lines[number - 1] if 0 < number <= len(lines) else None

    return source_line
