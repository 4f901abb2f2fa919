"""Five runs against one transcript."""

import pytest

from harness.model.records import Inputs, Provenance, Run, Sample
from harness.model.settings import CompareSettings
from tests.judging import judged_stage


def judged(transcript, template, *values, stderr="", edited=False, **settings):
    """Each run prints the template with one of the values."""
    kept = Run(
        samples=[Sample(stdout=transcript.split("\n"))],
        provenance=Provenance(imported=True),
        inputs=Inputs(files={"a.cu": "old"}),
    )
    samples = [
        Sample(stdout=template.format(value).split("\n"), stderr=stderr.splitlines()) for value in values or "-" * 5
    ]
    run = Run(samples=samples, inputs=Inputs(files={"a.cu": "new" if edited else "old", "a.h": "unforeseen"}))
    judgement = judged_stage("run", run, kept, **settings)
    assert not judgement.unsteady
    return judgement


def messages(judgement):
    return [finding.message for finding in judgement.findings]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("1.10 ms", 1, "same"),
        ("0.55 ms", 1, "same"),
        ("980 us", 1, "same"),
        ("9.00 ms", 1, "drift"),
        ("1.0 ms", 50, "drift"),
    ],
)
def test_a_time_is_at_worst_a_drift_even_after_an_edit(old, new, verdict):
    times = [f"{new * factor:.2f}" for factor in (1, 1.01, 1.02, 0.99, 1)]
    assert judged(f"sum 42\ntook {old}", "sum 42\ntook {} ms", *times, edited=True).verdict == verdict


def test_a_time_that_moved_a_little_is_listed_unless_a_band_judges_it():
    assert judged("took 1.00 ms", "took 1.60 ms").unchecked[0].startswith('"took" 1.00 ms → 1.60 ms')
    assert judged("took 1.00 ms", "took 1.60 ms", compare=CompareSettings(band=0.1)).verdict == "drift"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sum 42", "sum 43", 'line 1: "sum 42" → "sum 43"'),
        ("all equal", "some differ", 'line 1: "all equal" → "some differ"'),
        ("sum 42\ndone", "sum 42", '"done" is missing'),
        ("sum 42", "sum 42\ndone", '"done" is new'),
        ("took 1.250 ms", "took 0.000 ms", '"took 1.250 ms" → "took 0.000 ms"'),
        # One run cannot show that these are steady, but today's five do.
        ("done in 12 cycles", "done in 13 cycles", '"done in 12 cycles" → "done in 13 cycles"'),
        ("packed 3.20x\ntook 1 ms", "packed 3.30x\ntook 1 ms", '"packed 3.20x" → "packed 3.30x"'),
    ],
)
def test_a_changed_result_is_told_from_old_to_new(old, new, message):
    judgement = judged(old, new)
    assert judgement.verdict == "changed"
    assert message in messages(judgement)[0]


@pytest.mark.parametrize(("old", "verdict"), [("1000.0041", "same"), ("1001.0041", "changed")])
def test_a_sum_may_wobble_as_todays_runs_do(old, verdict):
    sums = ("1000.0012", "1000.0031", "1000.0025", "1000.0019", "1000.0008")
    assert judged(f"sum {old}", "sum {}", *sums).verdict == verdict


def test_lines_may_change_places_as_todays_do():
    orders = ("one\ntwo\nsix", "two\none\nsix", "six\ntwo\none", "one\nsix\ntwo", "two\nsix\none")
    assert judged("six\none\ntwo", "{}", *orders).verdict == "same"


@pytest.mark.parametrize("values", [(1024, 981, 1003, 1024, 997), (998.1, 997.2, 999.4, 996.0, 998.8), "abcab"])
@pytest.mark.parametrize(("edited", "verdict"), [(False, "new"), (True, "changed")])
def test_a_result_that_varies_is_never_green(values, edited, verdict):
    judgement = judged(f"count is {values[0]}", "count is {}", *values, edited=edited)
    assert judgement.verdict == verdict
    assert "may be a race" in messages(judgement)[-1]


def test_a_line_that_comes_and_goes_is_never_green():
    assert judged("start\nflushed\nend", "start\n{}end", "flushed\n", "", "flushed\n", "", "").verdict == "new"


def test_an_address_and_a_winner_may_differ():
    template = "buffer at 0x7f3a1200{}000\nnaive 1.00 ms\ntiled 1.01 ms\nFastest: naive"
    assert (
        judged("buffer at 0x7f9900000000\nnaive 1.01 ms\ntiled 1.00 ms\nFastest: tiled", template, *"12345").verdict
        == "same"
    )


def test_standard_error_may_be_mixed_in_or_absent():
    def with_stderr(transcript):
        return judged(transcript, "\nstart\nsum 42\n", stderr="using 4 blocks")

    assert with_stderr("start\nusing 4 blocks\nsum 42").verdict == "same"
    assert messages(with_stderr("start\nusing 8 blocks\nsum 42"))[0].startswith("stderr: ")
    absent = with_stderr("start\nsum 42")
    assert (absent.verdict, absent.unchecked) == ("same", ["stderr: the imported transcript has none of it"])


@pytest.mark.parametrize(
    ("transcript", "verdict"),
    [
        ("c[0] = 0\n...\nc[5] = 10\n[...]\nc[9] = 18", "same"),
        ("c[0] = 0\n...\nc[5] = 11\n...\nc[9] = 18", "changed"),
        ("c[0] = 0\n...\nc[5] = 10\n...\nc[8] = 16", "changed"),
    ],
)
def test_lines_that_the_author_left_out_are_unchecked_and_the_rest_are_held(transcript, verdict):
    judgement = judged(transcript, "\n".join(f"c[{index}] = {index * 2}" for index in range(10)))
    assert (judgement.verdict, judgement.unchecked) == (verdict, ["what the imported transcript leaves out of 7 lines"])


@pytest.mark.parametrize(("template", "verdict"), [("took 1.5 ms\nsum 42", "same"), ("took 1.5 ms\nsum 43", "changed")])
def test_dots_may_stand_for_a_part_of_a_line(template, verdict):
    assert judged("took ... ms\nsum 42", template).verdict == verdict


def test_dots_that_the_program_prints_stand_for_nothing():
    assert judged("a\n...\nz", "a\n...\nb\nz").verdict == "changed"
