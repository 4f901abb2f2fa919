"""`fix` on the breaks of the runtime and the driver, with the real 12.6 and 13.0."""

import subprocess
import sys

import pytest

from tests.machine.toolkits.compilers import compiler
from tests.projects import Project, environment

pytestmark = pytest.mark.compiler

INTERCEPTED = (
    *("cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2", "cudaMemAdvise", "cudaMemAdvise_v2"),
    *("cudaGetDeviceCount", "cudaGetDeviceProperties", "cudaGetDeviceProperties_v2", "cudaDeviceGetAttribute"),
)
WRAPPING = "-Xlinker=" + ",".join(f"--wrap={name}" for name in INTERCEPTED)
# Stands in for the runtime of a machine with four GPUs, and prints where each call sends memory.
SPY = r"""
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>
static int to_number(const char *call, int device, void *stream) {
  if (device == cudaCpuDeviceId) printf("%s: CPU, stream %p\n", call, stream);
  else printf("%s: GPU %d, stream %p\n", call, device, stream);
  return 0;
}
static int to_location(const char *call, cudaMemLocation to, unsigned flags, void *stream) {
  if (flags || (to.type != cudaMemLocationTypeHost && (to.type != cudaMemLocationTypeDevice || to.id < 0)))
    return puts("invalid");
  return to_number(call, to.type == cudaMemLocationTypeHost ? cudaCpuDeviceId : to.id, stream);
}
#if CUDART_VERSION < 13000
#define NEWEST(name) name##_v2
extern "C" int __wrap_cudaMemPrefetchAsync(void *, size_t, int to, void *s) { return to_number("prefetch", to, s); }
extern "C" int __wrap_cudaMemAdvise(void *, size_t, int, int to) { return to_number("advise", to, 0); }
#else
#define NEWEST(name) name
#endif
extern "C" int NEWEST(__wrap_cudaMemPrefetchAsync)(void *, size_t, cudaMemLocation to, unsigned flags, void *s) {
  return to_location("prefetch", to, flags, s);
}
extern "C" int NEWEST(__wrap_cudaMemAdvise)(void *, size_t, int, cudaMemLocation to) {
  return to_location("advise", to, 0, 0);
}
extern "C" int __wrap_cudaGetDeviceCount(int *count) { return *count = 4, 0; }
extern "C" int __wrap_cudaDeviceGetAttribute(int *value, int which, int device) {
  return *value = (which == cudaDevAttrClockRate ? 100 : which == cudaDevAttrMemoryClockRate ? 200 : 0) + device, 0;
}
extern "C" int NEWEST(__wrap_cudaGetDeviceProperties)(cudaDeviceProp *card, int device) {
  memset(card, 0, sizeof *card);
  card->uuid.bytes[15] = device;
#if CUDART_VERSION < 13000
  card->clockRate = 100 + device, card->memoryClockRate = 200 + device;
#endif
  return 0;
}
"""
HEADER = """\
#pragma once
#include <texture_fetch_functions.h>
#define CHECK(call) (void)(call)
#define SEND(p, to) /* to a GPU, or back */ \\
  CHECK(cudaMemPrefetchAsync(p, 4, to))
#define SEND_TWICE(p, to) SEND(p, to); SEND(p, to)
"""
MAIN = """\
// caf\xe9: cudaThreadSynchronize() and cudaMemPrefetchAsync(p, 4, 0) stay in a comment
#include <cstdio>
#include <cuda.h>
#include "send.h"
__global__ void k(int *p) { *p = __LINE__; }
template <int A, int B> int sum() { return A + B; }
struct Own { int clockRate; };
int speed(const cudaDeviceProp *card) { return card->memoryClockRate; }
inline void never_called(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t n, cudaStream_t stream, CUcontext context,
                         CUdeviceptr address, int device, double real, cudaDeviceProp card, cudaEvent_t event) {
  puts("cudaThreadSynchronize()"); cudaThreadSynchronize();
  cudaThreadExit(); cudaThreadGetLimit(&n, cudaLimitStackSize); cudaThreadSetLimit(cudaLimitStackSize, n);
  cudaThreadGetCacheConfig(nullptr); cudaThreadSetCacheConfig(cudaFuncCachePreferL1);
  cudaSetDoubleForDevice(&real);
  cudaGraphAddNode(nodes, graph, nodes, 0, nullptr);
  cudaGraphAddDependencies(graph, nodes, nodes, 1);
  cudaGraphRemoveDependencies(graph, nodes, nodes, n);
  cudaGraphGetEdges(graph, nodes, nodes, &n);
  cudaGraphNodeGetDependencies(*nodes, nodes, &n);
  cudaGraphNodeGetDependentNodes(*nodes, nullptr, &n);
  cudaStreamGetCaptureInfo(stream, nullptr, nullptr, &graph, nullptr, &n);
  cudaStreamGetCaptureInfo_v2(stream, nullptr, nullptr, &graph, nullptr, &n);
  cudaStreamUpdateCaptureDependencies(stream, nodes, 1, 0);
  cudaGraphGetEdges_v2(graph, nodes, nodes, nullptr, &n);
  cudaMemAdvise_v2(&n, 4, cudaMemAdviseSetReadMostly, cudaMemLocation{});
  cuGraphGetEdges(graph, nodes, nodes, &n);
  cuCtxCreate(&context, 0, device);
  cuMemPrefetchAsync(address, 4, device, stream);
  cuMemAdvise(address, 4, CU_MEM_ADVISE_SET_READ_MOSTLY, CU_DEVICE_CPU);
  n = cudaDevAttrMaxTimelineSemaphoreInteropSupported + card.cooperativeMultiDeviceLaunch + card.computeMode;
  n = card.deviceOverlap + card.kernelExecTimeoutEnabled + card.maxTexture1DLinear;
  n = card.singleToDoublePrecisionPerfRatio;
}
int main(int argc, char **) {
  int *p = nullptr, next = 1, unknown = argc - 2;
  cudaMemPrefetchAsync(p, 4, cudaCpuDeviceId);
  cudaMemPrefetchAsync(p, 4, 2, (cudaStream_t)0x10);
  cudaMemPrefetchAsync(p, 4, unknown);
  CHECK(cudaMemPrefetchAsync(p, sum<1, 3>(), // bytes, then the device
                             next++,
                             (cudaStream_t)0x20));
  SEND_TWICE(p, next++);
  cudaMemAdvise(p, 4, cudaMemAdviseSetPreferredLocation, unknown);
  cudaDeviceProp card, earlier;
  int device = 3, other = 1;
  CHECK(cudaGetDeviceProperties(&card, device));
  cudaGetDeviceProperties(&earlier, other);
  other = 2;
  Own own{7};
  printf("values %d %d %d\\n", card.clockRate, earlier.clockRate, speed(&earlier));
  printf("own %d, next %d\\n", own.clockRate, next);
}"""
PRINTED = """\
prefetch: CPU, stream (nil)
prefetch: GPU 2, stream 0x10
prefetch: CPU, stream (nil)
prefetch: GPU 1, stream 0x20
prefetch: GPU 2, stream (nil)
prefetch: GPU 3, stream (nil)
advise: CPU, stream (nil)
values 103 101 201
own 7, next 4
"""
SAVED = MAIN.replace("\n", "\r\n").encode("latin-1")


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    """The project after `git apply` of the patch, and what `fix` said."""
    project = Project(tmp_path_factory.mktemp("fix") / "my project")
    project.write("spy.cpp", SPY)
    project.write("my src/send.h", HEADER)
    (project.root / "my src/main.cu").write_bytes(SAVED)
    project.write(
        "harness.toml",
        f"""
        toolkits = ["12.6", "13.0"]
        targets = ["t4"]
        [case.main]
        sources = ["my src/main.cu", "spy.cpp"]
        flags = ["{WRAPPING}"]
        gpu = false
        samples = 2
        """,
    )
    argv = [sys.executable, "-m", "harness", "fix", "--runner", "host"]
    printed = subprocess.run(argv, cwd=project.root, env=environment(), capture_output=True)
    assert printed.returncode == 0, printed.stderr.decode()
    assert (project.root / "my src/main.cu").read_bytes() == SAVED
    subprocess.run(["git", "apply"], input=printed.stdout, cwd=project.root, check=True, env=environment())
    return project, printed.stderr.decode()


