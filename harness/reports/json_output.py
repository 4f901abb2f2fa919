"""`--json FILE`, the same for every command."""

import argparse
import json
import sys
from collections.abc import Mapping
from pathlib import Path

from harness.files import writable_file, write_atomically
from harness.model.cell import Cell
from harness.reports.ci_log import inert

JSON_FORMAT = 1


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", type=_destination, metavar="FILE", help="write JSON to FILE; with - it is all that is printed"
    )


def _destination(text: str) -> str:
    if text != "-":
        writable_file(text)
    return text


def cell_axes(cell: Cell) -> dict[str, object]:
    return {
        "case": cell.case.name,
        "toolkit": cell.toolkit.name if cell.toolkit else None,
        "target": cell.target.name if cell.target else None,
    }


def emit(destination: str | None, document: Mapping[str, object], text: str) -> None:
    """Print `text`, and write `document` where `--json` asked. With `-` the text goes to standard error."""
    if text:
        print(inert(text), file=sys.stderr if destination == "-" else sys.stdout)
    if destination is None:
        return
    encoded = json.dumps({"format": JSON_FORMAT, **document}, indent=1, allow_nan=False) + "\n"
    if destination == "-":
        sys.stdout.write(encoded)
    else:
        write_atomically(Path(destination), encoded.encode())
