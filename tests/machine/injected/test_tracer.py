"""tracer.c, as the product builds it, against the CUPTI double. The product's reader reads what it writes."""

import signal

import pytest

from harness.machine.injected.libraries import CUPTI, tracer_libraries
from harness.machine.runners.host import HostRunner
from harness.progress import Progress
from harness.readers.trace_log import OWN_CUPTI, read_trace_logs
from tests.machine.injected.players import DEVICE, PAGEABLE, PINNED, Player, call, kernel, launch, threads
from tests.machine.toolkits.compilers import compiler
from tests.traces import numbers

FOLDER = "CUDA_EVIDENCE_TRACE"
SCALE = "_Z5scalePfi"
REFUSED = "CUPTI returned CUPTI_ERROR_NOT_INITIALIZED: The double was told to refuse"
CUT_SHORT = "a process crashed, was killed or called _exit before its trace was written"


@pytest.fixture(scope="module", params=CUPTI)
def player(request, tmp_path_factory):
    libraries = tracer_libraries(request.param, Progress(), compiler("13.0").toolkit, HostRunner())
    return Player(tmp_path_factory.mktemp("player"), *libraries[:2])


@pytest.fixture
def play(player):
    def play(*steps, before=(), status=0):
        return read_trace_logs(player.logs(before, "inject", steps, variable=FOLDER, status=status))

    return play


def failures(trace):
    return {(each.name, each.code, each.kernel, each.library): each.counts for each in trace.failed_calls}


def untraced(traced, calls):
    return f"only {traced} of {calls} launches were traced; the program may use CUPTI itself, as a profiler does"


def test_a_program_that_does_nothing_has_a_whole_and_empty_trace(play):
    trace = play(call("cudaGetDeviceCount_v3020"))
    assert (trace.processes, trace.activities, trace.failed_calls, trace.gap) == (1, [], [], None)


def test_launches_are_summed_for_each_kernel(play):
    wide = {"grid": (2, 3, 5), "block": (7, 11, 13)}
    trace = play(launch(SCALE, **wide), launch("b"), launch(SCALE, end=1700), launch("a"), launch(SCALE, **wide))
    assert numbers(trace) == {
        "a": {"launches": [1], "threads": [32], "duration": [100]},
        "b": {"launches": [1], "threads": [32], "duration": [100]},
        "scale(float *, int)": {"launches": [3], "threads": [2 * 30030 + 32], "duration": [300]},
    }
    assert trace.activities[-1].shapes == {"grid 1, block 32": [1], "grid 2x3x5, block 7x11x13": [2]}
    assert (trace.failed_calls, trace.gap) == ([], None)


def test_the_most_dynamic_shared_memory_of_each_kernel_is_kept(play):
    trace = play(launch("a", dynamic=64), launch("a", dynamic=4096), launch("a"), launch("b"))
    assert [each.dynamic_shared for each in trace.activities] == [4096, 0]


def test_sums_go_beyond_32_bits(play):
    trace = play(launch("a", grid=(2**31 - 1, 4, 1), end=1000 + 2**33), f"copy 1 {2**34} {PAGEABLE} {DEVICE}")
    assert numbers(trace) == {
        "a": {"launches": [1], "threads": [(2**31 - 1) * 128], "duration": [2**33]},
        "host to device": {"bytes": [2**34], "pinned_bytes": [0]},
    }


@pytest.mark.parametrize("grids", [range(1, 13), range(12, 0, -1), [9, 2, 12, 5, 1, 11, 8, 3, 10, 7, 4, 6]])
def test_the_smallest_eight_shapes_are_kept_in_any_order(play, grids):
    [activity] = play([launch("a", grid=(size, 1, 1)) for size in [*grids, *grids]]).activities
    assert activity.shapes == {f"grid {size}, block 32": [2] for size in range(1, 9)}
    assert activity.numbers["threads"] == [2 * 78 * 32]


