"""The digest library against doubles of the driver and CUPTI. Managed memory has been tried only here."""

import math
import re

import pytest

from harness.evidence.codec import encode_record
from harness.judge.buffers.runs import within_size
from harness.machine.injected.libraries import buffers_libraries
from harness.model.sums import unpack_sums
from harness.progress import Progress
from harness.readers.buffers_log import read_buffers_logs
from harness.readers.trace_log import OWN_CUPTI
from tests.buffers import PRELUDE, Doubles
from tests.machine.toolkits.compilers import compiler
from tests.projects import REPOSITORY

SETUP = """
a, b = Buffer("f", 100), Buffer("f", 100)
launch(SCALE, a, b, output=range(100))
"""


def results(record):
    return [(each.origin, each.bytes, each.kernel, each.contents.type) for each in record.results]


def digests(record):
    return [each.contents.digest for each in record.results]


@pytest.fixture(scope="module")
def plain(doubles):
    return doubles.record(SETUP + "b.to_host()")


def test_a_copy_has_its_kernel_its_type_and_its_size(plain):
    assert results(plain) == [("copied", 400, "scale", "float")]
    floats = plain.results[0].contents.floats
    assert (floats.peak, floats.norm) == (99, pytest.approx(math.hypot(*range(100)), rel=1e-3))


def test_a_launch_has_what_each_buffer_held_before_and_what_it_wrote(plain):
    [launch] = plain.launches
    source, target = launch.arguments
    assert (launch.kernel, launch.number, source.position, target.position) == ("scale", 1, 1, 2)
    assert (source.before, source.after, target.after.digest) == (target.before, None, *digests(plain))


def test_cupti_12_gives_the_same(plain, tmp_path):
    assert Doubles(tmp_path, 12).record(SETUP + "b.to_host()") == plain


@pytest.mark.parametrize(
    "copy", ["cuMemcpyDtoH_v2_ptds", "cuMemcpyDtoHAsync_v2", "cuMemcpyDtoHAsync_v2_ptsz", "cuMemcpy", "cuMemcpyAsync"]
)
def test_every_call_that_copies_to_the_host_is_followed(doubles, plain, copy):
    assert doubles.record(SETUP + f"b.to_host({copy!r})").results == plain.results


@pytest.mark.parametrize(
    "program",
    [
        "b = Buffer('f', 103); launch(SCALE, b, b, output=[7, 7, 7, *range(100)]); b.to_host(start=12)",
        """b = Buffer('f', 16 * 11)
launch(SCALE, b, b, output=[(y - 1) * 10 + x - 2 for y in range(11) for x in range(16)])
copy_2d(b, 40, 10, 64, at=(8, 1))""",
        """b = Buffer('f', 8 * 6 * 4)
launch(SCALE, b, b, output=[z * 25 + y * 5 + x for z in range(4) for y in range(6) for x in range(8)])
with call("cuMemcpy3D_v2", copy_description(b, 20, 5, 4, pitch=32, rows=6)): pass""",
        SETUP
        + """c = Buffer("f", 100)
with call("cuMemcpyDtoD_v2", c.address, b.address, 400):
    c.items[:] = b.items
c.to_host()""",
    ],
    ids=["unaligned", "2D", "3D", "through another buffer"],
)
def test_the_same_elements_have_the_same_digest_however_they_lie(doubles, plain, program):
    assert doubles.record(program).results == plain.results


def test_new_memory_is_filled_unless_that_is_off(doubles):
    program = "print(Buffer('B', 8, {!r}).items[7] == int(os.environ['EXPECTED']) or sys.exit('not filled so'))"
    for function, fill, expected in (
        ("cuMemAlloc_v2", "0", 0),
        ("cuMemAllocAsync", "71", 71),
        ("cuMemAlloc_v2", "", 17),
    ):
        assert doubles.run(program.format(function), fill, EXPECTED=str(expected)).gap is None


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "a.free(); b.free()",
        "b.free('cuMemFreeAsync'); a.free()",
        "with call('cudaDeviceReset_v3020'): destroy_context()",
    ],
)
def test_with_no_copy_the_results_are_what_the_buffers_last_held(doubles, plain, ending):
    record = doubles.record(SETUP + ending)
    assert results(record) == [("held", 400, "", "float"), ("held", 400, "scale", "float")]
    assert digests(record)[1:] == digests(plain)


