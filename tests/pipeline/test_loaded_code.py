"""Kernels that a Python program loads. The driver and the frameworks are doubles; the tracer and cubins are real."""

import json
import shutil
import sys

import pytest

from harness.cli.main import run_command
from tests.buffers import PRELUDE
from tests.machine.toolkits.compilers import compiler
from tests.pipeline.test_gpus import H100
from tests.repositories import commit

KERNEL = """extern "C" __global__ void scale(const float *in, float *out) {
    float x = in[threadIdx.x];
    out[threadIdx.x] = x * FACTOR;
}
extern "C" __global__ void idle(float *out) { *out = 1; }
"""
FACTORS = {"twice": "2.0f", "thrice": "3.0f", "half": "0.5f", "double": "0.1"}
PROJECT = f"""
targets = ["h100"]
exclude = ["scale.cu"]
[case.demo]
command = [{sys.executable!r}, "-S", "demo.py"]
pass_env = ["DOUBLES", "CUBINS", "VERSION", "LUCK"]
samples = 1
"""
START = """
import types
for name in ("torch", "triton.runtime.autotuner"):
    sys.modules[name] = types.ModuleType(name)
sys.modules["torch"].__version__ = os.environ["VERSION"]
source, result = Buffer("f", 64), Buffer("f", 64)
modules = {name: load(f"{os.environ['CUBINS']}/{name}.cubin") for name in ("twice", "thrice", "half", "double")}

def test(name, variant, value=1, **how):
    os.environ["PYTEST_CURRENT_TEST"] = f"test_demo.py::{name} (call)"
    launch("scale", source, result, output=[value] * 64, module=modules[variant], **how)
    result.to_host()
"""
SUITE = """
test("test_b", "twice", nanoseconds=20_000)
test("test_c[a b]", "thrice", value=3, nanoseconds=80_000)
launch("cupy_fill", source, module=modules["half"])
"""
# As triton.runtime.autotuner has it. Its search takes as many launches as there is time for.
TUNED = """
class Autotuner:
    def _bench(self, config):
        for _ in range(random.randrange(2, 30)):
            launch("cupy_fill", source)
            test("test_tuned", config, VALUE, threads=len(config), nanoseconds=TIMES[config])
sys.modules["triton.runtime.autotuner"].Autotuner = Autotuner
import colorsys
TIMES = {"twice": 50_000, "thrice": 51_000}
tuner, VALUE = Autotuner(), 1
tuner.nargs = {}
for config in TIMES:
    tuner._bench(config)
chosen = os.environ["LUCK"]
test("test_tuned", chosen, VALUE, threads=len(chosen), nanoseconds=len(chosen) ** 2 * 1500)
"""


@pytest.fixture(scope="module")
def cubins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubins")
    (folder / "scale.cu").write_text(KERNEL)
    for name, factor in FACTORS.items():
        argv = ["nvcc", "-cubin", "-arch=sm_90", "-lineinfo", f"-DFACTOR={factor}", "scale.cu", "-o", f"{name}.cubin"]
        assert compiler("13.0").run(argv, folder).exit == 0
    return folder


@pytest.fixture
def check(project, doubles, cubins, monkeypatch, capsys):
    project.write("harness.toml", PROJECT)
    project.write("demo.py", PRELUDE + START + SUITE)
    shutil.copy(cubins / "scale.cu", project.root)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("DOUBLES", str(doubles.folder))
    monkeypatch.setenv("CUBINS", str(cubins))
    monkeypatch.setattr("harness.machine.gpu.probe.find_gpus", lambda: [H100])
    monkeypatch.setattr("harness.pipeline.slowdown._MOST_KERNELS", 0)

    def run(*args, version="2.10.0", luck="twice"):
        monkeypatch.setenv("VERSION", version)
        monkeypatch.setenv("LUCK", luck)
        status = run_command([*args, "--json", "-"])
        [run.cell] = json.loads(capsys.readouterr().out)["cells"]
        run.said = "\n".join(each["message"] for each in run.cell.get("findings", ()))
        return status, run.cell["verdict"]

    return run