def test_any_side_tells_shapes_apart(play):
    shapes = [[1 + (side == longer) for side in range(6)] for longer in range(7)]
    [activity] = play([launch("a", grid=sides[:3], block=sides[3:]) for sides in shapes]).activities
    assert list(activity.shapes.values()) == [[1]] * 7


@pytest.mark.parametrize(("start", "end"), [(0, 0), (1000, 0), (0, 1000)])
def test_a_kernel_that_has_not_ended_is_counted_and_not_timed(play, start, end):
    trace = play(launch("a"), launch("a", start=start, end=end))
    assert (numbers(trace), trace.gap) == ({"a": {"launches": [2], "threads": [64]}}, None)


def test_a_kernel_with_no_name_is_counted(play):
    assert numbers(play(kernel("null")))["?"]["launches"] == [1]


def test_copies_are_summed_for_each_direction(play):
    trace = play(
        f"copy 1 1 {PAGEABLE} {DEVICE}",
        f"copy 1 2 {PINNED} {DEVICE}",
        f"copy 1 4 {PINNED} {DEVICE}",
        f"copy 2 8 {DEVICE} {PINNED}",
        f"copy 8 16 {DEVICE} {DEVICE}",
        f"copy 200 32 {DEVICE} {DEVICE}",
        f"copy 9 64 {PAGEABLE} {PAGEABLE}",
        "peer-copy 128",
    )
    assert numbers(trace) == {
        "host to device": {"bytes": [7], "pinned_bytes": [6]},
        "device to host": {"bytes": [8], "pinned_bytes": [8]},
        "device to device": {"bytes": [48], "pinned_bytes": [0]},
        "host to host": {"bytes": [64], "pinned_bytes": [0]},
        "peer to peer": {"bytes": [128], "pinned_bytes": [0]},
    }


def test_failed_calls_are_counted_by_function_status_and_kernel(play):
    trace = play(
        [call("cudaLaunchKernel_v7000", status=9, symbol=SCALE)] * 3,
        call("cudaLaunchKernel_v7000", status=9, symbol="other"),
        call("cudaLaunchKernel_v7000", status=209, symbol=SCALE),
        [call("cudaMalloc_v3020", status=2, symbol="stale")] * 2,
        call("cuMemcpyHtoD_v2", status=1),
        call("cuLaunchKernel", status=400),
    )
    assert failures(trace) == {
        ("cudaLaunchKernel", 9, "scale(float *, int)", None): [3],
        ("cudaLaunchKernel", 9, "other", None): [1],
        ("cudaLaunchKernel", 209, "scale(float *, int)", None): [1],
        ("cudaMalloc", 2, None, None): [2],
        ("cuMemcpyHtoD", 1, None, None): [1],
        ("cuLaunchKernel", 400, None, None): [1],
    }
    assert (trace.activities, trace.gap) == ([], None)


@pytest.mark.parametrize(
    ("function", "status"),
    [
        ("cudaStreamQuery_v3020", 600),
        ("cudaFree_v3020", 4),
        ("cudaGetLastError_v3020", 9),
        ("cudaPeekAtLastError_v3020", 9),
        ("cudaGetErrorString_v3020", 12345),
        ("cudaCreateChannelDesc_v3020", 32),
        ("cuGetProcAddress_v2", 500),
        ("cuGetExportTable", 1),
        ("cudaMalloc_v3020", "null"),
    ],
)
def test_what_is_no_failure_is_not_counted(play, function, status):
    trace = play(call(function, status=status), call("cudaMemset_v3020", status=1))
    assert failures(trace) == {("cudaMemset", 1, None, None): [1]}


def test_the_runtimes_own_driver_calls_are_not_the_programs(play):
    trace = play(
        call("cudaMalloc_v3020", call("cuCtxGetDevice", status=201), call("cuMemAlloc_v2", status=2), status=2)
    )
    assert failures(trace) == {("cudaMalloc", 2, None, None): [1]}


def test_the_call_that_loads_the_tracer_is_seen_only_as_it_ends(play):
    trace = play("leave 2", call("cuMemAlloc_v2", status=1), before=["enter cudaMalloc_v3020 900"])
    assert failures(trace) == {("cudaMalloc", 2, None, None): [1], ("cuMemAlloc", 1, None, None): [1]}