def test_a_rewritten_call_names_the_same_destination_and_device(fixed):
    """The original prints this with 12.6 too, or `fix` would not have found that the runs agree."""
    project, said = fixed
    assert "the run stage agrees with the original's: main with 12.6" in said
    nvcc = compiler("13.0")
    assert nvcc.nvcc(project.root, {}, "my src/main.cu", "spy.cpp", WRAPPING, "-o", "../program")[0] == 0
    assert nvcc.run([project.root.parent / "program"], project.root).stdout.decode() == PRINTED


def test_the_summary_says_what_was_proven(fixed):
    assert "the patched tree builds: main with 12.6; main with 13.0" in fixed[1]
    assert (
        "the device code is the original's, given the same architectures and line numbers: main with 12.6" in fixed[1]
    )


def test_comments_strings_encoding_and_line_ends_stay(fixed):
    data = (fixed[0].root / "my src/main.cu").read_bytes()
    assert data.startswith(SAVED.partition(b"\n")[0]) and data.endswith(b"\r\n}")
    assert data.count(b"\n") == data.count(b"\r\n")
    assert b'puts("cudaThreadSynchronize()"); cudaDeviceSynchronize();' in data
    assert (
        b"sum<1, 3>(), // bytes, then the device\r\n" + b" " * 29 + b"COMPAT_cudaMemPrefetchAsync_DEVICE((next++)),"
        in data
    )


@pytest.mark.parametrize(
    "code",
    [
        "cudaMemPrefetchAsync(p, 4, COMPAT_cudaMemPrefetchAsync_DEVICE((cudaCpuDeviceId)));",
        "cuCtxCreate(&context, COMPAT_NO_PARAMETERS 0, device);",
        "cuGraphGetEdges(graph, nodes, nodes, COMPAT_NO_EDGE_DATA &n);",
        "deviceAttribute(cudaDevAttrClockRate, device)",
        "deviceAttribute(cudaDevAttrClockRate, deviceNumberOf(&earlier))",
    ],
)
def test_only_a_call_that_needs_a_newer_toolkit_or_driver_is_guarded(fixed, code):
    assert code in (fixed[0].root / "my src/main.cu").read_text(encoding="latin-1")


def test_a_second_run_changes_nothing(fixed):
    project = fixed[0]
    before = (project.root / "my src/main.cu").read_bytes()
    again = project.run("fix", "--apply", "--runner", "host", "--json", "-")
    assert (again.status, again.json["files"], again.json["applied"]) == (0, [], False)
    assert (project.root / "my src/main.cu").read_bytes() == before
