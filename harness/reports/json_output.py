"""`--json FILE`, which is the same for every command, and results as the JSON that programs read."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict

from harness.files import writable_file, write_atomically
from harness.model.cell import Cell
from harness.model.results import Amounts, CellResult, Results
from harness.model.verdicts import Verdict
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


def results_document(results: Results) -> dict[str, object]:
    return {
        "command": results.command,
        "cells": [_cell(result) for result in results.cells],
        "summary": tally(results),
        "notes": results.notes,
        "uncompiled": results.uncompiled,
    }


def tally(results: Results) -> dict[Verdict, int]:
    counts = Counter(result.verdict for result in results.cells)
    return {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}


def _cell(result: CellResult) -> dict[str, object]:
    return {
        **cell_axes(result.cell),
        "runner": result.runner,
        "verdict": result.verdict,
        "stages": {
            stage: {"verdict": outcome.verdict, "reason": outcome.reason, "stale": outcome.stale}
            for stage, outcome in result.stages.items()
        },
        "findings": [
            {
                "stage": each.stage,
                "message": each.message,
                "verdict": each.verdict,
                "file": each.file,
                "line": each.line,
                **asdict(each.amounts or Amounts()),
            }
            for each in result.findings
        ],
        "claims": [
            {"sentence": claim.sentence, "check": claim.check, "holds": claim.holds, "numbers": claim.numbers}
            for claim in result.claims
        ],
        "unchecked": result.unchecked,
        "cause": result.cause,
        "stale": result.stale,
        "stored": result.stored,
        "against": result.against,
        "timings": list(map(asdict, result.timings)),
    }
