"""`regenerate`: record again what a new driver or an edit outdated, where its facts held."""

import argparse

from harness.cli.checking import add_check_options, check
from harness.cli.reporting import finish, text_of
from harness.errors import UsageError
from harness.judge.explain import shifts
from harness.model.results import Results
from harness.pages.refresh import revise_pages, write_pages
from harness.reports.regenerated import commit_message, large_moves

EXAMPLES = ("cuda-evidence list --stale", "cuda-evidence regenerate", "cuda-evidence regenerate --target t4")


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)


def run(args: argparse.Namespace) -> int:
    project, results = check(args, "regenerate")
    if not results.cells:
        results.notes.append("every stored baseline fits today's inputs and this machine's driver")
    try:
        pages = write_pages(project, revise_pages(project))
    except UsageError:
        # The evidence is stored by now, and a faulty page must not hide what was found.
        _report(args, results, [])
        raise
    return _report(args, results, pages)


def _report(args: argparse.Namespace, results: Results, pages: list[str]) -> int:
    results.notes += [f"refreshed {name}" for name in pages]
    message = commit_message(results, lambda each: shifts("measurement", each.baseline, each.observed, each.cell.case))
    text = "\n".join([*large_moves(results), text_of(args, results)]) + (
        f"\n\nfor the commit:\n\n{message}" if message else ""
    )
    return finish(args, results, text, {"commit_message": message, "pages": pages})
