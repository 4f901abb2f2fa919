import msgspec
import pytest

from harness.judge.trace import compare_traces
from harness.model.tracing import is_failure
from harness.readers.trace_log import read_trace_logs
from tests.traces import log, numbers, traced


def test_kernels_and_copies():
    trace = traced("ok")
    assert (trace.processes, trace.gap, trace.failed_calls) == (1, None, [])
    assert numbers(trace) == {
        "device to host": {"bytes": [1024], "pinned_bytes": [0]},
        "host to device": {"bytes": [1 << 20], "pinned_bytes": [1 << 20]},
        "fill(float *)": {"launches": [1], "threads": [64 * 256], "duration": [1088]},
        "spin<0>(float *, int)": {"launches": [5], "threads": [640], "duration": [225104]},
        "spin<1>(float *, int)": {"launches": [1], "threads": [32], "duration": [1056]},
    }
    assert trace.kernels()[0].shapes == {"grid 64, block 256": [1]}


def test_processes_add_up():
    trace = read_trace_logs([log("ok"), log("narrow")])
    assert (trace.processes, numbers(trace)["host to device"]["bytes"]) == (2, [2 << 20])
    assert trace.kernels()[0].shapes == {"grid 64, block 128": [1], "grid 64, block 256": [1]}


def test_a_million_launches_of_a_thousand_shapes_are_small():
    trace = traced("million")
    assert numbers(trace)["fill(float *)"]["launches"] == [1_000_001]
    assert len(msgspec.json.encode(trace)) < 1500


def test_a_graph_counts_when_it_is_launched_and_not_when_it_is_captured():
    trace = traced("graph")
    assert (numbers(trace)["fill(float *)"]["launches"], trace.gap) == ([4], None)


def test_a_kernel_that_outlived_its_program_has_no_time():
    assert numbers(traced("no-wait"))["spin<0>(float *, int)"] == {"launches": [8], "threads": [1024]}


def test_a_failed_call_names_the_library_that_made_it():
    [own], [probe] = traced("bad-launch").failed_calls, traced("torch").failed_calls
    assert (own.name, own.code, own.kernel, own.library) == ("cudaLaunchKernel", 1, "fill(float *)", None)
    assert (probe.name, probe.code, probe.library, probe.counts) == ("cudaMalloc", 2, "libc10_cuda", [2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (log("quick-exit"), "_exit"),
        (log("ok").replace("end\t7\t0", "end\t7\t3"), "dropped 3 records"),
        (log("ok").replace("end\t7", "end\t9"), "only 7 of 9 launches"),
        (log("ok").replace("working\n", "working\nshared\n"), "uses CUPTI itself"),
        ("start\nerror\tCUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED\n", "another tool"),
        ("", "wrote nothing"),
    ],
)
def test_one_process_with_a_gap_spoils_the_trace(text, cause):
    assert cause in read_trace_logs([log("ok"), text]).gap


def test_a_file_that_is_cut_anywhere_after_work_began_is_not_whole():
    text = log("ok")
    assert all(read_trace_logs([text[:end]]).gap for end in range(len("start\nw"), len(text) - 1))


def test_a_killed_process_that_did_no_work_is_no_gap():
    assert read_trace_logs([log("ok"), "start\n"]).gap is None


def failed(call, code, caller):
    return read_trace_logs([f"start\nfailed\t1\t{call}\t{code}\t\t{caller}\nend\t0\t0\n"])


@pytest.mark.parametrize(
    ("caller", "library"),
    [
        ("/p/build/libtorch_myops.so", None),
        ("/p/triton_vs_cuda/build/mine.so", None),
        ("/p/triton/build/mine.so", None),
        ("/p/libcublas_wrappers.so", None),
        ("/p/libcudnn_test.so", None),
        ("/v/site-packages/jax_myops/ops.so", None),
        ("/v/site-packages/torchvision/_C.so", None),
        ("/v/site-packages/torch/lib/libtorch_cuda.so", "libtorch_cuda"),
        ("/v/site-packages/mine.libs/libcublasLt-0a1b2c3d.so.13.0.2", "libcublasLt"),
        ("/usr/lib/libcudnn_engines_precompiled.so.9", "libcudnn_engines_precompiled"),
        ("/v/site-packages/cupy_backends/cuda/api/runtime.cpython-312-x86_64-linux-gnu.so", "cupy"),
        ("/v/dist-packages/jax_plugins/xla_cuda13/xla_cuda_plugin.so", "jax"),
        ("/h/.triton/cache/AB/__triton_launcher.cpython-312-x86_64-linux-gnu.so", "triton"),
    ],
)
def test_a_failed_launch_is_excused_only_in_a_known_library(caller, library):
    [call] = failed("cudaLaunchKernel_v7000", 9, caller).failed_calls
    assert (call.library, is_failure(call)) == (library, library is None)


@pytest.mark.parametrize("call", ["cuMemRetainAllocationHandle", "cuMemGetAddressRange_v2", "cuCtxGetDevice"])
def test_a_query_that_is_expected_to_fail_is_no_failure_and_no_change(call):
    trace = failed(call, 1, "/usr/lib/ucx/libuct_cuda.so.0")
    assert not is_failure(trace.failed_calls[0])
    assert compare_traces(read_trace_logs(["start\n"]), trace).changes == []


@pytest.mark.parametrize("code", [226, 700, 721, 810, 911])
def test_an_error_that_ends_the_context_is_a_failure_anywhere(code):
    assert is_failure(failed("cuPointerGetAttribute", code, "/usr/lib/libcublas.so.13").failed_calls[0])
