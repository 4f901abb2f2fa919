"""`grade`: check students' answers against a case, which is the solution."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import to_builtins

from harness.cli.checking import add_build_options, options_of
from harness.cli.selecting import selection_of
from harness.errors import ExitStatus, UsageError
from harness.files import STATE_FOLDER, state_folder, writable_file, write_atomically
from harness.model.results import VERIFY
from harness.pipeline.grade import Grader, cell_to_grade
from harness.pipeline.machine import open_machine
from harness.project.load import load_project
from harness.reports import grades as report
from harness.reports.csv_output import write_csv
from harness.reports.json_output import add_json_option, cell_axes, emit
from harness.reports.live import terminal_progress
from harness.text import visible

EXAMPLES = (
    "cuda-evidence grade grid-stride submissions/*",
    "cuda-evidence grade grid-stride ada.cu bob/ --csv marks.csv --feedback feedback",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="the case that is the solution")
    parser.add_argument("submissions", nargs="+", type=Path, metavar="SUBMISSION", help="a student's file or folder")
    add_build_options(parser, cases=False)
    parser.add_argument("--csv", type=writable_file, metavar="FILE", help="write the table to FILE")
    parser.add_argument(
        "--feedback", type=Path, metavar="DIR", help=f"for the students' pages (default: {STATE_FOLDER}/feedback/CASE)"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    args.cases, args.runner = [args.case], "docker" if args.runner == "auto" else args.runner
    project, submissions = load_project(), _by_name(args.submissions)
    with open_machine(options_of(args, VERIFY), terminal_progress()) as machine:
        cell = cell_to_grade(project, selection_of(args), machine)
        folder = args.feedback or state_folder(project.root) / "feedback" / cell.case.name
        writable_file(str(folder / "page.txt"))
        grades = Grader(project, cell, list(submissions.values()), machine).grade(submissions)
    pages: list[str] = []
    for grade in grades:
        page = re.sub(r"[^\w.-]", "_", grade.name)[:60].lstrip(".-")
        pages.append(f"{page}~{len(pages)}" if page.lower() in map(str.lower, pages) else page)
        write_atomically(folder / f"{pages[-1]}.txt", report.feedback(cell.case.name, grade).encode())
    if args.csv:
        write_csv(str(args.csv), report.HEADINGS, map(report.row_of, grades))
    rows = [to_builtins(each) | {"feedback": f"{page}.txt"} for each, page in zip(grades, pages, strict=True)]
    lines = [report.table(grades), "", *map(visible, machine.notes), f"feedback for the students is in {folder}"]
    emit(args.json, {**cell_axes(cell), "submissions": rows, "notes": machine.notes}, "\n".join(lines))
    return ExitStatus.INCOMPLETE if any(each.correct is None for each in grades) else ExitStatus.OK


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Named from the folder that holds them all. Only that folder's own links are the teacher's to follow."""
    if missing := [path for path in paths if not os.path.lexists(path)]:
        raise UsageError(f"there is no submission {missing[0]}", "check the path")
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    top = Path(os.path.commonpath([path.parent for path in paths]))
    return {str(path.relative_to(top)): top.resolve() / path.relative_to(top) for path in paths}
