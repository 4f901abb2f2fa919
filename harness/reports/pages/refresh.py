"""Working out what each page should hold, and writing those that do not."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.errors import UsageError, perhaps
from harness.files import read_bytes, write_atomically
from harness.project.load import Project
from harness.project.tables import located
from harness.reports.pages import claims, grid, numbers, output, snippets, stamp
from harness.reports.pages.discovery import page_names
from harness.reports.pages.markers import Region, find_regions
from harness.reports.pages.page import Page
from harness.reports.pages.reference import Recorded, Reference, StoredCells

_CELL = ("case", "target", "toolkit")


class Kind(NamedTuple):
    render: Callable[[Reference], list[str]]
    options: Collection[str]


IN_MARKDOWN = {
    "transcript": Kind(output.transcript, _CELL),
    "command": Kind(output.command, _CELL),
    "values": Kind(numbers.values, (*_CELL, "names")),
    "metrics": Kind(numbers.metrics, (*_CELL, "names", "kernels")),
    "resources": Kind(numbers.resources, (*_CELL, "names", "kernels")),
    "claims": Kind(claims.claims, _CELL),
    "grid": Kind(grid.grid, _CELL),
    "stamp": Kind(stamp.stamp, _CELL),
    "snippet": Kind(snippets.snippet, ("file", "name")),
}
IN_SOURCES = {"stamp": Kind(stamp.comment_stamp, _CELL)}


def render(name: str, reference: Reference, *, markdown: bool) -> list[str]:
    kinds = IN_MARKDOWN if markdown else IN_SOURCES
    if name not in kinds:
        remedy = perhaps(name, kinds) if markdown else "only a stamp can stand in a source"
        raise UsageError(f"unknown marker {name!r}", remedy)
    kind = kinds[name]
    for key in reference.options:
        if key not in kind.options:
            raise UsageError(f"a {name} marker has no option {key!r}", perhaps(key, kind.options))
    lines = kind.render(reference)
    # Without the blank lines, an HTML block around the marker would take the Markdown for HTML.
    return ["", *lines, ""] if markdown else lines


@dataclass(frozen=True)
class Revision:
    """A page as it should be. `outdated` are the regions that differ; `stale` titles the stale cells shown."""

    page: Page
    regions: list[Region]
    outdated: list[Region]
    stale: list[str]


def revise_pages(project: Project) -> list[Revision]:
    """Every page that has markers. One error names the faults of all pages."""
    stored = StoredCells(project)
    revisions, faults = [], []
    for name in page_names(project):
        try:
            page = Page.decode(name, read_bytes(project.root / name))
            if regions := find_regions(page):
                revisions.append(_revise(page, regions, stored))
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


def _revise(page: Page, regions: list[Region], stored: StoredCells) -> Revision:
    lines: list[str] = []
    outdated, stale, position = [], [], 0
    for region in regions:
        reference = Reference(stored, page.name, region.options)
        with located(f"{page.name}:{region.line}"):
            body = region.dressed(page, render(region.kind, reference, markdown=page.is_markdown))
            _refuse_an_input(page, reference.shown)
        if body != region.body(page):
            outdated.append(region)
        stale += [each.cell.title for each in reference.shown if each.stale]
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
