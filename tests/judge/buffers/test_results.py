"""Rounding and error, told apart from the digests of data that numpy made."""

import numpy as np
import pytest
from msgspec.structs import replace

from harness.judge.buffers.elements import wrong_elements
from harness.judge.buffers.locate import uninitialised_kernels
from harness.judge.buffers.results import compare_buffers
from harness.model.records import Contents, Sums
from harness.model.settings import BufferSettings
from tests.buffers import PRELUDE
from tests.judging import changes_in

pytestmark = pytest.mark.compiler

POINTEES = {"float32": "f", "float64": "d", "int32": "i", "float16": "6__half"}
CHANCE = np.random.default_rng(1)
MILLION = CHANCE.uniform(1, 2, 1 << 20).astype("float32")
SIGNED = CHANCE.normal(size=50_000)


@pytest.fixture(scope="module")
def digested(doubles, tmp_path_factory):
    """The record of a program that computes one of the arrays in each run, and copies it back."""
    folder = tmp_path_factory.mktemp("arrays")

    def record(*arrays, pointee=None, symbol=None):
        for number, array in enumerate(arrays):
            array.tofile(folder / str(number))
        symbol = symbol or f"_Z4workP{pointee or POINTEES[arrays[0].dtype.name]}"
        program = f"""
            data = open({str(folder)!r} + "/" + os.environ["RUN"], "rb").read()
            a = Buffer("B", len(data))
            with call("cuMemcpyHtoD_v2"):
                a.items[:] = data
            launch({symbol!r}, a)
            a.to_host()
            """
        return doubles.record(program, len(arrays))

    return record


def verdict(before, now, explained=True, **settings):
    found = compare_buffers(before, now, BufferSettings(**settings), explained=explained)
    if found.changes or not found.remarks:
        return "wrong" if found.changes else "unchecked" if found.unchecked else "same"
    return "rounding" if str(found.remarks[0]).startswith("rounding") else "remark"


def rounded(array, error):
    return (array + error * CHANCE.normal(size=len(array)) * np.sqrt(np.mean(array.astype(float) ** 2))).astype(
        array.dtype
    )


def edited(array, **values):
    copy = array.copy()
    for index, value in values.items():
        copy[int(index[1:])] = value
    return copy


FLOATS, INTEGERS = SIGNED.astype("float32"), np.arange(10**9, 10**9 + 5000, dtype="int32")
UNREACHED = np.where(np.arange(len(FLOATS)) % 3, FLOATS, np.finfo("float32").max)
MARKED = np.minimum(UNREACHED, np.float32(999_999))
HUGE = SIGNED * 1e30


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (FLOATS, FLOATS, "same"),
        (FLOATS, rounded(FLOATS, 2e-6), "rounding"),
        (FLOATS, rounded(FLOATS, 1e-4), "wrong"),
        (FLOATS, FLOATS * np.float32(1.0001), "wrong"),
        (FLOATS, edited(FLOATS, _7=np.nextafter(FLOATS[7], 9)), "rounding"),
        (FLOATS, edited(FLOATS, _7=FLOATS[8], _8=FLOATS[7]), "wrong"),
        (FLOATS, edited(FLOATS, _7=np.nan), "wrong"),
        (FLOATS, edited(FLOATS, _7=np.inf), "wrong"),
        (edited(FLOATS, _7=np.nan), edited(rounded(FLOATS, 1e-7), _7=np.nan), "rounding"),
        (edited(FLOATS, _7=np.inf), edited(FLOATS, _7=-np.inf), "wrong"),
        (edited(FLOATS, _7=np.inf, _8=0), edited(FLOATS, _7=0, _8=np.inf), "wrong"),
        (UNREACHED, edited(UNREACHED, _7=5), "wrong"),
        (MARKED, edited(MARKED, _7=5), "wrong"),
        (MARKED, np.where(MARKED < 99, rounded(FLOATS, 1e-7), MARKED), "rounding"),
        (HUGE, HUGE * (1 + 1e-15), "rounding"),
        (HUGE, edited(HUGE, _7=HUGE[7] * 1.01), "wrong"),
        (MILLION, rounded(MILLION, 1e-7), "rounding"),
        (MILLION, edited(rounded(MILLION, 1e-7), _777777=MILLION[777777] * 1.002), "wrong"),
        (SIGNED, rounded(SIGNED, 1e-13), "rounding"),
        (SIGNED, SIGNED.astype("float32").astype(float), "wrong"),
        (SIGNED.astype("float16"), rounded(SIGNED.astype("float16"), 5e-4), "rounding"),
        (SIGNED.astype("float16"), edited(SIGNED.astype("float16"), _7=9), "wrong"),
        (FLOATS[:1], FLOATS[:1] * np.float32(1 + 1e-6), "rounding"),
        (FLOATS[:1], FLOATS[:1] * np.float32(1 + 1e-4), "wrong"),
        (FLOATS * 0, edited(FLOATS * 0, _7=1e-9), "wrong"),
        (INTEGERS, edited(INTEGERS, _7=INTEGERS[7] + 1), "wrong"),
    ],
)
def test_rounding_passes_and_an_error_does_not(digested, old, new, expected):
    assert verdict(digested(old), digested(new)) == expected
    if np.isfinite(old).any() and old.dtype != "float16":
        kind = {"float32": "float", "float64": "double", "int32": "int32"}[old.dtype.name]
        contents = Contents(type=kind, digest="", floats=None if kind == "int32" else Sums(sums=b"", norm=0, peak=0))
        found = wrong_elements(old, new, contents, 1e-11 if kind == "double" else 1e-5)
        assert bool(found.count) == (expected == "wrong")


