"""`record`: observe and store baselines."""

import argparse

from harness.cli.checking import add_bundle_option, add_check_options, check, check_bundled
from harness.cli.reporting import finish
from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.pipeline.keep import keep, mark_as_kept
from harness.pipeline.results_file import save_last

EXAMPLES = (
    "cuda-evidence record",
    "cuda-evidence record transpose --target t4",
    "cuda-evidence record --bundle lessons.bundle --results results.json",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)
    add_bundle_option(parser)
    parser.add_argument("--force", action="store_true", help="store fresh samples even where nothing has changed")


def run(args: argparse.Namespace) -> int:
    if args.bundle:
        if not args.results:
            raise UsageError("what a bundle records would be lost", "add --results FILE, and bring that file home")
        if args.force:
            raise UsageError("a bundle stores nothing itself", "give --force to accept, once the results are home")
        results = check_bundled(args, "record")
        mark_as_kept(results.cells)
        return finish(args, results)
    project, results = check(args, "record")
    keep(EvidenceStore(project.root), results.cells, facts_must_hold=False, force=args.force)
    save_last(project.root, results)
    return finish(args, results)
