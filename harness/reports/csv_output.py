"""CSV in which a spreadsheet finds no formula."""

import csv
import io
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.files import write_atomically
from harness.text import visible

_FORMULA_OPENINGS = ("=", "+", "-", "@")


def write_csv(destination: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As UTF-8 whatever the locale; `-` is standard output."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows([_inert(value) for value in row] for row in rows)
    data = text.getvalue().encode()
    if destination == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        write_atomically(Path(destination), data)


def _inert(value: object) -> object:
    if value is None or (isinstance(value, int | float) and math.isfinite(value)):
        return value
    text = visible(str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_OPENINGS) else text
