import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from harness.cli.main import run_command
from harness.evidence.store import EvidenceStore
from harness.machine.gpu.amd import AmdGpu
from harness.machine.toolkits.hip.toolchain import Hip
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.settings import Case
from tests.projects import REPOSITORY, Project, cuda_evidence
from tests.stages.profile.replay import H100

PROJECT = """
    toolkits = ["hip-system"]
    targets = ["mi210"]

    [case.lesson]
    toolchain = "hip"
    sources = ["main.hip", "other.hip"]
    sanitize = ["memcheck"]
"""
MAIN = """
    #include "shared.h"
    __constant__ float weights[2] = {1, 2};
    static __global__ void fill(float* data) { data[threadIdx.x] = weights[threadIdx.x % 2]; }
    namespace {
    __global__ void checked(int* data) { assert(data[0] > 0); }
    }
    int main() {
        int* data;
        if (hipMallocManaged(&data, 4) != hipSuccess) return 1;
        fill<<<1, 1>>>(nullptr);
        checked<<<1, 1>>>(data);
        scale<3><<<1, 1>>>(data);
    }
"""
OTHER = """
    #include "shared.h"
    static __global__ void fill(float* data) { data[0] = 5; }
    void launch() { fill<<<1, 1>>>(nullptr); scale<3><<<1, 1>>>(nullptr); }
"""
SHARED = """
    #include <hip/hip_runtime.h>
    template <int Factor>
    __global__ void scale(int* data) { data[threadIdx.x] *= Factor; }
"""


def written(project):
    for name, text in {"harness.toml": PROJECT, "main.hip": MAIN, "other.hip": OTHER, "shared.h": SHARED}.items():
        project.write(name, text)
    return project


def command(*flags, code=()):
    case = Case(name="a", sources=("a.hip",), flags=flags, code=code, toolchain="hip")
    unused = dict.fromkeys(
        ("spec", "identity", "version", "compiler_version", "host_compiler_version", "architectures")
    )
    return " ".join(Hip().compile_command(case, code or ["gfx90a"], Toolkit(compiler="hipcc", **unused), Path("a")))


def test_the_target_is_embedded_unless_the_flags_choose():
    assert command("--offload-arch=native") == "hipcc --offload-arch=gfx90a a.hip -o a"
    assert command("--offload-arch=gfx90a:xnack+") == "hipcc --offload-arch=gfx90a:xnack+ a.hip -o a"


def test_libraries_follow_the_sources_and_nothing_is_left_among_them():
    assert command("-lm", "-save-temps") == "hipcc -save-temps=obj --offload-arch=gfx90a a.hip -lm -o a"


def test_a_warning_does_not_hold_a_temporary_name():
    log = "/usr/bin/ld: warning: /tmp/a-{}.o: missing .note.GNU-stack section implies executable stack\n"
    first, second = (Hip().diagnostics(log.format(name)) for name in ("40396c", "6f4545"))
    assert first == second
    assert [warning.tool for warning in first[1]] == ["linker"]


@pytest.mark.parametrize("selection", [[], ["--target", "mi210"]])
def test_without_hipcc_the_cells_are_skipped(project, selection):
    if Path(Hip.usual_home, "bin/hipcc").exists():
        pytest.skip("this machine's hipcc cannot be hidden")
    outcome = written(project).run(
        "verify", *selection, env={"PATH": str(project.root), "ROCM_PATH": "", "HIP_PATH": ""}
    )
    assert outcome.status == 0
    assert "hipcc is not installed" in outcome.text


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    if not shutil.which("hipcc"):
        pytest.skip("needs hipcc")
    project = written(Project(tmp_path_factory.mktemp("hip") / "first"))
    assert project.run("record", "--build-only").status == 0
    return project


@pytest.fixture
def moved(baseline, project):
    shutil.copytree(baseline.root, project.root, dirs_exist_ok=True)
    return project


def verified(project):
    outcome = project.run("verify", "--build-only", "--json", "-")
    messages = [finding["message"] for finding in outcome.cell["findings"]]
    return outcome.cell["verdict"], [message for message in messages if not message.startswith("since the baseline")]


