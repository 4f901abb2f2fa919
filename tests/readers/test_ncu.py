import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.readers.ncu import read_ncu
from harness.readers.profile_page import MetricValue
from tests.stages.profile.replay import recorded

DETAILS = recorded("ncu/with_program_output.csv")
TEXT = recorded("ncu/with_program_output.txt")
RAW = recorded("ncu/small_raw.csv")


def rewritten(text, change=lambda row: row, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(map(change, csv.reader(line for line in text.split("\n") if line[:1] == '"')))
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "duration", "read"),
    [
        ("with_program_output.csv", 24960, 16786688),
        ("small_raw.csv", 25088, 16787712),
        ("small_raw.txt", 25090, 16790000),
        ("small_summary.csv", 25090, 16790000),
        ("small_summary.txt", 25090, 16790000),
    ],
)
def test_every_page_gives_base_units(name, duration, read):
    first, second = read_ncu(recorded(f"ncu/{name}")).launches
    assert (first.grid, first.block) == ("(64, 64, 1)", "(32, 8, 1)")
    assert first.readings["gpu__time_duration.sum"] == MetricValue(duration, "ns")
    assert first.readings["dram__bytes_read.sum"] == MetricValue(read, "byte")
    assert "1>" in second.name


def test_the_text_details_page():
    first, _ = read_ncu(TEXT).launches
    assert first.name == "void tiled<0>(const float *, float *)"
    assert first.readings["Theoretical Occupancy"] == MetricValue(100, "%")
    assert first.readings["SM Frequency"].unit == "hz"
    assert first.advice
    assert all("  " not in advice and advice.endswith(".") for advice in first.advice)


def test_the_older_text_layout():
    ruler = f"    {'-' * 70} {'-' * 15} {'-' * 30}"
    long_name = "smsp__" + "x" * 66 + ".sum"
    rows = [
        ("Duration", "msecond", "1,50"),
        ("Grid Size", "", "1 024"),
        (long_name[:70], "inst", "7"),
        (long_name[70:], "", ""),
    ]
    lines = ["  add(float*, int), 2020-Oct-30 17:40:42, Context 1, Stream 7", "    Section: Launch", ruler]
    lines += [*(f"    {name:70} {unit:>15} {value:>30}" for name, unit, value in rows), ruler]
    [launch] = read_ncu("\n".join(lines)).launches
    assert launch.name == "add(float*, int)"
    assert launch.numbers == {"Duration": 1_500_000, "Grid Size": 1024, long_name: 7}


def test_a_label_with_two_meanings_keeps_both():
    text = DETAILS.replace("dram__bytes_read.sum", "Throughput").replace("gpu__time_duration.sum", "Throughput")
    assert read_ncu(text).launches[0].readings == {
        "Throughput": MetricValue(16786688, "byte"),
        "Throughput (Command line profiler metrics)": MetricValue(24960, "ns"),
    }


@pytest.mark.parametrize("text", [DETAILS, RAW], ids=["details", "raw"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_spreadsheets_copy(text, delimiter):
    assert read_ncu(rewritten(text, delimiter=delimiter)).launches == read_ncu(text).launches


def test_launches_are_told_apart_without_an_id_column():
    same_kernel = DETAILS.replace("tiled<1>", "tiled<0>")
    assert read_ncu(rewritten(same_kernel, lambda row: row[1:])).launches == read_ncu(same_kernel).launches


def test_appended_runs_are_separate_launches():
    assert len(read_ncu(DETAILS + "1,2,3,4,5,6\n" + RAW + DETAILS).launches) == 6


def test_a_header_after_output_with_no_newline():
    assert read_ncu("progress: 100%" + RAW).launches == read_ncu(RAW).launches


def test_a_programs_own_table_is_no_profile():
    assert read_ncu("Section: timings\n---- ---- ----\ncopy   ms    3\n---- ---- ----\nKernel Name,ms\nadd,3\n") is None


@pytest.mark.parametrize("text", [DETAILS, RAW, TEXT], ids=["details", "raw", "text"])
@given(data=st.data())
def test_a_cut_file_gives_no_wrong_value(text, data):
    whole = read_ncu(text).launches
    try:
        page = read_ncu(text[: data.draw(st.integers(0, len(text)))])
    except UsageError as error:
        assert "cut short" in error.cause
        return
    for cut, launch in zip(page.launches if page else [], whole, strict=False):
        assert cut.numbers.items() <= launch.numbers.items()


@given(st.lists(st.text(st.characters(exclude_characters="\r\n"), max_size=30), max_size=10), st.randoms())
def test_the_programs_output_between_rows_changes_nothing(chatter, random):
    lines = DETAILS.split("\n")
    for line in chatter:
        lines.insert(random.randint(0, len(lines)), line)
    assert read_ncu("\n".join(lines)).launches == read_ncu(DETAILS).launches


@given(st.lists(st.sampled_from((DETAILS + RAW + TEXT).split("\n")) | st.text(max_size=10), max_size=30))
def test_shuffled_lines_are_read_or_refused(lines):
    try:
        page = read_ncu("\n".join(lines))
    except UsageError as error:
        assert error.remedy
    else:
        assert page is None or all(launch.name for launch in page.launches)
