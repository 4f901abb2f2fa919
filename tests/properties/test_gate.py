"""`verify --against` on drawn projects: no planted regression passes, and no harmless change raises an alarm."""

import os
import random
import subprocess
import sys
import venv
from itertools import product

import pytest

from tests.projects import Project, cuda_evidence
from tests.repositories import commit, git

CODE = """
import sys
def report():
    total = 42
    print("sum", total)
    print("copy took 3.00 ms")
    print("t.py::test_a PASSED\\nt.py::test_b PASSED\\n=== 2 passed in 0.01s ===")
"""
RULES = """
gpu = false
samples = 2
waived = 7
values.total = "sum"
claims."it is positive" = "total > 0"
"""
PYTHON = f'command = ["{sys.executable}", "-S", "run.py"]'
RUN = "import mylib; mylib.report()\n"


class Drawn(Project):
    """`code` is the file in which the library's code is edited."""

    code = "mylib.py"

    def __init__(self, top, below):
        super().__init__(top / below)
        self.top, self.env = top, {}
        self.write("run.py", RUN)
        self.write(".gitignore", ".venv\nbuild\nignored\n__pycache__\n")

    def case(self, *lines, code=None):
        self.code = code or self.code
        self.write(self.code, CODE.replace('print("t.py', 'print("=== test session starts ===\\nt.py'))
        self.write("harness.toml", "\n".join(["[case.demo]", *lines, RULES]))

    def environment(self, folder):
        venv.create(folder, symlinks=True)
        return Project(next(folder.glob("lib/*/site-packages")))

    def edit(self, old, new):
        self.replace(self.code, old, new)

    def rule(self, line):
        self.replace("harness.toml", "gpu = false", f"gpu = false\n{line}")


def plain(project):
    project.case(PYTHON)


def ignored_dependency(project):
    project.write("ignored/dep.py", "")
    project.write("run.py", f"import ignored.dep\n{RUN}")
    project.case(PYTHON)


def neighbouring_dependency(project):
    Project(project.top.parent / "deps").write("dep.py", "")
    project.write("run.py", f"import dep\n{RUN}")
    project.case(PYTHON, f'env.PYTHONPATH = "{os.path.relpath(project.top.parent / "deps", project.root)}"')


def large_ignored_data(project):
    os.truncate(project.write("ignored/set.bin", ""), 4 << 20)
    project.write("run.py", f"open('ignored/set.bin').read(1)\n{RUN}")
    project.case(PYTHON, 'data = ["ignored"]')


def environment_inside(project):
    project.environment(project.root / ".venv").write("dep.py", "")
    project.write("run.py", f"import dep\n{RUN}")
    project.case('command = [".venv/bin/python", "run.py"]')


def editable_by_path(project):
    project.environment(project.top.parent / "env").write("mylib.pth", f"{project.root}/src\n")
    project.env["PATH"] = f"{project.top.parent}/env/bin:{os.environ['PATH']}"
    project.case('command = ["python", "run.py"]', code="src/mylib/__init__.py")


def editable_by_finder(project):
    site = project.environment(project.root / ".venv")
    site.write("mylib.pth", "import finder\n")
    site.write(
        "finder.py",
        f"""
        import importlib.util, sys
        class Finder:
            def find_spec(name, path=None, target=None):
                if name == "mylib":
                    return importlib.util.spec_from_file_location(name, "{project.root}/src/mylib/__init__.py")
        sys.meta_path.append(Finder)
        """,
    )
    project.case('command = [".venv/bin/python", "run.py"]', code="src/mylib/__init__.py")


def absolute_search_path(project):
    project.env["LIB"] = f"{project.root}/src"
    project.write("run.py", f"import os, sys\nsys.path.append(os.environ['LIB'])\n{RUN}")
    project.case(PYTHON, 'pass_env = ["LIB"]', code="src/mylib.py")


def built_by_setup(project):
    project.write("Makefile", "build/mylib.py: mylib.in\n\tmkdir -p build && cp mylib.in $@\n")
    project.case(PYTHON, 'env.PYTHONPATH = "build"', 'setup = [["make"]]', code="mylib.in")
    subprocess.run(["make", "-s"], cwd=project.root, check=True)


def linked_folder(project):
    project.case(PYTHON, 'env.PYTHONPATH = "lib/current"', 'data = ["lib"]', code="versions/one/mylib.py")
    (project.root / "lib").mkdir()
    (project.root / "lib/current").symlink_to("../versions/one")


