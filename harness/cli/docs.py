"""`docs`: refresh the marked regions of pages from evidence, or check that they are current."""

import argparse
from collections.abc import Iterator, Sequence

from harness.errors import ExitStatus
from harness.project.load import load_project
from harness.reports.json_output import add_json_option, emit
from harness.reports.pages.refresh import Revision, revise_pages, write_pages
from harness.text import count, visible

EXAMPLES = ("cuda-evidence docs", "cuda-evidence docs --check")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="write nothing, and fail (1) if a page is outdated")
    parser.add_argument("--strict", action="store_true", help="fail (3) if a page shows stale evidence")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    project = load_project()
    revisions = revise_pages(project)
    written = [] if args.check else write_pages(project, revisions)
    document = {"pages": [_entry(revision, revision.page.name in written) for revision in revisions]}
    emit(args.json, document, "\n".join(map(visible, _lines(revisions, checking=args.check))))
    if args.check and any(revision.outdated for revision in revisions):
        return ExitStatus.PROBLEM
    if args.strict and any(revision.stale for revision in revisions):
        return ExitStatus.INCOMPLETE
    return ExitStatus.OK


def _entry(revision: Revision, written: bool) -> dict[str, object]:
    regions = [
        {"kind": region.kind, "line": region.line, "outdated": region in revision.outdated}
        for region in revision.regions
    ]
    return {
        "path": revision.page.name,
        "outdated": bool(revision.outdated),
        "written": written,
        "regions": regions,
        "stale": revision.stale,
    }


def _lines(revisions: Sequence[Revision], *, checking: bool) -> Iterator[str]:
    if not revisions:
        yield "no page has a marker, such as <!-- evidence: transcript --> and <!-- end evidence -->"
        return
    outdated = [revision for revision in revisions if revision.outdated]
    for revision in outdated:
        if checking:
            yield from (f"{revision.page.name}:{each.line}: the {each.kind} is outdated" for each in revision.outdated)
        else:
            yield f"refreshed {revision.page.name}"
    if stale := dict.fromkeys(title for revision in revisions for title in revision.stale):
        yield f"stale evidence in {count(len(stale), 'cell')}; see: cuda-evidence list --stale"
    total = count(len(revisions), "page")
    if not outdated:
        yield f"{total}, all up to date"
    elif checking:
        yield f"{total}, {len(outdated):,} outdated; refresh: cuda-evidence docs"
    else:
        yield f"{total}, {len(outdated):,} refreshed"
