"""The whole pipeline with the real compilers and a real engine."""

import shutil
import subprocess
import sys

import pytest

from tests.projects import Project, cuda_evidence, environment

SOURCE = """
#include <cassert>
#include <cstdio>
#include "factor.h"
namespace {
__global__ void scale(float* x, int n) { assert(n > 0); x[threadIdx.x] *= FACTOR; }
}
int main(int argc, char** argv) {
    if (argc > 5) scale<<<1, 32>>>(nullptr, argc);
    std::printf("%s: answer %d\\n", argv[0], 42);
}
"""
PROJECT = """
toolkits = ["12.6", "13.0"]
targets = ["t4"]
[case.host]
sources = ["main.cu"]
gpu = false
[case.device]
sources = ["main.cu"]
"""
HOST = ("--runner", "host")
ONE = ("host", "--toolkit", "12.6", *HOST)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.write("main.cu", SOURCE)
    project.write("factor.h", "#define FACTOR 3.0f\n")
    project.write("harness.toml", PROJECT)
    project.write("noxfile.py", "import harness\n\nharness.register_sessions()\n")
    assert (outcome := project.run("record", *HOST, env={"CUDA_VISIBLE_DEVICES": ""})).status == 0, outcome
    return project


@pytest.fixture
def recorded(original, project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    shutil.copytree(original.root, project.root, dirs_exist_ok=True)
    return project


def built_evidence(project):
    return {name: data for name, data in project.evidence().items() if name.endswith(("build.json", "inspect.json"))}


def test_a_machine_with_no_gpu_says_what_it_could_not_check(recorded):
    outcome = recorded.run("verify", "--json", "-", *HOST)
    assert outcome.status == 3, outcome
    runs = {(cell["case"], cell["toolkit"]): cell["stages"]["run"]["verdict"] for cell in outcome.json["cells"]}
    assert runs == {
        ("host", "12.6"): "same",
        ("host", "13.0"): "same",
        ("device", "12.6"): "incomplete",
        ("device", "13.0"): "incomplete",
    }
    assert "pass --build-only" in outcome.stderr
    assert recorded.evidence()["host/t4/cuda-12.6/transcript.txt"] == b"./host: answer 42\n"


def test_nox_verify_t4_fails_with_no_t4_unless_only_builds_are_asked_for(recorded):
    def nox(*args):
        argv = [sys.executable, "-m", "nox", "-s", "verify-t4", "--", *HOST, *args]
        return subprocess.run(argv, cwd=recorded.root, env=environment(), capture_output=True, text=True)

    whole = nox()
    assert whole.returncode == 1
    assert "the GPU stages were not checked" in whole.stdout
    assert nox("--build-only").returncode == 0


def test_build_evidence_is_the_same_from_docker_and_another_path(original, recorded, docker_engine):
    shutil.rmtree(recorded.root / "evidence")
    outcome = recorded.run("record", "--runner", "docker", "--no-cache", "--json", "-", env=docker_engine)
    assert outcome.status == 0, outcome
    assert {cell["runner"] for cell in outcome.json["cells"]} == {"docker"}

    def undated(project):
        return {
            name: [line for line in data.splitlines() if b'"date"' not in line]
            for name, data in built_evidence(project).items()
        }

    assert len(built_evidence(recorded)) == 8
    assert undated(recorded) == undated(original)
    assert not any(str(recorded.root.parent).encode() in data for data in recorded.evidence().values())


def test_a_changed_header_names_the_kernel_and_the_file(recorded):
    recorded.write("factor.h", "#define FACTOR 5.0f\n")
    outcome = recorded.run("verify", *ONE)
    assert outcome.status == 1
    assert "CHANGED" in outcome.stdout
    assert "inspect: scale" in outcome.stdout
    assert "factor.h changed" in outcome.stdout
    assert "FMUL" in recorded.run("diff").stdout


def test_comments_and_moved_lines_change_nothing(recorded):
    before = recorded.evidence()
    recorded.replace("main.cu", "namespace {", "// A note.\n\n\nnamespace {")
    assert recorded.run("verify", "--strict", *ONE).status == 0
    assert (recorded.run("record", *ONE).status, recorded.evidence()) == (0, before)


def test_a_broken_source_fails_with_its_line(recorded):
    before = recorded.evidence()
    recorded.replace("main.cu", "42", "unheard_of")
    outcome = recorded.run("record", *ONE)
    assert (outcome.status, recorded.evidence()) == (1, before)
    assert "main.cu:9" in outcome.stdout


def test_a_missing_engine_is_incomplete(recorded, tmp_path):
    before = recorded.evidence()
    outcome = recorded.run("record", "--runner", "docker", env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert (outcome.status, recorded.evidence()) == (3, before)
    assert "no Docker engine answers" in outcome.stdout


def test_a_build_failure_expected_on_one_toolkit(project):
    project.write("old.cu", "int main() { return cudaThreadSynchronize() == 12345; }\n")
    project.write(
        "harness.toml",
        'toolkits = ["12.6", "13.0"]\n[case.old]\nsources = ["old.cu"]\ngpu = false\n'
        'expect = [{ stage = "build", toolkits = ">=13", error = "cudaThreadSynchronize" }]\n',
    )
    assert project.run("record", *HOST).status == 0
    outcome = project.run("verify", "--json", "-", *HOST)
    assert outcome.status == 0, outcome
    assert [cell["stages"]["run"]["verdict"] for cell in outcome.json["cells"]] == ["same", "skipped"]
    project.replace("harness.toml", ">=13", ">=12")
    assert "but instead: it succeeded" in project.run("verify", *HOST).stdout


def test_an_expected_build_failure_that_names_no_error_covers_only_those_recorded(project):
    project.write("a.cu", "int i = ;\nint j = 0;\n")
    project.write("harness.toml", '[case.a]\nsources = ["a.cu"]\ngpu = false\nexpect = { stage = "build" }\n')
    assert [project.run(command, *HOST).status for command in ("record", "verify")] == [0, 0]
    project.replace("a.cu", "0", "typo")
    outcome = project.run("verify", *HOST)
    assert (outcome.status, "new error: a.cu:2" in outcome.stdout) == (1, True), outcome


def test_undeclared_managed_memory_is_built_but_denied(project):
    project.write("m.cu", "int main(int n, char**) { void* p; if (n > 5) cudaMallocManaged(&p, 4); return 1; }\n")
    project.write("harness.toml", '[case.m]\nsources = ["m.cu"]\ngpu = false\n')
    outcome = project.run("record", "--json", "-", *HOST, env={"CUDA_EVIDENCE_DENY": "managed-memory"})
    assert (outcome.status, outcome.cell["stored"]) == (0, ["build", "inspect"])
    assert "managed-memory" in outcome.cell["stages"]["run"]["reason"]


def test_diff_between_toolkits_and_against_a_revision(recorded):
    assert "nvcc V12.6.85 → nvcc V13.0" in recorded.run("diff", "host", "--between", "12.6", "13.0").stdout
    git = ["git", "-C", recorded.root, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    assert recorded.run("diff", "--rev", "HEAD").stdout == "no differences\n"
    recorded.replace("main.cu", "42", "43")
    assert recorded.run("record", *ONE).status == 0
    assert "+./host: answer 43" in recorded.run("diff", "--rev", "HEAD").stdout
    assert recorded.run("diff", "--rev", "no-such-revision").status == 2


def test_a_bundle_records_with_no_project_or_toolkit(recorded, tmp_path):
    shutil.rmtree(recorded.root / "evidence")
    bundle, results, far = tmp_path / "all.bundle", tmp_path / "results.json", {"CUDA_EVIDENCE_CACHE": f"{tmp_path}/c"}
    assert recorded.run("pack", "-o", bundle, *HOST).status == 0
    outcome = cuda_evidence("record", "--bundle", bundle, "--results", results, *HOST, cwd=tmp_path, env=far)
    assert (outcome.status, recorded.evidence()) == (0, {})
    assert recorded.run("accept", "--results", results).status == 0
    assert recorded.run("verify", "host", "--strict", *HOST).status == 0
    assert recorded.run("verify", "--build-only", "--strict", *HOST).status == 0
    assert cuda_evidence("verify", "--bundle", bundle, *HOST, cwd=tmp_path, env=far).status == 3
    assert cuda_evidence("verify", "--bundle", bundle, "--target", "t4", *HOST, cwd=tmp_path, env=far).status == 3


def test_a_bundle_names_the_libraries_that_it_does_not_carry(project, tmp_path):
    project.write("a.cu", "int main() { int v; return cudaRuntimeGetVersion(&v); }\n")
    project.write("harness.toml", '[case.a]\nsources = ["a.cu"]\nflags = ["-cudart=shared"]\ngpu = false\n')
    outcome = project.run("pack", "-o", tmp_path / "a.bundle", "--json", "-", *HOST)
    assert "libcudart.so.13" in outcome.json["libraries"]


def test_a_library_that_the_loader_cannot_find_is_incomplete(project, docker_engine):
    project.write("a.cu", "#include <cuda.h>\nint main() { return cuInit(0); }\n")
    project.write("harness.toml", '[case.a]\nsources = ["a.cu"]\nlibraries = ["driver"]\ngpu = false\n')
    outcome = project.run("verify", "--runner", "docker", env=docker_engine)
    assert outcome.status == 3
    assert "needs the shared library libcuda.so.1" in outcome.stdout
