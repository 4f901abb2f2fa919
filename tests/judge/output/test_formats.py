"""Output in known formats. The files were printed by the real tools; NVBench needs a GPU, so its inputs are written."""

import json
from types import SimpleNamespace

import pytest

from harness.judge.baseline import judge_saved
from harness.judge.output.formats.detect import read_document
from harness.judge.output.transcript import compare_saved_output, describe, failures_in, has_measurements
from harness.model.settings import CompareSettings
from harness.model.verdicts import Stage
from tests.judging import unchecked_in
from tests.stages.profile.replay import recorded

NVBENCH = """\
# Devices

## [0] `NVIDIA H100`
* Global Memory: 80500 MiB Free / 81079 MiB Total

# Log

```
Run:  [1/2] scan [Device=0 T=I32]
Pass: Cold: 0.101000ms GPU, 0.110000ms CPU, 0.50s total GPU, 0.61s total wall, 4960x
Run:  [2/2] scan [Device=0 T=F64]
Pass: Cold: 0.202000ms GPU, 0.210000ms CPU, 0.50s total GPU, 0.58s total wall, 2480x
```

# Benchmark Results

## scan

### [0] NVIDIA H100

|  T  | Samples |  CPU Time  | Noise |  GPU Time  | Noise |  Elem/s  | BWUtil |
|-----|---------|------------|-------|------------|-------|----------|--------|
| I32 |   4960x | 110.000 us | 9.10% | 101.000 us | 0.40% | 990.099M | 41.00% |
| F64 |   2480x | 210.000 us | 4.00% | 202.000 us | 0.30% | 495.050M | 41.00% |
"""
SUMMARIES = [
    {"tag": f"nv/cold/{tag}", "name": name, "hint": hint, "data": [{"name": "value", "value": value}]}
    for tag, name, hint, value in (
        ("sample_size", "Samples", "sample_size", "4960"),
        ("time/gpu/mean", "GPU Time", "duration", "0.000101"),
        ("time/gpu/stdev/relative", "Noise", "percentage", "0.004"),
    )
]
STATE = {"name": "Device=0 T=I32", "is_skipped": False, "summaries": SUMMARIES}
NVBENCH_JSON = json.dumps({"devices": [{"free": 80500}], "benchmarks": [{"name": "scan", "states": [STATE]}]}, indent=2)
NAIVE, TILED = '{"name": "naive", "ms": 4.25, "sum": 41}', '{"name": "tiled", "ms": 1.25, "sum": 42}'
RECORDS = f'{{"host": "ann", "results": [{NAIVE}, {TILED}]}}'
TABLE = "kernel,n,time,unit,correct\nnaive,64,4.25,ms,true\ntiled,64,1.25,ms,true"


def output(text):
    return (recorded(f"formats/{text}") if "\n" not in text and " " not in text else text).splitlines()


def edited(text, *pairs):
    text = "\n".join(output(text))
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def judge(old, new, runs=1, **settings):
    return judge_transcripts([output(old)] * runs, [output(new)] * runs, CompareSettings(**settings))


def judge_transcripts(baseline, candidate, settings):
    judgement = judge_saved(Stage.RUN, compare_saved_output(baseline, candidate, settings))
    findings, notes = (
        [each.message for each in judgement.findings if bool(each.verdict) is kind] for kind in (True, False)
    )
    return SimpleNamespace(verdict=judgement.verdict, findings=findings, notes=notes, unchecked=judgement.unchecked)


def failures(text, **settings):
    return failures_in(output(text), CompareSettings(**settings))


