import os

import pytest

from harness.adopt.proposal import propose
from harness.pipeline.machine import Options, open_machine
from harness.progress import Progress

pytestmark = pytest.mark.compiler

MAIN = "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n"
DEFAULT = ["-std=c++17", "-O3"]


def proposed(project):
    with open_machine(Options(command="init", runner="host"), Progress()) as machine:
        return propose(project.root, machine)


def cases(project):
    return {case.name: case.settings for case in proposed(project).cases}


def only(project):
    [settings] = cases(project).values()
    return settings


def left_out(project):
    return proposed(project).left_out


def test_only_a_main_that_is_compiled_makes_a_program(project):
    project.write("real.cu", MAIN)
    project.write("commented.cu", "/* int main() { } */\n// int main() { }\n")
    project.write("dead.cu", f"#if 0\n{MAIN}#endif\n")
    project.write("quoted.cu", 'const char *text = "int main() { }";\n')
    project.write("host.cpp", '#include <cstdio>\nint main() { puts("cudaMalloc"); }\n')
    assert list(cases(project)) == ["real"]
    assert left_out(project) == {
        "commented.cu": "has no main, and no program uses it",
        "dead.cu": "has no main, and no program uses it",
        "host.cpp": "uses neither CUDA nor HIP",
        "quoted.cu": "has no main, and no program uses it",
    }


@pytest.mark.full
def test_companions_are_followed_by_what_they_define(project):
    project.write("app/main.cpp", "#include <solver/api.h>\nint main() { Grid grid; return solve(); }\n")
    project.write("include/solver/api.h", "struct Grid { Grid(); };\nint solve();\nint unused();\n")
    project.write("lib/solve.cu", "extern int steps;\nint solve() { cudaDeviceSynchronize(); return steps; }\n")
    project.write("lib/steps.cpp", "int steps = 3;\n")
    project.write("lib/grid.cpp", '#include "solver/api.h"\nGrid::Grid() {}\n')
    project.write("lib/unused.cu", "int unused() { return 0; }\nstatic int solve() { return 1; }\n")
    settings = cases(project)["app"]
    assert sorted(settings["sources"]) == ["app/main.cpp", "lib/grid.cpp", "lib/solve.cu", "lib/steps.cpp"]
    assert settings["include_dirs"] == ["include"]
    assert list(left_out(project)) == ["lib/unused.cu"]


@pytest.mark.full
def test_each_program_takes_the_nearest_of_several_namesakes(project):
    for lesson in ("one", "two"):
        project.write(f"{lesson}/main.cu", '#include "work.h"\nint main() { work(); }\n')
        project.write(f"{lesson}/inc/work.h", "void work();\n")
        project.write(f"{lesson}/work.cu", "void work() { cudaFree(0); }\n")
    found = cases(project)
    assert found["two"]["sources"] == ["two/main.cu", "two/work.cu"]
    assert found["two"]["include_dirs"] == ["two/inc"]
    assert found["one"]["sources"] == ["one/main.cu", "one/work.cu"]


@pytest.mark.full
def test_a_class_of_the_same_name_elsewhere_is_no_companion(project):
    project.write("a/a.cu", "struct Timer { void start() {} };\nint main() { Timer().start(); cudaFree(0); }\n")
    project.write("b/timer.cpp", "struct Timer { void start(); };\nvoid Timer::start() {}\n")
    assert only(project)["sources"] == ["a/a.cu"]


def test_an_included_source_is_not_linked_again(project):
    project.write("main.cu", 'void work();\n#include "work.cu"\nint main() { work(); }\n')
    project.write("work.cu", "void work() { cudaFree(0); }\n")
    assert only(project)["sources"] == ["main.cu"]
    assert left_out(project) == {}


def test_libraries_come_from_the_includes_that_are_compiled(project):
    project.write("common.h", "#pragma once\n#include <cufft.h>\n#define WITH_RAND 1\n")
    project.write(
        "a.cu",
        """
        #include "common.h"
        #include <cuda.h>
        // #include <cusparse.h>
        #ifdef USE_NVML
        #include <nvml.h>
        #elif WITH_RAND && !defined(_WIN32)
        #  include <curand.h>
        #else
        #include <absent.h>
        #endif
        #if CUDART_VERSION >= 12000
        #include <cublas_v2.h>
        #endif
        int main() { return cuCrealf(make_cuComplex(0, 0)); }
        """,
    )
    assert only(project)["libraries"] == ["cublas", "cufft", "curand"]


