import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.errors import Unavailable, UsageError
from harness.machine.toolkits.compiler import remembered
from harness.machine.toolkits.locked import TOOLS, provide_tool, tool_folder
from harness.machine.toolkits.provide import provide
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.libraries import LIBRARIES
from harness.project.locks import CORE, locked_versions, project_lock_path, toolkit_lock, write_lock
from tests.projects import environment

SYSTEM = ToolkitSpec(name="system", kind="system")
PROGRAM = """
#include <chrono>
#include <iostream>
#include <vector>
#include <cuda/std/type_traits>
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
int main() { std::cout << std::vector<int>(7).size(); }
"""
# A function of each library.
FUNCTIONS = {
    "cublas": "cublasCreate",
    "cublaslt": "cublasLtCreate",
    "cufft": "cufftCreate",
    "curand": "curandCreateGenerator",
    "cusparse": "cusparseCreate",
    "cusolver": "cusolverDnCreate",
    "nvrtc": "nvrtcVersion",
    "nvtx": "nvtxRangePop",
    "profiler-api": "cudaProfilerStart",
    "nvml": "nvmlInit",
    "driver": "cuInit",
    "openmp": "omp_get_max_threads",
    "gtest": "testing::UnitTest::GetInstance",
}
NEED_A_DRIVER = {"nvml", "driver"}


def output(toolkit, folder, *argv):
    env = {**toolkit.env, "LD_LIBRARY_PATH": ":".join(map(str, toolkit.runtime_dirs))}
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_builds_a_kernel(toolkit, folder):
    (folder / "main.cu").write_text(PROGRAM)
    output(
        toolkit, folder, "nvcc", "-std=c++17", "-arch=sm_75", "main.cu", "-lcuda", "-Xlinker=--as-needed", "-o", "main"
    )
    assert output(toolkit, folder, "./main") == "7"
    assert "FADD" in output(toolkit, folder, "cuobjdump", "-sass", "main")


@pytest.mark.parametrize(
    ("version", "nvcc", "gcc", "has", "lacks"),
    [
        ("12.6", "nvcc V12.6.85", "gcc 13.", {"sm_50", "sm_90a"}, {"sm_100", "sm_90f"}),
        ("13.0", "nvcc V13.0.88", "gcc 15.", {"sm_75", "sm_100f", "sm_120a"}, {"sm_70", "sm_90f"}),
    ],
)
def test_a_locked_toolkit_describes_itself(locked, version, nvcc, gcc, has, lacks):
    toolkit = locked(version)
    assert (toolkit.version, toolkit.compiler_version) == (version, nvcc)
    assert toolkit.host_compiler_version.startswith(gcc)
    assert has <= toolkit.architectures
    assert not lacks & toolkit.architectures


@pytest.mark.parametrize(
    "version", [v if v == "13.0" else pytest.param(v, marks=pytest.mark.full) for v in locked_versions()]
)
def test_a_locked_toolkit_builds_with_its_own_programs(locked, tmp_path, version):
    toolkit = locked(version)
    assert toolkit.version == version
    for program in ("nvcc", "cuobjdump", "nvdisasm", "gcc", "g++", "cc", "c++", "ar", "ld", "nm", "c++filt"):
        assert Path(shutil.which(program, path=toolkit.env["PATH"])).is_relative_to(toolkit.mounts[0].path)
    assert_builds_a_kernel(toolkit, tmp_path)


@pytest.mark.full
def test_a_cache_may_have_a_space_in_its_path(locked, cache, tmp_path):
    assert_builds_a_kernel(locked("13.0"), tmp_path)
    shutil.rmtree(cache)