def test_the_tolerance_is_the_users_to_set(digested):
    before, close, far = (digested(each) for each in (FLOATS, rounded(FLOATS, 1e-6), rounded(FLOATS, 1e-4)))
    assert (verdict(before, far, tolerance=1e-3), verdict(before, close, tolerance=0)) == ("rounding", "wrong")


@pytest.mark.parametrize("pointee", ["8Particle", "6float4"])
def test_integers_among_floats_get_no_tolerance(digested, pointee):
    mixed = np.where(np.arange(len(FLOATS)) % 2, FLOATS, np.arange(len(FLOATS), dtype="int32").view("float32"))
    other_id = edited(mixed, _8=np.int32(9).view("float32"))
    before, close, wrong = (
        digested(each, pointee=pointee) for each in (mixed, edited(mixed, _7=np.nextafter(mixed[7], 9)), other_id)
    )
    assert (verdict(before, close), verdict(before, wrong)) == ("rounding", "wrong")
    assert wrong_elements(mixed, other_id, before.results[0].contents, 1e-5).count == 1


@pytest.mark.parametrize(
    ("symbol", "old", "new"),
    [
        ("scan", np.arange(20_000_000, 21_000_000, 1000, "int32"), np.arange(20_000_025, 21_000_025, 1000, "int32")),
        ("total", np.array([5_000_000_000]), np.array([5_000_000_010])),
        ("_Z6reduceIiEv2OpIT_E", INTEGERS, INTEGERS + 1),
        ("total", np.array([0x5D000000, 0x40934A45], "uint32"), np.array([0x5D000000, 0xC0A34A45], "uint32")),
    ],
)
def test_what_may_be_no_float_is_not_taken_for_one(digested, symbol, old, new):
    assert verdict(digested(old, symbol=symbol), digested(new, symbol=symbol)) == "wrong"


def test_a_tolerance_covers_results_that_vary_widely(digested):
    noisy = digested(*(rounded(FLOATS, 5e-3) for _ in range(3)))
    assert verdict(digested(FLOATS), noisy, tolerance=0.1) == "rounding"
    assert verdict(noisy, digested(FLOATS * 10), tolerance=0.1) == "wrong"


SOLVER = """
    residual, error = Buffer("f", 1), float(os.environ["ERROR"])
    for step in range(100):
        launch(SCALE, residual, output=[0.7 ** min(step, int(os.environ["STALL"])) * (1 + error)])
        residual.to_host()
    """


@pytest.mark.parametrize(
    ("stall", "error", "expected"), [("99", "2e-7", "rounding"), ("98", "0", "wrong"), ("60", "0", "wrong")]
)
def test_a_small_copy_does_not_drown_among_many_large_ones(doubles, stall, error, expected):
    assert (
        verdict(doubles.record(SOLVER, STALL="99", ERROR="0"), doubles.record(SOLVER, STALL=stall, ERROR=error))
        == expected
    )


def test_copies_that_were_added_up_cannot_be_left_out_by_the_first_ones_number(doubles):
    found = compare_buffers(
        *(doubles.record(SOLVER, STALL=each, ERROR="0") for each in ("99", "60")), BufferSettings(ignore=("copy 11",))
    )
    assert found.changes and found.unchecked == [
        "buffers.ignore: 'copy 11' is no kernel, and no copy that is kept separately"
    ]


def test_ranks_are_paired_though_each_rounds_differently(doubles):
    rank = """a, factor = Buffer('f', 50), int(sys.argv[1]) / float(os.environ['BY'])
launch(SCALE, a, output=(x * factor for x in range(50)))
a.to_host()"""
    program = (
        f"import subprocess\nfor rank in '1234': subprocess.run([sys.executable, '-S', '-c', {PRELUDE + rank!r}, rank])"
    )
    assert verdict(doubles.record(program, BY="3"), doubles.record(program, BY="3.0000004")) == "rounding"


