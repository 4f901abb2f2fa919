"""`prune`: remove the evidence of cases that the project no longer has."""

import argparse

from harness.evidence.store import EvidenceStore
from harness.project.load import load_project
from harness.reports.json_output import add_json_option, emit
from harness.text import visible

EXAMPLES = ("cuda-evidence prune --dry-run", "cuda-evidence prune")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    project = load_project()
    store = EvidenceStore(project.root)
    orphans = store.orphans(project.cases)
    if orphans and not args.dry_run:
        with store.writing():
            for name in orphans:
                store.remove_case(name)
    verb = "would remove" if args.dry_run else "removed"
    text = "\n".join(visible(f"{verb} evidence/{name}") for name in orphans)
    emit(args.json, {"cases": orphans, "removed": not args.dry_run}, text or "all evidence belongs to a case")
    return 0
