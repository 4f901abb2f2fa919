import pytest

from harness.judge.values import LabelError, label_errors, named_values, read_value
from harness.model.records import Evidence, Run, Sample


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
        ("time", "time: 0,191 ms", "no plain number"),
        ("date", "date: 2026-01-02", "not a number"),
        (" ", "5", "empty"),
    ],
)
def test_a_label_must_lead_to_one_number(label, text, complaint):
    with pytest.raises(LabelError, match=complaint):
        read_value(label, text.split("\n"))


def test_named_values_and_label_errors_share_out_the_labels():
    evidence = Evidence(run=Run(samples=[Sample(stdout=["t: 1 us"]), Sample(stderr=["t: 2 us"])]))
    values = {"t": "t", "gone": "absent"}
    assert named_values(values, evidence) == {"t": ("t", "ns", True, [1000, 2000])}
    assert label_errors(values, evidence) == ['value gone: the label "absent" matches no line']