@pytest.mark.parametrize(
    ("code", "key", "value"),
    [
        ("void f() {\n#pragma omp parallel\n{} }", "libraries", ["openmp"]),
        ("#include <cuda.h>\nvoid f() { cuInit(0); }", "libraries", ["driver"]),
        pytest.param(
            "__global__ void c() {}\n__global__ void p() { c<<<1, 1>>>(); }",
            "flags",
            [*DEFAULT, "-rdc=true"],
            marks=pytest.mark.full,
        ),
        ("void f() { auto g = [=] __device__ (int) {}; }", "flags", [*DEFAULT, "--extended-lambda"]),
        ("#include <span>", "flags", ["-std=c++20", "-O3"]),
        ("__global__ void __cluster_dims__(2, 1, 1) c() {}", "needs", ["cc>=9.0"]),
        ("#if __CUDA_ARCH__ >= 800\nint i = __reduce_add_sync(1, 1);\n#endif", "needs", None),
        ("#define EXIT_WAIVED 2", "waived", 2),
        ("__global__ void __launch_bounds__(32) c() {}\nvoid f() { c<<<1, 1>>>(); }", "flags", DEFAULT),
    ],
)
def test_the_code_implies_settings(project, code, key, value):
    project.write("a.cu", f"{code}\n{MAIN}")
    assert only(project).get(key) == value


@pytest.mark.full
def test_device_code_in_another_file_needs_rdc(project):
    project.write("main.cu", "__device__ int twice(int);\n__global__ void k() { twice(1); }\nint main() {}\n")
    project.write("twice.cu", "__device__ int twice(int x) { return 2 * x; }\n")
    assert only(project) == {"sources": ["main.cu", "twice.cu"], "flags": [*DEFAULT, "-rdc=true"]}


def test_a_program_that_never_touches_the_gpu_runs_anywhere(project):
    project.write("plain.cu", "int main() { return 0; }\n")
    assert only(project)["gpu"] is False


@pytest.mark.parametrize(
    "gap",
    [
        "int i = FIXME;",
        "int i = /* your code */;",
        "k<<< /* TODO */ >>>();",
        "k<<<???, 1>>>();",
        "i = ...;",
        "i = 1 + /* here */;",
        "a[/* here */] = 1;",
        "cudaMalloc(/* here */, 4);",
        "...",
        "i = <your code>;",
    ],
)
def test_an_exercise_expects_its_gap(project, gap):
    project.write("task.cu", f"__global__ void k() {{}}\nint main() {{\n  {gap}\n}}\n")
    expected = only(project)["expect"]
    assert {(each["stage"], bool(each["error"])) for each in expected} == {("build", True)}


@pytest.mark.parametrize(
    "harmless",
    [
        "// FIXME: slow",
        "struct { int i; } list[] = {{1}};",
        "#if CUDART_VERSION < 2020\nint i = f(1, , 2);\n#endif",
        'const char *s = "TODO ???";',
        "#define TODO 0\nint i = TODO;",
        "enum { TODO, DONE };",
        "int a[] = {1};\nvoid f(int, ...);\nusing P = int *;\nvoid g() { a[0]++; }",
    ],
)
def test_a_remark_is_not_a_gap(project, harmless):
    project.write("task.cu", f"{harmless}\n{MAIN}")
    assert "expect" not in only(project)


def test_what_cannot_build_is_left_out_with_its_reason(project):
    project.write("mpi.cu", f"#include <mpi.h>\n{MAIN}")
    project.write("stop.cu", f'#ifndef N\n#error "define N"\n#endif\n{MAIN}')
    project.write("optional.cu", f"#if __has_include(<mpi.h>)\n#include <mpi.h>\n#endif\n{MAIN}")
    project.write("third_party/lib/demo.cu", MAIN)
    project.write("out/CMakeCache.txt", "")
    project.write("out/probe.cu", MAIN)
    reasons = left_out(project)
    assert list(cases(project)) == ["optional"]
    assert list(reasons) == ["mpi.cu", "stop.cu", "third_party"]
    assert "needs mpi.h" in reasons["mpi.cu"]
    assert reasons["stop.cu"] == 'stops at #error "define N"'


