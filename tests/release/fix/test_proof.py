"""What `fix` refuses to offer, and what it leaves alone."""

import json
import os

import pytest

from harness.cli.main import run_command
from harness.release.fix.checkout import Checkout

pytestmark = pytest.mark.compiler

SETTINGS = 'toolkits = ["12.6", "13.0"]\ntargets = ["t4"]\n'
# The host compiler alone builds these, in a fraction of nvcc's time.
SYNCHRONIZES = "#include <cuda_runtime.h>\nint main() {\n  cudaThreadSynchronize();\n}\n"


def write(project, source, more=""):
    project.write("a.cpp", source)
    project.write("harness.toml", f'{SETTINGS}[case.a]\nsources = ["a.cpp"]\n{more}')


def fix(project, *args):
    return project.run("fix", "--runner", "host", "--json", "-", *args)


def test_an_edit_that_changes_what_a_program_prints_is_left_out(project):
    source = "#include <cuda_runtime.h>\n#include <stdio.h>\n#define SHOW(call) (call, puts(#call))\n"
    write(project, source + "int main() { SHOW(cudaThreadSynchronize()); }\n", "gpu = false\nsamples = 2")
    outcome = fix(project, "--apply")
    assert (outcome.status, outcome.json["files"]) == (1, [])
    [left_out] = outcome.json["left_out"]
    assert "runs differently" in left_out["detail"] and "cudaDeviceSynchronize" in left_out["detail"]
    assert [each["rule"] for each in outcome.json["still_broken"]] == ["thread-functions"]


def test_an_expected_failure_stays_though_another_case_shares_its_file(project):
    lesson = '[case.lesson]\nsources = ["a.cpp"]\nexpect = [{ stage = "build", toolkits = ["13.0"] }]'
    write(project, SYNCHRONIZES, lesson)
    outcome = fix(project)
    assert (outcome.status, outcome.json["patch"]) == (1, "")
    assert "lesson" in outcome.json["left_out"][0]["detail"]
    assert fix(project, "lesson").status == 0


def test_a_decision_is_listed_with_an_example_beside_the_edits(project):
    write(project, SYNCHRONIZES.replace("}", "  cudaLaunchCooperativeKernelMultiDevice(0, 2);\n}"))
    outcome = fix(project)
    assert outcome.status == 1 and "+  cudaDeviceSynchronize();" in outcome.json["patch"]
    [decision] = outcome.json["still_broken"]
    assert (decision["file"], decision["lines"]) == ("a.cpp", [4])
    assert "cudaLaunchCooperativeKernel((void *)kernel" in decision["detail"]
    assert "that the edits build where other errors remain: a with 13.0" in outcome.json["not_proven"]
    assert "the patched tree builds: a with 12.6" in outcome.json["proven"]


def test_nothing_is_offered_for_a_program_that_builds_nowhere(project):
    write(project, SYNCHRONIZES.replace("}", "  return typo;\n}"))
    outcome = fix(project)
    assert (outcome.status, outcome.json["patch"]) == (1, "")
    assert "so it cannot be tested" in outcome.json["left_out"][0]["detail"]


def test_nothing_is_offered_where_a_declared_toolkit_cannot_be_had(project):
    write(project, SYNCHRONIZES, '[toolkit.absent]\ncompiler = "./no/nvcc"')
    outcome = fix(project, "--toolkit", "13.0")
    assert (outcome.status, outcome.json["patch"]) == (1, "")
    assert "absent could not be checked" in outcome.json["left_out"][0]["detail"]
    project.write("a.cpp", "int main() {}")
    assert fix(project).status == 3


def test_an_error_that_another_hides_is_fixed_too(project):
    write(project, "#include <memory>\nuint32_t n;\n#include <surface_functions.h>\n" + SYNCHRONIZES)
    assert fix(project, "--apply").status == 0
    assert (project.root / "a.cpp").read_text() == (
        "#include <memory>\n#include <cstdint>\nuint32_t n;\n#include <cuda_runtime.h>\n"
        + SYNCHRONIZES.replace("Thread", "Device")
    )


def test_a_command_that_release_refuses_is_edited_wherever_it_stands(project):
    write(project, "// Build: nvcc -arch=sm_60 a.cpp -o a\nint main() {}\n")
    project.write("README.md", "Build it:\n\n    nvcc -arch=sm_52 a.cpp -o a\n")
    assert project.run("release", "--build-only", "--runner", "host").status == 1
    assert fix(project, "--apply").status == 0
    assert project.run("release", "--build-only", "--runner", "host").status == 0
    assert "-arch=sm_75" in (project.root / "README.md").read_text()


