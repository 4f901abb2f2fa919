"""Results as the JSON that programs read."""

from collections import Counter

from harness.model.results import CellResult, Results
from harness.model.verdicts import Verdict
from harness.reports.json_output import cell_axes


def results_document(results: Results) -> dict[str, object]:
    return {
        "command": results.command,
        "cells": [_cell(result) for result in results.cells],
        "summary": tally(results),
        "notes": results.notes,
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
    }
