"""`report`: write reports from stored evidence, or from the results of one or more machines."""

import argparse
from pathlib import Path

from harness.cli.reporting import add_report_options, finish, finish_release
from harness.cli.selecting import add_results_option, add_selection_options, selection_of
from harness.errors import Unavailable
from harness.judge.merge import merge
from harness.model.results import Results
from harness.pipeline.recorded import recorded_results
from harness.pipeline.results_file import read_results
from harness.project.load import load_project, root_or_here
from harness.project.selection import Selection, narrow
from harness.release.diagnosis import no_headers

EXAMPLES = (
    "cuda-evidence report --html evidence.html",
    "cuda-evidence report --results t4.json --results h100.json --junit junit.xml --markdown summary.md",
    "cuda-evidence report transpose --results .cuda-evidence/last.json --html last.html",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection_options(parser)
    add_results_option(parser, "read this results file; repeat it to merge several")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    selection = selection_of(args)
    results = _merged(args.results, selection) if args.results else recorded_results(load_project(), selection)
    extra = {"source": "results" if args.results else "evidence"}
    if results.policy.across_toolkits:
        return finish_release(args, results, root_or_here(), no_headers, extra)
    return finish(args, results, extra=extra)


def _merged(paths: list[Path], selection: Selection) -> Results:
    # A report travels, so it names files by their folders only where it must.
    distinct = len({path.name for path in paths}) == len(set(paths))
    results = merge({path.name if distinct else str(path): read_results(path) for path in paths})
    if not results.cells:
        raise Unavailable("nothing is selected: these results hold no cell", "give the results of a check")
    keys = {cell.key for cell in narrow([result.cell for result in results.cells], selection)}
    results.cells = [result for result in results.cells if result.cell.key in keys]
    return results
