"""The rules of docs/architecture.md that import-linter cannot state."""

import ast
import re
import shutil
import subprocess
import sys
from dataclasses import fields

import pytest

from harness.judge.stages import _NUMBERS
from harness.model.records import Evidence
from harness.model.results import POLICIES
from harness.model.verdicts import NUMBER_KINDS, PerStage, Stage
from tests.projects import REPOSITORY

PACKAGE = REPOSITORY / "harness"
TREES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}
# These import rattler, requests and numpy, which take longer than a whole cached verify.
HEAVY = ("harness.machine.packages", "harness.judge.output.bulk")


def files_with(wanted):
    return {name for name, tree in TREES.items() if any(map(wanted, ast.walk(tree)))}


def test_only_dispatch_and_heavy_libraries_are_imported_inside_functions():
    def hides_an_import(node):
        inside = ast.walk(node) if isinstance(node, ast.FunctionDef) else ()
        modules = [each.module for each in inside if isinstance(each, ast.ImportFrom)]
        return any(module.startswith("harness") and not module.startswith(HEAVY) for module in modules)

    hiding = files_with(hides_an_import)
    assert "cli/checking.py" in hiding
    assert {name for name in hiding if not name.startswith("cli/")} == {"__init__.py"}


def test_only_builders_and_the_project_file_ask_which_kind_a_case_is():
    def asks(node):
        return isinstance(node, ast.Attribute) and re.search(r"\bcase\.(compiled|build|command)$", ast.unparse(node))

    builders = {name for name in files_with(asks) if name.startswith("stages/building/")}
    # stages/inputs.py fingerprints every key, whichever kind has it.
    assert files_with(asks) - builders == {
        "project/checks.py",
        "project/predecessors.py",
        "project/selection.py",
        "stages/inputs.py",
    }


def test_nothing_below_the_command_line_compares_a_commands_name():
    def compares(node):
        return (
            isinstance(node, ast.Compare)
            and "command" in ast.unparse(node.left)
            and any(re.search(rf"\b{name}\b", ast.unparse(node), re.IGNORECASE) for name in POLICIES)
        )

    assert compares(ast.parse("options.command == 'record'", mode="eval").body)
    assert {name for name in files_with(compares) if not name.startswith("cli/")} == set()


def test_one_module_gives_stages_their_verdicts():
    def decides(node):
        if not isinstance(node, ast.Call):
            return False
        name, keywords = ast.unparse(node.func), {each.arg for each in node.keywords}
        return name == "StageResult" or (name == "replace" and "verdict" in keywords)

    assert files_with(decides) == {"judge/verdict.py"}


def test_every_table_has_every_stage_and_every_kind_of_number():
    assert [each.name for each in fields(PerStage)] == list(Stage) == list(Evidence.__struct_fields__)
    assert _NUMBERS.keys() == NUMBER_KINDS.keys()


@pytest.mark.full
def test_a_stage_that_a_table_lacks_is_a_type_error(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(REPOSITORY / "pyproject.toml", tmp_path)
    verdicts = tmp_path / "harness/model/verdicts.py"

    def refused_after_adding(before, line):
        verdicts.write_text(verdicts.read_text(encoding="utf-8").replace(before, line + before), encoding="utf-8")
        said = subprocess.run([sys.executable, "-m", "mypy"], cwd=tmp_path, capture_output=True, text=True).stdout
        return set(re.findall(r"^harness/(\S+):\d+: error", said, re.MULTILINE))

    tables = {"stages/registry.py", "judge/stages.py", "model/records.py"}
    assert refused_after_adding("    sanitize: T_co", "    trial: T_co\n") == tables