@pytest.mark.full
def test_kernels_and_managed_memory_are_found(baseline):
    evidence = EvidenceStore(baseline.root).read("lesson/mi210/hip-system")
    assert evidence.build.features == ["managed-memory"]
    assert sorted(evidence.build.inputs.files) == ["main.hip", "other.hip", "shared.h"]
    assert evidence.inspect.embedded == ["gfx90a"]
    names = [kernel.name for kernel in evidence.inspect.kernels]
    assert names == ["checked(int *)", "fill#2(float *)", "fill(float *)", "scale<3>(int *)"]


@pytest.mark.full
def test_another_checkout_and_new_comments_change_nothing(moved):
    moved.replace("main.hip", "namespace {", "// a remark\n" * 100 + "namespace {")
    assert verified(moved) == ("same", [])


@pytest.mark.full
def test_only_the_changed_kernels_are_named(moved):
    moved.replace("shared.h", "*= Factor", "*= Factor + data[0]")
    moved.replace("main.hip", "{1, 2}", "{1, 3}")
    verdict, findings = verified(moved)
    assert verdict == "changed"
    assert [finding.partition(":")[0] for finding in findings] == ["fill", "scale<3>"]
    assert "data changed: weights" in findings[0]


@pytest.mark.full
def test_a_build_error_has_its_place(moved):
    moved.replace("other.hip", "data[0] = 5", "data[0] = absent")
    assert verified(moved) == ("failed", ["other.hip:2: use of undeclared identifier 'absent'"])


@pytest.mark.full
def test_relocatable_code_is_the_same_in_another_checkout(moved, tmp_path):
    moved.replace("harness.toml", "sanitize", 'flags = ["-O2", "-fgpu-rdc"]\nsanitize')
    assert moved.run("record", "--build-only").status == 0
    elsewhere = Project(shutil.copytree(moved.root, tmp_path / "élsewhere"))
    assert elsewhere.run("verify", "--build-only", "--no-cache", "--json", "-").cell["verdict"] == "same"


@pytest.mark.full
def test_an_architecture_that_hipcc_lacks_is_skipped(baseline):
    outcome = baseline.run("verify", "--target", "gfx99f")
    assert outcome.status == 0
    assert "cannot build for gfx99f" in outcome.text


@pytest.mark.full
def test_a_run_is_given_the_amd_gpu_and_is_not_sanitized(moved, monkeypatch, capsys):
    """The GPUs are doubles, so the program only says which one it was given."""
    moved.write("other.hip", "")
    moved.write(
        "main.hip", '#include <cstdio>\n#include <cstdlib>\nint main() { puts(getenv("ROCR_VISIBLE_DEVICES")); }'
    )
    described = {**asdict(H100), "uuid": "GPU-1", "product": "AMD Instinct MI210", "arch": "gfx90a", "driver_api": ""}
    monkeypatch.setattr(
        "harness.machine.gpu.probe.find_gpus", lambda: [H100, AmdGpu(**described, selector="3", nodes=())]
    )
    monkeypatch.chdir(moved.root)
    assert run_command(["record", "--json", "-"]) == 0
    [cell] = json.loads(capsys.readouterr().out)["cells"]
    sanitize = cell["stages"]["sanitize"]
    assert (sanitize["verdict"], sanitize["reason"]) == ("skipped", "there is no sanitizer for hip programs")
    run = EvidenceStore(moved.root).read("lesson/mi210/hip-system").run
    assert (run.provenance.gpu.arch, run.samples[0].stdout) == ("gfx90a", ["3"])


@pytest.mark.full
def test_the_claims_of_the_twins_hold_for_both_sizes_of_wavefront(baseline, tmp_path):
    shutil.copytree(REPOSITORY / "cuda", tmp_path / "cuda")
    shutil.copy(REPOSITORY / "harness.toml", tmp_path)
    options = ("--target", "mi210", "--target", "gfx1030", "--build-only", "--json", "-")
    cells = cuda_evidence("record", "*-hip", *options, cwd=tmp_path).json["cells"]
    assert [cell["verdict"] for cell in cells] == ["new"] * 4
