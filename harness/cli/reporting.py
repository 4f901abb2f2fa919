"""The flags that ask for reports, and what they lead to."""

import argparse
import os
import sys
from pathlib import Path

from harness.errors import UsageError
from harness.judge.results import Results
from harness.project.load import find_root
from harness.reports.ci_log import on_github
from harness.reports.registry import REPORTS, write_report


def add_file_reports(parser: argparse.ArgumentParser) -> None:
    for name, summary in REPORTS.items():
        parser.add_argument(f"--{name}", type=_destination, metavar="FILE", help=summary)
    parser.add_argument(
        "--annotations",
        action=argparse.BooleanOptionalAction,
        default=on_github(),
        help="print GitHub annotations (default: only in GitHub Actions)",
    )


def _destination(text: str) -> Path:
    """Checked at once, since a report that cannot be written is better found before the GPU's time is spent."""
    if text == "-":
        raise argparse.ArgumentTypeError("name a file; only --json writes to standard output")
    path = Path(text)
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if nearest.is_dir() == path.exists() or not os.access(nearest, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to {text!r}; name a file in a folder that you may write in")
    return path


def write_reports(args: argparse.Namespace, results: Results) -> None:
    for name in REPORTS:
        if path := getattr(args, name):
            write_report(name, path, results, strict=args.strict)


def annotate(args: argparse.Namespace, results: Results) -> None:
    if not args.annotations:
        return
    from harness.reports.annotations import annotations

    try:
        root = find_root()
    except UsageError:  # a bundle or a results file needs no project
        root = Path.cwd().resolve()
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or _repository(root)).resolve()
    for line in annotations(results, root, workspace, strict=args.strict):
        # The runner reads both streams.
        print(line, file=sys.stderr if args.json == "-" else sys.stdout)


def _repository(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