def test_a_failed_call_names_the_library_that_made_it(play, player):
    cuda = [player.library_named(name) for name in ("libcuda.so.1", "libcudart.so.13")]
    trace = play(
        call("cudaMalloc_v3020", status=2, through=[*cuda, player.library_named("libcublas.so.13")]),
        call("cudaMalloc_v3020", status=2, through=cuda),
        call("cudaFree_v3020", status=1, through=[player.library_named("lib\tmine.so")]),
    )
    assert failures(trace) == {
        ("cudaMalloc", 2, None, "libcublas"): [1],
        ("cudaMalloc", 2, None, None): [1],
        ("cudaFree", 1, None, None): [1],
    }


def test_a_users_library_with_a_name_like_cudas_is_the_caller(play, player):
    through = [
        player.library_named(name) for name in ("libcudart-1a2b3c4d.so.13", "libcudart_extras.so", "libtorch.so")
    ]
    assert failures(play(call("cudaMalloc_v3020", status=2, through=through))) == {("cudaMalloc", 2, None, None): [1]}


@pytest.mark.parametrize("id", [7, 4096, 2**30])
def test_the_two_apis_may_give_one_number_to_different_functions(play, id):
    trace = play(call("cudaGetLastError_v3020", status=9, id=id), call("cuMemAlloc_v2", status=2, id=id))
    assert failures(trace) == {("cuMemAlloc", 2, None, None): [1]}


@pytest.mark.parametrize("function", ["cudaLaunchKernelExC_v11060", "cuLaunchKernel", "cuLaunchCooperativeKernel"])
def test_a_launch_with_no_record_is_a_gap(play, function):
    assert play(launch("a"), call(function)).gap == untraced(1, 2)


@pytest.mark.parametrize("status", [0, 901])
def test_a_captured_launch_needs_no_record_until_the_capture_ends(play, status):
    captured = [call("cudaStreamBeginCapture_v10000"), call("cudaLaunchKernel_v7000")]
    captured += [call("cudaStreamEndCapture_v10000", status=status)]
    assert play(captured).gap is None
    assert play(captured, call("cudaLaunchKernel_v7000")).gap == untraced(0, 1)


def test_a_capture_goes_on_when_another_streams_ends(play):
    begin, end = call("cudaStreamBeginCapture_v10000"), call("cudaStreamEndCapture_v10000")
    assert play(begin, begin, end, call("cudaLaunchKernel_v7000"), end).gap is None


def test_a_capture_that_never_began_excuses_no_launch(play):
    refused = [call("cudaStreamBeginCapture_v10000", status=900), call("cudaLaunchKernel_v7000")]
    refused += [call("cudaStreamEndCapture_v10000", status=401), call("cudaLaunchKernel_v7000")]
    assert play(refused).gap == untraced(0, 2)


def test_dropped_records_are_a_gap(play):
    assert play(launch("a"), "drop 3", "flush", launch("a"), "drop 4").gap == "CUPTI dropped 7 records"


@pytest.mark.parametrize("function", ["cudaDeviceReset_v3020", "cuCtxDestroy_v2", "cuDevicePrimaryCtxReset_v2"])
def test_records_are_collected_before_their_context_is_destroyed(play, function):
    trace = play(launch("a"), call(function, "discard"))
    assert (numbers(trace)["a"]["launches"], trace.gap) == ([1], None)


def test_threads_lose_nothing_over_many_buffers(play):
    trace = play(
        threads(4, 20_000, launch("a"), f"copy 1 3 {PINNED} {DEVICE}"), threads(4, 500, call("cuInit", status=1))
    )
    assert numbers(trace) == {
        "a": {"launches": [80_000], "threads": [80_000 * 32], "duration": [100]},
        "host to device": {"bytes": [240_000], "pinned_bytes": [240_000]},
    }
    assert (failures(trace), trace.gap) == ({("cuInit", 1, None, None): [2000]}, None)


