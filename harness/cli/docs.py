"""`docs`: refresh the marked regions of pages from evidence, or check that they are current."""

import argparse
from collections.abc import Iterator, Sequence

from harness.errors import ExitStatus, UsageError
from harness.pages.proposals import apply_proposals, propose_markers
from harness.pages.refresh import Revision, revise_pages, write_pages
from harness.project.load import Project, load_project
from harness.reports.json_output import add_json_option, emit
from harness.text import count, visible

EXAMPLES = ("cuda-evidence docs", "cuda-evidence docs --check", "cuda-evidence docs --propose")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a page is outdated or wrong")
    parser.add_argument("--strict", action="store_true", help="exit 3 if a region is stale, or has nothing to show")
    parser.add_argument("--propose", action="store_true", help="list markers for output that is pasted in the pages")
    parser.add_argument("--apply", action="store_true", help="with --propose, write those markers")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if (args.apply and not args.propose) or (args.propose and (args.check or args.strict)):
        raise UsageError(
            "--apply needs --propose, and --propose cannot be used with --check or --strict", "leave one out"
        )
    project = load_project()
    if args.propose:
        return _propose(project, args)
    revisions = revise_pages(project)
    if not args.check:
        write_pages(project, revisions)
    document = {"pages": [_entry(revision, bool(revision.outdated) and not args.check) for revision in revisions]}
    emit(args.json, document, "\n".join(map(visible, _lines(revisions, checking=args.check))))
    if args.check and any(revision.outdated or revision.faults for revision in revisions):
        return ExitStatus.PROBLEM
    if any((args.check and each.kept) or (args.strict and (each.stale or each.unfilled)) for each in revisions):
        return ExitStatus.INCOMPLETE
    return ExitStatus.OK


def _propose(project: Project, args: argparse.Namespace) -> int:
    proposals = propose_markers(project)
    if args.apply:
        apply_proposals(project, proposals)
    entries = [{"path": each.page.name, "line": each.line, "marker": each.marker} for each in proposals]
    lines = [f"{each.page.name}:{each.line}: {each.marker}" for each in proposals]
    total = count(len(proposals), "marker")
    if not proposals:
        lines.append("no block outside the markers matches a run that `record` or `import` has stored")
    elif args.apply:
        lines.append(f"{total} written; fill them from the evidence: cuda-evidence docs")
    else:
        lines.append(f"{total} proposed; write them: cuda-evidence docs --propose --apply")
    emit(args.json, {"proposals": entries, "written": args.apply}, "\n".join(map(visible, lines)))
    return ExitStatus.OK


def _entry(revision: Revision, written: bool) -> dict[str, object]:
    regions = [
        {
            "kind": region.kind,
            "line": region.line,
            "outdated": region in revision.outdated,
            "kept": region in revision.kept,
        }
        for region in revision.regions
    ]
    return {
        "path": revision.page.name,
        "outdated": bool(revision.outdated),
        "written": written,
        "regions": regions,
        "stale": revision.stale,
        "faults": revision.faults,
    }


def _lines(revisions: Sequence[Revision], *, checking: bool) -> Iterator[str]:
    if not revisions:
        yield "no page has a marker, such as <!-- evidence: transcript --> and <!-- end evidence -->"
        yield "to mark output that is pasted in them: cuda-evidence docs --propose"
        return
    outdated = {revision.page.file for revision in revisions if revision.outdated}
    for revision in (revision for revision in revisions if revision.outdated):
        if checking:
            yield from (
                f"{revision.page.name}:{each.line}: the {each.kind} region is outdated" for each in revision.outdated
            )
        else:
            yield f"refreshed {revision.page.name}"
    for revision in revisions:
        yield from revision.faults
        for each in revision.unfilled:
            state = "is left as it is, unchecked," if each in revision.kept else "has nothing to show"
            yield f"{revision.page.name}:{each.line}: the {each.kind} {state} until it is recorded"
    if stale := dict.fromkeys(title for revision in revisions for title in revision.stale):
        yield f"stale evidence in {count(len(stale), 'cell')}; see: cuda-evidence list --stale"
    total = count(len({revision.page.file for revision in revisions}), "page")
    if not outdated:
        yield f"{total}, {'none outdated' if any(each.kept or each.faults for each in revisions) else 'all up to date'}"
    elif checking:
        yield f"{total}, {len(outdated):,} outdated; refresh: cuda-evidence docs"
    else:
        yield f"{total}, {len(outdated):,} refreshed"