def stored(project, stage):
    return json.loads((project.root / f"evidence/demo/h100/none/{stage}.json").read_text())


def test_the_code_that_was_launched_is_stored_by_variant_and_a_framework_s_is_only_traced(check, project):
    assert check("record") == (0, "new")
    kernels = stored(project, "inspect")["kernels"]
    tests = {"scale": "test_demo.py::test_b", "scale#2": "test_demo.py::test_c[a b]"}
    assert {each["name"]: each["launched_by"] for each in kernels} == tests
    assert all(each["resources"]["registers"] and each["listing"] for each in kernels)
    times = {each["name"]: each["numbers"]["duration"] for each in stored(project, "trace")["activities"]}
    assert times == {"cupy_fill": [50_000], "scale": [20_000], "scale#2": [80_000]}
    assert stored(project, "buffers")["unpooled"]
    assert check("verify", "--strict") == (0, "same")

    project.replace("demo.py", '"thrice", value=3', '"double", value=3')
    assert check("verify", version="2.11.0") == (1, "changed")
    assert "scale.cu:3: " in check.said and "scale#2 now computes in double precision" in check.said
    assert ", in test_demo.py::test_c[a b]" in check.said
    assert "torch 2.10.0 → 2.11.0" in check.cell["cause"]


def test_against_names_the_variant_and_the_test_though_a_new_variant_renumbers_them(check, project):
    commit(project.root)
    project.replace("demo.py", "value=3, nanoseconds=80_000", "value=4, nanoseconds=99_000")
    project.replace("demo.py", 'test("test_b"', 'test("test_a", "half", nanoseconds=90)\ntest("test_b"')
    assert check("verify", "--against", "HEAD") == (1, "changed")
    slower = [line for line in check.said.splitlines() if line.startswith("slower: scale")]
    assert [(line.split(": ")[1], line.rpartition("::")[2]) for line in slower] == [("scale#3", "test_c[a b]")]
    assert "first wrong: scale, launch 1, argument 2, in test_demo.py::test_c[a b]" in check.said


def test_an_autotuner_s_choice_is_no_alarm_but_a_slower_best_variant_is(check, project):
    project.write("demo.py", PRELUDE + START + TUNED)
    assert check("record") == (0, "new")
    assert [each["name"] for each in stored(project, "inspect")["kernels"]] == ["scale", "scale#2"]
    assert [each.get("parts", 1) for each in stored(project, "buffers")["results"]] == [1]
    assert check("verify", "--strict", luck="thrice") == (0, "same")
    project.replace("demo.py", '"twice": 50_000, "thrice": 51_000', '"twice": 90_000, "thrice": 70_000')
    assert check("verify") == (1, "changed")
    assert "scale: GPU time" in check.said
    project.replace("demo.py", "Autotuner(), 1", "Autotuner(), 2")
    assert check("verify") == (1, "changed")
    assert "first wrong: scale, launch 1, argument 2, in test_demo.py::test_tuned" in check.said


def test_evidence_from_before_code_was_told_apart_is_checked_as_it_was_recorded(check, project):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.pipeline.cell_check.CellCheck._why_not_by_code", lambda self: "an earlier version")
        assert check("record") == (0, "new")
    assert "scale#2" not in json.dumps(stored(project, "trace"))
    assert check("verify", "--strict") == (0, "same")
    assert "has no inspect stage" in json.dumps(check.cell)
    assert check("record")[0] == 0 and len(stored(project, "inspect")["kernels"]) == 2


def test_each_side_has_a_cache_of_its_own_and_a_program_that_needs_its_pool_keeps_it(check, project):
    ending = """
os.makedirs(cache := os.environ["CUPY_CACHE_DIR"], exist_ok=True)
assert os.path.dirname(os.environ["TORCHINDUCTOR_CACHE_DIR"]) == os.path.dirname(cache)
if not os.listdir(cache):
    open(f"{cache}/1", "w")
print("compiled from", *os.listdir(cache))
sys.exit("PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ)
"""
    project.write("demo.py", PRELUDE + START + 'launch("cupy_fill", result)' + ending)
    commit(project.root)
    project.replace("demo.py", "{cache}/1", "{cache}/2")
    assert check("verify", "--against", "HEAD") == (1, "changed")
    assert "compiled from" in check.said and check.cell["stages"]["buffers"]["verdict"] == "same"


