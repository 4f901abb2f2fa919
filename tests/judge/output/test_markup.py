from hypothesis import given
from hypothesis import strategies as st

from harness.judge.output.markup import marked_transcripts
from harness.model.settings import CompareSettings
from harness.reports.views.numbers import Reading
from tests.reports.cells import run_of, timed


def view(before, now, **settings):
    [transcript] = marked_transcripts(before, now, CompareSettings(**settings), same_facts=False)
    return transcript


def marked(transcript):
    return [(row.kind, [piece for piece in row.pieces if piece.kind != "fact"]) for row in transcript.rows]


def test_noise_is_no_difference():
    assert marked(view(timed(2), timed(2.1))) == [("same", []), ("same", [("2.100 ms", "measurement")])]


def test_a_changed_fact_and_a_moved_measurement_are_told_apart():
    transcript = view(timed(2), timed(5, total=43))
    assert marked(transcript) == [
        ("removed", [("42", "differs")]),
        ("added", [("43", "differs")]),
        ("moved", [("5.000 ms", "moved")]),
    ]
    [reading] = map(Reading, transcript.measurements)
    assert (reading.observed[0], reading.change) == (5, "×2.5")
    assert reading.plot.band[1] < min(reading.plot.observed)


def test_samples_are_plotted_in_the_recorded_unit():
    [reading] = map(Reading, view(timed(1), run_of("sum 42\nkernel time: 990.0 us")).measurements)
    assert (reading.observed, reading.outside) == ([0.99], False)


def test_a_new_row_of_a_table_does_not_shift_the_others():
    def table(*sizes):
        return run_of(*("\n".join(f"size {size}: {size + run / 10:.2f} ms" for size in sizes) for run in range(3)))

    transcript = view(table(10, 400), table(10, 50, 400))
    assert [row.kind for row in transcript.rows] == ["same", "added", "same"]
    assert [reading.change for reading in map(Reading, transcript.measurements)] == ["=", "="]


def test_the_run_that_differs_is_the_one_shown():
    transcript = view(run_of("sum 42", "sum 42"), run_of("sum 42", "sum 41", "sum 42"))
    assert (transcript.shown, transcript.runs) == (2, 3)
    assert marked(transcript)[1] == ("added", [("41", "differs")])


def test_an_ignored_part_is_no_difference():
    transcript = view(run_of("on node alpha\nsum 1"), run_of("on node beta\nsum 2"), ignore=("node (.*)",))
    assert [row.kind for row in transcript.rows] == ["same", "removed", "added"]


def test_a_long_transcript_keeps_its_difference():
    lines = [f"row {number}" for number in range(2000)]
    rows = view(run_of("\n".join(lines)), run_of("\n".join([*lines[:1000], "odd", *lines[1000:]]))).rows
    assert len(rows) < 100
    assert ("added", [("odd", "fact")]) in rows


texts = st.lists(st.sampled_from(["a", " ", "\n", "1", "2.5", " ms", "time ", "0x7f", "nan", "1e999", "\x1b[1m", ","]))
runs = st.lists(texts.map(lambda words: "x" + "".join(words)), min_size=1, max_size=3)


@given(runs, runs)
def test_the_rows_spell_one_observed_run(before, now):
    transcript = view(run_of(*before), run_of(*now))
    assert "\n".join("".join(text for text, _ in row.pieces) for row in transcript.rows if row.kind != "removed") in now
    assert all(reading.plot is None or reading.plot.recorded for reading in map(Reading, transcript.measurements))
