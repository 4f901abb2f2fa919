import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.judge.baseline import judge_saved
from harness.judge.output.transcript import compare_transcripts, describe, has_measurements
from harness.model.settings import CompareSettings
from harness.model.verdicts import Stage
from tests.judging import changes_in, unchecked_in

DEFAULTS = CompareSettings()


def runs(template, seed, slow=1.0, count=5):
    """Runs of a program in which `t` is a time of about 1 with 2% of noise, and `r` a random fraction."""
    chance = random.Random(seed)
    times = [slow * chance.uniform(0.98, 1.02) for _ in range(count)]
    return [template.format(t=t, k=t * 1000, g=900 / t, r=chance.uniform(-50, 50)).split("\n") for t in times]


def compare(baseline, candidate, **settings):
    return compare_transcripts(baseline, candidate, CompareSettings(**settings))


def verdict(baseline, candidate, **settings):
    return judge_saved(Stage.RUN, compare(baseline, candidate, **settings)).verdict


def each(*texts):
    return [text.split("\n") for text in texts]


def five(text):
    return each(*[text] * 5)


# Each has the fact 4096, and timings that `slow` scales.
STYLES = [
    "n = 4096: {t:.3f} ms",
    "n=4096 took {t:.3f}ms",
    "4096 items, processing time: {t:f} (ms)",
    "size 4096\nTime (ms): {t:.3f}",
    "size=4096 time_ms={t:.3f} gbps={g:.1f}",
    "size 4096\nTotal time (ms.): {t:.3f}",
    "size 4096\nTime in seconds: {t:.4e}",
    "Elapsed: ({t:7.6f}) s, performance: ({g:7.1f}) GFLOPS. size: (4096).",
    "n 4096 GFLOPS: {g:.1f}",
    "4096 keys at {g:.2f} M keys/s",
    "4096 bodies = {g:.3f} billion interactions per second",
    "4096 loads: {k:.0f} cycles",
    "4096 loads in {k:,.1f} us",
    "4096: {t:.3f} ± 0.004 ms (min: {t:.3f}, n=10)",
    "4096: min/avg/max = {t:.3f}/{t:.3f}/{t:.3f} ms",
    "n = 4096, speedup: {g:.2f}",
    "n = 4096, {g:.2f}x faster",
    "n = 4096, efficiency {t:.1%} of peak",
    "kernel,n,time_ms\nnaive,4096,{t:.3f}",
    "| kernel | n | time [us] |\n|---|---|---|\n| naive | 4096 | {k:.1f} |",
    "Size   Time (ms) Bandwidth (GB/s)\n------\n4096 {t:10.3f} {g:12.2f}",
    "Size\tGB/s\n4096\t{g:.2f}",
    '{{"n": 4096, "time_ms": {t:.3f}}}',
    "\x1b[1m4096\x1b[0m: \x1b[32m{t:.3f} ms\x1b[0m",
    "4096 bytes\nmemcopy:\t{t:.2f}",
]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("recorded", [2, 5])
def test_noise_is_same_and_a_fact_is_changed(style, recorded):
    baseline = runs(style, 1, count=recorded)
    assert verdict(baseline, runs(style, 2, slow=1.1)) == "same"
    assert verdict(baseline, runs(style.replace("4096", "4097"), 2)) == "changed"


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("slow", [1.5, 1 / 1.5])
def test_slower_and_faster_are_drift(style, slow):
    assert verdict(runs(style, 1), runs(style, 2, slow=slow)) == "drift"


@pytest.mark.parametrize("style", STYLES[:-1])
def test_a_measurement_is_known_from_one_run(style):
    baseline = runs(style, 1, count=1)
    assert has_measurements(baseline, DEFAULTS)
    assert verdict(baseline, runs(style, 2)) == "same"
    assert unchecked_in(runs(style, 1), DEFAULTS) == []


def test_a_move_names_its_numbers_and_needs_several_runs():
    baseline = each(*(f"  transpose, padded  {time} ms" for time in ("0.190", "0.191", "0.193")))
    slow = five("  transpose, padded  0.334 ms")
    (move,) = compare(baseline, slow).moves
    assert str(move) == '"transpose, padded" 0.191 ms → 0.334 ms (recorded 0.190–0.193, confirmed in 5 runs)'
    assert move.confirmed
    assert move.factor == pytest.approx(0.334 / 0.191)
    assert [move.confirmed for move in compare(baseline, slow[:1]).moves] == [False]
    assert compare(baseline, [*slow[:1], *baseline]).moves == []


