import pytest

from harness.model.quantities import quantity


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (51_520, "ns", "51.52 µs"),
        (-2e6, "ns", "-2 ms"),
        (7.2e12, "ns", "7,200 s"),
        (0, "byte", "0 bytes"),
        (2.5e12, "byte/s", "2.5 TB/s"),
        (65_562_814, "", "65,562,814"),
        (0.033_512, "", "0.03351"),
        (99.5, "%", "99.5%"),
        (float("inf"), "ns", "inf ns"),
    ],
)
def test_a_quantity_takes_the_multiple_that_suits_it(value, unit, text):
    assert quantity(value, unit) == text
