"""`release`: check every case across toolkits, with no baseline."""

import argparse

from harness.cli.checking import add_check_options, check
from harness.cli.reporting import finish
from harness.judge.release import failures_by_cause
from harness.judge.toolkit_changes import changes_between_toolkits, with_changes
from harness.machine.toolkits.headers import header_lookup
from harness.project.load import source_reader
from harness.reports.release import Release, release_document, release_text

EXAMPLES = (
    "cuda-evidence release",
    "cuda-evidence release --build-only --toolkit all",
    "cuda-evidence release 'matmul*' --toolkit 12.9 --toolkit 13.0 --json release.json",
    "cuda-evidence release --strict      also fail where a program's facts differ between toolkits",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)


def run(args: argparse.Namespace) -> int:
    project, results = check(args, "release")
    failures = failures_by_cause(results.cells, source_reader(project.root), header_lookup(project.root))
    release = Release(results, failures, changes_between_toolkits(results.cells))
    results.cells = with_changes(results.cells, release.changes, strict=args.strict)
    return finish(args, results, text=release_text(release, verbose=args.verbose), extra=release_document(release))
