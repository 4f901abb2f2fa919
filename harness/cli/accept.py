"""`accept`: keep what a check saw as the baseline, with no second run."""

import argparse

from harness.cli.reporting import add_report_options, finish
from harness.cli.selecting import add_results_option, add_selection_options, selection_of
from harness.pipeline.keep import accept
from harness.pipeline.results_file import read_last, read_results
from harness.project.load import load_project
from harness.project.selection import narrow

EXAMPLES = ("cuda-evidence accept", "cuda-evidence accept transpose", "cuda-evidence accept --results results.json")


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection_options(parser)
    add_results_option(parser, "read this results file instead of the last verify")
    parser.add_argument("--force", action="store_true", help="store the results even if nothing has changed")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    project = load_project()
    sources = [read_results(path) for path in args.results] if args.results else [read_last(project.root)]
    cells = [result for results in sources for result in results.cells]
    keys = {cell.key for cell in narrow([result.cell for result in cells], selection_of(args))}
    return finish(args, accept(project, [result for result in cells if result.cell.key in keys], force=args.force))