def test_a_noisy_timing_may_follow_a_slower_machine():
    def machine(others, one):
        noise = (0.94, 0.97, 1.0, 1.03, 1.06)
        return [[f"{name} {n * t:.3f} ms" for name, t in zip("abcd", [others] * 3 + [one], strict=True)] for n in noise]

    assert verdict(machine(1, 1), machine(1.1, 1.6)) == "same"
    assert verdict(machine(1, 1), machine(1, 1.6)) == "drift"
    assert verdict(machine(1, 1), machine(1.1, 2.5)) == "drift"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("time: 980 us", "time: 1.02 ms", "same"),
        ("time: 980 us", "time: 980 ms", "drift"),
        ("copy  9.99 ms|", "copy 10.01 ms|", "same"),
        ("read 0.001 ms", "read 0.002 ms", "same"),
        ("read 0.001 ms", "read 0.000 ms", "same"),
        ("read 0.007 ms", "read 0.011 ms", "drift"),
        ("Time: 2 ms", "Time: 3 ms", "same"),
        ("Time: 2 ms\nRate: 134.217 GB/s", "Time: 3 ms\nRate: 89.478 GB/s", "drift"),
        ("copy 0.191 ms", "copy 0.000 ms", "changed"),
        ("copy 0.191 ms", "copy nan ms", "changed"),
        ("copy 91.5 GB/s", "copy inf GB/s", "changed"),
        ("copy 91.5 GB/s", "copy 91.5 GFLOPS", "changed"),
        ("sum 0.825", "sum 0.826", "changed"),
        ("sum -1.5e-07", "sum 1.5e-07", "changed"),
        ("id 9007199254740993", "id 9007199254740992", "changed"),
        ("shared 48 KB", "shared 48 MB", "changed"),
        ("grid 512x512", "grid 513x512", "changed"),
        ("grid 512 x 512, 1.5 ms", "grid 513 x 512, 1.5 ms", "changed"),
        ("unroll 4x: 1.5 ms", "unroll 5x: 1.5 ms", "changed"),
        ("Occupancy: 50.0%, 1.5 ms", "Occupancy: 51.0%, 1.5 ms", "changed"),
        ("Peak bandwidth: 900 GB/s", "Peak bandwidth: 901 GB/s", "changed"),
        ("Memory bandwidth: 3352.3 GB/s", "Memory bandwidth: 3352.4 GB/s", "changed"),
        ("Clock rate: 1.98 GHz", "Clock rate: 1.99 GHz", "changed"),
        ("timeout: 30 s", "timeout: 31 s", "changed"),
        ("global memory takes ~400 cycles", "global memory takes ~410 cycles", "changed"),
        ("Time steps: 100", "Time steps: 101", "changed"),
        ("Total FLOPs: 268435456\n1.5 ms", "Total FLOPs: 268435457\n1.5 ms", "changed"),
        ("1.5 ms, efficiency 12.5%", "1.5 ms, efficiency 12.6%", "changed"),
        ("seed 1766655000", "seed 1766755000", "same"),
        ("1.5 ms, overhead 2.1%", "1.5 ms, overhead 4.4%", "same"),
        ("sum 4.25 - 0.12 ms", "sum 4.26 - 0.12 ms", "changed"),
        ("took 0.5 ms: 1024 items", "took 0.5 ms: 1025 items", "changed"),
        ("that gives us 42", "that gives us 43", "changed"),
        ("3 streams", "4 streams", "changed"),
        ("checksum 0x7f3a12345678", "checksum 0x7f3a12345679", "changed"),
        ("d_a = 0x7f3a12345678", "d_a = 0x7e9912340000", "same"),
        ("device pointer 0x302000000", "device pointer 0x304000000", "same"),
        ("d_a = 0x7f3a12345678", "d_a = 0x0", "changed"),
        ("Started 2026-01-02 10:11:12", "Started 2026-11-30 23:01:02", "same"),
        ("Fri Jan  2 10:11:12 2026", "Mon Nov 30 23:01:02 2026", "same"),
        ("built Jan  2 2026", "built Nov 30 2026", "same"),
        ("pid 812 of 4", "pid 90211 of 4", "same"),
        ("==812== done", "==90211== done", "same"),
        ("GPU-0a1b2c3d-1111-2222-3333-444455556666", "GPU-fa1b2c3d-aaaa-2222-3333-444455556666", "same"),
        ("bus 0000:3B:00.0", "bus 0000:DB:00.0", "same"),
        ("PCI Domain ID / Bus ID: 0 / 59", "PCI Domain ID / Bus ID: 1 / 4", "same"),
        ("first\nsecond", "second\nfirst", "changed"),
        ("step 1\nstep 2", "step 2\nstep 1", "changed"),
        ("block 0 thread 0\nblock 1 thread 0", "block 1 thread 0\nblock 0 thread 0", "same"),
        ("thread 0: 5\nthread 1: 6", "thread 1: 5\nthread 0: 6", "changed"),
        ("thread 0\nthread 1\ndone", "thread 0\ndone\nthread 1", "changed"),
        ("thread 0\nthread 1", "thread 0\nthread 0", "changed"),
    ],
)
def test_output_that_was_steady_while_recording(old, new, expected):
    assert verdict(five(old), five(new)) == expected


