import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.readers.ncu_values import NumberStyle, PrintedMetric
from harness.readers.profile_page import MetricValue

LOCALES = [("", "."), (",", "."), (".", ","), (" ", ","), ("\u00a0", ","), ("\u202f", ","), ("'", "."), ("", ",")]


def read(value, unit="", others=()):
    return NumberStyle([value, *others]).read(PrintedMetric("a__metric.sum", unit, value))


def spell(number, locale):
    group, mark = locale
    return f"{number:,}".translate({ord(","): group, ord("."): mark})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("134,221,568", 134221568),
        ("9.420.231,80", 9420231.8),
        ("12 837 852,30", 12837852.3),
        ("12\\xa0837", 12837),
        ("1,23,45,678", 12345678),
        ("0.125", 0.125),
        ("1234,567", 1234.567),
        ("1,420832", 1.420832),
        ("-3.50", -3.5),
        ("1.5E+09", 1500000000),
        ("18446744073709551615", 18446744073709551615),
        ("(!) 101.20", 101.2),
        ("7 (3; 4)", 7),
        ("(!) n/a", None),
        ("", None),
        ("CachePreferNone", "CachePreferNone"),
        ("0,1,2", "0,1,2"),
    ],
)
def test_values(text, value):
    assert read(text).value == value


@pytest.mark.parametrize("text", ["nan", "-nan", "NaN", "-nan(ind)", "inf"])
def test_what_is_not_finite_is_nan(text):
    assert math.isnan(read(text).value)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("usecond", MetricValue(2500, "ns")),
        ("us", MetricValue(2500, "ns")),
        ("msecond", MetricValue(2_500_000, "ns")),
        ("s", MetricValue(2_500_000_000, "ns")),
        ("Mbyte", MetricValue(2_500_000, "byte")),
        ("Kbyte/block", MetricValue(2500, "byte/block")),
        ("Gbyte/second", MetricValue(2_500_000_000, "byte/s")),
        ("Mhz", MetricValue(2_500_000, "hz")),
        ("cycle/nsecond", MetricValue(2_500_000_000, "hz")),
        ("sector/us", MetricValue(2_500_000, "sector/s")),
        ("sector", MetricValue(2.5, "sector")),
        ("SM", MetricValue(2.5, "SM")),
    ],
)
def test_units_become_base_units(unit, expected):
    assert read("2.50", unit) == expected


def test_other_numbers_decide_a_separator():
    assert read("89.856", "us", others=["30,22"]).value == 89_856_000
    assert read("89.856", "us", others=["30.22"]).value == 89_856


def test_an_undecided_count_is_whole_and_says_so():
    style = NumberStyle(["89.856"])
    assert style.read(PrintedMetric("gpu__time_duration.sum", "ns", "89.856")).value == 89856
    assert "'89.856' (gpu__time_duration.sum) is ambiguous" in style.doubts[0]


@pytest.mark.parametrize(("unit", "others"), [("ms", []), ("%", []), ("Mbyte", ["1.50", "2,50"])])
def test_an_undecided_fraction_is_refused(unit, others):
    with pytest.raises(UsageError, match=r"ambiguous: it may mean 1234 or 1\.234"):
        read("1,234", unit, others)


@given(st.lists(st.integers(0, 10**15), min_size=1), st.integers(0, 10**12), st.sampled_from(LOCALES))
def test_every_locale_reads_back(counts, hundredths, locale):
    numbers = [*counts, Decimal(hundredths).scaleb(-2)]
    texts = [spell(number, locale) for number in numbers]
    assert [read(text, others=texts).value for text in texts] == [float(number) for number in numbers]
