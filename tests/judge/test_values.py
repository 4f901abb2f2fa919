import pytest

from harness.errors import UsageError
from harness.judge.output.find_value import LabelError
from harness.judge.stages import numbers_of
from harness.judge.values import check_values, label_errors, read_value
from harness.model.records import Evidence, OutputFile, Run, Sample
from harness.model.settings import CaseSettings, ValueSource


@pytest.mark.parametrize(
    ("label", "text", "number", "unit", "measurement"),
    [
        ("transpose, tiled", "  transpose, tiled   0.334 ms  1607.0 GB/s", 334_000, "ns", True),
        ("stride 1", "stride 16  9 us\nstride 1   7 us", 7000, "ns", True),
        ("tiled", "untiled: 3\ntiled = -4.5e1", -45, "", False),
        ("Time (ms)", "Time (ms): 1.1", 1_100_000, "ns", True),
        ("time_us", "n=4 time_us=2", 2000, "ns", True),
        ("naive", "kernel   Time (ms)   GB/s\nnaive    2.0   9.0", 2e6, "ns", True),
        ("copy", "copy: 0.117 ± 0.004 ms", 117_000, "ns", True),
        ("rate", "rate 1,234.5 GB/s", 1.2345e12, "byte/s", True),
        ("rate", "rate 2 TFLOPS", 2e12, "flop/s", True),
        ("shared", "shared: 48 KiB", 49152, "byte", False),
        ("Speedup", "Speedup: 3.1", 3.1, "", True),
        ("mask", "mask = 0xff", 255, "", False),
        ("a[0]", "\x1b[1ma[0]\x1b[0m=5", 5, "", False),
    ],
)
def test_a_value_is_read_in_base_units(label, text, number, unit, measurement):
    assert read_value(label, text.split("\n"))[:3] == (number, unit, measurement)


@pytest.mark.parametrize(
    ("label", "text", "complaint"),
    [
        ("sum", "checksum: 5", "matches no line"),
        ("GPU", "GPU0 ready", "matches no line"),
        ("sum", "sum is 5", 'unlike in "sum is 5"'),
        ("sum", "sum: 5\nbig sum: 6", 'matches 2 places: "sum: 5", "big sum: 6"'),
        ("time", "time: 0,191 ms", "not followed by a plain number"),
        ("date", "date: 2026-01-02", "not a number"),
        (" ", "5", "empty"),
    ],
)
def test_a_label_must_lead_to_one_number(label, text, complaint):
    with pytest.raises(LabelError, match=complaint):
        read_value(label, text.split("\n"))


def named_values(values, evidence):
    found = numbers_of("value", evidence, CaseSettings(values=values))
    return {each.name: (each.label, each.unit, each.timed, each.samples) for each in found}


def test_named_values_and_label_errors_share_out_the_labels():
    evidence = Evidence(run=Run(samples=[Sample(stdout=["t: 1 us"]), Sample(stderr=["t: 2 us"])]))
    values = {"t": "t", "gone": "absent"}
    assert named_values(values, evidence) == {"t": ("t", "ns", True, [1000, 2000])}
    assert label_errors(values, evidence) == ['value gone: the label "absent" matches no line']


@pytest.mark.parametrize(
    ("text", "number", "unit"),
    [
        ("2m3.5s", 123.5e9, "ns"),
        ("1h0m2s", 3602e9, "ns"),
        ("12.5M", 12.5e6, ""),
        ("3k, warm", 3000, ""),
        ("0.1D+04", 1000, ""),
        ("1.5Gi/s", 1.5 * 2**30, "/s"),
        ("1,234,567", 1234567, ""),
        ("1024 512", 1024, ""),
        ("7. Done", 7, ""),
    ],
)
def test_a_value_is_its_whole_token(text, number, unit):
    assert read_value("v", [f"v: {text}"])[:2] == (number, unit)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "decimal comma") for text in ("0,75", "1.234,5", "12,5 ms")),
        *((text, "digits in groups") for text in ("1 234 567", "1'000", "1\u202f234")),
        *((text, "several parts") for text in ("1:23.5", "3/4", "1.2.3", "64x64", "2 min 3 s", "2 minutes 3 s")),
        *((text, "exponent") for text in ("1.5 x 10^6", "1.0d3")),
        ("1.5 million", "multiplier"),
        *((text, "not a known unit") for text in ("2h", "12Mi")),
    ],
)
def test_a_token_in_doubt_is_refused_by_name(text, cause):
    with pytest.raises(LabelError, match=cause):
        read_value("v", [f"v: {text}"])


