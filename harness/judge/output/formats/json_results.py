"""JSON and JSON Lines. A value is named by its path, in which a record's name stands for its position."""

from harness.judge.output.formats import google_benchmark, nvbench
from harness.judge.output.formats.document import Document, Result
from harness.judge.output.formats.json_tree import Tree, json_documents, record_name, scalars
from harness.judge.output.formats.records import (
    MOST_VALUES,
    Scalar,
    is_benchmark_or_test,
    is_compared,
    naming_keys,
    state,
    unit_of,
)
from harness.judge.output.labels import NAMES_A_RESULT
from harness.readers.units import Unit


def read_json(document: Document) -> bool:
    lines = document.lines
    is_bulk = sum(line.count(",") for line in lines) > MOST_VALUES
    if is_bulk and not any('"benchmarks"' in line for line in lines):
        return False
    found = False
    unnamed = 0
    for tree, place in list(json_documents(lines)):
        if not (google_benchmark.read_json(document, tree) or nvbench.read_json(document, tree)):
            if is_bulk:
                continue
            if len(place) == 1 and record_name(tree):
                _Walk(document).record(tree, "")
            else:
                result = document.add(f"[{unnamed}]" if unnamed else "", addable=False)
                # GoogleTest's JSON gives each test's duration, which is not a result.
                _Walk(document, "time" if isinstance(tree, dict) and "testsuites" in tree else "").add(tree, result, "")
                unnamed += 1
        document.take(place)
        found = True
    return found


class _Walk:
    def __init__(self, document: Document, passed_over: str = "") -> None:
        self._document = document
        self._passed_over = {passed_over, "tests", "line"} if passed_over else set()

    def record(self, tree: Tree, path: str) -> None:
        assert isinstance(tree, dict)
        record = scalars(tree)
        name = f"{path}[{record_name(tree)}]" if path else record_name(tree)
        result = self._document.add(name, addable=is_benchmark_or_test(record))
        naming = naming_keys(record)
        self._members(tree, result, name, "", naming)

    def add(
        self, tree: Tree, result: Result, owner: str, path: str = "", key: str = "", unit: Unit | None = None
    ) -> None:
        """`owner` names the result, `path` leads from there to the tree, and `key` is the last key on the way."""
        if isinstance(tree, Scalar):
            if is_compared(key, tree):
                result.put(path, *tree, unit)
            state(self._document, key, tree, _joined(owner, path))
        elif isinstance(tree, dict):
            self._members(tree, result, owner, path, [], unit)
        else:
            for index, each in enumerate(tree):
                if name := record_name(each):
                    if key in ("errors", "failures"):
                        self._document.failures.append(f"{_joined(owner, path)}: {name}")
                    self.record(each, _joined(owner, path))
                else:
                    self.add(each, result, owner, f"{path}[{index}]", key, unit)
        if not tree and path:
            result.put(path, 0, 0, "empty")

    def _members(
        self, tree: dict[str, Tree], result: Result, owner: str, path: str, naming: list[str], unit: Unit | None = None
    ) -> None:
        record = scalars(tree)
        for key, each in tree.items():
            if key not in naming and key not in self._passed_over:
                # In `"time_ms": {"naive": 2.5}` the unit stands a level above.
                is_count = isinstance(each, Scalar) and each.text.isdigit()
                inherited = None if is_count or NAMES_A_RESULT.search(key) else unit
                self.add(each, result, owner, _joined(path, key), key, unit_of(key, record) or inherited)


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path and key else path or key
