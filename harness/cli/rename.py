"""`rename`: give a case another name, and take its evidence, history and page markers along."""

import argparse

from harness.adopt.renaming import rename_case
from harness.errors import UsageError
from harness.pages.refresh import revise_pages, write_pages
from harness.project.load import load_project
from harness.reports.json_output import add_json_option, emit
from harness.text import visible

EXAMPLES = ("cuda-evidence rename transpose week4-transpose",)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the name that the evidence has")
    parser.add_argument("new", metavar="NEW", help="the new name, which harness.toml may have already")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    changed, notes = rename_case(load_project(), args.old, args.new), []
    project = load_project()
    try:
        changed += [name for name in write_pages(project, revise_pages(project)) if name not in changed]
    except UsageError as error:
        notes.append(f"no page was refreshed: {error}")
    lines = [f"renamed {args.old} to {args.new}", *(f"  {name}" for name in changed), *notes]
    emit(args.json, {"changed": changed, "notes": notes}, "\n".join(map(visible, lines)))
    return 0
