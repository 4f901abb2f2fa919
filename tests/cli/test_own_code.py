"""Each side of `--against` runs its own code, in a place that treats it like the other; and `setup`."""

import subprocess
import sys

import pytest

from tests.cli.test_against import against, verdicts
from tests.projects import REPOSITORY
from tests.repositories import commit, git

# A build backend that needs nothing from an index.
BACKEND = """
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/mylib-1-py3-none-any.whl", "w") as wheel:
        wheel.write("src/mylib.py", "mylib.py")
        wheel.writestr("mylib-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: mylib\\nVersion: 1\\n")
        wheel.writestr("mylib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("mylib-1.dist-info/RECORD", "")
    return "mylib-1-py3-none-any.whl"
"""


def case(project, *lines):
    project.write("harness.toml", "\n".join(["[case.a]", "gpu = false", "samples = 2", *lines, ""]))
    project.write(".gitignore", "build\n.venv\n__pycache__\n*.a\n")


def add(project, line):
    project.replace("harness.toml", "gpu = false", f"gpu = false\n{line}")


@pytest.fixture
def made(project):
    case(project, 'command = ["build/app"]')
    project.write("Makefile", "build/app: main.in\n\tinstall -D main.in $@\n")
    project.write("main.in", "#!/bin/sh\necho sum 42\n")
    commit(project.root)
    project.replace("main.in", "42", "41")
    subprocess.run(["make", "-s"], cwd=project.root, check=True)
    return project


def test_an_ignored_program_is_incomplete_until_setup_builds_it_for_each_side(made, tmp_path):
    shared = against(made, "HEAD", "--approved")
    assert (shared.status, "both sides would run build/app" in shared.stderr, "`setup`" in shared.stderr) == (
        3,
        True,
        True,
    )
    assert made.run("pack", "--against", "HEAD", "-o", tmp_path / "bundle").status == 0
    assert "both sides would run build/app" in made.run("verify", "--bundle", tmp_path / "bundle").text
    add(made, 'setup = [["make"]]')
    assert '"sum 42" → "sum 41"' in against(made, "HEAD").stderr
    assert (made.root / "build/app").read_text().endswith("41\n")


def test_a_script_that_builds_for_itself_does_not_overwrite_the_working_trees_build(made):
    git(made.root, "stash")
    case(made, 'command = ["sh", "-c", "make -s && build/app"]')
    commit(made.root)
    git(made.root, "stash", "pop")
    assert '"sum 42" → "sum 41"' in against(made, "HEAD").stderr


def test_setup_runs_once_in_record_and_verify_and_its_failure_is_shown(project, tmp_path):
    script = f"echo >> {tmp_path}/count; echo sum 42 > made.txt"
    case(project, 'command = ["cat", "made.txt"]', f'setup = [["sh", "-c", "{script}"]]')
    assert [project.run(command).status for command in ("record", "verify")] == [0, 0]
    assert ((tmp_path / "count").read_text(), (project.root / "made.txt").exists()) == ("\n\n", False)
    project.replace("harness.toml", "> made.txt", "; false")
    failed = project.run("verify")
    assert (failed.status, "ended with exit status 1" in failed.text) == (1, True)