@pytest.mark.parametrize(
    ("text", "name", "result"),
    [
        *((f"gbench{end}", name, "saxpy/1024") for end, name in ((".json", "JSON"), (".csv", "CSV"))),
        *((f"gbench{end}", "Google Benchmark", "saxpy/1024") for end in (".txt", "_rep.txt")),
        ("gtest.txt", "GoogleTest", "Errors.Mismatch"),
        ("gtest_brief.txt", "GoogleTest", "the tests"),
        ("gtest.json", "JSON", "testsuites[Errors].testsuite[Errors, g.cc, Mismatch]"),
        ("ctest.txt", "CTest", "scan large"),
        ("pytest.txt", "pytest", "the tests"),
        ("pytest_quiet.txt", "pytest", "the tests"),
        ("pytest_verbose.txt", "pytest", "test_scan.py::test_sizes[a b]"),
        ("tap.txt", "TAP", "a mismatch is an error"),
        ("tap_node.txt", "TAP", "mismatch"),
        (NVBENCH, "NVBench", "scan Device=0 T=F64"),
        (NVBENCH_JSON, "JSON", "scan Device=0 T=I32"),
        (RECORDS, "JSON", "results[tiled]"),
        (TABLE, "CSV", "tiled, n=64"),
    ],
)
def test_a_healthy_run_is_read_whole(text, name, result):
    document = read_document(output(text))
    assert document.formats == {name}
    assert result in document.results
    assert not any(document.lines)
    assert failures(text) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gbench_error.txt", "no device"),
        ("gbench_error.json", "mismatch: no device"),
        ("gtest_failed.txt", "Errors.Mismatch"),
        ("gtest_none.txt", "0 tests"),
        ("[==========] Running 1 test from 1 test suite.\n[ RUN      ] Scan.Large", "Scan.Large, which never ended"),
        ("ctest_failed.txt", "scan large"),
        ("Test project <project>\nNo tests were found!!!", "no test"),
        ("pytest_failed.txt", "test_mismatch_is_an_error"),
        ("no tests ran in 0.01s", "no tests ran"),
        ("1..2\nok 1 - a\nnot ok 2 - b", "not ok 2 - b"),
        ("1..3\nok 1 - a\nok 2 - b", "2 tests for the plan 1..3"),
        ("TAP version 14\nBail out! no device", "Bail out"),
        (NVBENCH.replace("Pass: Cold: 0.2", "Fail: Unexpected error: 0.2"), "Fail:"),
        (
            NVBENCH_JSON.replace('"is_skipped": false', '"is_skipped": true, "skip_reason": "Unexpected error: x"'),
            "T=I32",
        ),
        ('{"passed": false}', "passed: false"),
        ('{"n": 4, "errors": 3}', "errors: 3"),
        ('{"numErrors": 3}', "numErrors: 3"),
        ('{"errors": ["row 7"]}', "errors[0]: row 7"),
        ('{\n "runs": [\n  {"name": "a", "all_correct": 0}\n ]\n}', "runs[a].all_correct: 0"),
        ('{"status": "FAILED", "mean": 1}', "status: FAILED"),
        ('{"mean": NaN}', "mean: NaN"),
        (TABLE.replace("1.25,ms,true", "1.25,ms,false"), "tiled, n=64, correct: false"),
        ("kernel;failed\nscan;0\nsort;2", "failed: 2"),
        ("saxpy,FAILED\nscan,12", "saxpy,FAILED"),
        ("i,ok\n" + "1,true\n" * 11_000 + "2,false", "ok: false"),
        ("CUDA error: out of memory\n" + RECORDS, "out of memory"),
    ],
    ids=lambda text: text[:30],
)
def test_a_formats_own_verdict_is_a_failure(text, said):
    assert said in failures(text)[0]


@pytest.mark.parametrize(
    "text",
    [
        '{"passed": 12, "failed": 0, "errors": [], "error": null, "message": ""}',
        '{"name": "launch failed is reported", "passed": true, "error": 1.5e-07, "max_error": 2}',
        "test,passed,failed\nmismatch,3,0",
        "ctest_skipped.txt",
    ],
)
def test_a_healthy_record_is_no_failure(text):
    assert failures(text) == []


def test_settings_still_add_and_excuse_failures():
    assert failures('{"passed": false}', not_failures=('"passed"',)) == []
    assert failures("gtest.txt", failures=("^CUDA error",)) == ["CUDA error: invalid configuration argument"]


