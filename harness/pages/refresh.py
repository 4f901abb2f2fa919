"""Working out what each page should hold, and writing those that do not."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError, perhaps
from harness.files import EVIDENCE_FOLDER, PROJECT_FILE
from harness.model.cell import ToolkitSpec
from harness.model.verdicts import Stage
from harness.pages import comparison, device, numbers, output, snippets, stamp
from harness.pages.markers import Region, find_regions
from harness.pages.page import MARKDOWN_SUFFIXES, NOTEBOOK_SUFFIX, Page, read_pages, write_page
from harness.pages.reference import Recorded, Reference, StoredCells, is_generated
from harness.pipeline.coverage import recorded_builds
from harness.project.checks import expand_glob
from harness.project.load import Project
from harness.project.tables import located
from harness.stages.building.builders import builder_for
from harness.stages.registry import stages_of

# The last two hold no regions, and are read so that a marker in one is refused.
_PAGE_SUFFIXES = MARKDOWN_SUFFIXES | {NOTEBOOK_SUFFIX, ".rst", ".adoc"}
_CELL = ("case", "target", "toolkit")
# A folder that holds one of these is an environment, a build tree, a built site, a cache or another project.
_FOREIGN_SIGNS = (
    "pyvenv.cfg",
    "conda-meta",
    "CMakeCache.txt",
    "CACHEDIR.TAG",
    "sitemap.xml.gz",
    "site_libs",
    PROJECT_FILE,
)


class RegionKind(NamedTuple):
    render: Callable[[Reference], list[str]]
    options: Collection[str]


IN_MARKDOWN = {
    "transcript": RegionKind(output.transcript, (*_CELL, "from", "to", "lines")),
    "command": RegionKind(output.command, _CELL),
    "value": RegionKind(numbers.value, (*_CELL, "of", "digits", "unit")),
    "values": RegionKind(numbers.values, (*_CELL, "names", "derived")),
    "compare": RegionKind(comparison.compare, (*_CELL, "names", "derived")),
    "sass": RegionKind(device.sass, (*_CELL, "kernels", "arch", "from", "to", "lines")),
    "sanitizer": RegionKind(device.sanitizer, (*_CELL, "names")),
    "trace": RegionKind(numbers.trace, (*_CELL, "kernels")),
    "metrics": RegionKind(numbers.metrics, (*_CELL, "names", "kernels")),
    "resources": RegionKind(numbers.resources, (*_CELL, "names", "kernels")),
    "claims": RegionKind(output.claims, _CELL),
    "grid": RegionKind(stamp.grid, _CELL),
    "stamp": RegionKind(stamp.stamp, _CELL),
    "snippet": RegionKind(snippets.snippet, ("file", "name")),
}
IN_SOURCES = {"stamp": RegionKind(stamp.comment_stamp, _CELL)}


def _render(region: Region, reference: Reference, *, markdown: bool) -> list[str]:
    name, kinds = region.kind, IN_MARKDOWN if markdown else IN_SOURCES
    if name not in kinds:
        remedy = perhaps(name, kinds) if markdown else "only a stamp can stand in a source"
        raise UsageError(f"unknown marker {name!r}", remedy)
    kind = kinds[name]
    if name == "value" and not region.columns:
        raise UsageError("a value stands inside a sentence", 'write it like <!-- evidence: value of="NAME" -->')
    for key in reference.options:
        if key not in kind.options:
            raise UsageError(f"a {name} marker has no option {key!r}", perhaps(key, kind.options))
    lines = kind.render(reference)
    # Without the blank lines, an HTML block around the marker would take the Markdown for HTML.
    return ["", *lines, ""] if markdown and not region.columns else lines


@dataclass(frozen=True)
class Revision:
    """A page as it should be. `outdated` are the regions that differ; `stale` titles the stale cells shown.

    Nothing is recorded for the `unfilled` regions, and those of them that hold the author's own text are `kept`.
    `faults` say where it shows a broken claim or an outdated error, which no refresh mends.
    """

    page: Page
    regions: list[Region]
    outdated: list[Region]
    stale: list[str]
    unfilled: list[Region]
    kept: list[Region]
    faults: list[str]


def revise_pages(project: Project) -> list[Revision]:
    """Every page that has markers. One error names the faults of all pages."""
    stored = StoredCells(project)
    revisions, faults = [], []
    for name in page_names(project):
        try:
            marked = [(page, regions) for page in read_pages(project.root, name) if (regions := find_regions(page))]
            revisions += _nearest_revisions(marked, stored)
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
        write_page(project.root, page)
    return list(dict.fromkeys(page.file for page in outdated))


def _nearest_revisions(marked: Sequence[tuple[Page, list[Region]]], stored: StoredCells) -> list[Revision]:
    """With the toolkit that changes the file least, so that recording another one leaves it as it is."""
    old, attempts, errors = {line for page, _ in marked for line in page.lines}, [], []
    for toolkit in stored.project.toolkits or [None]:
        above: dict[str, str] = {}
        try:
            attempts.append([_revise(page, regions, stored, toolkit, above) for page, regions in marked])
            if not any(each.outdated for each in attempts[-1]):
                return attempts[-1]
        except UsageError as error:
            errors.append(error)
    if not attempts:
        raise errors[0]
    return min(attempts, key=lambda attempt: sum(line not in old for each in attempt for line in each.page.lines))


def _revise(
    page: Page, regions: list[Region], stored: StoredCells, toolkit: ToolkitSpec | None, above: dict[str, str]
) -> Revision:
    """`above` is kept at the options of the last marker that named a cell."""
    outdated, stale, unfilled, kept, faults = [], [], [], [], []
    for region in regions:
        named = {key: region.options[key] for key in _CELL if key in region.options}
        # A sentence would drown in its markers if each had to name its cell.
        inherited = dict(above) if region.columns and "case" not in named else {}
        reference = Reference(stored, page.file, inherited | region.options, toolkit)
        if named and region.kind not in ("grid", "compare"):
            above.clear()
            above |= inherited | named
        with located(f"{page.name}:{region.line}"):
            body = region.dressed(page, _render(region, reference, markdown=page.is_markdown))
            _refuse_an_input(page, reference.shown)
        if body != region.body(page):
            if reference.lacking and not is_generated(region.undressed(page)):
                kept.append(region)
            else:
                outdated.append((region, body))
        # That a program was built and never run is a stamp's honest answer.
        if reference.lacking and (region.kind != "stamp" or region in kept):
            unfilled.append(region)
        stale += [each.cell.title for each in reference.shown if each.stale]
        faults += [f"{page.name}:{region.line}: the {region.kind} region shows {each}" for each in reference.faults]
    lines = list(page.lines)
    for region, body in reversed(outdated):
        region.fill(lines, body)
    changed = [region for region, _ in outdated]
    return Revision(replace(page, lines=lines), regions, changed, list(dict.fromkeys(stale)), unfilled, kept, faults)


def _refuse_an_input(page: Page, shown: Sequence[Recorded]) -> None:
    """Fingerprints leave out a source's stamp, but not a page's regions."""
    for recorded in shown if page.is_markdown else ():
        if any(page.file in record.inputs.files for record in recorded.evidence.records().values()):
            raise UsageError(
                f"case {recorded.cell.case.name} reads this page, so each refresh would make its evidence stale",
                "leave the page out of the case's data, and record it again",
            )


def page_names(project: Project) -> list[str]:
    """Named from the project's root, each file once."""
    root = project.root
    if patterns := project.settings.pages:
        with located(f"{PROJECT_FILE}: pages"):
            paths = {path.resolve() for pattern in patterns for path in expand_glob(root, pattern)}
    else:
        sources = [name for case in project.cases.values() for name in builder_for(case).source_files()]
        found = [*_markdown_files(root), *(root / name for name in (*sources, *_built_files(project)))]
        paths = {path.resolve() for path in found if os.path.isfile(path)}  # noqa: PTH113 - a word may be no path at all
        paths = {path for path in paths if path.is_relative_to(root)}
    return sorted(Path(os.path.relpath(path, root)).as_posix() for path in paths)


def _built_files(project: Project) -> set[str]:
    """Only a recorded build knows the headers, and the sources of Make and CMake."""
    compiled = [name for name, case in project.cases.items() if Stage.BUILD in stages_of(case)]
    return {name for build in recorded_builds(project, compiled).values() for name in build.inputs.files}


def _markdown_files(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not _is_foreign(Path(parent, name), root)]
        yield from (Path(parent, name) for name in files if Path(name).suffix.lower() in _PAGE_SUFFIXES)


def _is_foreign(folder: Path, root: Path) -> bool:
    if folder.name.startswith(".") or folder.name == "node_modules" or folder == root / EVIDENCE_FOLDER:
        return True
    return any(os.path.lexists(folder / sign) for sign in _FOREIGN_SIGNS)
