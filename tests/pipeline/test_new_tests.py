"""Changes to a suite, under real pytest and GoogleTest. Only the driver and CUPTI are doubles."""

import pytest

from harness.machine.toolkits.locked import install_build_tool
from harness.progress import Progress
from tests.buffers import PRELUDE
from tests.machine.injected.test_context import LAUNCHING
from tests.machine.toolkits.compilers import compiler
from tests.pipeline.test_loaded_code import START, check, cubins  # noqa: F401
from tests.repositories import commit

LIBRARY = """
OFFSET, NANOSECONDS, PASSES, LEAST_SIZE = 0, 20_000, 1, 2

def scale(value, variant="twice", size=64, reduced=False):
    if size < LEAST_SIZE:
        return
    output, truth = Buffer("f", size), Buffer("b", 1)
    how = {"module": modules[variant], "nanoseconds": NANOSECONDS * size // 64, "threads": size}
    for _ in range(PASSES):
        launch("scale", source, output, output=[value + OFFSET] * size, **how)
    if reduced:
        launch("cupy_all", output, truth, output=[1])
    (truth if reduced else output).to_host()
"""
SUITE = """
import random, pytest
from kernels import scale
random.seed(1)

def test_first():
    scale(random.random())

@pytest.mark.parametrize("size", [64], ids="size '{}'".format)
def test_sizes(size):
    scale(random.random(), size=size)
"""
ADDED = 'def test_another():\n    scale(random.random(), "half", 256)\n\ndef test_first'


@pytest.fixture
def against(check, project):  # noqa: F811
    project.write("kernels.py", PRELUDE + START + LIBRARY)
    project.write("test_demo.py", SUITE)
    project.write("pytest.ini", "")
    project.write(".gitignore", "__pycache__\n.pytest_cache\n")
    command = '"-m", "pytest", "-q"]\nenv = { PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }'
    project.replace("harness.toml", '"-S", "demo.py"]', command)
    commit(project.root)

    def run(*options):
        outcome = check("verify", "--against", "HEAD", *options)
        run.said = check.said
        return outcome

    return run


def test_a_new_test_is_no_alarm_though_it_draws_the_others_random_numbers(against, project):
    project.replace("test_demo.py", "def test_first", ADDED)
    project.replace("test_demo.py", "[64]", "[128, 64]")
    assert against("--strict") == (0, "same"), against.said
    assert "HEAD has no results or times for 2 new tests: test_demo.py::test_another, …" in against.said


def test_a_new_test_hides_nothing_in_the_others(against, project):
    project.replace("test_demo.py", "def test_first", ADDED)
    project.replace("kernels.py", "0, 20_000, 1", "0.01, 21_000, 1")
    assert against() == (1, "changed")
    assert "first wrong: scale, launch 1, argument 2, in test_demo.py::test_first" in against.said
    [slower] = [line for line in against.said.splitlines() if line.startswith("slower")]
    assert "1.050×" in slower and slower.endswith("in test_demo.py::test_first")


@pytest.mark.full
@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("def test_first", "def test_renamed", id="renamed"),
        pytest.param("def test_first", "def test_fir():\n    scale(1)\n\ndef test_first", id="a prefix of another"),
    ],
)
def test_a_test_of_the_base_is_never_left_out(against, project, old, new):
    project.replace("test_demo.py", old, new)
    project.replace("kernels.py", "0, 20_000, 1", "0, 21_000, 1")
    assert against() == (1, "changed")
    assert "slower: scale" in against.said and "new test" not in against.said


def test_a_library_that_launches_twice_as_often_is_slower(against, project):
    project.replace("kernels.py", "20_000, 1", "20_000, 2")
    assert against() == (1, "changed")
    assert "number of launches changed: 40" in against.said
    assert "scale: launches 2 → 4, in test_demo.py::test_first" in against.said


@pytest.mark.full
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        pytest.param("def test_first", ADDED, "changed", id="a test is added"),
        pytest.param("random.seed(1)", "random.seed(0 + 1)", "drift", id="the tests' file is edited"),
    ],
)
def test_more_launches_are_excused_only_by_an_edit_of_the_old_tests(against, project, old, new, verdict):
    project.replace("kernels.py", "20_000, 1", "20_000, 2")
    project.replace("test_demo.py", old, new)
    assert against()[1] == verdict


SHAPES = """
import pytest
from kernels import scale

@pytest.mark.parametrize("shape", [(1,), (64,), (4096,)])
def test_shapes(shape):
    scale(1.5, size=shape[0], reduced=True)
"""
WRONG_IF_LARGE = ("value + OFFSET", "value + 0.01 * (size > 1000)")


@pytest.mark.full
@pytest.mark.parametrize(
    ("of_suite", "of_library", "said"),
    [
        pytest.param(("(64,)", "(512,), (64,)"), None, "", id="a parameter renumbers the others"),
        pytest.param(("(64,)", "(32,), (64,)"), WRONG_IF_LARGE, "first wrong: scale", id="and the last is wrong"),
        pytest.param(("test_shapes", "test_all"), WRONG_IF_LARGE, "first wrong: scale", id="a renamed test is wrong"),
        pytest.param(None, WRONG_IF_LARGE, "first wrong: scale", id="the library is not in data"),
        pytest.param(None, ("20_000, 1, 2", "20_000, 1, 0"), "no longer line up", id="an old test starts to launch"),
    ],
)
def test_every_old_test_is_compared_whatever_it_is_now_called(against, project, of_suite, of_library, said):
    project.write("test_demo.py", SHAPES)
    commit(project.root)
    for name, edit in (("test_demo.py", of_suite), ("kernels.py", of_library)):
        if edit:
            project.replace(name, *edit)
    assert against() == ((1, "changed") if said else (0, "same"))
    assert said in against.said


GOOGLETEST = """
#include <gtest/gtest.h>
struct Sizes : testing::TestWithParam<int> {};
TEST_P(Sizes, Add) { launch(GetParam() == 1 ? "one" : "more"); }
INSTANTIATE_TEST_SUITE_P(All, Sizes, testing::Range(1, atoi(getenv("END"))));
int main(int count, char **words) { return testing::InitGoogleTest(&count, words), RUN_ALL_TESTS(); }
"""


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["", "*-Other.*"])
def test_a_new_googletest_is_no_alarm(check, project, doubles, tmp_path, pattern):  # noqa: F811
    gtest = install_build_tool("gtest", Progress())
    (tmp_path / "suite.cpp").write_text(
        LAUNCHING.replace("started = ", 'started = getenv("CUDA_EVIDENCE_TRACE") && ') + GOOGLETEST
    )
    linked = [f"-L{gtest}/lib", "-lgtest", f"{doubles.folder}/libcuda.so.1", f"-Wl,-rpath,{doubles.folder}:{gtest}/lib"]
    done = compiler("13.0").run(["g++", f"-I{gtest}/include", "suite.cpp", *linked, "-ldl", "-o", "suite"], tmp_path)
    assert done.exit == 0, done.stderr.decode()
    env = f"env = {{ GTEST_FILTER = {pattern!r} }}" * bool(pattern)
    project.write(
        "harness.toml", f'targets = ["h100"]\n[case.demo]\ncommand = ["sh", "run.sh"]\nbuffers = false\n{env}'
    )
    project.write("run.sh", f"END=2 {tmp_path}/suite")
    commit(project.root)
    project.replace("run.sh", "END=2", "END=4")
    assert check("verify", "--against", "HEAD") == (0, "same"), check.said
    assert "2 new tests: All/Sizes.Add/1" in check.said