TWO_RESULTS = """
    bug = os.environ["BUG"]
    scratch, a, b, probed = (Buffer("f", 100) for _ in range(4))
    launch("_Z7preparePf", scratch, output=[7 + ("scratch" in bug)])
    launch(BLUR, probed, a, output=[1 + ("blur" in bug)])
    launch(SHIFT, probed, b, output=[5])
    launch("_Z5probePKfPf", a, probed)
    for each in (b, a) if "swapped" in bug else (a, b):
        each.to_host()
    """


def test_results_are_followed_to_the_kernel_that_wrote_them(doubles):
    before, swapped, wrong = (doubles.record(TWO_RESULTS, BUG=each) for each in ("", "swapped", "scratch blur"))
    assert (verdict(before, swapped), verdict(before, wrong, ignore=("probe",))) == ("same", "wrong")
    assert changes_in(compare_buffers(before, wrong, None))[-1].startswith("first wrong: blur")


def test_floats_that_varied_are_held_to_how_far_they_varied(digested):
    before = digested(*(rounded(FLOATS, 2e-5) for _ in range(3)))
    assert [verdict(before, digested(rounded(FLOATS, error))) for error in (5e-5, 1e-3)] == ["unchecked", "wrong"]


def test_an_order_that_varied_is_held_to_its_elements(digested):
    before = digested(INTEGERS, CHANCE.permutation(INTEGERS))
    shuffled = CHANCE.permutation(INTEGERS)
    assert [verdict(before, digested(each)) for each in (shuffled, edited(shuffled, _7=0))] == ["unchecked", "wrong"]


def test_what_varied_altogether_is_unchecked_except_for_a_new_nan(digested):
    before = digested(FLOATS, FLOATS + 1)
    assert [verdict(before, digested(each)) for each in (FLOATS, FLOATS + 5, edited(FLOATS, _7=np.nan))] == [
        "unchecked",
        "unchecked",
        "wrong",
    ]


def test_a_result_that_begins_to_vary_is_wrong_unless_nothing_changed(digested):
    before, racy = digested(FLOATS, FLOATS), digested(FLOATS, edited(FLOATS, _7=99))
    assert (verdict(before, racy), verdict(before, racy, explained=False)) == ("wrong", "unchecked")
    assert compare_buffers(before, racy, None).unsteady


def test_results_that_no_longer_line_up_are_never_the_same(digested):
    [change] = changes_in(compare_buffers(digested(FLOATS), digested(FLOATS[:100]), None))
    assert change.endswith("no longer line up: 1 result of 200,000 bytes → 1 result of 400 bytes")


PIPELINE = """
    bug = os.environ["BUG"]
    source, scaled, smooth, result = (Buffer("f", 2000) for _ in range(4))
    for index in range(2000):
        source.items[index] = index * 0.37 + ("input" in bug)
    launch(SCALE, source, scaled, output=(x / 2 for x in source.items))
    if "fused" in bug:
        launch("_Z5fusedPKfPf", scaled, result, output=(x / 3 + 1 for x in scaled.items))
    else:
        divisor = 4 if "blur" in bug else 3.0000004 if "reorder" in bug else 3
        kernel = "_Z6smoothPKfPf" if "renamed" in bug else BLUR
        launch(kernel, scaled, smooth, output=(x / divisor for x in scaled.items))
        wrong = 77 if "shift" in bug else -1
        launch(SHIFT, smooth, result, output=(x + 1 + (at == wrong) for at, x in enumerate(smooth.items)))
    result.to_host()
    """


@pytest.mark.parametrize(
    ("bug", "located"),
    [
        ("blur", "first wrong: blur, launch 1, argument 2; its input was the same"),
        ("blur renamed", "first wrong: smooth, launch 1, argument 2; its input was the same"),
        ("shift", "first wrong: shift, launch 1, argument 2; its input was the same"),
        ("reorder shift", "first wrong: shift, launch 1, argument 2; its input differed only by rounding"),
        ("input", "first seen wrong: scale, launch 1, argument 2; its input differed too"),
        ("reorder", None),
        ("fused", None),
        ("renamed", None),
    ],
)
def test_the_first_wrong_launch_is_named(doubles, bug, located):
    found = changes_in(compare_buffers(*(doubles.record(PIPELINE, BUG=each) for each in ("", bug)), None))
    assert found[-1].startswith(located) if located else not found


@pytest.mark.parametrize(
    ("ignore", "expected"), [("sh*", "unchecked"), ("copy 1", "remark"), ("blur", "wrong"), ("copy 2", "wrong")]
)
def test_a_kernel_or_a_copy_can_be_left_out(doubles, ignore, expected):
    assert verdict(*(doubles.record(PIPELINE, BUG=each) for each in ("", "shift")), ignore=(ignore,)) == expected