@pytest.mark.parametrize("runs", [1, 5])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("gtest.txt", "gtest_shuffled.txt"),
        ("gtest.txt", edited("gtest.txt", "Large (0 ms)", "Large (95 ms)")),
        ("gbench.txt", edited("gbench.txt", "11835", "9", "4.02,", "0.10,", "2445.41", "3000", "1.10926G", "999.5M")),
        ("gbench.txt", edited("gbench.txt", "1.41 N", "0.06 NlgN")),
        ("gbench.json", edited("gbench.json", "<host>", "other", '"iterations": ', '"iterations": 1')),
        ("pytest.txt", edited("pytest.txt", "3.11.7", "3.13.1", "0.07s =", "10.07s ")),
        (NVBENCH, edited(NVBENCH, "4960x", "5008x", "9.10%", "30.00%", "990.099M", "  1.010G", "80500", "70000")),
        (NVBENCH_JSON, edited(NVBENCH_JSON, "4960", "12", "0.004", "0.3", "80500", "1", "0.000101", "0.000104")),
        (RECORDS, f'{{"results": [{TILED}, {NAIVE}],\n "host": "bob"}}'),
        (f"{NAIVE}\n{TILED}", f"{TILED}\n{NAIVE}"),
        ("n,Min (ms),Max\n64,2.50,3.10", "n,Min (ms),Max\n64,2.51,3.15"),
        (TABLE, TABLE.replace("\ntiled", "\n\n,,,,\ntiled")),
        ('{"name": "é", "n": 1}', '{"name": "\\u00e9", "n": 1}'),
        ("gtest.txt", edited("gtest.txt", "[ RUN      ] ", "\x1b[0;32m[ RUN      ] \x1b[m")),
        ("gbench.txt", edited("gbench.txt", "saxpy/1024", "\x1b[0;32msaxpy/1024\x1b[m")),
        ('{"copy_gb_s": 12.5}', '{"copy_gb_s": 12.7}'),
        (TABLE, "n;kernel;correct;time;unit\n64;tiled;true;1250,0;us\n64;naive;true;4,30;ms"),
    ],
    ids=lambda text: text[:20],
)
def test_order_and_the_machine_are_no_facts(old, new, runs):
    found = judge(old, new, runs)
    assert (found.verdict, found.findings) == ("same", [])


