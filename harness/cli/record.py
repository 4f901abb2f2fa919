"""`record`: observe and store baselines."""

import argparse

from harness.cli.checking import add_bundle_option, add_check_options, check, check_bundled
from harness.cli.reporting import finish
from harness.errors import UsageError
from harness.pipeline.keep import as_kept

EXAMPLES = (
    "cuda-evidence record",
    "cuda-evidence record transpose --target t4",
    "cuda-evidence record --resume",
    "cuda-evidence record --bundle lessons.bundle --results results.json",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)
    add_bundle_option(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--force", action="store_true", help="store the results even if nothing has changed")
    which.add_argument("--resume", action="store_true", help="skip cells whose evidence is complete and up to date")


def run(args: argparse.Namespace) -> int:
    if args.bundle:
        if not args.results:
            raise UsageError(
                "with --bundle, the results would be lost", "add --results FILE, and copy that file to the checkout"
            )
        if args.force:
            raise UsageError("--force has no effect with --bundle", "give it to `accept` in the checkout instead")
        results = check_bundled(args, "record")
        results.cells = list(map(as_kept, results.cells))
        return finish(args, results)
    return finish(args, check(args, "record")[1])