TWICE = "time: 1 ms\ntime: 2 ms\ntime: 3 ms"
DOCUMENT = 'ready\n{"runs": [\n{"name": "a/1.5", "time": 2, "time_unit": "us"},\n{"name": "b", "time_ms": 3}]}'


@pytest.mark.parametrize(
    ("source", "text", "number", "unit"),
    [
        ({"label": "time", "occurrence": 2}, TWICE, 2e6, "ns"),
        ({"label": "time", "occurrence": -1}, TWICE, 3e6, "ns"),
        ({"label": "time", "unit": "us"}, "time 250.0", 250e3, "ns"),
        ({"row": "64", "column": "tiled"}, "N   naive (ms)  tiled (ms)\n640  9.0  8.0\n64  2.0  1.0", 1e6, "ns"),
        ({"row": "F32 64", "column": "Elem/s"}, "| T | N | Elem/s |\n|--|--|--|\n| F32 | 64 | 1.5G |", 1.5e9, "elem/s"),
        ({"row": "tiled", "column": "n"}, "kernel,n,time_ms\nnaive,64,2\ntiled,128,100", 128, ""),
        ({"row": "tiled", "column": "time_ms"}, "kernel,n,time_ms\nnaive,64,2\ntiled,128,100", 100e6, "ns"),
        ({"path": "runs[a/1.5].time"}, DOCUMENT, 2000, "ns"),
        ({"path": "$.runs[1].time_ms"}, DOCUMENT, 3e6, "ns"),
        ({"path": "[b].n"}, '{"name": "a", "n": 1}\n{"name": "b", "n": 2,"m": 3}', 2, ""),
        ({"pattern": r"passed (\d+)/"}, "passed 9/10", 9, ""),
    ],
)
def test_a_value_may_be_chosen(source, text, number, unit):
    assert read_value(ValueSource(**source), text.split("\n"))[:2] == (number, unit)


def test_a_value_may_be_derived_and_read_from_a_file():
    file = OutputFile(sha256="", size=0, lines=["size 4 GB"])
    evidence = Evidence(run=Run(samples=[Sample(stdout=[f"t {t} s"], outputs={"log": file}) for t in (1, 2)]))
    values = {"t": "t", "size": ValueSource(label="size", file="log"), "rate": ValueSource(formula="size / (t / s)")}
    assert named_values(values, evidence)["rate"][1:] == ("byte/s", True, [4e9, 2e9])
    assert "unlike units" in label_errors(values | {"rate": ValueSource(formula="size + t")}, evidence)[0]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({}, "exactly one"),
        ({"row": "a"}, "exactly one"),
        ({"label": "a", "occurrence": 0}, "cannot be 0"),
        ({"label": "a", "unit": "furlong"}, "not a known unit"),
        ({"label": "a", "file": "log"}, "outputs"),
        ({"pattern": "a"}, "one group"),
        ({"formula": "v * 2"}, "refers to itself"),
        ({"formula": "w * 2"}, "unknown name"),
    ],
)
def test_a_value_that_could_never_be_read_is_refused(source, complaint):
    with pytest.raises(UsageError, match=complaint):
        check_values({"v": ValueSource(**source)}, ())


def test_a_row_of_separators_alone_is_refused():
    with pytest.raises(LabelError, match="only separators"):
        read_value(ValueSource(row="|", column="ms"), ["| n | ms |", "| 1 | 2.5 |"])
