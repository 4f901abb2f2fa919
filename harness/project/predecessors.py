"""Which cell of an earlier revision is which of today's, through renamed cases and replaced toolkits."""

from contextlib import suppress
from itertools import product

from msgspec.structs import replace

from harness.model.cell import Cell, ToolkitSpec
from harness.model.scope import applies
from harness.model.settings import Case
from harness.project.load import Project

_LEAST_SHARED = 0.5
_LARGEST_SOURCE = 1 << 20


class Predecessors:
    def __init__(self, project: Project, earlier: Project) -> None:
        self._cases = {name: case for name, case in earlier.cases.items() if name in project.cases}
        self._cases |= _renamed(project, earlier)
        old, new = ({spec.name: spec for spec in each.toolkits} for each in (earlier, project))
        gone, come = ([spec for name, spec in a.items() if name not in b] for a, b in ((old, new), (new, old)))
        self._toolkits: dict[ToolkitSpec | None, ToolkitSpec] = {new[name]: old[name] for name in new if name in old}
        for toolchain in {spec.toolchain for spec in come}:
            added, removed = ([spec for spec in side if spec.toolchain == toolchain] for side in (come, gone))
            self._toolkits |= zip(added, removed, strict=False)

    def of(self, cell: Cell) -> Cell | None:
        """The earlier case with today's target, and with the toolkit that today's replaced."""
        case = self._cases.get(cell.case.name)
        if case is None or (case.compiled, case.toolchain) != (cell.case.compiled, cell.case.toolchain):
            return None
        twins = (Cell(case, toolkit, cell.target) for toolkit in (self._toolkits.get(cell.toolkit), cell.toolkit))
        scope = case if cell.target else replace(case, targets=())
        return next((twin for twin in twins if bool(twin.toolkit) == bool(cell.toolkit) and applies(scope, twin)), None)


def _renamed(project: Project, earlier: Project) -> dict[str, Case]:
    """The likeliest pairs first: equal settings, then the same program, then one that shares most of its lines."""
    gone = {name: _lines(earlier, case) for name, case in earlier.cases.items() if name not in project.cases}
    come = {name: _lines(project, case) for name, case in project.cases.items() if gone and name not in earlier.cases}
    ranked = []
    for a, b in product(gone, come):
        old, new = earlier.cases[a], project.cases[b]
        shared = len(gone[a] & come[b]) / max(len(gone[a] | come[b]), 1)
        if (same := _program(old) == _program(new)) or shared >= _LEAST_SHARED:
            ranked.append(((replace(old, name=b) == new, same, old.args == new.args, shared), a, b))
    pairs: dict[str, str] = {}
    for _, a, b in sorted(ranked, reverse=True):
        if b not in pairs and a not in pairs.values():
            pairs[b] = a
    return {b: earlier.cases[a] for b, a in pairs.items()}


def _program(case: Case) -> object:
    return case.folder, case.sources, case.command, case.build, case.notebook


def _lines(project: Project, case: Case) -> set[bytes]:
    lines: set[bytes] = set()
    for name in (*case.sources, *case.command[1:]):
        with suppress(OSError), (project.root / case.folder / name).open("rb") as source:
            lines.update(source.read(_LARGEST_SOURCE).splitlines())
    return lines
