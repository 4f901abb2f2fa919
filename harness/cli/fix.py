"""`fix`: make a repository build with every declared toolkit, with a patch that is proven."""

import argparse
import sys
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from harness.cli.checking import add_build_only_option, add_build_options, options_of
from harness.cli.selecting import selection_of
from harness.model.verdicts import Stage
from harness.pipeline.coverage import uncompiled_sources
from harness.pipeline.machine import working_folder
from harness.project.load import Project, load_project
from harness.project.selection import Selection, selected_cases
from harness.release.toolkit_headers import header_lookup
from harness.reports.ci_log import inert
from harness.reports.json_output import add_json_option, emit
from harness.reports.live import terminal_progress
from harness.text import count, in_words

EXAMPLES = (
    "cuda-evidence fix > cuda-13.patch   then read it, and `git apply` it",
    "cuda-evidence fix --apply",
    "cuda-evidence fix 'matmul*' --target t4 --toolkit 13.2   prove it with 13.2 as well as the declared toolkits",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    parser.add_argument("--apply", action="store_true", help="edit the files instead of printing a patch")
    add_build_only_option(parser, "test the patch by building only; run nothing")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    from harness.release.fix.checkout import Checkout
    from harness.release.fix.patch import unified_diff
    from harness.release.fix.search import Search
    from harness.release.fix.summary import render, status_of, summarise
    from harness.release.fix.trials import Trials

    project, selection, options = load_project(), selection_of(args), options_of(args, "release")
    # A patch must hold for every declared toolkit, so --toolkit can only add to them.
    selection = replace(selection, toolkits=[*(spec.name for spec in project.toolkits), *selection.toolkits])
    # Paths become names here, since edits are tried in a copy of the project.
    if selection.cases:
        selection = replace(selection, cases=selected_cases(project.cases, selection.cases, project.root))
    with working_folder() as scratch:
        checkout = Checkout(project.root, scratch)
        trials = Trials(project, selection, checkout, options, terminal_progress())
        search = Search(checkout, trials, header_lookup(project.root))
        search.complete()
    files = checkout.files_with(search.edits)
    if files:
        checkout.require_unchanged([*files, *trials.needed])
    if args.apply:
        checkout.write(files)

    uncompiled = uncompiled_sources(project, list(search.original.values()))
    why_not_run = "no GPU is present" if options.reaches(Stage.RUN) else options.why_stopped
    summary = summarise(search, list(_limits(project, selection)), why_not_run, uncompiled)
    patch = b"".join(unified_diff(name, checkout.data(name), data) for name, data in files.items())
    if not args.apply and args.json != "-":
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
    outcome = "changed {}" if args.apply else "the patch changes {}; `cuda-evidence fix --apply` writes it"
    last_line = outcome.format(count(len(files), "file")) if files else "no file was changed, and there is no patch"
    print(inert(render(summary, last_line)), file=sys.stderr)
    document = {"applied": args.apply and bool(files), "files": list(files), "patch": patch.decode(errors="replace")}
    emit(args.json, document | msgspec.to_builtins(summary), "")
    return status_of(search, summary)


def _limits(project: Project, selection: Selection) -> Iterator[str]:
    if selection.cases and (others := len(project.cases) - len(selection.cases)):
        yield f"anything about the {count(others, 'case')} that you did not select, which may use the same files"
    if selection.targets and len(project.targets) > 1:
        yield f"anything about targets other than {in_words(list(selection.targets))}"
