import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.readers.profile_page import MetricValue
from harness.readers.rocprof import read_rocprof
from tests.stages.profile import rocprof_files as files
from tests.stages.profile.replay import RECORDED


def test_a_trace_is_in_launch_order_with_exact_durations_and_grids_in_blocks():
    _, first, second = read_rocprof(files.KERNEL_TRACE).launches
    assert (first.grid, first.block) == ("(128, 128, 1)", "(32, 8, 1)")
    assert first.numbers == {
        "Duration": 200001,
        "VGPR_Count": 12,
        "Accum_VGPR_Count": 4,
        "SGPR_Count": 16,
        "LDS_Block_Size": 4608,
        "Scratch_Size": 0,
    }
    assert second.readings["Duration"] == MetricValue(100003, "ns")


def test_the_older_tool_gives_the_same_names():
    [older], current = read_rocprof(files.OLDER_TRACE).launches, read_rocprof(files.KERNEL_TRACE).launches[1]
    assert (older.name, older.readings) == (current.name, current.readings)
    assert (older.grid, older.block) == ("(16384)", "(256)")
    assert read_rocprof(files.OLDER_COUNTERS).launches[0].readings["LDSBankConflict"] == MetricValue(1.25, "%")


def test_the_rows_of_a_dispatch_are_one_launch_in_base_units():
    first, second = read_rocprof(files.COUNTERS).launches
    assert first.readings["FETCH_SIZE"] == MetricValue(65536.5 * 1024, "byte")
    assert (first.numbers["LDSBankConflict"], second.numbers["LDSBankConflict"]) == (1.25, 0)


def test_the_instances_of_a_counter_are_added():
    text = files.COUNTERS.replace("LDSBankConflict", "TCC_HIT").replace("FETCH_SIZE", "TCC_HIT")
    assert read_rocprof(text).launches[0].numbers["TCC_HIT"] == 65537.75


def test_an_api_trace_is_summed_up_like_statistics():
    traced, [stated] = read_rocprof(files.API_TRACE).launches[0], read_rocprof(files.OLDER_API_STATS).launches
    assert (traced.name, traced.numbers) == ("hipMalloc", {"Calls": 2, "TotalDurationNs": 600, "AverageNs": 300})
    assert traced.readings.items() <= stated.readings.items()


def test_a_mangled_descriptor_is_named_as_its_kernel():
    text = files.KERNEL_STATS.replace(files.TILED, "_Z5tiledILi1EEvPKfPf.kd").replace("\n", "\r\n")
    assert read_rocprof(text).launches[0].name == "tiled<1>(const float *, float *)"


@pytest.mark.parametrize("text", [files.COUNTERS[:-20], files.COUNTERS[:-17], files.COUNTERS.replace("65000.0", "6x")])
def test_a_damaged_row_is_refused(text):
    with pytest.raises(UsageError, match=r"line [45]"):
        read_rocprof(text)


def test_other_text_is_not_taken_for_rocprofs():
    others = [path.read_text(errors="replace") for path in (RECORDED / "ncu").glob("*.csv")]
    assert others
    assert all(read_rocprof(text) is None for text in [*others, "", "Name,Calls\nnaive,3\n"])


@given(st.sampled_from([files.KERNEL_TRACE, files.COUNTERS, files.API_TRACE]), st.integers(0, 700), st.text(max_size=4))
def test_any_damage_is_read_or_refused(text, place, noise):
    try:
        page = read_rocprof(text[:place] + noise + text[place + 1 :])
    except UsageError as error:
        assert "line" in error.cause
    else:
        assert page is None or len(page.launches) <= 4
