import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.readers.sanitizer import fold, read_sanitizer
from harness.readers.sanitizer_xml import read_sanitizer_xml
from tests.stages.profile.replay import recorded

CLEAN = recorded("sanitizer/memcheck_sound.log")
OVERRUN = recorded("sanitizer/memcheck_overrun.log")


def errors(log):
    return [(e.message, e.kernel, e.file, e.line) for e in fold(fault.as_error() for fault in log.faults)]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        (
            "nolines.txt",
            ("Invalid __global__ write of size 4 bytes is out of bounds", "void overrun<(int)4>(int *)", None, None),
        ),
        ("hazard.txt", ("Potential RAW hazard detected", "race(int *)", "faults.cu", 21)),
        ("leak.txt", ("Leaked 128 bytes", None, None, None)),
    ],
)
def test_saved_output(name, first):
    log = read_sanitizer(recorded(f"sanitizer/{name}"))
    assert errors(log)[0] == first
    assert not log.clean


def test_errors_that_differ_only_in_address_are_one():
    [(message, *_)] = errors(read_sanitizer(recorded("sanitizer/initcheck_copy.log")))
    assert "cudaMemcpy source" in message
    assert "0x" not in message


def test_the_layout_of_cuda_memcheck():
    log = read_sanitizer(
        "========= CUDA-MEMCHECK\n========= Invalid __global__ read of size 4\n"
        "=========     at 0x00000e20 in /src/add.cu:66:ops::add(int*)\n========= ERROR SUMMARY: 1 error\n"
    )
    assert errors(log) == [("Invalid __global__ read of size 4", "ops::add(int*)", "/src/add.cu", 66)]


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (CLEAN, True),
        (CLEAN + CLEAN, True),
        (CLEAN.replace("\n", "\r\n"), True),
        (CLEAN.replace("\n", "\n========= Results\nno newline", 1), True),
        (CLEAN + "========= LEAK SUMMARY: 0 bytes leaked in 0 allocations\n", True),
        (OVERRUN + CLEAN, False),
        (CLEAN + "========= COMPUTE-SANITIZER\n", False),
        (OVERRUN.replace("5 errors", "0 errors"), False),
        ("========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)\n", False),
    ],
)
def test_only_an_explicit_summary_of_every_run_is_clean(text, clean):
    assert read_sanitizer(text).clean is clean


def test_a_programs_banners_are_not_the_sanitizers():
    assert read_sanitizer("========= Results\n=========\n") is None


@given(st.integers(0, len(OVERRUN)))
def test_a_cut_report_is_never_clean(length):
    log = read_sanitizer(OVERRUN[:length])
    assert log is None or not log.clean


@given(st.lists(st.text(st.characters(exclude_characters="=")), max_size=20), st.randoms())
def test_the_programs_output_changes_nothing(chatter, random):
    lines = OVERRUN.split("\n")
    for line in chatter:
        lines.insert(random.randint(0, len(lines)), line)
    assert read_sanitizer("\n".join(lines)) == read_sanitizer(OVERRUN)


def test_xml():
    log = read_sanitizer_xml(recorded("sanitizer/memcheck_nested.xml"))
    place = ("nested", "/src/lessons/src/faults.cu", 15)
    assert errors(log)[0] == ("Invalid __global__ read of size 4 bytes is out of bounds", *place)
    race = read_sanitizer_xml(recorded("sanitizer/racecheck_race.xml"))
    assert errors(race) == [("Race condition", "race", "/src/lessons/src/faults.cu", 21)]


def test_empty_xml_is_not_a_clean_summary():
    log = read_sanitizer_xml(recorded("sanitizer/memcheck_sound.xml"))
    assert (log.faults, log.clean) == ([], False)


def test_cut_xml_is_refused():
    with pytest.raises(UsageError, match="cut short"):
        read_sanitizer_xml(recorded("sanitizer/memcheck_nested.xml")[:400])