@pytest.mark.full
def test_pip_installs_each_side_into_an_environment_of_its_own(project):
    case(project, 'command = [".venv/bin/python", "-c", "import mylib"]')
    project.write("pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n')
    project.write("backend.py", BACKEND)
    project.write("src/mylib.py", "print('sum 42')\n")
    commit(project.root)
    for argv in ([sys.executable, "-m", "venv", ".venv"], [".venv/bin/pip", "install", "--no-index", "."]):
        subprocess.run(argv, cwd=project.root, check=True)
    project.replace("src/mylib.py", "42", "41")
    shared = against(project, "HEAD")
    assert (shared.status, "both sides would run mylib" in shared.stderr) == (3, True), shared
    add(project, 'setup = [[".venv/bin/pip", "install", "--no-index", "."]]')
    assert '"sum 42" → "sum 41"' in against(project, "HEAD").stderr
    assert "42" in next(project.root.glob(".venv/lib/*/site-packages/mylib.py")).read_text()


def test_a_base_that_reads_the_working_tree_is_incomplete(project):
    case(project, 'command = ["sh", "a.sh"]')
    project.write("a.sh", f'. "{project.root}/lib.sh"\n')
    project.write("lib.sh", "echo sum 42\n")
    commit(project.root)
    project.replace("lib.sh", "42", "41")
    outcome = against(project, "HEAD")
    assert (outcome.status, "the working tree's lib.sh" in outcome.stderr) == (3, True)


def test_a_base_that_fails_only_in_a_copy_is_incomplete_and_bisect_refuses_it(project):
    case(project, 'command = ["sh", "a.sh"]')
    project.write("a.sh", "cat neither-added-nor-ignored && echo sum 42\n")
    first = commit(project.root)
    project.replace("a.sh", "42", "41")
    commit(project.root)
    project.write("neither-added-nor-ignored", "")
    outcome = against(project, first, "--approved")
    assert (outcome.status, "fails in any copy" in outcome.stderr) == (3, True)
    refused = project.run("bisect", "a", "--good", first)
    assert (refused.status, "does not pass against itself" in refused.text) == (3, True)


def test_the_base_can_ask_git_and_a_hooks_variables_mislead_neither_side(project, tmp_path):
    case(project, 'command = ["git", "grep", "sum 4"]')
    project.write("sum.txt", "sum 42\n")
    commit(project.root)
    project.replace("sum.txt", "42", "41")
    hook = {"GIT_DIR": str(tmp_path), "GIT_INDEX_FILE": str(tmp_path / "index")}
    assert '"sum.txt:sum 42" → "sum.txt:sum 41"' in project.run("verify", "--against", "HEAD...", env=hook).text


def test_a_revision_with_no_project_file_gets_todays_cases(project):
    project.write("sum.txt", "sum 42\n")
    commit(project.root)
    case(project, 'command = ["cat", "sum.txt"]')
    project.write("sum.txt", "sum 41\n")
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


def test_the_compiler_and_linker_decide_what_the_scan_cannot(project):
    case(project, 'sources = ["a.cpp"]', 'flags = ["-Llib", "-lfoo"]', "seeds = 'free'")
    project.write(
        "a.cpp",
        '#include /* tuned */ \\\n"v.h"\nextern "C" int foo(), printf(const char*, ...);\n'
        'int main() { printf("sum %d\\n", V + foo()); }\n',
    )
    project.write("v.h", "#define V 1\n")
    project.write("lib/foo.c", "int foo() { return 1; }\n")
    subprocess.run("cc -c foo.c && ar rcs libfoo.a foo.o && rm foo.o", shell=True, cwd=project.root / "lib", check=True)
    commit(project.root)
    project.write("unused.h", "")
    assert verdicts(against(project, "HEAD")) == (0, {"a": "skipped"})
    project.replace("lib/foo.c", "1", "2")
    assert "both sides would run lib/libfoo.a" in against(project, "HEAD").stderr
    project.replace("v.h", "1", "2")
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


def test_a_build_that_fails_only_in_a_copy_is_incomplete_and_a_mended_one_passes(project):
    case(project, 'sources = ["a.cpp"]', "run = false")
    project.write("a.cpp", '#include "local.h"\n')
    commit(project.root)
    project.write("local.h", "int answer;\n")
    assert verdicts(against(project, "HEAD")) == (3, {"a": "incomplete"})
    git(project.root, "add", "local.h")
    mended = against(project, "HEAD")
    assert (mended.status, "HEAD is broken" in mended.stderr) == (0, True)


@pytest.mark.parametrize("pattern", ["inputs", "inputs/**/*.bin"])
def test_data_is_followed_through_linked_folders(project, pattern):
    case(project, 'command = ["true"]', f'data = ["{pattern}"]')
    project.write("inputs/a.bin", "1")
    project.write("real/b.bin", "1")
    (project.root / "inputs/set").symlink_to("../real")
    (project.root / "real/loop").symlink_to("../inputs")
    assert project.run("record").status == 0
    project.write("real/b.bin", "2")
    assert project.run("verify", "--strict").status == 3


@pytest.mark.parametrize(("summary", "status"), [("2 skipped", 3), ("1 passed, 1 skipped", 0)])
def test_a_suite_that_skipped_every_test_checked_nothing(project, summary, status):
    case(project, f'command = ["echo", "=== {summary} in 0.01s ==="]')
    assert project.run("record").status == status


def test_a_package_that_moved_under_an_editable_install_does_not_pass_for_a_broken_base(project):
    case(project, f'command = ["{sys.executable}", "-Sc", "import mylib"]', 'pass_env = ["PYTHONPATH"]')
    project.write("old/mylib.py", "print('sum 42')\n")
    commit(project.root)
    git(project.root, "mv", "old", "src")
    path = {"PYTHONPATH": f"{REPOSITORY}:{project.root}/src"}
    outcome = project.run("verify", "--against", "HEAD", env=path)
    assert (outcome.status, "it has the module mylib" in outcome.text) == (3, True)


def test_a_program_in_a_cmake_build_folder_is_noticed_by_its_absolute_path_too(made):
    git(made.root, "stash")
    made.write("build/CMakeCache.txt", "")
    made.write("run.sh", f'"{made.root}/build/app"\n')
    case(made, 'command = ["sh", "run.sh"]')
    commit(made.root)
    git(made.root, "stash", "pop")
    assert "both sides would run build/app" in against(made, "HEAD").stderr


@pytest.mark.parametrize("crowd", [0, 5001])
def test_neither_side_writes_through_to_a_large_ignored_file(project, crowd):
    case(project, 'command = ["sh", "-c", "cat main.in > build/app; cat build/app"]')
    project.write("main.in", "sum 42\n")
    commit(project.root)
    add(project, 'setup = [["cp", "main.in", "build/app"]]')
    project.write("main.in", "sum 41\n")
    project.write("build/app", "x" * (2 << 20))
    for number in range(crowd):
        (project.root / f"build/{number}").touch()
    assert '"sum 42" → "sum 41"' in against(project, "HEAD").stderr
    assert (project.root / "build/app").stat().st_size == 2 << 20


def test_the_base_does_not_overwrite_a_large_file_that_the_change_leaves_alone(project):
    case(project, 'command = ["sh", "a.sh"]')
    project.write("a.sh", "echo > build/weights; echo sum 42\n")
    commit(project.root)
    project.write("a.sh", "echo sum 42\n")
    project.write("build/weights", "x" * (2 << 20))
    assert (against(project, "HEAD").status, (project.root / "build/weights").stat().st_size) == (0, 2 << 20)


def test_a_makefile_that_names_the_checkout_builds_each_sides_own_code(made):
    made.write(".gitignore", "build\nconfig.mk\n")
    made.write("config.mk", f"TOP = {made.root}\n")
    made.write("Makefile", "include config.mk\nall:\n\tcd '$(TOP)' && install -D main.in build/app\n")
    add(made, 'setup = [["make"]]')
    commit(made.root)
    made.replace("main.in", "41", "40")
    assert '"sum 41" → "sum 40"' in against(made, "HEAD").stderr
    assert (made.root / "build/app").read_text().endswith("41\n")


@pytest.mark.parametrize(
    "lines", [('sources = ["a.cpp"]', "run = false"), ('command = ["cat", "out"]', 'setup = [["sh", "copy.sh"]]')]
)
def test_a_base_that_is_built_from_the_working_tree_is_incomplete(project, lines):
    case(project, *lines)
    project.write("a.cpp", f'#include "{project.root}/v.h"\n')
    project.write("copy.sh", f'cp "{project.root}/v.h" out\n')
    project.write("v.h", "int v = 1;\n")
    commit(project.root)
    project.replace("v.h", "1", "2")
    outcome = against(project, "HEAD")
    assert (outcome.status, "the working tree's v.h" in outcome.stderr) == (3, True)


def test_a_project_that_moved_to_another_folder_is_still_compared(project):
    project.write("old/harness.toml", '[case.a]\ncommand = ["cat", "sum.txt"]\ngpu = false\n')
    project.write("old/sum.txt", "sum 42\n")
    commit(project.root)
    git(project.root, "mv", "old/harness.toml", "old/sum.txt", ".")
    project.write("sum.txt", "sum 41\n")
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


@pytest.mark.parametrize("test", ['"v.h"', "NAME"])
def test_a_file_whose_presence_is_tested_keeps_a_cell_from_being_skipped(project, test):
    case(project, 'sources = ["a.cpp"]', "run = false")
    project.write("a.cpp", f'#define NAME "v.h"\n#if !__has_include({test})\n#error gone\n#endif\n')
    project.write("v.h", "")
    commit(project.root)
    (project.root / "v.h").unlink()
    assert verdicts(against(project, "HEAD")) == (1, {"a": "failed"})


def test_a_header_that_one_case_includes_may_reach_another_through_a_system_header(project):
    case(project, 'sources = ["a.cpp"]', "run = false", 'include_dirs = ["inc"]')
    project.replace("harness.toml", "[case.a]", '[case.b]\nsources = ["b.cpp"]\nrun = false\ngpu = false\n[case.a]')
    project.write("a.cpp", "#include <stdio.h>\n")
    project.write("b.cpp", '#if 0\n#include "inc/bits/stdio_lim.h"\n#endif\n')
    project.write("inc/bits/stdio_lim.h", "#include_next <bits/stdio_lim.h>\n")
    commit(project.root)
    project.write("inc/bits/stdio_lim.h", "#error broken\n")
    assert verdicts(against(project, "HEAD"))[1]["a"] == "failed"


def test_an_ignored_header_whose_template_changed_is_incomplete(project):
    case(project, 'sources = ["a.cpp"]', "run = false")
    project.write("a.cpp", '#include "build/v.h"\n')
    project.write("v.h.in", "int v = 1;\n")
    commit(project.root)
    for name in ("v.h.in", "build/v.h"):
        project.write(name, "int v = 2;\n")
    assert verdicts(against(project, "HEAD")) == (3, {"a": "incomplete"})


def test_prose_counts_where_a_script_names_its_folder(project):
    case(project, 'command = ["sh", "-c", "cat manual/*"]')
    project.write("manual/a.md", "sum 42\n")
    commit(project.root)
    project.write("manual/a.md", "sum 41\n")
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_is_told_to_overlook_is_compared(project, mark):
    case(project, 'command = ["cat", "sum.txt"]')
    project.write("sum.txt", "sum 42\n")
    commit(project.root)
    git(project.root, "update-index", mark, "sum.txt")
    assert verdicts(against(project, "HEAD")) == (0, {"a": "skipped"})
    project.write("sum.txt", "sum 41\n")
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


def test_a_build_that_tests_for_a_file_through_a_macro_is_not_taken_from_the_cache(project):
    case(project, 'sources = ["a.cpp"]')
    found = '#if __has_include(NAME)\n"sum 42"\n#else\n"sum 41"\n#endif\n'
    project.write("a.cpp", f'#include <cstdio>\n#define NAME "v.h"\nint main() {{ std::puts(\n{found}); }}\n')
    project.write("v.h", "")
    commit(project.root)
    (project.root / "v.h").unlink()
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


def test_an_ignored_library_that_make_links_is_incomplete_once_its_source_differs(project):
    case(project, 'build = { system = "make", program = "a" }')
    project.write("Makefile", "a: a.cpp\n\t$(CXX) a.cpp -Lbuild -lsum -o a\n")
    project.write("a.cpp", '#include <cstdio>\nint sum();\nint main() { std::printf("sum %d\\n", sum()); }\n')
    project.write("sum.cpp", "int sum() { return 42; }\n")
    commit(project.root)
    project.write("sum.cpp", "int sum() { return 41; }\n")
    library = "mkdir build && g++ -c sum.cpp -o build/sum.o && ar rc build/libsum.a build/sum.o"
    subprocess.run(library, shell=True, cwd=project.root, check=True)
    assert verdicts(against(project, "HEAD")) == (3, {"a": "incomplete"})


def test_a_library_that_make_builds_again_is_no_input_though_the_checkout_has_an_old_one(project):
    case(project, 'build = { system = "make", program = "build/a" }')
    rules = "build/a: a.cpp libsum.a\n\t$(CXX) a.cpp -L. -lsum -o $@\n"
    rules += "libsum.a: sum.cpp\n\tmkdir -p build\n\t$(CXX) -c $< -o build/sum.o\n\tar rc $@ build/sum.o\n"
    project.write("Makefile", rules)
    project.write("a.cpp", '#include <cstdio>\nint sum();\nint main() { std::printf("sum %d\\n", sum()); }\n')
    project.write("sum.cpp", "int sum() { return 42; }\n")
    commit(project.root)
    project.write("sum.cpp", "int sum() { return 40 + 2; }\n")
    subprocess.run(["make"], cwd=project.root, check=True)
    assert verdicts(against(project, "HEAD")) == (0, {"a": "same"})


def test_an_ignored_header_that_a_changed_recipe_writes_is_incomplete_until_it_is_deleted(project):
    case(project, 'build = { system = "make", program = "build/a" }')
    rules = "build/a: a.cpp build/v.h\n\t$(CXX) a.cpp -o $@\nbuild/v.h:\n\tmkdir -p build\n\techo 'int v = 42;' >$@\n"
    project.write("Makefile", rules)
    project.write("a.cpp", '#include <cstdio>\n#include "build/v.h"\nint main() { std::printf("sum %d\\n", v); }\n')
    commit(project.root)
    project.replace("Makefile", "42", "41")
    subprocess.run(["make", "build/v.h"], cwd=project.root, check=True)
    assert verdicts(against(project, "HEAD")) == (3, {"a": "incomplete"})
    (project.root / "build/v.h").unlink()
    assert verdicts(against(project, "HEAD")) == (1, {"a": "changed"})


def test_a_change_that_mends_the_project_file_cannot_loosen_its_last_rules(project):
    case(project, 'command = ["cat", "sum.txt"]')
    project.write("sum.txt", "sum 42\n")
    commit(project.root)
    add(project, "mistyped = 1")
    commit(project.root)
    project.replace("harness.toml", "mistyped = 1", "")
    assert verdicts(against(project, "HEAD")) == (0, {"a": "same"})
    add(project, 'compare.ignore = ["sum"]')
    project.write("sum.txt", "sum 41\n")
    outcome = against(project, "HEAD")
    assert (outcome.status, "loosened" in outcome.stderr) == (1, True)


@pytest.mark.parametrize(
    ("lines", "status"), [((), 3), (('data = ["src"]',), 3), (('data = ["src"]', 'env.PYTHONPATH = "src"'), 1)]
)
def test_a_bundle_does_not_compare_a_package_that_the_far_machine_has_installed(project, tmp_path, lines, status):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/mylib.py").write_text("SUM = 42\n")
    case(project, f'command = ["{sys.executable}", "main.py"]', *lines)
    project.write(
        "main.py", f"from sys import path\npath.append('{tmp_path}/site')\nimport mylib\nprint('sum', mylib.SUM)\n"
    )
    project.write("src/mylib/__init__.py", "SUM = 42\n")
    commit(project.root)
    project.replace("src/mylib/__init__.py", "42", "41")
    assert project.run("pack", "--against", "HEAD", "-o", tmp_path / "bundle").status == 0
    assert project.run("verify", "--bundle", tmp_path / "bundle").status == status


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("import os, \\\n    mylib", 3),
        ("import importlib\nimportlib.import_module('mylib')", 3),
        ("import os\nos.system('python3 -m mylib.cli 2>/dev/null')", 3),
        ("# This needs no sys.path.\nimport mylib", 3),
        ('"""The numbers come from mylib."""\n# import mylib\nfrom os import sep as mylib', 0),
    ],
)
def test_a_bundle_s_imports_are_those_that_python_would_see(project, tmp_path, script, status):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/mylib.py").touch()
    case(project, f'command = ["{sys.executable}", "main.py"]', 'data = ["src"]')
    project.write("main.py", f"import site\nsite.addsitedir('{tmp_path}/site')\n{script}\nprint('sum 42')\n")
    project.write("src/mylib/__init__.py", "SUM = 42\n")
    commit(project.root)
    project.replace("src/mylib/__init__.py", "42", "41")
    assert project.run("pack", "--against", "HEAD", "-o", tmp_path / "bundle").status == 0
    assert project.run("verify", "--bundle", tmp_path / "bundle").status == status
