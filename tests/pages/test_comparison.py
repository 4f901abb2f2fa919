import pytest

from harness.errors import UsageError
from tests.pages.sites import END, refresh, shown, store


@pytest.fixture
def sweep(lesson):
    lesson.replace("harness.toml", "profile.metrics", 'args = ["{n}"]\nsweep.n = [1, 2, 4]\nprofile.metrics')
    for n in (1, 2):
        store(lesson, f"sum@n={n}", runs=[[f"slow {n * 0.6} ms", "fast 0.1 ms", f"total {n}234567"]])
    return lesson


def test_a_sweep_has_a_row_for_each_case_and_one_unit_for_each_value(sweep):
    assert shown(sweep, "compare names=slow,total derived='gain = slow / fast'").split("\n") == [
        "| Case | `slow` | `total` | gain |",
        "| --- | --: | --: | --: |",
        "| `n=1` | 600 µs | 1,234,567 | 6 |",
        "| `n=2` | 1,200 µs | 2,234,567 | 12 |",
        "| `n=4` | – | – | – |",
        "",
        "*Medians from the evidence, run on Tesla T4, with CUDA 13.0.*",
    ]


def test_the_gpus_of_one_case_are_columns_and_stale_numbers_are_marked(sweep):
    sweep.replace("sum.cu", "return 0", "return 1")
    store(sweep, "sum@n=1", target="h100", runs=[["slow 0.2 ms"]])
    text = shown(sweep, "compare case=sum@n=1 names=slow")
    assert "| Value | T4 | H100 |\n| --- | --: | --: |\n| `slow` | 600 µs (stale) | 200 µs |" in text
    assert "sum.cu changed" in text


@pytest.mark.parametrize(
    ("options", "text"),
    [("of=slow unit=ms", "0.600 ms"), ("of=fast unit=us", "100 µs"), ("of=slow/fast unit=×", "6.00×")],
)
def test_a_value_takes_a_unit(sweep, options, text):
    page = sweep.write("README.md", f"It is <!-- evidence: value case=sum@n=1 {options} -->{END}.")
    refresh(sweep)
    assert f"-->{text}<!--" in page.read_text("utf-8")
    sweep.replace("README.md", options, "of=slow unit=GB/s")
    with pytest.raises(UsageError, match="600 µs, which cannot be shown in GB/s"):
        refresh(sweep)