def submodule(project):
    project.case(PYTHON, 'env.PYTHONPATH = "dep"', code="dep/mylib.py")
    project.write("dep/.gitignore", "__pycache__\n")
    commit(project.root / "dep")


def excused(edit, rule):
    return lambda project: (project.edit(*edit), project.rule(rule))


def racy(project):
    runs = project.top.parent / "runs"
    project.edit("total = 42", f"total = 41 + (print(file=(log := open('{runs}', 'a')), flush=True) or log.tell()) % 2")


WRONG, SLOWER, CRASH = ("42", "41"), ("3.00 ms", "4.50 ms"), ("total = 42", "total = 42; sys.exit(1)")
REGRESSIONS = {
    "wrong": lambda project: project.edit(*WRONG),
    "slower": lambda project: project.edit(*SLOWER),
    "crash": lambda project: project.edit(*CRASH),
    "racy": racy,
    "waives": lambda project: project.edit("total = 42", "sys.exit(7)"),
    "skips a test": lambda project: (
        project.edit("test_b PASSED", "test_b SKIPPED"),
        project.edit("2 passed", "1 passed, 1 skipped"),
    ),
    "ignores": excused(WRONG, 'compare.ignore = ["sum"]'),
    "tolerates": excused(WRONG, "compare.tolerance = 0.5"),
    "raises the budget": excused(SLOWER, "budget.slowdown = 9"),
    "expects": excused(CRASH, "expect.exit = 1"),
    "renames": lambda project: (project.edit(*WRONG), project.replace("harness.toml", "case.demo", "case.other")),
    "drops the claim": lambda project: project.replace("harness.toml", "claims.", "# claims."),
}
HARMLESS = {
    "prose": lambda project: project.write("README.md", "Words\n"),
    "comment": lambda project: project.edit("import sys", "import sys  # A comment"),
    "refactors": lambda project: project.edit("42", "6 * 7"),
    "faster": lambda project: project.edit("3.00 ms", "1.00 ms"),
    "jitter": lambda project: project.edit("3.00 ms", "3.05 ms"),
    "adds a file": lambda project: project.write("tools/other.py", "print()\n"),
    "adds a test": lambda project: project.edit("\\n=== 2 passed", "\\nt.py::test_c PASSED\\n=== 3 passed"),
    "adds a case": lambda project: project.replace(
        "harness.toml", "[case.demo]", '[case.more]\ncommand = ["true"]\ngpu = false\n[case.demo]'
    ),
    "renames": lambda project: project.replace("harness.toml", "case.demo", "case.other"),
    "tightens the budget": lambda project: project.rule("budget.slowdown = 0.01"),
    "tightens the claim": lambda project: project.replace("harness.toml", "> 0", "> 40"),
}
LAYOUTS = (
    *(plain, ignored_dependency, neighbouring_dependency, large_ignored_data, environment_inside, editable_by_path),
    *(editable_by_finder, absolute_search_path, built_by_setup, linked_folder, submodule),
)


def draw(changes, quick):
    combinations = list(product(LAYOUTS, changes, (".", "sub dir"), ("uncommitted", "committed", "behind")))
    return [
        pytest.param(*each, marks=[] if number < quick else [pytest.mark.full])
        for number, each in enumerate(random.Random(0).sample(combinations, 200))
    ]


def gate(tmp_path, layout, change, below, history):
    project = Drawn(tmp_path / "repository", below)
    layout(project)
    base = commit(project.top)
    if history == "behind":
        # The main branch has moved on to another result.
        git(project.top, "checkout", "--detach")
        project.write("run.py", "print('sum 1')\n")
        base = commit(project.top)
        git(project.top, "checkout", "-")
    change(project)
    if history != "uncommitted":
        commit(project.top)
    return cuda_evidence("verify", "--against", base, "--strict", cwd=project.root, env=project.env)


@pytest.mark.parametrize(("layout", "change", "below", "history"), draw(REGRESSIONS, quick=5))
def test_a_regression_is_found(tmp_path, layout, change, below, history):
    outcome = gate(tmp_path, layout, REGRESSIONS[change], below, history)
    assert (outcome.status, "there before" in outcome.text, "is broken" in outcome.text) == (1, False, False), outcome


@pytest.mark.parametrize(("layout", "change", "below", "history"), draw(HARMLESS, quick=5))
def test_a_harmless_change_passes_after_a_real_comparison(tmp_path, layout, change, below, history):
    outcome = gate(tmp_path, layout, HARMLESS[change], below, history)
    expected = "1 skipped" if change in ("prose", "adds a case") else "1 same"
    assert (outcome.status, expected in outcome.text) == (0, True), outcome
