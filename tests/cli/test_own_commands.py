"""`release` tries what the repository ships. The programs are host code, which compiles quickly."""

import pytest

from tests.adopt.test_own_builds import CMAKE
from tests.adopt.test_proposal import MAIN
from tests.readers.test_notebook import notebook

HOST = "int main() { return 0; }\n"
CASE = 'toolkits = ["12.6", "13.0"]\n[case.a]\nsources = ["a.cpp"]\ngpu = false\n'
LOOP = "SMS ?= 70 80\n$(foreach sm,$(SMS),$(eval GEN += -gencode arch=compute_$(sm),code=sm_$(sm)))\n"


def release(project, *options):
    return project.run("release", "--build-only", "--runner", "host", "--json", "-", *options)


def places(outcome):
    return [(place["file"], place["line"]) for cause in outcome.json["causes"] for place in cause["places"]]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("README.md", "# A\r\n\r\nnvcc -arch=sm_70 b.cpp\r\nnvcc -O2 \\\r\n  -arch sm_70 a.cpp\r\n", 5),
        ("README.md", "# A\n\n    cmake -B build -DCMAKE_CUDA_ARCHITECTURES='61;75'\n", 3),
        ("Makefile", "# sm_70 is Volta\nCC = 7.0\na: a.cpp\n\tnvcc -arch=sm_$(subst .,,$(CC)) $<\n", 2),
        ("Makefile", f"\n{LOOP}a: a.cpp\n\tnvcc $(GEN) $<\n", 2),
        ("a.cpp", f"/*\n * Build:\n *   nvcc -gencode arch=compute_52,code=sm_52 a.cpp\n */\n{HOST}", 3),
    ],
)
def test_a_dropped_architecture_is_a_break_at_its_own_line(project, name, text, line):
    project.write("a.cpp", HOST)
    project.write("harness.toml", CASE)
    (project.root / name).write_bytes(text.encode())
    outcome = release(project)
    assert (outcome.status, outcome.json["grid"]) == (1, {"a": {"12.6": "built", "13.0": "build failed"}})
    assert places(outcome) == [(name, line)]
    assert "sm_75 or newer" in outcome.json["causes"][0]["places"][0]["replacement"]


def test_what_a_toolkit_takes_or_is_never_asked_for_is_no_break(project):
    project.write("a.cpp", f"// nvcc --forward-unknown-to-host-compiler -Wall a.cpp\n{HOST}")
    project.write("harness.toml", f'exclude = ["README.old"]\n{CASE}')
    project.write("README.old", "nvcc -arch=sm_35 a.cpp\n")
    gencodes = " ".join(f"-gencode arch=compute_{number},code=sm_{number}" for number in (80, 120))
    prose = "nvcc -arch=sm_XX --threads 4 -m64 a.cpp -o a - that is all; we make sm_70 fast\n"
    prose += "nvcc -Xfatbin -compress-all a.cpp and then pass it --size\n"
    project.write("README.md", f"{prose}nvcc -arch=sm_60 other.cpp\nnvcc {gencodes} a.cpp\n")
    guarded = "ifeq ($(shell nvcc --version | grep -c 12),1)\nSM = 70\nelse\nSM = 75\nendif\n"
    project.write("Makefile", f"{guarded}a: a.cpp\n\tnvcc -arch=sm_$(SM) $<\n")
    outcome = release(project)
    assert outcome.status == 0, outcome
    assert "README.md:4 also asks for sm_120, which is newer than the toolkit" in outcome.stderr


def test_an_option_that_nvcc_does_not_know_is_a_break(project):
    project.write("a.cpp", f"// nvcc --no-such-option -O2 a.cpp\n{HOST}")
    project.write("harness.toml", CASE)
    outcome = release(project)
    assert (places(outcome), outcome.json["causes"][0]["pattern"]) == ([("a.cpp", 1)], "everywhere")


def test_a_list_that_kept_a_toolkit_from_building_is_no_skip(project):
    project.write(
        "a.cpp", f"// nvcc -gencode arch=compute_70,code=sm_70 -gencode arch=compute_80,code=sm_80 a.cpp\n{HOST}"
    )
    project.write("harness.toml", f'{CASE}code = ["sm_70", "sm_80"]\n')
    assert release(project, "--toolkit", "13.0").json["grid"] == {"a": {"13.0": "build failed"}}


def test_a_notebooks_architecture_is_tried(project):
    project.write("n.ipynb", notebook(f"%%writefile a.cpp\n{HOST}", "!ls\n!nvcc -arch=sm_60 a.cpp -o a"))
    project.write("harness.toml", '[case.a]\nnotebook = { file = "n.ipynb", program = "a" }\n')
    assert places(release(project)) == [("n.ipynb:cell 2", 2)]


def test_a_refusal_in_makes_own_build_gets_its_line(project):
    project.write("a.cu", MAIN)
    project.write("Makefile", "ARCH = sm_70\na: a.cu\n\tnvcc -arch=$(ARCH) $< -o $@\n")
    project.write("harness.toml", '[case.a]\nbuild = { system = "make", program = "a" }\n')
    assert places(release(project)) == [("Makefile", 1)]


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n  set(CMAKE_CUDA_ARCHITECTURES 61 75)\nendif()\n" + CMAKE, [2]),
        (CMAKE + "if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)\n  set(CMAKE_CUDA_ARCHITECTURES 61)\nendif()\n", []),
    ],
)
def test_cmake_is_asked_whether_it_uses_a_dropped_architecture(project, script, expected):
    project.write("a.cu", MAIN)
    project.write("CMakeLists.txt", f"{script}add_executable(a a.cu)\n")
    project.write("harness.toml", '[case.a]\nsources = ["a.cu"]\n')
    assert places(release(project)) == [("CMakeLists.txt", line) for line in expected]
