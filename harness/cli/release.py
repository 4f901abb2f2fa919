"""`release`: check every case across toolkits, with no baseline."""

import argparse

from harness.cli.checking import add_check_options, check, options_of
from harness.cli.reporting import finish_release
from harness.pipeline.machine import open_machine
from harness.pipeline.source_lines import SourceLines
from harness.release.own_commands import add_rejected_flags
from harness.release.toolkit_headers import header_lookup
from harness.reports.live import terminal_progress

EXAMPLES = (
    "cuda-evidence release",
    "cuda-evidence release --build-only --toolkit all",
    "cuda-evidence release 'matmul*' --toolkit 12.9 --toolkit 13.0 --json release.json",
    "cuda-evidence release --strict      also fail where a program's facts differ between toolkits",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)


def run(args: argparse.Namespace) -> int:
    project, results = check(args, "release", add_rejected_flags)
    with open_machine(options_of(args, "release"), terminal_progress()) as machine:
        lines = SourceLines(project.root, machine)
        return finish_release(args, results, project.root, header_lookup(project.root), find_lines=lines.find)
