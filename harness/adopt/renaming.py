"""Giving a case another name in its project file, its evidence and the markers that show it."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from harness.adopt.proposal import toml_key
from harness.errors import UsageError, perhaps
from harness.evidence.store import EvidenceStore
from harness.files import read_bytes
from harness.pages.markers import find_regions
from harness.pages.page import Page, read_pages, write_page
from harness.pages.reference import Reference, StoredCells
from harness.pages.refresh import page_names
from harness.pipeline.orphans import renamed_cases
from harness.project.cases import check_name
from harness.project.load import Project


def rename_case(project: Project, old: str, new: str) -> list[str]:
    """The project file may have either name. Gives the files and folders that changed, once nothing is in the way."""
    check_name(new)
    store = EvidenceStore(project.root)
    before, after = ([each for each in project.cases if name in (each, each.partition("@")[0])] for name in (old, new))
    folders = {name: new + name.removeprefix(old) for name in store.cases() if old in (name, name.partition("@")[0])}
    pending = renamed_cases(project)
    if not (before or folders):
        raise UsageError(
            f"there is no case {old!r}, and no evidence of one", perhaps(old, [*project.cases, *store.cases()])
        )
    # The table is then another lesson's, and stays.
    is_advised = bool(folders.items() & pending.items())
    if not (before or after):
        raise UsageError(f"the project has neither {old!r} nor {new!r}", perhaps(new, project.cases))
    is_taken = {name.partition("@")[0].casefold() for name in project.cases if name not in before} & {new.casefold()}
    if old == new or (before and is_taken and not is_advised):
        raise UsageError(f"there is a case {new!r} already", "choose another name, or rename that case first")
    for name in folders.values():
        if name in store.cases() and (name in pending or not after):
            raise UsageError(f"evidence/{name} is of another case", "rename or prune that first")
    pages = [] if after or is_advised else [_with_new_key(project, project.cases[before[0]].file, old, new)]
    pages += _with_new_markers(project, old, new)
    with store.writing():
        for name, to in folders.items():
            store.rename_case(name, to)
    for page in pages:
        write_page(project.root, page)
    return [*(f"evidence/{name}" for name in folders.values()), *dict.fromkeys(page.file for page in pages)]


def _with_new_key(project: Project, file: str, old: str, new: str) -> Page:
    """Only the key changes, which parsing both texts proves."""
    page = Page.decode(file, read_bytes(project.root / file))
    heading = re.compile(rf"""^(\s*\[*\s*case\s*\.\s*)(["']?){re.escape(old)}\2(?=\s*[].=])""")
    edited = replace(page, lines=[heading.sub(lambda match: match[1] + toml_key(new), line) for line in page.lines])
    with suppress(KeyError, tomllib.TOMLDecodeError):
        expected = tomllib.loads(page.text)
        expected["case"][new] = expected["case"].pop(old)
        if tomllib.loads(edited.text) == expected:
            return edited
    raise UsageError(f"{file} has no table [case.{old}] that can be renamed", "rename it there, and run this again")


def _with_new_markers(project: Project, old: str, new: str) -> Iterator[Page]:
    for page in (page for name in page_names(project) for page in read_pages(project.root, name)):
        lines, path = list(page.lines), PurePosixPath(page.file)
        # The page may have meant one of several cases only because they had one name.
        is_namesake = old in (path.stem, path.parent.name) and not {old, new} <= project.cases.keys()
        nearby = Reference(StoredCells(project), page.file, {}).nearby_cases() if is_namesake else []
        is_implied = len(nearby) > 1 and any(case.name in (old, new) for case in nearby)
        for region in find_regions(page):
            marker = lines[region.line - 1]
            if named := region.options.get("case"):
                renamed = re.sub(rf"(^|,\s*){re.escape(old)}(?=\s*,|@|$)", lambda match: match[1] + new, named)
                option = rf"""case=(["']?){re.escape(named)}\1(?=\s|-->|\*/}}|$)"""
                marker = re.sub(option, f"case={shlex.quote(renamed)}", marker) if renamed != named else marker
            elif is_implied and region.kind not in ("snippet", "grid", "compare", "value"):
                marker = re.sub(r"evidence\s*:\s*\w+", rf"\g<0> case={shlex.quote(new)}", marker, count=1)
            lines[region.line - 1] = marker
        if lines != page.lines:
            yield replace(page, lines=lines)