def test_changes_are_named_by_line():
    baseline = five("title\nrow 1\nrow 2\nrow 3\nResult: 41")
    assert changes_in(compare(baseline, five("title\nrow 1\nrow 3\nResult: 42\nbye"))) == [
        'line 3: "row 2" is missing',
        'line 5: "Result: 41" → "Result: 42"',
        'line 5: "bye" is new',
    ]


def test_a_fact_that_starts_to_vary_is_unsteady():
    racy = compare(five("count 100"), each("count 100", "count 100", "count 99"))
    assert racy.unsteady
    assert "in 1 of 3 runs" in changes_in(racy)[0]
    assert "compare.ignore" in changes_in(racy)[0]
    assert not compare(five("count 100"), five("count 99\nnew")).unsteady


def test_a_random_result_is_listed_in_words_that_last():
    style = "n 4096 sum {r:.4f} in {t:.3f} ms"
    listed = ['line 1: "n 4096 sum # in # ms" has a result that varies from run to run']
    assert unchecked_in(runs(style, 1), DEFAULTS) == unchecked_in(runs(style, 2), DEFAULTS) == listed
    found = compare(runs(style, 1), runs(style, 2))
    assert (changes_in(found), found.moves, found.unchecked) == ([], [], listed)
    for lost in ("nan", "-inf", "0.0000"):
        assert verdict(runs(style, 1), runs(style.replace("{r:.4f}", lost), 2)) == "changed"


def test_a_rounding_error_may_vary_or_vanish_but_not_blow_up():
    baseline = each(*(f"max error {error}" for error in ("2.0e-07", "6.1e-07", "1.3e-06")))
    assert verdict(baseline, each("max error 0.0e+00")) == "same"
    assert verdict(baseline, each("max error 9.0e-06")) == "same"
    assert verdict(baseline, each("max error 2.5e-01")) == "changed"


def test_a_short_value_that_repeats_in_a_noisy_column_is_not_a_fact():
    def run(n, last):
        return [f"a: {n}.25 (gap 0.{n})", f"b: {n}.75 (gap 1.{n})", f"c: {n}.50 (gap {last})"]

    assert verdict([run(n, "0.0") for n in range(1, 6)], [run(7, "0.1")]) == "same"


def test_atomics_get_a_tight_tolerance():
    baseline = each("sum 49999.953", "sum 49999.961", "sum 49999.957")
    assert unchecked_in(baseline, DEFAULTS) == []
    assert verdict(baseline, each("sum 49999.984")) == "same"
    assert verdict(baseline, each("sum 50004.000")) == "changed"


def test_counts_and_clocks_do_not_wobble():
    assert unchecked_in(each("at 1766655000.25", "at 1766655001.75"), DEFAULTS)
    assert not unchecked_in(each("sum 83813480", "sum 83813496"), DEFAULTS)
    assert unchecked_in(each("count 1000000", "count 999999", "count 1000000"), DEFAULTS)


@pytest.mark.parametrize(
    "lines", [["job 1 = 10", "job 2 = 20", "job 3 = 30"], ["ann", "bob", "cy"], ["t1", "t2", "t3"]]
)
def test_lines_seen_in_several_orders_may_come_in_any(lines):
    a, b, c = lines
    baseline = [["start", *order, "end"] for order in ((a, b, c), (b, a, c), (a, c, b))]
    assert verdict(baseline, [["start", c, b, a, "end"]]) == "same"
    assert changes_in(compare(baseline, [["start", c, a, "end"]])) == [f'line 3: "{b}" is missing']
    assert verdict(baseline, [["start", c, b, a + "0", "end"]]) == "changed"