# As `assert torch.allclose(...)` does it, with a tolerance that lets the error through.
REDUCED = """
scratch, truth = Buffer("f", 64), Buffer("b", 1)
for name, partial, value in (("test_a", 6.5, 1.5), ("test_b", 7.5, 2.5)):
    os.environ["PYTEST_CURRENT_TEST"] = f"test_demo.py::{name} (call)"
    launch("idle", source, scratch, output=[partial] * 64, module=modules["twice"])
    launch("scale", scratch, result, output=[value] * 64, module=modules["twice"])
    launch("cupy_all", result, truth, output=[1])
    truth.to_host()
"""


@pytest.mark.parametrize(("old", "new", "status"), [("2.5", "2.51", 1), ("2.5", "2.500001", 0), ("7.5", "8.5", 0)])
def test_an_output_that_only_a_framework_s_reduction_reads_is_a_result(check, project, old, new, status):
    project.write("demo.py", PRELUDE + START + REDUCED)
    assert check("record") == (0, "new")
    project.replace("demo.py", old, new)
    assert check("verify")[0] == status
    assert ("first wrong: scale, launch 1, argument 2, in test_demo.py::test_b" in check.said) == bool(status)


@pytest.mark.parametrize(
    "suite",
    [REDUCED, REDUCED.replace("test_b", "test_a").replace('launch("scale"', 'launch("scale" if value < 2 else "idle"')],
    ids=["by another test", "by another kernel"],
)
def test_an_output_is_a_result_though_its_buffer_is_used_again(check, project, suite):
    project.write("demo.py", PRELUDE + START + suite)
    assert check("record") == (0, "new")
    project.replace("demo.py", "6.5, 1.5", "6.5, 1.51")
    assert check("verify") == (1, "changed")
    assert "first wrong: scale, launch 1, argument 2, in test_demo.py::test_a" in check.said


@pytest.mark.full
def test_a_large_suite_is_compared_test_by_test_and_the_rest_is_said_to_be_unchecked(check, project):
    tests = '[(f"test_{n}", n + 0.5, n + 1.5 + (n == 1800) * 0) for n in range(2000)]'
    suite = REDUCED.replace('(("test_a", 6.5, 1.5), ("test_b", 7.5, 2.5))', tests)
    project.write("demo.py", PRELUDE + START + suite)
    commit(project.root)
    project.replace("demo.py", "1800) * 0", "1800) * 1")
    assert check("verify", "--against", "HEAD") == (1, "changed")
    assert "first wrong: scale, launch 1, argument 2, in test_demo.py::test_1800" in check.said
    assert "later launches" in "".join(check.cell["unchecked"])


def test_a_worker_that_multiprocessing_forked_is_followed_to_its_end(check, project):
    project.write("worker.py", PRELUDE + START + 'test("test_b", "twice", VALUE := 1)')
    start = 'multiprocessing.get_context("fork").Process(target=__import__, args=["worker"]).start()'
    project.write("demo.py", f"import multiprocessing\n{start}")
    commit(project.root)
    project.replace("worker.py", "VALUE := 1", "VALUE := 22")
    assert check("verify", "--against", "HEAD") == (1, "changed")
    assert "first wrong: scale" in check.said


def test_an_autotuner_is_followed_while_the_main_thread_only_waits(check, project):
    # Triton compiles before it searches, which gives the hook time to load.
    compiles = 'import time\nfor _ in range(999): time.sleep(0 if hasattr(os._exit, "__func__") else 0.01)'
    project.write("worker.py", PRELUDE + START + compiles + TUNED)
    project.write("demo.py", 'import threading\nthreading.Thread(target=__import__, args=["worker"]).start()')
    assert check("record") == (0, "new")
    assert check("verify", "--strict", luck="thrice") == (0, "same")