@pytest.mark.parametrize(
    ("old", "edits", "finding"),
    [
        ("gtest.txt", ("Saxpy.Large", "Saxpy.Huge"), "Saxpy.Large is missing"),
        ("gtest.txt", ("[       OK ] Saxpy.Large", "[  SKIPPED ] Saxpy.Large"), 'outcome: "passed" → "skipped"'),
        ("gtest.txt", ("sum 41", "sum 42"), 'Saxpy.Small: line 6: "sum 41" → "sum 42"'),
        ("gtest_brief.txt", ("] 6 tests.", "] 5 tests."), 'passed: "6" → "5"'),
        ("gbench.txt", ("blocks=4", "blocks=5"), 'saxpy/1024, blocks: "4" → "5"'),
        ("gbench.txt", ("fast path", "slow path"), '"fast" → "slow"'),
        ("gbench.json", ("saxpy/65536", "saxpy/65537"), "saxpy/65536 is missing"),
        ("pytest.txt", ("4 passed, 1 skipped", "3 passed, 2 skipped"), 'passed: "4" → "3"'),
        ("pytest_verbose.txt", ("small PASSED", "small SKIPPED"), "test_small, outcome"),
        ("tap.txt", ("ok 1 - saxpy", "ok 1 - saxpy # SKIP"), "saxpy, outcome"),
        (NVBENCH, ("| F64", "| F32"), "scan Device=0 T=F64 is missing"),
        (RECORDS, ('"sum": 42', '"sum": 43'), 'results[tiled], sum: "42" → "43"'),
        (RECORDS, ('"sum": 42', '"sum": 42, "extra": 1'), "results[tiled], extra is new"),
        (RECORDS, ("1.25", "0.00"), "results[tiled], ms"),
        (RECORDS, ("]}", ""), "is missing"),
        ('{"top": [{"name": "a", "score": 1}, {"name": "b", "score": 1}]}', ('"a"', '"c"'), "top[0].name"),
        ('{"checksum": "0x7f3a12345678"}', ("678", "679"), "checksum"),
        ('{"time_ms": {"scan": 1.25, "checksum": 4.25}}', ("4.25", "4.26"), "time_ms.checksum"),
        ('{"sums": [1, 2]}', ("2]", "2, 3]"), "sums[2] is new"),
        ("x,y\n1,2\n3,4", ("1,2\n3,4", "3,4\n1,2"), 'row [1], x: "1" → "3"'),
        (TABLE, ("1.25,ms", "1.25,GB/s"), "tiled, n=64, time"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_change_names_its_result(old, edits, finding):
    found = judge(old, edited(old, *edits), 5)
    assert found.verdict == "changed"
    assert finding in found.findings[0]


@pytest.mark.parametrize(
    ("old", "edits", "finding"),
    [
        ("gbench.txt", (" 923 ns", "2923 ns"), '"saxpy/1024, cpu_time" 923 ns → 2923 ns'),
        ("gbench.txt", ("12.3969Gi", "999.969Mi"), '"saxpy/1024, bytes_per_second" 12.3969 Gi/s → 0.9765 Gi/s'),
        (NVBENCH, ("| 101.000 us", "|   1.010 ms"), '"scan Device=0 T=I32, GPU Time" 101.000 us → 1010.000 us'),
        (NVBENCH_JSON, ("0.000101", "0.000301"), '"scan Device=0 T=I32, GPU Time" 0.000101 s → 0.000301 s'),
        (TABLE, ("1.25", "3.25"), '"tiled, n=64, time" 1.25 ms → 3.25 ms'),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_move_has_a_name_a_unit_and_a_direction(old, edits, finding):
    [slower], [faster] = (judge(*pair, 5).findings for pair in ((old, edited(old, *edits)), (edited(old, *edits), old)))
    assert slower.startswith(finding)
    assert (slower.split()[-1], faster.split()[-1]) == ("slower", "faster")
    assert has_measurements([output(old)], CompareSettings())


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ("gtest.txt", "\n".join(output("gtest.txt")) + "\n[ RUN      ] A.B\nhi\n[       OK ] A.B (0 ms)", "A.B is new"),
        ("gbench.txt", "\n".join(output("gbench.txt")) + "\nscan   12 ns   12 ns   100", "scan is new"),
        ("pytest_quiet.txt", ".....xs  [100%]\n5 passed, 1 skipped, 1 xfailed in 1.08s", "4 → 5"),
        ("1..1\nok 1 - b", "1..2\nok 1 - a\nok 2 - b", "a is new"),
        (NAIVE, f"{TILED}\n{NAIVE}", "tiled is new"),
        (TABLE, TABLE + "\npadded,64,1.0,ms,true", "padded, n=64 is new"),
        (NVBENCH, NVBENCH.replace("Run:  [2", "Warn: GPU throttled\nRun:  [2"), "GPU throttled"),
    ],
    ids=lambda text: text[:20],
)
def test_one_more_benchmark_or_passing_test_is_a_remark(old, new, note):
    found = judge(old, new)
    assert found.verdict == "same"
    assert note in found.notes[0]


def test_what_was_skipped_or_varied_is_said_aloud():
    assert unchecked_in([output("ctest_skipped.txt")], CompareSettings()) == ["skipped: scan large"]
    runs = [[json.dumps({"n": 4, "draws": draws})] for draws in ([3, 7, 1, 9], [3, 2, 8, 5, 6], [3, 1, 4, 4])]
    assert judge_transcripts(runs, [['{"n": 4, "draws": [8, 1, 1]}']], CompareSettings()).verdict == "same"
    assert "draws[] varies from run to run" in unchecked_in(runs, CompareSettings())


@pytest.mark.parametrize("pattern", [r'"sum": (\d+)', r"tiled\], sum"])
def test_a_pattern_picks_a_value_by_its_line_or_its_name(pattern):
    assert judge(RECORDS, RECORDS.replace("42", "43"), ignore=(pattern,)).verdict == "same"
    assert judge(RECORDS, RECORDS.replace("1.25", "5.25"), ignore=(pattern,)).verdict == "drift"


def test_a_description_marks_the_timings_where_they_were_printed():
    row = describe([output(TABLE)], CompareSettings())[2]
    assert [span.text for span in row.spans if span.kind == "measurement"] == ["1.25"]
    assert [(each.label, each.unit, each.samples) for each in row.measurements] == [("tiled, n=64, time", "ms", [1.25])]


@pytest.mark.parametrize("header", ["[==========] Running 2 tests from 1 test suite.\n", ""])
def test_tests_that_an_environment_skipped_did_not_pass(header):
    text = "env.cu:9: Skipped\n[==========] 2 tests from 1 test suite ran. (0 ms total)\n[  PASSED  ] 2 tests."
    assert unchecked_in([output(header + text)], CompareSettings()) == ["skipped: 2 of the tests"]


def test_a_benchmark_may_be_named_like_a_statistic():
    def table(*names):
        rows = [f"{name}   100 ns   100 ns   7" for name in names]
        return list(read_document(["Benchmark   Time   CPU   Iterations", *rows]).results)

    assert table("row_mean", "row_stddev") == ["row_mean", "row_stddev"]
    assert table("row_mean", "row_median", "row_stddev") == ["row_mean", "row_median"]
