import subprocess

import msgspec
import pytest

from harness.errors import UsageError
from harness.model.settings import ExternalBuild
from tests.stages.builds import KERNEL, cell


def make(program="app", *, folder=".", args=(), **settings):
    return cell(build=ExternalBuild(system="make", program=program, folder=folder, args=args), **settings)


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_make_gets_the_cells_toolkit_and_architecture(project, builder):
    project.write("common.mk", "CUDA_PATH = /no/such/cuda\nNVCC := /usr/local/cuda-11.2/bin/nvcc -ccbin g++-9\n")
    project.write("include/version.h", "#if __CUDACC_VER_MAJOR__ != 12\n#error\n#endif\n")
    project.write("src/main.cu", '#include "version.h"\n__managed__ int shared;\n' + KERNEL)
    project.write("src/main.o", "left by the user's own build")
    project.write(
        "src/Makefile",
        """
        include ../common.mk
        ../app: main.o
        \tg++ main.o -L$(CUDA_PATH)/lib64 -lcudart -o $@
        main.o: main.cu
        \t$(NVCC) -I../include -gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=sm_90 -c $<
        """,
    )
    before = snapshot(project.root)
    built = builder.one(project.root, make("../app", folder="src", toolkit="12.6", arch="sm_90"), inspect=True)
    assert built.build.errors == []
    assert (built.inspect.embedded, built.build.features) == (["sm_90"], ["managed-memory"])
    assert list(built.build.inputs.files) == ["common.mk", "include/version.h", "src/Makefile", "src/main.cu"]
    assert built.build.provenance.commands == ["make -C src"]
    assert "libcudart.so.12" in built.build.libraries
    assert snapshot(project.root) == before


def test_a_fixed_architecture_that_does_not_suit_the_target_fails(project, builder):
    project.write("main.cu", KERNEL)
    project.write("Makefile", "SM = 75\napp:\n\tnvcc -gencode arch=compute_$(SM),code=sm_$(SM) main.cu -o app\n")
    cells = [make(arch="sm_90"), make(name="told", arch="sm_90", args=("SM={cc}",))]
    fixed, told = builder.all(project.root, cells)
    assert "none of it runs on sm_90" in fixed.build.errors[0].message
    assert (fixed.program, told.build.exit, told.build.provenance.commands) == (None, 0, ["make SM=90"])


def test_a_program_left_by_an_earlier_build_does_not_count(project, builder):
    project.write("Makefile", "all:\n\t@echo no GPU, so nothing to do\n")
    (project.root / "app").symlink_to("/bin/true")
    built = builder.one(project.root, make())
    assert (built.build.exit, built.program) == (1, None)
    assert "no executable program 'app'" in built.build.errors[0].message


def test_a_fallback_to_the_cpu_fails(project, builder):
    project.write("app.c", "int main(void) { return 0; }\n")
    project.write("Makefile", "app: app.c\n")
    assert "no device code" in builder.one(project.root, make()).build.errors[0].message


def test_a_program_that_only_calls_the_runtime_passes_unless_kernels_were_left_out(project, builder):
    project.write("app.c", "#include <cuda_runtime_api.h>\nint main(void) { return cudaFree(0); }\n")
    project.write("Makefile", "LDLIBS = -lcudart\napp: app.c\n")
    assert builder.one(project.root, make()).build.errors == []
    project.write("kernel.cu", KERNEL)
    assert "no device code" in builder.one(project.root, make()).build.errors[0].message


def test_errors_are_named_from_the_projects_root(project, builder):
    project.write("Makefile", "all:\n\t$(MAKE) -C sub\n")
    project.write("sub/Makefile", "app: app.c\n")
    project.write("sub/app.c", "int main(void) {\n  return missing;\n}\n")
    [error] = builder.one(project.root, make("sub/app")).build.errors
    assert (error.file, error.line, error.tool) == ("sub/app.c", 2, "host")


def test_a_folder_that_is_not_there(project, builder):
    assert isinstance(builder.one(project.root, make(folder="nowhere")), UsageError)


def test_all_that_make_reads_is_watched_and_its_own_libraries_come_along(project, builder):
    project.write("value.txt", "1")
    project.write("main.c", "int value(void);\nint main(void) { return value(); }\n")
    project.write(
        "Makefile",
        """
        app: libvalue.so
        \tcc $(wildcard main*.c) -L. -lvalue -o app
        libvalue.so:
        \techo "int value(void) { return $$(cat value.txt); }" > value.c
        \tcc -shared -fPIC value.c -o $@
        """,
    )

    def answer():
        built = builder.one(project.root, make(gpu=False))
        env = {"LD_LIBRARY_PATH": ":".join(map(str, built.toolkit.runtime_dirs))}
        return subprocess.run([built.program], env=env).returncode, built.cached

    assert [answer(), answer()] == [(1, False), (1, True)]
    project.write("value.txt", "2")
    assert answer() == (2, False)
    project.write("main_too.c", "int value(void) { return 3; }\n")
    assert answer() == (3, False)


def test_files_made_for_the_program_stay_beside_it(project, builder):
    project.write("app.c", "int main(void) { return 0; }\n")
    project.write("kernel.cu", KERNEL)
    project.write(
        "Makefile", "out/app: app.c\n\tmkdir out && cp kernel.cu out\n\tcc -c app.c -o $@.o && cc $@.o -o $@\n"
    )
    for cached in (False, True):
        built = builder.one(project.root, make("out/app", gpu=False))
        assert (sorted(path.name for path in built.program.parent.iterdir()), built.cached) == (
            ["app", "kernel.cu"],
            cached,
        )
        assert "kernel.cu" in built.build.inputs.files


@pytest.mark.full
def test_cmake_builds_out_of_tree(project, builder):
    project.write("common/say.h", "#include <cstdio>\n")
    project.write("demo/host.cpp", '#include "say.h"\nvoid say() { std::puts(__FILE__); }\n')
    project.write("demo/main.cu", "__global__ void k(int *p) { *p = 1; }\nvoid say();\nint main() { say(); }\n")
    project.write(
        "demo/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(demo LANGUAGES CXX CUDA)
        set(CMAKE_CUDA_ARCHITECTURES 75 90 120)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)
        include_directories(../common)
        add_executable(demo main.cu host.cpp)
        """,
    )
    before = snapshot(project.root)
    settings = ExternalBuild(system="cmake", folder="demo", program="bin/demo", target="demo")
    built = builder.one(project.root, cell(toolkit="12.6", arch="sm_90", build=settings), inspect=True)
    assert built.inspect.embedded == ["sm_90", "compute_90"]
    assert "sm_120" in built.build.warnings[0].message
    assert list(built.build.inputs.files) == ["common/say.h", "demo/CMakeLists.txt", "demo/host.cpp", "demo/main.cu"]
    assert subprocess.run([built.program], capture_output=True).stdout == b"demo/host.cpp\n"
    assert str(builder.scratch).encode() not in msgspec.json.encode(built.build)
    assert snapshot(project.root) == before
