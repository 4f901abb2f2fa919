"""Which cell of an earlier revision is which of today's, through renamed cases and replaced toolkits."""

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from harness.model.cell import Cell, ToolkitSpec
from harness.model.scope import applies
from harness.model.settings import Case
from harness.project.load import Project

_LEAST_SHARED = 0.5
_LARGEST_SOURCE = 1 << 20


class Traits(NamedTuple):
    """What a case is known by under another name. `contents` are its lines, or for evidence its files' hashes."""

    settings: object
    program: object
    args: object
    contents: Set[object]


class Predecessors:
    def __init__(self, project: Project, earlier: Project) -> None:
        self._cases = {name: case for name, case in earlier.cases.items() if name in project.cases}
        self._cases |= _renamed(project, earlier)
        self._programs = [_program(case) for case in earlier.cases.values()]
        old, new = ({spec.name: spec for spec in each.toolkits} for each in (earlier, project))
        gone, come = ([spec for name, spec in a.items() if name not in b] for a, b in ((old, new), (new, old)))
        self._toolkits: dict[ToolkitSpec | None, ToolkitSpec] = {new[name]: old[name] for name in new if name in old}
        for toolchain in {spec.toolchain for spec in come}:
            added, removed = ([spec for spec in side if spec.toolchain == toolchain] for side in (come, gone))
            self._toolkits |= zip(added, removed, strict=False)

    def is_new(self, case: Case) -> bool:
        return case.name not in self._cases and _program(case) not in self._programs

    def of(self, cell: Cell) -> Cell | None:
        """The earlier case with today's target, and with the toolkit that today's replaced."""
        case = self._cases.get(cell.case.name)
        if case is None or (case.compiled, case.toolchain) != (cell.case.compiled, cell.case.toolchain):
            return None
        twins = (Cell(case, toolkit, cell.target) for toolkit in (self._toolkits.get(cell.toolkit), cell.toolkit))
        scope = case if cell.target else replace(case, targets=())
        return next((twin for twin in twins if bool(twin.toolkit) == bool(cell.toolkit) and applies(scope, twin)), None)


def _renamed(project: Project, earlier: Project) -> dict[str, Case]:
    gone = {name: _traits(earlier, case) for name, case in earlier.cases.items() if name not in project.cases}
    come = {name: _traits(project, case) for name, case in project.cases.items() if gone and name not in earlier.cases}
    return {new: earlier.cases[old] for old, new in likeliest_pairs(gone, come).items()}


def likeliest_pairs(
    gone: Mapping[str, Traits], come: Mapping[str, Traits], may_pair: Callable[[str, str], bool] = lambda *_: True
) -> dict[str, str]:
    """New names by old. First come equal settings, then the same program, then one that shares most of its contents."""
    ranked = []
    for (a, old), (b, new) in product(gone.items(), come.items()):
        shared = len(old.contents & new.contents) / max(len(old.contents | new.contents), 1)
        if ((same := old.program == new.program) or shared >= _LEAST_SHARED) and may_pair(a, b):
            alike = a == b, a.partition("@")[2] == b.partition("@")[2]
            ranked.append(((old.settings == new.settings, same, old.args == new.args, shared, alike), a, b))
    pairs: dict[str, str] = {}
    for _, a, b in sorted(ranked, reverse=True):
        if a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _traits(project: Project, case: Case) -> Traits:
    lines: set[bytes] = set()
    for name in (*case.sources, *case.command[1:]):
        with suppress(OSError), (project.root / case.folder / name).open("rb") as source:
            lines.update(source.read(_LARGEST_SOURCE).splitlines())
    return Traits(replace(case, name=""), _program(case), case.args, lines)


def _program(case: Case) -> tuple[object, ...]:
    return case.folder, case.sources, case.command, case.build, case.notebook