def test_words_that_vary_leave_the_rest_of_the_line_held():
    baseline = each("n 5 wrote /tmp/aZ3 in 1.00 ms", "n 5 wrote /tmp/q9x in 1.01 ms")
    assert unchecked_in(baseline, DEFAULTS) == ['line 1: "n # wrote … in #" has words that vary']
    assert verdict(baseline, each("n 5 wrote /tmp/new in 1.02 ms")) == "same"
    assert verdict(baseline, each("n 5 wrote /tmp/new in 2.00 ms")) == "drift"
    assert verdict(baseline, each("n 6 wrote /tmp/new in 1.00 ms")) == "changed"
    assert verdict(baseline, each("n 5 wrote nan in 1.00 ms")) == "changed"


def test_lines_that_come_and_go_are_unchecked():
    def run(polls, result=7):
        return ["start", *(f"poll {n}" for n in range(polls)), f"result {result}"]

    baseline = [run(2), run(4), run(3)]
    assert unchecked_in(baseline, DEFAULTS) == ['"poll #" is not printed equally often in every run']
    assert verdict(baseline, [run(9)]) == "same"
    assert verdict(baseline, [run(0)]) == "changed"
    assert verdict(baseline, [run(3, result=8)]) == "changed"


@pytest.mark.parametrize(
    ("old", "new", "wrong"),
    [
        ("Fastest: tiled", "Fastest: naive", "Fastest: none"),
        ("Best block size: 256", "Best block size: 128", "Best block size: 7"),
    ],
)
def test_another_winner_is_drift(old, new, wrong):
    table = "naive 128: {t:.3f} ms\ntiled 256: {t:.3f} ms\n"
    baseline = runs(table + old, 1)
    assert verdict(baseline, runs(table + new, 2)) == "drift"
    assert verdict(baseline, runs(table + old, 2) + runs(table + new, 2, count=1)) == "same"
    assert verdict(baseline, runs(table + wrong, 2)) == "changed"


@pytest.mark.parametrize(
    ("settings", "old", "new", "without", "expected"),
    [
        ({"ignore": ("^host",)}, "host a\nx", "x", "changed", "same"),
        ({"ignore": (r"on (\w+)",)}, "on ann: 1", "on bo: 1", "changed", "same"),
        ({"ignore": (r"on (\w+)",)}, "on ann: 1", "on bo: 2", "changed", "changed"),
        ({"facts": ("flight",)}, "flight 2.50 s", "flight 2.51 s", "same", "changed"),
        ({"measurements": (r"score (\d+)",)}, "n 1 score 100", "n 1 score 104", "changed", "same"),
        ({"measurements": (r"score (\d+)",)}, "n 100 score 100", "n 101 score 100", "changed", "changed"),
        ({"unordered": ("^job",)}, "job a\njob b", "job b\njob a", "changed", "same"),
        ({"band": 0.05}, "1.000 ms", "1.100 ms", "same", "drift"),
        ({"band": 2.0}, "1.000 ms", "2.900 ms", "drift", "same"),
        ({"tolerance": 1e-3}, "sum 100.01", "sum 100.05", "changed", "same"),
        ({"tolerance": 1e-3}, "count 10000", "count 10001", "changed", "changed"),
    ],
)
def test_overrides(settings, old, new, without, expected):
    assert verdict(five(old), five(new)) == without
    assert verdict(five(old), five(new), **settings) == expected


def test_what_is_ignored_is_said_aloud():
    assert compare(five("host a"), five("host a"), ignore=("host",)).unchecked == ["compare.ignore leaves out 'host'"]


def test_a_declared_fact_is_held_though_it_varied():
    assert verdict(each("won a", "won b"), each("won c"), facts=("won",)) == "changed"


def test_describe_marks_each_part():
    (line,) = describe(runs("copy 4096: {t:.3f} ms, sum {r:.2f}", 1), DEFAULTS)
    assert [span.kind for span in line.spans] == ["fact", "measurement", "fact", "unchecked"]
    (measured,) = line.measurements
    assert (measured.label, measured.unit, len(measured.samples)) == ("copy 4096", "ms", 5)
    assert measured.band.low < min(measured.samples) < max(measured.samples) < measured.band.high


def test_plain_output_has_no_measurements():
    assert not has_measurements(five("Result: 42 in 3 blocks"), DEFAULTS)