def test_a_buffer_that_was_freed_before_the_first_copy_is_scratch(doubles, plain):
    assert doubles.record(SETUP + "a.free(); b.to_host()").results == plain.results


@pytest.mark.parametrize("function", ["cuMemAllocManaged", "cuMemHostAlloc"])
def test_memory_that_the_host_reads_is_digested_before_the_host_overwrites_it(doubles, plain, function):
    record = doubles.record(
        f"""
        a, b = Buffer("f", 100), Buffer("f", 100, {function!r})
        for first in (5, 0):
            launch(SCALE, a, b, output=range(first, first + 100))
            synchronize()
        b.items[0] = -1
        synchronize()
        """
    )
    assert (results(record), digests(record)) == ([("mapped", 400, "scale", "float")], digests(plain))


@pytest.mark.parametrize("wait", ["cuStreamSynchronize", "cuStreamQuery"])
def test_a_wait_for_one_stream_does_not_settle_what_another_is_writing(doubles, plain, wait):
    record = doubles.record(
        f"""
        a, b = Buffer("f", 100), Buffer("f", 100, "cuMemAllocManaged")
        launch(SCALE, a, b, stream=6)
        with call({wait!r}, 5):
            pass
        with call({wait!r}, 6):
            for index in range(100):
                b.items[index] = index
        b.items[0] = -1
        """
    )
    assert digests(record) == digests(plain)


def test_a_pointer_inside_a_structure_is_found_and_its_type_is_guessed(doubles, plain):
    record = doubles.record(
        "a, b = Buffer('f', 100), Buffer('f', 100)\nlaunch('_Z4step5State', [a, b], output=range(100)); b.to_host()"
    )
    assert (results(record), digests(record)) == ([("copied", 400, "step", "float")], digests(plain))
    assert [each.position for each in record.launches[0].arguments] == [1, 1]


@pytest.mark.parametrize(("code", "kind"), [("f", "float"), ("d", "double")])
def test_floats_among_infinities_are_still_guessed_to_be_floats(doubles, code, kind):
    output = "[float('inf'), *(n / 7 for n in range(99))]"
    record = doubles.record(f"b = Buffer('{code}', 100)\nlaunch('step', b, output={output}); b.to_host()")
    assert [each.contents.type for each in record.results] == [kind]


def test_an_output_is_found_behind_as_many_parameters_as_numba_passes(doubles):
    arguments = "*(each for _ in range(14) for each in [*[number] * 6, Buffer('f', 100)])"
    record = doubles.record(f"number = Buffer('f', 1); number.address = 8\nlaunch('step', {arguments}, output=[1.5])")
    assert [each.position for each in record.launches[0].arguments if each.after] == [98]


def test_a_symbol_is_put_down_to_the_kernel_before_its_copy(doubles):
    record = doubles.record(SETUP + "symbol = Buffer('i', 4, None); symbol.items[0] = 3; symbol.to_host()")
    assert [(each.bytes, each.kernel) for each in record.results] == [(16, "scale")]


def test_a_capture_is_left_alone_and_the_graphs_copy_is_digested_when_it_runs(doubles, plain):
    record = doubles.record(
        """
        a, b, host, spare = Buffer("f", 100), Buffer("f", 100), Buffer("f", 100, "cuMemHostAlloc"), Buffer("f", 1)
        launch(BLUR, a, spare)
        with capture(7):
            Buffer("f", 100, "cuMemAllocAsync", stream=7)
            launch(SCALE, a, b, stream=7)
            b.to_host("cuMemcpyDtoHAsync_v2", stream=7)
            spare.free()
        executable = graph(SCALE, [a, b], copy_description(b, 400, pitch=400, rows=1, destination=host.address))
        with call("cuGraphLaunch", executable, 7):
            for index in range(100):
                host.items[index] = index
        """
    )
    assert (record.results, [each.kernel for each in record.launches]) == (plain.results, ["blur"])
    assert [text.split()[-1] for text in record.unseen] == ["read", "checked"]


