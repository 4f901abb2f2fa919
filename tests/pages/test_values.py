"""Numbers in sentences, derived values and excerpts."""

import pytest

from harness.errors import UsageError
from harness.model.records import KernelProfile
from tests.pages.sites import END, Rendered, refresh, region, shown, store
from tests.pages.test_kinds import COUNTED, RUNS


@pytest.fixture
def recorded(lesson):
    store(lesson, "sum", runs=RUNS, profiled=[KernelProfile(name="add<1>(float *)", metrics=COUNTED)])
    return lesson


def value(options, text=""):
    return f"<!-- evidence: value {options} -->{text}{END}"


def read(project, text):
    """As a browser shows it."""
    page = project.write("README.md", text)
    refresh(project)
    assert refresh(project) == []
    return Rendered(page.read_text("utf-8")).text.strip()


@pytest.mark.parametrize(
    ("options", "number"),
    [
        ("of=slow/fast digits=2", "3.4"),
        ("of=fast", "1.00 ms"),
        ("of=fast/us", "1,000"),
        ("of=total", "1,234,567"),
        ("of=total digits=2", "1,200,000"),
        ("""of='metric("add<1>", "dram__bytes_read.sum")' digits=2""", "2.5 MB"),
        ("""of='metric("add", "dram__bytes_read.sum") / (fast / s)'""", "2.50 GB/s"),
        ("""of='metric("add", "lts__t_sector_hit_rate.pct")' digits=2""", "50%"),
        ("""of='resource("fold", "registers")'""", "9"),
    ],
)
def test_a_value_stands_in_its_sentence(recorded, options, number):
    assert read(recorded, f"It is **{value(options, 'old')}**, or {value(options)}.") == f"It is {number}, or {number}."


def test_the_check_fails_once_a_number_is_untrue(recorded):
    page = recorded.write("README.md", f"It is {value('of=slow/fast digits=2', '3.4')}× faster.\n")
    assert recorded.run("docs", "--check").status == 0
    store(recorded, "sum", runs=[["slow 2 ms", "fast 1 ms"]])
    assert "README.md:1: the value region is outdated" in recorded.run("docs", "--check").stdout
    recorded.replace("sum.cu", "return 0", "return 1")
    refresh(recorded)
    assert Rendered(page.read_text("utf-8")).text.strip() == "It is 2.0 (stale)× faster."


def test_a_value_is_of_the_cell_that_was_last_named_above_it(recorded):
    store(recorded, "sum", toolkit="12.6", runs=[["total 7"]])
    text = region("command toolkit=12.6") + f"\nIs {value('of=total')}, {value('of=total toolkit=13.0')}."
    assert read(recorded, text).endswith("Is 7, 1,234,567.")


def test_derived_values_join_the_table(recorded):
    text = shown(recorded, "values names=slow derived='speed-up = slow / fast; saved = slow - fast'")
    assert (
        "| speed-up | `slow / fast` | 3.4 | 2.727 to 3.444 |\n| saved | `slow - fast` | 2.2 ms | 1.9 to 2.4 ms |"
        in text
    )


@pytest.mark.parametrize("options", ["from=fast", "from='fast  1' to=total", "lines=2-3"])
def test_an_excerpt_says_that_it_is_one(recorded, options):
    text = shown(recorded, f"transcript {options}")
    assert text.startswith("```text\nfast 1.0 ms\ntotal 1234567\n```\n\n*Part of the output of `./sum`")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"- {value('of=fast')} is *all*", "cannot open a line"),
        (region("value of=fast"), "this value is not closed"),
        (f"a {value('digits=2')}", "needs of="),
        (f"a {value('of=fats')}", "perhaps you meant 'fast'"),
        (f"a {value('of=fast digits=0')}", "from 1 to 9"),
        (f"a {value('of=fast/(slow-slow)')}", "no real result"),
        (f"a {value('of=fast+total')}", "unlike units"),
        (region("values derived=slow/fast"), "has no title"),
        (region("transcript from=fast to=slow"), "no line from line 2 on has 'slow'"),
        (region("transcript lines=2-9"), "no part of a text of 3 lines"),
    ],
)
def test_a_faulty_request_is_an_error_with_its_line(recorded, text, message):
    with pytest.raises(UsageError, match=f"README.md:1: .*{message}"):
        read(recorded, text)