def test_a_cache_that_nvcc_cannot_work_from_is_refused(locked, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_EVIDENCE_CACHE", str(tmp_path / "a:b"))
    with pytest.raises(Unavailable, match="CUDA_EVIDENCE_CACHE"):
        locked("13.0")


def test_a_warm_toolkit_needs_no_runner_and_no_heavy_import(locked, tmp_path):
    locked("13.0")
    script = """
import sys, pathlib
from harness.model.cell import ToolkitSpec
from harness.machine.toolkits.provide import provide
provide(ToolkitSpec(name="13.0", kind="locked", version="13.0"), [], None, pathlib.Path(), None)
print(*{"rattler", "requests", "filelock"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment()) == b"\n"


def test_a_library_is_seen_only_by_those_who_ask(locked, tmp_path):
    before, asked, after = locked("13.0"), locked("13.0", "nvml"), locked("13.0")
    preprocess = ("nvcc", "-M", "-x", "c++", "-include", "nvml.h", "/dev/null")
    assert "nvml.h" in output(asked, tmp_path, *preprocess)
    with pytest.raises(AssertionError, match=r"nvml\.h: No such file"):
        output(after, tmp_path, *preprocess)
    assert before == after
    assert asked.identity != after.identity
    assert not any("stubs" in folder.parts for folder in asked.runtime_dirs)


def test_a_library_that_cannot_be_had_leaves_the_toolkit_usable(locked, tmp_path):
    write_lock(project_lock_path("13.0", tmp_path), {CORE: toolkit_lock("13.0", None)[CORE]}, "a test")
    with pytest.raises(Unavailable, match="has no cufft"):
        locked("13.0", "cufft")
    assert locked("13.0").version == "13.0"


def test_a_mistyped_library_gets_a_suggestion(locked):
    with pytest.raises(UsageError, match="perhaps you meant 'cublas'"):
        locked("13.0", "cuBLASS")


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name, each in LIBRARIES.items() if not each.package_folders])
@pytest.mark.parametrize("version", ["12.6", "13.0", locked_versions()[-1]])
def test_a_library_links_and_loads(locked, tmp_path, version, name):
    toolkit = locked(version, name)
    source = (
        f"#include <{LIBRARIES[name].headers[0]}>\nint main() {{ auto volatile f = {FUNCTIONS[name]}; return !f; }}"
    )
    (tmp_path / "main.cpp").write_text(source)
    output(toolkit, tmp_path, "nvcc", *toolkit.compile_flags, "main.cpp", *toolkit.link_flags, "-o", "main")
    if name not in NEED_A_DRIVER:
        output(toolkit, tmp_path, "./main")


def test_the_older_nvtx_header_links_where_it_exists(locked, tmp_path):
    toolkit = locked("12.6", "nvtx")
    (tmp_path / "main.cpp").write_text("#include <nvToolsExt.h>\nint main() { nvtxRangePop(); }")
    output(toolkit, tmp_path, "nvcc", "main.cpp", *toolkit.link_flags, "-o", "main")
    assert "-lnvToolsExt" not in locked("13.0", "nvtx").link_flags


@pytest.mark.full
@pytest.mark.parametrize("version", ["12.6", "13.0", locked_versions()[-1]])
def test_cmake_finds_the_toolkit_and_its_libraries(locked, project, version):
    toolkit = locked(version, "cmake", "make", "curand")
    project.write("main.cu", "#include <curand.h>\nint main() { int v; return curandGetVersion(&v); }")
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.18)
        project(demo CUDA CXX)
        find_package(CUDAToolkit REQUIRED)
        add_executable(main main.cu)
        target_link_libraries(main CUDA::curand)
        """,
    )
    output(toolkit, project.root, "cmake", "-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=75")
    output(toolkit, project.root, "cmake", "--build", "build")
    output(toolkit, project.root, "build/main")


@pytest.mark.parametrize(("system", "machine"), [("Darwin", "arm64"), ("Windows", "AMD64"), ("Linux", "aarch64")])
def test_another_platform_is_told_why(locked, monkeypatch, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(Unavailable, match=f"for Linux on x86-64, and this is {system} on {machine}"):
        locked("13.0")


def test_an_image_needs_a_container_runner(runner, tmp_path):
    with pytest.raises(Unavailable, match="--runner docker"):
        provide(ToolkitSpec(name="mine", kind="image", image="mine:1"), [], runner, tmp_path, Progress())


def test_the_systems_toolkit_is_found_on_path(locked, runner, tmp_path, monkeypatch):
    known = locked("12.6")
    monkeypatch.setenv("PATH", known.env["PATH"])
    toolkit = provide(SYSTEM, ["driver"], runner, tmp_path, Progress())
    assert (toolkit.compiler, toolkit.architectures) == (known.compiler, known.architectures)
    assert provide(SYSTEM, ["driver"], None, tmp_path, Progress()) == toolkit
    with pytest.raises(Unavailable, match="system has no cufft"):
        provide(SYSTEM, ["cufft"], runner, tmp_path, Progress())


@pytest.mark.parametrize("edited", ["nvcc", "gcc"])
def test_the_systems_identity_follows_its_compilers(locked, runner, project, edited):
    known = locked("13.0")
    for name in ("nvcc", "gcc"):
        real = shutil.which(name, path=known.env["PATH"])
        project.write(f"bin/{name}", f'#!/bin/sh\nexec "{real}" "$@"\n').chmod(0o755)
    spec = ToolkitSpec(name="mine", kind="system", compiler="bin/nvcc")
    before = provide(spec, [], runner, project.root, Progress())
    project.replace(f"bin/{edited}", "exec", "exec env")
    assert provide(spec, [], runner, project.root, Progress()).identity != before.identity


@pytest.mark.parametrize(("compiler", "complaint"), [("no/nvcc", "cannot find"), ("true", "is not nvcc")])
def test_a_wrong_compiler_is_named(runner, tmp_path, compiler, complaint):
    with pytest.raises(Unavailable, match=complaint):
        provide(ToolkitSpec(name="mine", kind="system", compiler=compiler), [], runner, tmp_path, Progress())


def test_a_damaged_answer_is_asked_again(cache):
    assert remembered("question", str, lambda: "first") == remembered("question", str, lambda: "second") == "first"
    [path] = cache.rglob("*.json")
    path.write_text(path.read_text().replace("first", "burst"))
    assert remembered("question", str, lambda: "third") == "third"


def test_a_tool_is_not_installed_unasked(cache, tmp_path):
    assert provide_tool("ncu", "13.0", tmp_path, Progress(), install=False) is None
    assert not cache.exists()


@pytest.mark.full
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("version", ["12.6", "13.0", locked_versions()[-1]])
def test_a_locked_tool_starts(tmp_path, version, tool):
    program = provide_tool(tool, version, tmp_path, Progress(), install=True)
    assert b"NVIDIA" in subprocess.check_output([program, "--version"], env={"HOME": str(tmp_path)})
    assert program.is_relative_to(tool_folder(program))
    assert provide_tool(tool, version, tmp_path, Progress(), install=False) == program