@pytest.mark.parametrize(("cleared", "kernels"), [("0", ["count"]), ("1", [])])
def test_uninitialised_memory_is_put_down_to_the_kernel_that_read_it(doubles, cleared, kernels):
    program = """
        scratch, bins, total = Buffer("i", 8), Buffer("i", 8), Buffer("i", 1)
        if os.environ["CLEARED"] == "1":
            launch("_Z5clearPi", bins, output=[0] * 8)
        launch("_Z5countPi", bins, output=(x + 1 for x in bins.items))
        launch("_Z3sumPKiPi", bins, total, output=[sum(bins.items) % 1000])
        total.to_host()
        """
    zeroed, filled = (doubles.record(program, fill=fill, CLEARED=cleared) for fill in ("0", "71"))
    assert uninitialised_kernels(zeroed, filled, None) == kernels


FLAGGED = """
    bug = os.environ["BUG"]
    source, scratch, result = Buffer("f", 100), Buffer("f", 50 if "scratch" in bug else 100), Buffer("f", 100)
    status = Buffer("i", 1)
    for step in range(7):
        if "fused" not in bug:
            launch(SCALE, source, scratch, output=[step + 1 + ("scratch" in bug)])
        wrong = "wrong" in bug or ("late" in bug and step == 6)
        launch(SHIFT, source if "fused" in bug else scratch, result, output=[step, 2 + wrong])
        launch("_Z5checkPKfPi", result, status, output=[int(os.environ["STATUS"])])
        status.to_host()
    """


@pytest.mark.parametrize(
    ("status", "bug", "expected"),
    [
        ("0", "wrong", "wrong"),
        ("1", "late", "wrong"),
        ("-1", "wrong", "wrong"),
        ("0", "scratch", "same"),
        ("0", "fused", "same"),
        ("1234", "", "unchecked"),
    ],
)
def test_where_only_a_flag_is_copied_the_final_outputs_are_results_too(doubles, status, bug, expected):
    assert verdict(*(doubles.record(FLAGGED, STATUS=status, BUG=each) for each in ("", bug))) == expected


def test_evidence_that_has_only_the_flag_stays_valid_and_says_so(doubles):
    now = doubles.record(FLAGGED, STATUS="0", BUG="")
    assert [each.origin for each in now.results] == ["copied"] * 7 + ["held"]
    assert verdict(replace(now, results=now.results[:7]), now) == "unchecked"


def test_an_input_in_mapped_memory_does_not_hide_an_output_that_stays_on_the_gpu(doubles):
    program = """
        source, result = Buffer("f", 100, "cuMemHostAlloc"), Buffer("f", 100)
        launch(SCALE, source, result, output=[int(os.environ["VALUE"])])
        synchronize()
        """
    assert verdict(*(doubles.record(program, VALUE=each) for each in "12")) == "wrong"


def test_an_output_of_zeros_beside_a_flag_is_not_taken_for_uninitialised(doubles):
    program = "a, b, flag = Buffer('f', 9), Buffer('f', 9), Buffer('i', 1)\n"
    program += "launch(SCALE, a, b, output=[0] * 9); launch('_Z2okPi', flag, output=[1]); flag.to_host()"
    assert uninitialised_kernels(*(doubles.record(program, fill=fill) for fill in ("0", "71")), None) == []


def test_a_frameworks_buffers_are_no_results_beside_a_flag(doubles):
    program = "a, b = Buffer('f', 9), Buffer('i', 1); launch('cupy_fill', a, output=[3]); a.free(); b.to_host()"
    assert [each.origin for each in doubles.record(program).results] == ["copied"]


def test_an_output_that_is_no_argument_counts_beside_a_flag_and_an_unused_buffer_does_not(doubles):
    program = """
        result, unused, flag = Buffer("f", 9), Buffer("f", int(os.environ["UNUSED"])), Buffer("i", 1)
        launch("_Z2okPi", flag, output=[1])
        result.items[0] = int(os.environ["VALUE"])
        flag.to_host()
        """
    before, *later = (doubles.record(program, VALUE=value, UNUSED=size) for value, size in ("18", "28", "19"))
    assert [verdict(before, each) for each in later] == ["wrong", "same"]


@pytest.mark.parametrize(
    ("memory", "wait", "expected"),
    [
        ("cuMemAllocManaged", "synchronize()", "wrong"),
        ("cuMemAllocManaged", "", "remark"),
        ("cuMemAlloc_v2", "synchronize()", "remark"),
    ],
)
def test_what_the_host_could_read_counts_though_the_next_kernel_overwrites_it(doubles, memory, wait, expected):
    program = f"""
        source, result = Buffer("f", 100), Buffer("f", 100, {memory!r})
        launch(BLUR, source, result, output=[int(os.environ["VALUE"])])
        {wait}
        launch(SHIFT, source, result, output=[5])
        synchronize()
        """
    assert verdict(*(doubles.record(program, VALUE=each) for each in "12")) == expected
