"""Who launched a kernel, as real GoogleTest and NVTX tell the tracer. Only the driver and CUPTI are doubles."""

import subprocess

from harness.machine.injected.libraries import machines_gcc, tracer_libraries
from harness.machine.runners.host import HostRunner
from harness.machine.toolkits.locked import install_build_tool
from harness.progress import Progress
from harness.readers.trace_log import read_trace_logs
from tests.machine.toolkits.compilers import compiler

LAUNCHING = """
#include <dlfcn.h>
#include <stdlib.h>
extern "C" void double_call(const char *, int, int, void *, const char *), double_kernel(const char *, int, int);
static int started = ((int (*)())dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
static void launch(const char *name) {
    void *parameters[] = {(void *)name};
    double_call("cuLaunchKernel", 1, 0, parameters, name);
    double_kernel(name, 32, 1000);
    double_call("cuLaunchKernel", 1, 1, parameters, name);
}
"""
PROGRAM = """
#include <gtest/gtest.h>
#include <nvtx3/nvToolsExt.h>
struct Sizes : testing::TestWithParam<int> {};
TEST_P(Sizes, Add) { nvtxRangePushA("hidden"); launch(GetParam() == 1 ? "one" : "two"); nvtxRangePop(); }
INSTANTIATE_TEST_SUITE_P(All, Sizes, testing::Values(1, 2));
int main(int count, char **words) {
    testing::InitGoogleTest(&count, words);
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(nullptr, "inner");
    nvtxRangePushA("warm\\tup");
    nvtxDomainRangePushEx(nvtxDomainCreateA("CCCL"), &event);
    launch("first");
    nvtxDomainRangePushEx(nvtxDomainCreateA("mine"), &event);
    launch("second");
    nvtxRangePop(), nvtxRangePop();
    launch("bare");
    return RUN_ALL_TESTS();
}
"""


def test_a_test_names_a_launch_and_a_range_names_the_rest(doubles, tmp_path):
    gtest, built = install_build_tool("gtest", Progress()), compiler("13.0")
    (tmp_path / "suite.cpp").write_text(LAUNCHING + PROGRAM)
    linked = [f"-L{gtest}/lib", "-lgtest", f"{doubles.folder}/libcuda.so.1", f"-Wl,-rpath,{doubles.folder}:{gtest}/lib"]
    done = built.run(["g++", f"-I{gtest}/include", "suite.cpp", *linked, "-ldl", "-o", "suite"], tmp_path)
    assert done.exit == 0, done.stderr.decode()
    tracer = tracer_libraries("13", Progress(), machines_gcc(), HostRunner())[0]
    (logs := tmp_path / "logs").mkdir()
    env = {"CUDA_INJECTION64_PATH": tracer, "NVTX_INJECTION64_PATH": tracer, "CUDA_EVIDENCE_TRACE": logs}
    subprocess.run([tmp_path / "suite"], env=env, check=True, capture_output=True)
    trace = read_trace_logs(path.read_text() for path in logs.iterdir())
    assert {each.name: each.launched_by for each in trace.kernels()} == {
        "first": 'range "warm up"',
        "second": 'range "inner"',
        "bare": "",
        "one": "All/Sizes.Add/0",
        "two": "All/Sizes.Add/1",
    }