def test_links_neither_double_a_program_nor_lead_astray(project, tmp_path):
    project.write("real/a.cu", MAIN)
    (tmp_path / "elsewhere.cu").write_text(MAIN)
    for name, target in {
        "alias.cu": "real/a.cu",
        "broken.cu": "absent.cu",
        "knot.cu": "knot.cu",
        "outside.cu": tmp_path / "elsewhere.cu",
        "real/loop": "..",
    }.items():
        (project.root / name).symlink_to(target)
    os.mkfifo(project.root / "pipe.cu")
    assert list(cases(project)) == ["a"]
    assert left_out(project) == {
        "alias.cu": "a link to real/a.cu",
        "broken.cu": "a broken link",
        "knot.cu": "a broken link",
        "outside.cu": "a link to a file outside the repository",
        "pipe.cu": "not a plain file",
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_sources_may_have_any_encoding(project, encoding):
    (project.root / "a.cu").write_bytes(f"// é\n// nvcc -O1 a.cu\n{MAIN}".replace("\n", "\r\n").encode(encoding))
    assert only(project)["flags"] == ["-O1"]


def test_a_source_that_nvcc_cannot_decode_is_left_out(project):
    (project.root / "a.cu").write_bytes(MAIN.encode("utf-16"))
    assert "save it as UTF-8" in left_out(project)["a.cu"]


def test_hip_programs_get_their_toolchain(project):
    project.write("a.hip", MAIN)
    project.write("b.cpp", f"// hipcc -O2 --offload-arch=gfx90a b.cpp\n#include <hip/hip_runtime.h>\n{MAIN}")
    project.write("c.cu", f"#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#endif\n{MAIN}")
    found = cases(project)
    assert {name: settings.get("toolchain") for name, settings in found.items()} == {"a": "hip", "b": "hip", "c": None}
    assert found["b"]["flags"] == ["-O2"]


def test_run_lines_become_cases(project):
    project.write("lesson/input.txt", "1\n")
    project.write(
        "lesson/scan.cu",
        """
        /* Build: nvcc -O2 -arch=sm_75 \\
         *            -o scan scan.cu
         * Run:   ./scan
         *        ./scan --size 8192    (the large one)
         * Run:   CUDA_FORCE_PTX_JIT=1 ./scan
         * Run:   ./scan "a b" < input.txt > out.txt
         * Run:   ncu --set full ./scan --size 8192
         * Usage: ./scan <size>
         */
        """
        + MAIN,
    )
    built = {"sources": ["lesson/scan.cu"], "flags": ["-O2"]}
    assert cases(project) == {
        "scan": built,
        "scan-size-8192": built | {"args": ["--size", "8192"]},
        "scan-CUDA_FORCE_PTX_JIT-1": built | {"env": {"CUDA_FORCE_PTX_JIT": "1"}},
        "scan-a-b-input": built | {"args": ["a b"], "stdin": "lesson/input.txt"},
    }


def test_a_program_starts_where_the_files_that_it_names_are(project):
    project.write("blur/blur.cu", f'// Run: ./blur --mask=mask.txt\nconst char *image = "in.pgm";\n{MAIN}')
    project.write("sort/sort.cu", f'const char *keys = "shared/keys.txt", *out = "out.txt";\n{MAIN}')
    for name in ("blur/mask.txt", "blur/data/in.pgm", "shared/keys.txt"):
        project.write(name, "1")
    blur, sort = cases(project).values()
    assert (blur["workdir"], blur["data"]) == ("blur", ["blur/mask.txt", "blur/data/in.pgm"])
    assert (sort.get("workdir"), sort["data"]) == (None, ["shared/keys.txt"])


def test_a_header_of_the_repository_may_share_its_name_with_one_of_the_system(project):
    project.write("a.cu", f'#include "error.h"\n#include "math.h"\n{MAIN}')
    project.write("include/error.h", "")
    project.write("other/math.h", "")
    assert only(project)["include_dirs"] == ["include"]


def test_a_later_command_for_debugging_does_not_win(project):
    project.write("a.cu", f"// Build: nvcc a.cu\n// Debug: nvcc -G a.cu\n{MAIN}")
    assert only(project)["flags"] == DEFAULT


def test_each_executable_that_a_comment_builds_and_runs_is_a_case(project):
    comment = "// nvcc -DPAD=0 t.cu -o plain && ./plain\n// nvcc -DPAD=1 t.cu -o padded\n// Run: ./padded 4\n"
    project.write("t.cu", comment + MAIN)
    assert cases(project) == {
        "plain": {"sources": ["t.cu"], "flags": ["-DPAD=0"]},
        "padded": {"sources": ["t.cu"], "flags": ["-DPAD=1"], "args": ["4"]},
    }


def test_a_command_that_leads_to_a_missing_header_gives_way_to_the_next(project):
    comment = "// nvcc -DWITH_CUDNN a.cu\n// nvcc -O1 a.cu\n"
    project.write("a.cu", f"{comment}#ifdef WITH_CUDNN\n#include <cudnn.h>\n#endif\n{MAIN}")
    assert only(project)["flags"] == ["-O1"]


def test_a_readme_gives_flags_to_the_file_that_it_names(project):
    project.write("README.md", "Build with `nvcc -O1 -lineinfo a.cu -o a`; it's quick.\n\n    $ nvcc -ptx -G b.cu\n")
    project.write("src/a.cu", MAIN)
    project.write("src/b.cu", MAIN)
    assert [settings["flags"] for settings in cases(project).values()] == [["-O1", "-lineinfo"], DEFAULT]


@pytest.mark.parametrize(("exercise", "solution"), [("pipe.cu", "pipe_solution.cu"), ("pipe.cu", "solutions/pipe.cu")])
def test_a_solution_is_built_as_its_exercise_is(project, exercise, solution):
    project.write(exercise, f"// nvcc -DOVERLAP pipe.cu -o pipe\n{MAIN}")
    project.write(solution, MAIN)
    project.write("resolution.cu", MAIN)
    flags = {settings["sources"][0]: settings["flags"] for settings in cases(project).values()}
    assert flags == {exercise: ["-DOVERLAP"], solution: ["-DOVERLAP"], "resolution.cu": DEFAULT}
