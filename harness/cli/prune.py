"""`prune`: remove the evidence of cases and toolkits that the project no longer has."""

import argparse
import shlex

from harness.errors import UsageError, perhaps
from harness.evidence.store import EvidenceStore
from harness.pipeline.orphans import dropped_cells, reason_to_keep, rename_advice, renamed_cases
from harness.project.load import load_project
from harness.reports.json_output import add_json_option, emit
from harness.text import visible

EXAMPLES = ("cuda-evidence prune --dry-run", "cuda-evidence prune")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="*", metavar="CASE", help="prune only these, even if renamed or not committed")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    project = load_project()
    store, renamed = EvidenceStore(project.root), {} if args.cases else renamed_cases(project)
    stored = {each for name in store.cases() for each in (name, name.partition("@")[0])}
    for name in set(args.cases) - stored:
        raise UsageError(f"there is no evidence of {name!r}", perhaps(name, stored))
    cells, lines = [], rename_advice(renamed)
    for key in dropped_cells(project):
        case = key.partition("/")[0]
        if case in renamed or (args.cases and not {case, case.partition("@")[0]}.intersection(args.cases)):
            continue
        try:
            if (reason := reason_to_keep(project, key)) and not args.cases:
                raise UsageError(f"{reason}; to remove it anyway: cuda-evidence prune {shlex.quote(case)}")
            if not args.dry_run:
                with store.writing():
                    store.remove(key)
        except UsageError as error:
            lines.append(f"kept evidence/{key}, since {error.cause}")
            continue
        cells.append(key)
        is_left = not args.dry_run and (store.folder / key).exists()
        lines.append(
            f"{'would remove' if args.dry_run else 'removed'} evidence/{key}" + ", but for your own files" * is_left
        )
    cases = sorted({key.partition("/")[0] for key in cells} - project.cases.keys())
    document = {"cases": cases, "cells": cells, "renamed": renamed, "removed": not args.dry_run}
    emit(args.json, document, "\n".join(map(visible, lines)) or "all evidence belongs to a case")
    return 0