def test_a_linked_file_is_edited_once_under_its_own_name(project):
    write(project, SYNCHRONIZES, '[case.b]\nsources = ["link.cpp"]')
    (project.root / "link.cpp").symlink_to("a.cpp")
    outcome = fix(project, "--apply")
    assert (outcome.status, outcome.json["files"]) == (0, ["a.cpp"])
    assert (project.root / "link.cpp").is_symlink()
    assert any(
        "no GPU is present" in line or "agrees" in line for line in outcome.json["not_proven"] + outcome.json["proven"]
    )


def test_apply_writes_nothing_if_a_file_changed_meanwhile(project, monkeypatch, capsys):
    write(project, SYNCHRONIZES)
    copy_with = Checkout.copy_with

    def save_in_the_editor(*args):
        project.write("a.cpp", SYNCHRONIZES + "// more\n")
        return copy_with(*args)

    monkeypatch.setattr(Checkout, "copy_with", save_in_the_editor)
    monkeypatch.chdir(project.root)
    assert run_command(["fix", "--apply", "--runner", "host", "--build-only"]) == 3
    assert "a.cpp changed while" in capsys.readouterr().err
    assert (project.root / "a.cpp").read_text() == SYNCHRONIZES + "// more\n"
    assert sorted(os.listdir(project.root)) == ["a.cpp", "harness.toml"]  # noqa: PTH208


def test_a_notebook_keeps_every_byte_but_those_of_the_edit(project):
    source = "%%writefile a.cpp\n#include <cuda_runtime.h>\n// é\nint main(int n, char **) {\n"
    cells = [
        {"cell_type": "markdown", "source": ["cudaMemPrefetchAsync(0, 4, n);"]},
        {
            "cell_type": "code",
            "outputs": [],
            "source": f"{source}  cudaMemPrefetchAsync(0, 4, n);\n}}".splitlines(True),
        },
        {"cell_type": "code", "source": "!nvcc -arch=sm_37 a.cpp -o a\n!./a"},
    ]
    before = json.dumps({"cells": cells, "nbformat": 4}, indent=1)
    path = project.write("lesson.ipynb", before)
    project.write("harness.toml", SETTINGS + '[case.a]\nnotebook = { file = "lesson.ipynb", program = "a" }')
    outcome = fix(project, "--apply")
    assert outcome.status == 0, outcome
    after = json.loads(path.read_text())
    assert path.read_text() == json.dumps(after, indent=1)
    markdown, code, command = after["cells"]
    assert markdown == cells[0] and command["source"] == "!nvcc -arch=sm_75 a.cpp -o a\n!./a"
    assert code["source"][:2] == cells[1]["source"][:2]
    assert "cudaMemPrefetchAsync(0, 4, " in code["source"][-2] and code["source"][-2] != cells[1]["source"][-2]


@pytest.mark.full
def test_cmake_gets_an_architecture_and_a_standard_that_both_toolkits_take(project):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(p CUDA)\nset(CMAKE_CUDA_STANDARD {})\n"
        "add_executable(a a.cu)\nset_target_properties(a PROPERTIES CUDA_ARCHITECTURES {})\n"
    )
    project.write("CMakeLists.txt", lists.format(14, '"70;75"'))
    project.write("a.cu", "#include <cub/warp/warp_reduce.cuh>\n__global__ void k(int* p) { *p = 1; }\nint main() {}\n")
    project.write("harness.toml", SETTINGS + '[case.a]\nbuild = { system = "cmake", program = "a" }\n')
    outcome = fix(project, "--apply")
    assert (outcome.status, outcome.json["files"]) == (0, ["CMakeLists.txt"]), outcome
    assert (project.root / "CMakeLists.txt").read_text() == lists.format(17, '"75"')
    assert project.run("release", "--build-only", "--runner", "host").status == 0


def test_cases_may_be_selected_by_path(project):
    write(project, SYNCHRONIZES, '[case.b]\nsources = ["other/b.cpp"]')
    project.write("other/b.cpp", "int main() {}\n")
    outcome = fix(project, "a.cpp", "--build-only", "--apply")
    assert (outcome.status, outcome.json["files"]) == (0, ["a.cpp"])
    assert any("the 1 case that you did not select" in line for line in outcome.json["not_proven"])