def test_identical_runs_need_no_numpy():
    script = (
        "import sys; from harness.judge.output.transcript import *;"
        "compare_transcripts([['1.5 ms']] * 5, [['1.5 ms']], CompareSettings()); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_long_transcripts_are_compared_and_their_changes_capped():
    lines = [f"value {n} is {n * 7 % 1000}" for n in range(20_000)]
    assert changes_in(compare([lines], [lines[:9000] + lines[9001:]])) == ['line 9001: "value 9000 is 0" is missing']
    changes = changes_in(compare([lines], [lines[::-1]]))
    assert len(changes) == 51
    assert changes[-1].endswith("more differences")


def test_a_change_deep_in_a_long_line_is_shown():
    (change,) = changes_in(compare([["7 " * 20_000 + "41"]], [["7 " * 20_000 + "42"]]))
    assert len(change) < 400
    assert change.endswith('7 42"')


PIECES = ["1", "0", "2.50", "-3e5", "1e999", "nan", " ms", " GB/s", "x", "%", " ± ", "thread ", "Time (ms)", "|", ","]
PIECES += [" ", "  ", "\t", ": ", "0x7f0012345678", "pid ", "fastest", "max error ", "\x1b[0m", "word"]
any_line = st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text(max_size=20).filter(
    lambda t: "\n" not in t
)
any_transcript = st.lists(any_line, max_size=8)


@given(st.lists(any_transcript, min_size=1, max_size=5))
def test_any_runs_match_themselves(samples):
    found = compare(samples, samples)
    assert (changes_in(found), found.moves) == ([], [])


@given(st.lists(any_transcript, min_size=1, max_size=5))
def test_a_description_spells_out_the_first_run(samples):
    described = describe(samples, DEFAULTS)
    assert ["".join(span.text for span in line.spans) for line in described] == samples[0]


@given(any_transcript, any_line, st.data())
def test_a_dropped_or_added_line_is_never_same(lines, extra, data):
    at = data.draw(st.integers(0, len(lines)))
    longer = [*lines[:at], extra, *lines[at:]]
    assert changes_in(compare([lines] * 3, [longer]))
    assert changes_in(compare([longer] * 3, [lines]))


@given(st.lists(st.sampled_from(STYLES), min_size=1, max_size=4), st.integers(0, 10**12), st.data())
def test_a_changed_fact_in_any_one_run_is_never_same(styles, value, data):
    at = data.draw(st.integers(0, len(styles) - 1))
    changed = [*styles[:at], styles[at].replace("4096", str(4097 + value)), *styles[at + 1 :]]
    candidate = runs("\n\n".join(styles), value, count=4)
    candidate.insert(data.draw(st.integers(0, 4)), runs("\n\n".join(changed), 0)[0])
    assert verdict(runs("\n\n".join(styles), 1), candidate) == "changed"


@pytest.mark.parametrize("template", ["copy \x1b[32m{t:.3f}\x1b[0m ms", "copy {t:.3f} \x1b[1;32mms\x1b[0m"])
def test_a_colour_does_not_part_a_number_from_its_unit(template):
    assert unchecked_in(runs(template, 1), DEFAULTS) == []
    [move] = compare(runs(template, 1), runs(template, 2, slow=1.6)).moves
    assert " ms → " in str(move)


@pytest.mark.parametrize("template", ["64 | GB/s:   {g:.0f}   {g:.0f}", "step_ms: [{k:.1f},{k:.1f},{k:.1f}]"])
def test_a_unit_before_a_list_is_for_all_of_it(template):
    assert verdict(runs(template, 1, count=1), runs(template, 2, count=1)) == "same"
    assert verdict(runs(template, 1), runs(template, 2, slow=2.5)) == "drift"


@pytest.mark.parametrize("template", ["ms: 1.25, {} items", "ms: 1.25 {}", "ms: 12 sum {}"])
def test_a_count_after_a_time_is_not_in_its_list(template):
    assert verdict(each(template.format(1000)), each(template.format(1001))) == "changed"


@pytest.mark.parametrize("label", ["epoch_s", "unix_time", "timestamp (s)", "start_time"])
def test_a_labelled_unix_time_is_no_fact(label):
    assert verdict(each(f"{label}: 1770000061"), each(f"{label}: 1770000122")) == "same"


@pytest.mark.parametrize("above", ["copy      12.5000 ms", "Sorting Algorithm Benchmarks"])
def test_a_measurement_is_not_named_after_another_line(above):
    lines = describe(runs(above + "\nmerge:    {t:.4f} ms", 1), CompareSettings(ignore=(r"copy +(\S+ ms)",)))
    assert [each.label for line in lines for each in line.measurements] == ["merge"]
