"""`export`: every stored number as CSV."""

import argparse

from harness.errors import Unavailable
from harness.evidence.store import EvidenceStore
from harness.pipeline.export import ExportRow, stored_rows
from harness.project.load import load_project
from harness.project.selection import matching_cases
from harness.reports.csv_output import write_csv

EXAMPLES = ("cuda-evidence export -o evidence.csv", "cuda-evidence export transpose")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="*", metavar="CASE", help="names or globs (default: every recorded case)")
    parser.add_argument("--output", "-o", default="-", metavar="FILE", help="where to write (default: standard output)")


def run(args: argparse.Namespace) -> int:
    project = load_project()
    if not (recorded := EvidenceStore(project.root).cases()):
        raise Unavailable("nothing is selected: no evidence is stored", "record some with `cuda-evidence record`")
    write_csv(args.output, ExportRow._fields, stored_rows(project, set(matching_cases(recorded, args.cases))))
    return 0
