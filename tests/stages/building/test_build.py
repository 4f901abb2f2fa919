import signal
import subprocess
import threading

import msgspec
import pytest

from harness.errors import NotApplicable, Unavailable
from harness.model.cell import Cell, ToolkitSpec
from tests.projects import Project
from tests.stages.builds import KERNEL, cell

HOST_ONLY = {"sources": ("main.c",)}


def test_mixed_sources_give_a_program_and_complete_records(project, builder):
    project.write("lesson/a/part.cu", '#include "shared.h"\n__global__ void fill(int *out) { int idle; *out = 1; }\n')
    project.write("lesson/b/part.cpp", 'extern "C" int answer();\nint main() { return answer(); }\n')
    project.write("lesson/b/part.c", "int answer(void) { return 42; }\n")
    project.write("common headers/shared.h", '#warning old\n#ifdef __CUDA_ARCH__\n#include "device.h"\n#endif\n')
    project.write("common headers/device.h", '#if 0\n#include "unread.h"\n#endif\n')
    project.write("common headers/unread.h", "")
    settings = {
        "folder": "lesson",
        "sources": ("a/part.cu", "b/part.cpp", "b/part.c"),
        "include_dirs": ("../common headers",),
        "code": ("sm_75", "compute_90"),
        "sanitize": ("memcheck",),
    }
    first, second = builder.all(project.root, [cell(**settings), cell("other", args=("1",), **settings)], inspect=True)

    assert subprocess.run([first.program]).returncode == 42
    assert (builder.runner.compilations, second.program) == (1, first.program)
    assert first.build.provenance.commands == [
        "nvcc -ccbin g++ -std=c++17 -O3 -gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=compute_90 "
        "-Xptxas -v -lineinfo '-I../common headers' a/part.cu b/part.cpp b/part.c -o part"
    ]
    assert list(first.build.inputs.files) == [
        "common headers/device.h",
        "common headers/shared.h",
        "lesson/a/part.cu",
        "lesson/b/part.c",
        "lesson/b/part.cpp",
    ]
    assert {(warning.file, warning.line, warning.tool) for warning in first.build.warnings} == {
        ("common headers/shared.h", 1, "host"),
        ("lesson/a/part.cu", 2, "cudafe"),
    }
    assert (first.build.features, first.inspect.embedded) == ([], ["sm_75", "compute_90"])
    assert "libc.so.6" in first.build.libraries
    assert first.inspect.fingerprint == first.build.fingerprint


def test_records_do_not_depend_on_the_checkout_or_the_working_folder(tmp_path, builder):
    source = "namespace { __global__ void k(double4 *p) { int idle; } }\nint main() { k<<<1,1>>>(0); }"
    records = []
    for name in ("here", "somewhere far/élse"):
        project = Project(tmp_path / name)
        project.write("main.cu", '#if 0\n#include "unread.h"\n#endif\n' + source)
        project.write("unread.h", "")
        builder.scratch = project.root.parent
        built = builder.one(project.root, cell(), inspect=True, use_cache=False)
        records.append(msgspec.json.encode([built.build, built.inspect]))
    assert records[0] == records[1]
    assert b'"/' not in records[0]


def test_a_compile_error_is_a_record(project, builder):
    project.write("main.cu", "int main() {\n  return cudaThreadSynchronize();\n}\n")
    built = builder.one(project.root, cell(), inspect=True)
    [error] = built.build.errors
    assert (error.file, error.line, error.message) == ("main.cu", 2, 'identifier "cudaThreadSynchronize" is undefined')
    assert built.build.exit
    assert (built.program, built.inspect) == (None, None)


def test_a_timeout_is_said_and_not_remembered(project, builder):
    project.write("main.cu", KERNEL)
    for _ in range(2):
        built = builder.one(project.root, cell(build_timeout=0.01))
        assert (built.build.exit, built.cached) == (None, False)
        assert "build_timeout" in built.build.errors[0].message


def test_success_without_a_program_is_a_failure(project, builder):
    project.write("main.c", "int main(void) { return 0; }\n")
    built = builder.one(project.root, cell(flags=("-c",), **HOST_ONLY))
    assert built.build.exit == 1
    assert "no executable program" in built.build.errors[0].message


def test_what_cannot_be_built_costs_only_its_own_cells(project, builder):
    project.write("main.c", "int main(void) { return 0; }\n")
    good = cell(**HOST_ONLY)
    absent = Cell(good.case, ToolkitSpec(name="gone", kind="system", compiler="no/such/nvcc"), good.target)
    built, volta, lost = builder.all(project.root, [good, cell(arch="sm_70", **HOST_ONLY), absent])
    assert built.build.exit == 0
    assert isinstance(volta, NotApplicable)
    assert "sm_70" in str(volta)
    assert isinstance(lost, Unavailable)


