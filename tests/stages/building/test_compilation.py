import ast
from pathlib import Path

import harness
from harness.stages.building.builder import observing_files

PACKAGE = Path(harness.__file__).parent


def imported_by(path):
    """The harness's files that one imports, in functions too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {file for name in names if (file := PACKAGE.parent / f"{name.replace('.', '/')}.py").is_file()}


def test_the_key_covers_the_readers_that_a_build_uses_and_no_other():
    covered = {path for path in observing_files() if path.suffix == ".py"}
    readers = set((PACKAGE / "readers").glob("*.py"))
    used, pending = set(), list(covered - readers)
    while pending:
        found = (imported_by(pending.pop()) & readers) - used
        used |= found
        pending += found
    assert used
    assert covered & readers == used
