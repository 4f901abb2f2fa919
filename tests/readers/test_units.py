import pytest

from harness.readers.units import unit_at


@pytest.mark.parametrize(
    ("text", "base", "scale"),
    [
        ("ms, then", "ns", 1e6),
        ("µs", "ns", 1e3),
        ("seconds.", "ns", 1e9),
        ("ms/iter", "ns/iter", 1e6),
        ("clock cycles", "cycle", 1),
        ("GB/s)", "byte/s", 1e9),
        ("MiB/sec", "byte/s", 2**20),
        ("Gbps", "byte/s", 1e9 / 8),
        ("GFlop/s", "flop/s", 1e9),
        ("TFLOPS", "flop/s", 1e12),
        ("Mpixels/sec", "pixel/s", 1e6),
        ("million keys per second", "key/s", 1e6),
        ("Keys/s", "key/s", 1),
        ("tokens/ms", "token/s", 1e3),
        ("bytes per block", "byte", 1),
        ("Mhz", "Hz", 1e6),
    ],
)
def test_a_unit_has_a_size_in_base_units(text, base, scale):
    assert unit_at(text, 0)[2:] == (base, scale)


@pytest.mark.parametrize("text", ["streams", "x512", "m/s", "FLOPS/Byte", "Ops", "bits", "ms_total"])
def test_other_words_are_no_units(text):
    assert unit_at(text, 0) is None