@pytest.mark.parametrize(
    ("ways", "origins"),
    [
        (["whole"], ["mapped", "copied"]),
        (["typed"], ["mapped", "copied"]),
        (["generic"], ["mapped", "copied"]),
        (["whole", "no copy"], ["mapped"]),
    ],
)
def test_a_graph_that_was_updated_is_followed_to_its_new_buffers(doubles, plain, ways, origins):
    record = doubles.record(
        f"""
        mapped, old, new = Buffer("f", 100, "cuMemHostAlloc"), Buffer("f", 100), Buffer("f", 100)
        executable = graph(BLUR, [old, old], copy_description(old, 400, pitch=400, rows=1))
        for how in {ways}:
            update(executable, how, SCALE, [new, mapped], copy_description(new, 400, pitch=400, rows=1))
        with call("cuGraphLaunch", executable, 7):
            for index in range(100):
                new.items[index] = mapped.items[index] = index
        synchronize()
        """
    )
    assert sorted(each.origin for each in record.results) == sorted(origins)
    assert (digests(record), len(record.unseen)) == (digests(plain) * len(origins), 1)


def test_launches_are_sampled_and_many_copies_are_added_up(doubles):
    program = """
        a, b = Buffer("f", 600), Buffer("f", 600)
        for step in range(3000):
            b.items[step % 600] = step + (step == int(os.environ["WRONG"]))
            launch(SCALE, a, b, output=[step])
            b.to_host()
        """
    record, wrong = (doubles.record(program, WRONG=step) for step in ("-1", "2999"))
    assert [each.number for each in record.launches] == [1, 2, 3, 4, *(2**power for power in range(3, 11))]
    assert [each.parts for each in record.results] == [1] * 10 + [2990]
    assert [a == b for a, b in zip(digests(record), digests(wrong), strict=True)] == [True] * 10 + [False]


def test_evidence_stays_small_with_many_kernels_and_results(doubles):
    record = doubles.record(
        """
        for number in range(100, 400):
            a = Buffer("d", 1000 + number)
            launch(f"_Z9kernel{number}PKdPd", a, a, output=(random.random() for _ in a.items))
            a.to_host()
        """
    )
    assert sum(each.parts for each in record.results) == 300
    assert 15_000 < len(encode_record(within_size(record))) < 19_000


def test_each_process_has_its_own_log_and_a_forked_child_none(doubles, plain):
    child = SETUP + "b.to_host(size=40)"
    program = f"""{SETUP}
b.to_host()
if not os.fork():
    sys.exit()
os.wait()
import subprocess
subprocess.run([sys.executable, "-S", "-c", {PRELUDE + child!r}])
"""
    assert [each.bytes for each in doubles.record(program).results] == [40, 400]


@pytest.mark.parametrize(
    ("ending", "gap"),
    [
        ("os._exit(0)", "ended without running its exit handlers"),
        ("destroy_context()", "lost or damaged"),
        ("fault()", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("import ctypes; ctypes.CDLL('libcupti.so.13').cuptiSubscribe(None, None, None)", OWN_CUPTI),
    ],
)
def test_digests_that_were_lost_are_a_gap(doubles, ending, gap):
    assert gap in doubles.run(f"{SETUP}b.to_host()\n{ending}").gap


def test_an_older_toolkit_assembles_the_kernels_ptx(tmp_path):
    built = compiler("13.0")
    files = {path.name: path for path in buffers_libraries(13, "sm_70", Progress(), built.toolkit, built.runner)}
    assert "digest.cubin" not in files and re.search(rb"\.version 7\.0\n", files["digest.ptx"].read_bytes())
    done = compiler("12.6").run(["ptxas", "-arch=sm_70", files["digest.ptx"]], tmp_path)
    assert (done.exit, done.stderr) == (0, b"")


def test_the_kernel_on_a_real_gpu_gave_what_its_arithmetic_gives_here(doubles):
    """The log is of tests/recorded/buffers/modes.cu, on an H200."""
    log = (REPOSITORY / "tests/recorded/buffers/float.log").read_text(encoding="utf-8")
    [recorded] = read_buffers_logs({"log": log}, {}).record.results
    program = "a = Buffer('f', 1 << 16); launch(SCALE, a, output=(i % 1000 / 4 for i in range(1 << 16))); a.to_host()"
    [here] = doubles.record(program).results
    assert (recorded.contents.digest, recorded.contents.bag) == (here.contents.digest, here.contents.bag)
    assert unpack_sums(recorded.contents.floats) == pytest.approx(unpack_sums(here.contents.floats), rel=1e-12)
