"""Every kind of region, and the options that its marker takes."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from harness.errors import UsageError, perhaps
from harness.pages import claims, grid, numbers, output, snippets, stamp
from harness.pages.request import Request

_CELL = ("case", "target", "toolkit")


class Kind(NamedTuple):
    render: Callable[[Request], list[str]]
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


def render(name: str, request: Request, *, markdown: bool) -> list[str]:
    kinds = IN_MARKDOWN if markdown else IN_SOURCES
    if name not in kinds:
        remedy = perhaps(name, kinds) if markdown else "only a stamp can stand in a source"
        raise UsageError(f"unknown marker {name!r}", remedy)
    kind = kinds[name]
    for key in request.options:
        if key not in kind.options:
            raise UsageError(f"a {name} marker has no option {key!r}", perhaps(key, kind.options))
    lines = kind.render(request)
    # Without the blank lines, an HTML block around the marker would take the Markdown for HTML.
    return ["", *lines, ""] if markdown else lines
