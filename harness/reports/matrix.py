"""Cells as a table, with a row for each case and a column for each target and toolkit."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from harness.model.cell import Cell
from harness.model.results import CellResult
from harness.model.verdicts import RANK, Verdict
from harness.model.versions import Version, parse_version


class Column(NamedTuple):
    """A missing axis is empty."""

    target: str
    toolkit: str

    @property
    def title(self) -> str:
        return " · ".join(filter(None, self)) or "any machine"


class Matrix(NamedTuple):
    columns: list[Column]
    rows: dict[str, dict[Column, CellResult]]


def column_of(cell: Cell) -> Column:
    return Column(cell.target.name if cell.target else "", cell.toolkit.title if cell.toolkit else "")


def matrix_of(cells: Sequence[CellResult]) -> Matrix:
    """Cases with a problem come first."""
    rows: dict[str, dict[Column, CellResult]] = defaultdict(dict)
    for result in cells:
        rows[result.cell.case.name][column_of(result.cell)] = result
    columns = sorted({column for row in rows.values() for column in row}, key=_column_order)
    return Matrix(columns, dict(sorted(rows.items(), key=lambda row: min(map(_severity, row[1].values())))))


def _severity(result: CellResult) -> tuple[int, bool]:
    return min(RANK[result.verdict], RANK[Verdict.SAME]), not result.stale


def _column_order(column: Column) -> tuple[bool, str, Version, str]:
    return not column.target, column.target, parse_version(column.toolkit), column.toolkit