def test_buffers_are_added_to_the_sums_one_at_a_time(player, tmp_path):
    """A lost update is too rare to wait for, so the double looks for its cause."""
    done = player.run("inject", threads(4, 50, kernel("a"), "flush"), "overlaps", env={FOLDER: str(tmp_path)})
    assert done.stdout == "0\n"


def test_neither_memory_nor_the_log_grows_with_the_launches(player, tmp_path):
    work = threads(1, 200, launch("a"), call("cuInit", status=1), "flush")
    done = player.run("inject", work, "heap", work, "heap", env={FOLDER: str(tmp_path)})
    before, after = map(int, done.stdout.split())
    # Printing the first number allocates a buffer.
    assert after - before < 10_000
    [log] = tmp_path.iterdir()
    kinds = [line.partition("\t")[0] for line in log.read_text().splitlines()]
    assert kinds == [
        "start",
        "working",
        "origin",
        "failed",
        "origin",
        "dynamic shared",
        "kernel",
        "shape",
        "failed",
        "end",
    ]


def test_a_program_that_is_started_does_not_inherit_the_log(player, tmp_path):
    done = player.run("inject", "exec /bin/ls -l /proc/self/fd/", env={FOLDER: str(tmp_path)})
    assert ("pipe:" in done.stdout, str(tmp_path) in done.stdout) == (True, False)


def test_a_call_is_not_inside_another_threads(play):
    trace = play(call("cudaDeviceSynchronize_v3020", threads(1, 1, call("cudaMalloc_v3020", status=2))))
    assert failures(trace) == {("cudaMalloc", 2, None, None): [1]}


@pytest.mark.parametrize(("ending", "status"), [("_exit", 0), ("kill", -signal.SIGKILL)])
@pytest.mark.parametrize("work", ["cudaLaunchKernel_v7000", "cudaMemcpy_v3020", "cudaGraphLaunch_v10000"])
def test_an_end_with_no_flush_is_a_gap_that_keeps_the_first_failure(play, work, ending, status):
    trace = play(call(work), [call("cudaMalloc_v3020", status=2)] * 2, ending, status=status)
    assert (trace.gap, failures(trace)) == (CUT_SHORT, {("cudaMalloc", 2, None, None): [1]})


def test_an_end_with_no_flush_loses_nothing_of_a_process_that_did_no_work(play):
    trace = play(call("cudaGetDeviceCount_v3020"), call("cudaDeviceReset_v3020"), "_exit")
    assert (trace.processes, trace.gap) == (1, None)


def test_a_forked_child_and_a_second_injection_count_nothing_twice(play):
    trace = play(launch("a"), "fork", "inject")
    assert (trace.processes, numbers(trace)["a"]["launches"], trace.gap) == (1, [1], None)


@pytest.mark.parametrize("then", [[], [call("cudaFree_v3020"), "_exit"]], ids=["at exit", "at the next call"])
def test_a_program_that_asks_for_cupti_is_noticed(play, then):
    assert play("subscribe", then).gap == OWN_CUPTI


def test_an_earlier_subscriber_is_a_gap(play):
    assert play(before=["subscribe"]).gap.startswith("CUPTI returned CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;")


@pytest.mark.parametrize(
    "function", ["Subscribe", "EnableDomain", "ActivityRegisterCallbacks", "ActivityEnable", "ActivityFlushAll"]
)
def test_an_error_of_cuptis_is_a_gap(play, function):
    assert play(before=[f"refuse cupti{function}"]).gap == REFUSED


def test_a_folder_that_cannot_be_written_stops_the_program(player, tmp_path):
    done = player.run("inject", env={FOLDER: str(tmp_path / "absent")})
    assert (done.returncode, done.stderr) == (125, "the tracer cannot write its file: No such file or directory\n")


def test_with_no_folder_the_program_runs_untraced(player):
    done = player.run("inject", launch("a"), env={})
    assert (done.returncode, done.stderr) == (0, "")
