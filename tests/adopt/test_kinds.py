"""What `init` makes of libraries, tests, notebooks and builds that one command cannot stand for."""

import pytest

from tests.adopt.test_proposal import DEFAULT, MAIN, cases, left_out, only
from tests.readers.test_notebook import notebook

pytestmark = pytest.mark.compiler

KERNEL = "__global__ void k() {}\nvoid go() { k<<<1, 1>>>(); }\n"
CALLER = "void go();\nint main() { go(); }\n"
SUITE = "#include <gtest/gtest.h>\nvoid go();\nTEST(K, Goes) { go(); }\n"


def test_a_kernel_file_that_nothing_uses_is_built_with_its_own_flags(project):
    project.write("scan.cu", f'#include "part.cu"\n{KERNEL}')
    project.write("part.cu", "__device__ int part() { return threadIdx.x + cudaSuccess; }\n")
    project.write("README.md", "nvcc -ptx -DTILE=8 scan.cu\n")
    assert cases(project) == {"scan": {"sources": ["scan.cu"], "flags": ["-DTILE=8"], "run": False}}
    assert left_out(project) == {}


def test_a_kernel_for_nvrtc_gets_the_declarations_that_nvrtc_has(project):
    project.write("check.cu", "__global__ void k(int n) { assert(n); }\n")
    project.write("host.cpp", '#include <nvrtc.h>\nconst char *file = "check.cu";\nint main() {}\n')
    assert cases(project)["check"]["flags"] == [*DEFAULT, "--pre-include=assert.h,stdio.h"]


def test_a_program_that_another_includes_is_still_one(project):
    project.write("a.cu", '#define TESTING\n#include "b.cu"\nint main() {}\n')
    project.write("b.cu", f"#ifndef TESTING\n{MAIN}#endif\n")
    assert list(cases(project)) == ["a", "b"]


@pytest.mark.full
def test_a_suite_with_no_build_script_links_what_it_tests(project):
    project.write("day7/k.cu", KERNEL)
    project.write("day7/test.cpp", SUITE)
    assert cases(project) == {
        "day7": {"sources": ["day7/test.cpp", "day7/k.cu"], "flags": DEFAULT, "libraries": ["gtest"]}
    }


def test_a_readmes_variants_and_run_lines_are_cases(project):
    project.write("a.cu", MAIN)
    project.write("b.cu", MAIN)
    lines = ["nvcc -O3 -o a a.cu", "nvcc -DSTREAMS -o streams a.cu", "nvcc -DIDLE -o idle a.cu", "nvcc -G -o dbg a.cu"]
    project.write("README.md", "\n".join([*lines, "$ ./a 1", "./streams 2  # wide", "nvcc -O3 b.cu -o a", "./a 3"]))
    assert {name: (settings["flags"], settings.get("args")) for name, settings in cases(project).items()} == {
        "a": (["-O3"], ["1"]),
        "streams": (["-DSTREAMS"], ["2"]),
        "idle": (["-DIDLE"], None),
        "b": (["-O3"], ["3"]),
    }


@pytest.mark.parametrize(
    ("line", "args"),
    [
        ("./a uses the default size", None),
        ("./a --size 90 size forced to 90, same", ["--size", "90"]),
        ("./a --verbose prints every step", ["--verbose"]),
        ("./a fast skips the check, it's quicker", ["fast"]),
        ("./a 1024 - the large one", ["1024"]),
        ("./a --width 32 wider and fast to fill a warp", ["--width", "32"]),
        ("./a 32 wide fast tiles to fill a warp", ["32"]),
        ("./a add mul sub", ["add", "mul", "sub"]),
        ("./a --from a 4", ["--from", "a", "4"]),
        ("./a 'to be or not'", ["to be or not"]),
    ],
)
def test_prose_after_a_run_line_is_no_argument(project, line, args):
    project.write("a.cu", f'// Run: {line}\nconst char *mode = "fast";\n{MAIN}')
    assert only(project).get("args") == args


def test_a_readme_may_have_no_break_spaces_and_old_line_ends(project):
    project.write("a.cu", MAIN)
    (project.root / "README.md").write_bytes("nvcc\xa0-O1 a.cu -o a\r./a\xa08\r".encode())
    assert only(project) == {"sources": ["a.cu"], "flags": ["-O1"], "args": ["8"]}


def test_a_known_header_brings_its_package(project):
    project.write("a.cu", f"// nvcc a.cu -lboost_timer -lother\n#include <boost/timer/timer.hpp>\n{MAIN}")
    assert only(project) == {"sources": ["a.cu"], "flags": [*DEFAULT, "-lboost_timer"], "packages": ["libboost-devel"]}


def test_a_program_that_calls_only_cudnn_uses_the_gpu(project):
    project.write("a.cpp", "#include <cudnn.h>\nint main() { cudnnHandle_t handle; cudnnCreate(&handle); }\n")
    assert only(project) == {"sources": ["a.cpp"], "flags": DEFAULT, "packages": ["cudnn"]}


@pytest.mark.full
def test_a_choice_of_macros_is_made_as_the_build_scripts_offer(project):
    project.write("main.cpp", "#ifdef USE_CUDA\nvoid go();\nvoid start() { go(); }\n#endif\nint main() {}\n")
    project.write("k.cu", f"#if defined(WIDE)\n#elif defined(NARROW)\n#else\n#error pick one\n#endif\n{KERNEL}")
    project.write("options.cmake", "set(CHOICES USE_CUDA NARROW)\n")
    assert only(project) == {"sources": ["main.cpp", "k.cu"], "flags": [*DEFAULT, "-DUSE_CUDA", "-DNARROW"]}


def test_every_notebook_is_a_case_or_left_out(project):
    blas = f"%%writefile gemm.cu\n#include <cublas_v2.h>\n{MAIN}"
    cells = [
        blas,
        "!nvcc gemm.cu -o gemm\n!./gemm\n!./gemm 9",
        f"%%cuda\n{MAIN}",
        "%%cuda\n#error not yet\nint main() {}",
    ]
    project.write("week/intro.ipynb", notebook(*cells))
    project.write("week/gemm.cu", blas.partition("\n")[2])
    project.write("numba.ipynb", notebook("import numba"))
    project.write("torn.ipynb", "{")
    gemm = {"file": "week/intro.ipynb", "program": "gemm"}
    assert cases(project) == {
        "gemm": {"notebook": gemm, "libraries": ["cublas"]},
        "gemm-9": {"notebook": gemm | {"run_line": 2}, "libraries": ["cublas"]},
        "intro-cuda": {"notebook": gemm | {"program": "cuda"}},
    }
    assert list(left_out(project)) == ["numba.ipynb", "torn.ipynb", "week/intro.ipynb:cell 4"]
    project.write("week/gemm.cu", MAIN)
    assert ["week/gemm.cu"] in [settings.get("sources") for settings in cases(project).values()]
