"""Results as the JSON that programs read. Keys are only ever added."""

from collections import Counter

from msgspec.structs import asdict

from harness.model.results import CellResult, CommandPolicy, Results
from harness.model.verdicts import Verdict
from harness.reports import digest
from harness.reports.json_output import cell_axes
from harness.reports.labels import label_of


def results_document(results: Results) -> dict[str, object]:
    verdicts = Counter(result.verdict for result in results.cells)
    return {
        "command": results.command,
        "cells": [_cell(result, results.policy) for result in results.cells],
        "summary": {verdict: verdicts[verdict] for verdict in Verdict if verdicts[verdict]},
        "labels": {label.word: number for label, number in digest.tally(results).items()},
        "ran": sum(result.ran for result in results.cells),
        "notes": results.notes,
        "uncompiled": results.uncompiled,
    }


def _cell(result: CellResult, policy: CommandPolicy) -> dict[str, object]:
    return {
        **cell_axes(result.cell),
        "runner": result.runner,
        "verdict": result.verdict,
        "label": label_of(result, policy).word,
        "ran": result.ran,
        "imported": result.imported,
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
                **{key: getattr(each.difference, key, None) for key in ("kernel", "quantity", "old", "new", "unit")},
            }
            for group in result.ranked_findings()
            for each in group
        ],
        "claims": [
            {"sentence": claim.sentence, "check": claim.check, "holds": claim.holds, "numbers": claim.numbers}
            for claim in result.claims
        ],
        "unchecked": result.unchecked,
        "cause": result.cause,
        "stale": result.stale,
        "stored": result.stored,
        "against": result.baseline.revision,
        "timings": list(map(asdict, result.timings)),
    }
