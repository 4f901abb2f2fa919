"""Markers for the output that an author has pasted into a page."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from harness.evidence.codec import transcript_of
from harness.judge.output.fields import parse_line
from harness.judge.output.imported import best_place
from harness.judge.output.rows import collapse_spaces
from harness.judge.output.saved_output import CodeBlock, is_ellipsis, output_blocks, read_steps
from harness.model.cell import Cell
from harness.pages.markers import find_regions
from harness.pages.output import line_with
from harness.pages.page import Page, read_pages, write_page
from harness.pages.reference import Recorded, Reference, StoredCells
from harness.pages.refresh import page_names
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.text import split_lines

# This share of a block's lines must read like a transcript's, whatever their numbers.
_ALIKE = 0.8


class ProposedMarker(NamedTuple):
    """`first` indexes the block's first line of output. The lines before it are commands, and stay the author's."""

    page: Page
    block: CodeBlock
    first: int
    marker: str

    @property
    def line(self) -> int:
        return self.block.start + 1


class _Match(NamedTuple):
    # Greater is better: the share of lines that read alike, the share that are equal, and being beside the page.
    rank: tuple[float, float, bool]
    cell: Cell
    excerpt: dict[str, str]


def propose_markers(project: Project) -> list[ProposedMarker]:
    stored = StoredCells(project)
    cells = [stored.read(cell) for cell in plan(project, Selection())]
    pages = (page for name in page_names(project) for page in read_pages(project.root, name))
    return [proposal for page in pages if page.is_markdown for proposal in _proposals(page, stored, cells)]


def _proposals(page: Page, stored: StoredCells, cells: Sequence[Recorded]) -> Iterator[ProposedMarker]:
    regions = find_regions(page)
    nearby = {case.name for case in Reference(stored, page.file, {}).nearby_cases()}
    for block in output_blocks(page.text, fenced_only=True):
        *commands, output = read_steps(block.lines)
        is_marked = any(region.line <= block.start < region.end_line for region in regions)
        # A block with the output of several commands is more than one transcript.
        if is_marked or not output.lines or any(step.lines for step in commands):
            continue
        is_closed = block.end - block.start == len(block.lines) + 2 and block.end <= len(page.lines)
        if not is_closed or not re.match(r"[ \t>]*[`~]", page.lines[block.start]):
            continue
        matches = [match for each in cells if (match := _match(output.lines, each, each.cell.case.name in nearby))]
        if matches:
            _, cell, excerpt = max(matches, key=lambda match: match.rank)
            axes = {"case": cell.case, "target": cell.target, "toolkit": cell.toolkit}
            options = {key: axis.name for key, axis in axes.items() if axis} | excerpt
            words = " ".join(f"{key}={shlex.quote(value)}" for key, value in options.items())
            yield ProposedMarker(page, block, output.start, page.comment(f"evidence: transcript {words}"))


def _match(pasted: Sequence[str], recorded: Recorded, is_nearby: bool) -> _Match | None:
    if recorded.evidence.run is None:
        return None
    lines = split_lines(transcript_of(recorded.evidence.run))
    printed = [(index, line) for index, line in enumerate(lines) if line.strip()]
    piece = [line for line in pasted if line.strip()]
    while piece and is_ellipsis(piece[0]):
        piece = piece[1:]
    while piece and is_ellipsis(piece[-1]):
        piece = piece[:-1]
    start = best_place(piece, [line for _, line in printed])
    pairs = list(zip(piece, printed[start : start + len(piece)], strict=False))
    alike = [old for old, (_, new) in pairs if parse_line(old).shape == parse_line(new).shape]
    # Any line that is not the program's would be lost. One that names another GPU at least begins alike.
    if len(pairs) < len(piece) or any(old not in alike and old.split()[0] != new.split()[0] for old, (_, new) in pairs):
        return None
    # Bare numbers read like any others, and one line may be a coincidence.
    if len(alike) < len(piece) * _ALIKE or not any(re.search(r"[^\W\d]{3}", line) for line in alike):
        return None
    if len(alike) < 2 and not is_nearby:
        return None
    equal = sum(collapse_spaces(old) == collapse_spaces(new) for old, (_, new) in pairs)
    excerpt = {} if len(pairs) == len(printed) else _excerpt(lines, pairs[0][1][0], pairs[-1][1][0])
    return _Match((len(alike) / len(piece), equal / len(piece), is_nearby), recorded.cell, excerpt)


def _excerpt(lines: Sequence[str], first: int, last: int) -> dict[str, str]:
    """By words where they tell the lines apart, since those outlast a new line of output."""
    opening, closing = (
        re.split(r"[\d<>`]|--", collapse_spaces(lines[index]))[0].strip(" :=") for index in (first, last)
    )
    if opening and closing and (line_with(opening, lines, 0), line_with(closing, lines, first)) == (first, last):
        return {"from": opening, "to": closing}
    return {"lines": f"{first + 1}-{last + 1}"}


def apply_proposals(project: Project, proposals: Sequence[ProposedMarker]) -> None:
    """Only lines are added: the author's text stays until `docs` has evidence to put there."""
    for page, group in groupby(proposals, lambda proposal: proposal.page):
        lines = list(page.lines)
        for _, block, first, marker in reversed(list(group)):
            opening = page.lines[block.start]
            prefix = opening[: len(opening) - len(opening.lstrip(" \t>"))]
            closing = page.lines[block.end - 1].lstrip(" \t>").rstrip()
            lines[block.end - 1 : block.end] = page.dress(
                [closing, page.comment("end evidence")], prefix, like=block.start
            )
            if any(map(str.strip, block.lines[:first])):
                at = block.start + 1 + first
                lines[at:at] = page.dress([closing, "", marker, f"{closing}text"], prefix, like=block.start)
            else:
                lines[block.start : block.start] = page.dress([marker], prefix, like=block.start)
        write_page(project.root, replace(page, lines=lines))