def test_a_killed_compiler_is_not_the_programs_fault(project, builder):
    project.write("main.c", "int main(void) { return 0; }\n")
    project.write("die", "#!/bin/sh\nkill -KILL $$\n").chmod(0o755)
    result = builder.one(project.root, cell(flags=("-Xcompiler", "-wrapper,./die"), **HOST_ONLY))
    assert isinstance(result, Unavailable)
    assert "killed" in str(result)


def test_a_full_disk_is_not_the_programs_fault(project, builder):
    project.write("main.c", "int main(void) { return 0; }\n")
    result = builder.one(project.root, cell(flags=("-Xcompiler", "-MD,-MF,/dev/full"), **HOST_ONLY))
    assert isinstance(result, Unavailable)
    assert "disk" in str(result)


def test_the_callers_environment_stays_out(project, builder, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DLEAK")
    project.write("main.c", "#if defined LEAK || !defined ASKED\n#error\n#endif\nint main(void) { return 0; }\n")
    built = builder.one(project.root, cell(build_env={"NVCC_PREPEND_FLAGS": "-DASKED"}, **HOST_ONLY))
    assert built.build.exit == 0
    assert built.build.provenance.commands[0].startswith("NVCC_PREPEND_FLAGS=-DASKED nvcc ")


def test_an_architecture_in_the_flags_must_suit_the_target(project, builder):
    project.write("main.cu", KERNEL)
    turing, hopper = builder.all(project.root, [cell(arch=a, flags=("-arch=sm_90",)) for a in ("sm_75", "sm_90")])
    assert "none of it runs on sm_75" in turing.build.errors[0].message
    assert (turing.build.exit, turing.program, hopper.build.exit) == (1, None, 0)


@pytest.mark.full
@pytest.mark.parametrize("flags", [("-arch", "native"), ("-dlto", "-rdc=true"), ("--keep",), ("--threads", "2")])
def test_awkward_flags_build_for_the_target_and_leave_the_sources_alone(project, builder, flags):
    project.write("main.cu", "__global__ void k(int *p) { *p = 1; }\nint main() { k<<<1, 1>>>(0); }\n")
    built = builder.one(project.root, cell(arch="sm_90", flags=flags), inspect=True)
    assert "sm_90" in built.inspect.embedded
    assert [path.name for path in project.root.iterdir()] == list(built.build.inputs.files) == ["main.cu"]


def test_the_linker_reveals_managed_memory(project, builder):
    project.write(
        "main.c",
        """
        #include <cuda_runtime_api.h>
        #define ALLOCATE(kind) cudaMalloc##kind
        int main(void) {
            void *p;
        #ifdef SHARED
            return ALLOCATE(Managed)(&p, 4, 1);
        #elif 0
            return cudaMallocManaged(&p, 4, 1);
        #endif
            return cudaMalloc(&p, 4);
        }
        """,
    )
    managed, plain = builder.all(project.root, [cell(flags=("-DSHARED",), **HOST_ONLY), cell("plain", **HOST_ONLY)])
    assert (managed.build.features, plain.build.features) == (["managed-memory"], [])


@pytest.mark.full
@pytest.mark.parametrize("toolkit", ["12.6", "13.0"])
@pytest.mark.parametrize(
    ("source", "features"),
    [
        ("__managed__ int x;\nint main() { return x; }", ["managed-memory"]),
        (
            "#include <thrust/universal_vector.h>\nint main() { thrust::universal_vector<int> v(9); }",
            ["managed-memory"],
        ),
        ("#include <thrust/device_vector.h>\nint main() { thrust::device_vector<int> v(9); }", []),
    ],
)
def test_managed_memory_behind_the_language_or_a_library(project, builder, toolkit, source, features):
    project.write("main.cu", source)
    built = builder.one(project.root, cell(toolkit=toolkit, flags=("-std=c++17", "-O0")))
    assert (built.build.exit, built.build.features) == (0, features)


def test_ctrl_c_does_not_wait_for_running_builds(project, builder):
    project.write("main.c", "int main(void) { return 0; }\n")
    released, ended = threading.Event(), []
    first = threading.Lock()

    def interrupt_and_linger():
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.append(released.wait(60))

    builder.runner.after_compiling = interrupt_and_linger
    with pytest.raises(KeyboardInterrupt):
        builder.all(project.root, [cell(f"case{n}", flags=(f"-DN={n}",), **HOST_ONLY) for n in range(6)])
    assert ended == []
    assert builder.runner.compilations <= 2
    released.set()
