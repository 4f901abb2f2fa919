"""The arguments that select cells."""

import argparse
from pathlib import Path

from harness.project.selection import Selection


def add_selection_options(parser: argparse.ArgumentParser, *, cases: bool = True) -> None:
    if cases:
        parser.add_argument("cases", nargs="*", metavar="CASE", help="case names, globs or paths (default: every case)")
    parser.add_argument(
        "--toolkit", action="append", metavar="V", help="only this toolkit; `all` means every locked one"
    )
    parser.add_argument("--target", action="append", metavar="T", help="only this target, whose GPU must be present")


def add_results_option(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--results", type=Path, action="append", metavar="FILE", help=summary)


def selection_of(args: argparse.Namespace) -> Selection:
    return Selection(args.cases, _each(args.toolkit), _each(args.target))


def _each(given: list[str] | None) -> list[str]:
    return [name for text in given or () for name in text.split(",")]
