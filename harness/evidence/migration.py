"""Opens results and bundles of earlier releases."""

import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_UNFIT = "the baseline is of another GPU, so only failures and claims count"


def decode_cells(data: bytes | msgspec.Raw, key: str, kind: type[T]) -> T:
    """A document whose results or jobs are under `key`. These once said beside their baseline where it was from."""
    if not re.search(rb'"(?:against|claims_only)":', data):
        return msgspec.json.decode(data, type=kind)
    document = msgspec.json.decode(data, type=dict[str, Any])
    for cell in msgspec.convert(document.get(key, []), list[Any]):
        _move_into_baseline(cell)
    return msgspec.convert(document, kind)


def _move_into_baseline(cell: object) -> None:
    if isinstance(cell, dict) and isinstance(baseline := cell.setdefault("baseline", {}), dict):
        baseline.setdefault("revision", cell.pop("against", None))
        baseline.setdefault("unfit", _UNFIT if cell.pop("claims_only", False) else None)
        _move_into_baseline(cell.get("before"))
