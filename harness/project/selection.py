"""The cells that a command line asks for."""

import os
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable, UsageError, perhaps
from harness.model.cell import Cell, Target, ToolkitSpec
from harness.model.scope import applies
from harness.model.settings import Case
from harness.model.versions import plain_version
from harness.project.axes import find_target, find_toolkit, plain_name
from harness.project.load import Project
from harness.project.locks import locked_versions

EVERY_TOOLKIT = "all"


class Selection(Struct, frozen=True):
    """An empty list selects everything. A cell with no toolkit or no target is not filtered by that list."""

    cases: Sequence[str] = ()
    toolkits: Sequence[str] = ()
    targets: Sequence[str] = ()


def plan(project: Project, selection: Selection, extra_targets: Sequence[Target] = ()) -> list[Cell]:
    """The selected cells, of which there must be some. `extra_targets` are added for cases that use a GPU."""
    toolkits = _chosen_toolkits(project, selection.toolkits)
    named = dict.fromkeys(find_target(text, project.settings.target) for text in selection.targets)
    targets = list(named or project.targets)
    cells = [
        cell
        for name in selected_cases(project.cases, selection.cases, project.root)
        for case in [project.cases[name]]
        for cell in _cells_of(case, toolkits, [*targets, *(extra_targets if case.gpu else ())])
    ]
    if len(cells) > (limit := project.settings.limits.cells):
        raise UsageError(
            f"{len(cells):,} cells are selected, over the limit of {limit:,}", "select fewer, or raise limits.cells"
        )
    if not cells:
        raise Unavailable(
            "nothing is selected: no case applies to these toolkits and targets", "see `cuda-evidence list`"
        )
    return cells


def selected_cases(cases: Mapping[str, Case], patterns: Sequence[str], root: Path | None = None) -> list[str]:
    """A pattern that is not a case's name may be a path, which selects the cases that are built from there."""
    names: list[str] = []
    for pattern in patterns:
        path = posixpath.normpath(os.path.relpath(pattern, root) if root and os.path.exists(pattern) else pattern)  # noqa: PTH110
        is_name = not pattern or any(pattern in (name, name.partition("@")[0]) for name in cases)
        within = [] if is_name else [name for name, case in cases.items() if _lies_in(case, path)]
        names += within or [pattern]
    return matching_cases(cases, names)


def _lies_in(case: Case, path: str) -> bool:
    if case.notebook:
        places = [case.notebook.file]
    elif case.build:
        places = [case.build.folder, posixpath.join(case.build.folder, case.build.program)]
    else:
        places = list(case.sources[:1]) or [case.workdir]
    named = (posixpath.normpath(posixpath.join(case.folder, place)) for place in places)
    return path == "." or any(f"{name}/".startswith(f"{path}/") for name in (case.file, *named))


def matching_cases(names: Collection[str], patterns: Sequence[str]) -> list[str]:
    """Names in their own order. A sweep's name selects all of it; a pattern that selects nothing is an error."""
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        found = {name for name in names if pattern in (name, name.partition("@")[0]) or fnmatchcase(name, pattern)}
        if not found:
            raise Unavailable(f"nothing is selected by {pattern!r}", perhaps(pattern, names))
        chosen |= found
    if not chosen:
        raise Unavailable("nothing is selected: there is no case", "add a [case.NAME] table")
    return [name for name in names if name in chosen]


def _chosen_toolkits(project: Project, texts: Sequence[str]) -> list[ToolkitSpec]:
    names = [name for text in texts for name in (locked_versions(project.root) if text == EVERY_TOOLKIT else [text])]
    known = {name: spec for spec in project.toolkits for name in (spec.name, spec.folder)}
    specs = (known.get(name) or find_toolkit(name, project.settings.toolkit, project.root) for name in names)
    return list(dict.fromkeys(specs) or project.toolkits)


def _cells_of(case: Case, toolkits: Sequence[ToolkitSpec], targets: Sequence[Target]) -> Iterator[Cell]:
    # A command that needs no GPU has no target, whichever ones the case names.
    has_target = case.compiled or case.gpu
    suited: list[Target | None] = [target for target in targets if target.toolchain == case.toolchain]
    if not has_target or (not targets and case.toolchain == "cuda"):
        suited = [None]
    own: list[ToolkitSpec | None] = [toolkit for toolkit in toolkits if toolkit.toolchain == case.toolchain]
    if not case.compiled and not case.toolkits:
        own = [None]
    scope = case if has_target else replace(case, targets=())
    cells = (Cell(case, toolkit, target) for target in suited for toolkit in own)
    return (cell for cell in cells if applies(scope, cell))


def unplanned_cases(project: Project) -> list[str]:
    """Cases that no declared toolkit and target suit, and that would otherwise go unmentioned."""
    cases = project.cases.values()
    return [case.name for case in cases if not any(True for _ in _cells_of(case, project.toolkits, project.targets))]


def narrow(cells: Sequence[Cell], selection: Selection) -> list[Cell]:
    """Select among cells that are already given, as a bundle's or a results file's are."""
    cases = set(selected_cases({cell.case.name: cell.case for cell in cells}, selection.cases))
    toolkits = {plain_version(text) or text for text in selection.toolkits if text != EVERY_TOOLKIT}
    targets = set(map(plain_name, selection.targets))
    present = {cell.toolkit.name for cell in cells if cell.toolkit}
    present_targets = {plain_name(cell.target.name) for cell in cells if cell.target}
    for named, known in ((toolkits, present), (targets, present_targets)):
        if known and (absent := sorted(named - known)):
            raise Unavailable(f"nothing is selected by {absent[0]!r}", perhaps(absent[0], known))
    chosen = [
        cell
        for cell in cells
        if cell.case.name in cases
        and (not toolkits or not cell.toolkit or cell.toolkit.name in toolkits)
        and (not targets or not cell.target or plain_name(cell.target.name) in targets)
    ]
    if not chosen:
        raise Unavailable(
            "nothing is selected: no cell matches this case, toolkit and target together", "leave out one of them"
        )
    return chosen
