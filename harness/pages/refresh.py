"""Working out what each page should hold, and writing those that do not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.errors import UsageError
from harness.files import read_bytes, write_atomically
from harness.pages.discovery import page_names
from harness.pages.kinds import render
from harness.pages.markers import Region, find_regions
from harness.pages.page import Page
from harness.pages.request import Recorded, Request, Shelf
from harness.project.load import Project
from harness.project.tables import located


@dataclass(frozen=True)
class Revision:
    """A page as it should be. `outdated` are the regions that differ; `stale` titles the stale cells shown."""

    page: Page
    regions: list[Region]
    outdated: list[Region]
    stale: list[str]


def revise_pages(project: Project) -> list[Revision]:
    """Every page that has markers. One error names the faults of all pages."""
    shelf = Shelf(project)
    revisions, faults = [], []
    for name in page_names(project):
        try:
            page = Page.decode(name, read_bytes(project.root / name))
            if regions := find_regions(page):
                revisions.append(_revise(page, regions, shelf))
        except UsageError as fault:
            faults.append(fault)
    if len(faults) > 1:
        raise UsageError("\n".join(map(str, faults)))
    if faults:
        raise faults[0]
    return revisions


def write_pages(project: Project, revisions: Sequence[Revision]) -> list[str]:
    """The names of those that had to be written."""
    outdated = [revision.page for revision in revisions if revision.outdated]
    for page in outdated:
        write_atomically(project.root / page.name, page.encode())
    return [page.name for page in outdated]


def _revise(page: Page, regions: list[Region], shelf: Shelf) -> Revision:
    lines: list[str] = []
    outdated, stale, position = [], [], 0
    for region in regions:
        request = Request(shelf, page.name, region.options)
        with located(f"{page.name}:{region.line}"):
            body = region.dressed(page, render(region.kind, request, markdown=page.is_markdown))
            _refuse_an_input(page, request.shown)
        if body != region.body(page):
            outdated.append(region)
        stale += [each.cell.title for each in request.shown if each.stale]
        lines += [*page.lines[position : region.line], *body]
        position = region.end_line - 1
    revised = replace(page, lines=[*lines, *page.lines[position:]])
    return Revision(revised, regions, outdated, list(dict.fromkeys(stale)))


def _refuse_an_input(page: Page, shown: Sequence[Recorded]) -> None:
    """Fingerprints leave out a source's stamp, but not a page's regions."""
    for recorded in shown if page.is_markdown else ():
        if any(page.name in record.inputs.files for record in recorded.evidence.records().values()):
            raise UsageError(
                f"case {recorded.cell.case.name} reads this page, so each refresh would make its evidence stale",
                "leave the page out of the case's data, and record it again",
            )
