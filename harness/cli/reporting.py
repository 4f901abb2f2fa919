"""How a command reports its results. Nothing here needs Linux, so that `report` works anywhere."""

import argparse
import importlib
import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.files import writable_file, write_atomically
from harness.model.results import Results, exit_status
from harness.project.load import root_or_here, source_reader
from harness.release.missing import HeaderLookup
from harness.reports.ci_log import on_github
from harness.reports.json_output import add_json_option, print_output, write_json_file
from harness.reports.live import wants_colour
from harness.reports.results_json import results_document
from harness.reports.terminal import render

if TYPE_CHECKING:
    from harness.release.toolkit_changes import FindLines

# Each has a flag and a module of its name, imported only when asked for, with render(results, *, strict).
REPORTS = {
    "html": "write an HTML report that works offline",
    "junit": "write JUnit XML, with a test for each cell",
    "markdown": "write a summary for a pull request",
}


def write_report(name: str, path: Path, results: Results, *, strict: bool) -> None:
    render = importlib.import_module(f"harness.reports.{name}").render
    if name == "html":
        from harness.judge.explain import explain

        render = partial(render, explain=explain)
    text: str = render(results, strict=strict)
    write_atomically(path, text.encode("utf-8", "backslashreplace"))


def add_report_options(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)
    for name, summary in REPORTS.items():
        parser.add_argument(f"--{name}", type=_destination, metavar="FILE", help=summary)
    parser.add_argument(
        "--annotations",
        action=argparse.BooleanOptionalAction,
        default=on_github(),
        help="print GitHub annotations (default: only in GitHub Actions)",
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 on drift, and 3 if stale or a case is missing")
    parser.add_argument("--verbose", "-v", action="store_true", help="list every cell, finding and unchecked item")


def _destination(text: str) -> Path:
    if text == "-":
        raise argparse.ArgumentTypeError("name a file; only --json writes to standard output")
    return writable_file(text)


def text_of(args: argparse.Namespace, results: Results) -> str:
    return render(results, colour=wants_colour(sys.stderr if args.json == "-" else sys.stdout), verbose=args.verbose)


def finish(
    args: argparse.Namespace, results: Results, text: str | None = None, extra: Mapping[str, object] | None = None
) -> int:
    """Write the reports that were asked for, print the results, and give the exit status."""
    document = results_document(results) | dict(extra or {}) if args.json else {}
    # Files come first, since printing fails where the reader has gone, as after `| head`.
    try:
        write_json_file(args.json, document)
        for name in REPORTS:
            if path := getattr(args, name):
                write_report(name, path, results, strict=args.strict)
    finally:
        if args.annotations:
            _annotate(args, results)
        print_output(args.json, document, text_of(args, results) if text is None else text)
    return exit_status(results, strict=args.strict)


def finish_release(
    args: argparse.Namespace,
    results: Results,
    root: Path,
    lookup: HeaderLookup,
    extra: Mapping[str, object] | None = None,
    find_lines: "FindLines | None" = None,
) -> int:
    """Like `finish`, with the failures grouped by cause and the toolkits compared. The sources are under `root`."""
    from harness.release.causes import expected_breaks, failures_by_cause
    from harness.release.summary import Release, release_document, release_sections, release_text
    from harness.release.toolkit_changes import changes_between_toolkits, with_changes

    cells, source_line = results.cells, source_reader(root)
    failures, expected = failures_by_cause(cells, source_line, lookup), expected_breaks(cells, source_line, lookup)
    if fixable := [each for places in failures.values() for each in places if each.diagnosis.fixable]:
        from harness.release.fix.proposals import keep_only_real_edits

        keep_only_real_edits(fixable, cells, root)
    release = Release(results, failures, changes_between_toolkits(cells, find_lines), expected)
    results.cells = with_changes(cells, release.changes, strict=args.strict)
    results.sections = release_sections(release)
    document = release_document(release) | dict(extra or {})
    return finish(args, results, release_text(release, verbose=args.verbose), document)


def _annotate(args: argparse.Namespace, results: Results) -> None:
    from harness.evidence.revisions import repository_of
    from harness.reports.annotations import annotations

    root = root_or_here()
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or repository_of(root)).resolve()
    for line in annotations(results, root, workspace, strict=args.strict):
        # The runner reads both streams.
        print(line, file=sys.stderr if args.json == "-" else sys.stdout)
