"""`verify`: check against the baselines, writing nothing under evidence/."""

import argparse
from contextlib import suppress

from harness.cli.checking import add_against_options, add_bundle_option, add_check_options, check, check_bundled
from harness.cli.reporting import finish
from harness.pipeline.results_file import forget_last, last_file, write_results
from harness.project.load import find_root

EXAMPLES = (
    "cuda-evidence verify",
    "cuda-evidence verify transpose --target t4 --toolkit 13.0",
    "cuda-evidence verify --against HEAD~1",
    "cuda-evidence verify --build-only --json -",
    "cuda-evidence verify --bundle lessons.bundle --results results.json",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)
    add_against_options(parser)
    add_bundle_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.bundle:
        return finish(args, check_bundled(args, "verify"))
    if args.against:
        return finish(args, check(args, "verify")[1])
    with suppress(OSError):
        forget_last(find_root())
    project, results = check(args, "verify")
    try:
        write_results(last_file(project.root), results)
    except OSError as error:
        results.notes.append(f"diff and accept will not find this check, since it could not be saved: {error.strerror}")
    return finish(args, results)
