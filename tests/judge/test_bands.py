import math

from hypothesis import given
from hypothesis import strategies as st

from harness.judge.bands import band_of
from tests.judging import find_move

samples = st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8)


@given(samples)
def test_a_band_holds_its_own_samples(recorded):
    assert all(map(band_of(recorded).holds, recorded))


@given(samples, samples)
def test_a_move_has_a_finite_factor(recorded, observed):
    move = find_move("x", recorded, observed)
    assert move is None or 1 <= move.factor < math.inf


def test_a_steady_band_allows_another_machine_but_not_half_as_much_again():
    band = band_of([10.0, 10.01, 10.02])
    assert [band.holds(value) for value in (6.6, 7.8, 13.0, 15.0)] == [False, True, True, False]


def test_noise_widens_a_band_only_so_far():
    band = band_of([1.0, 3.0, 9.0])
    assert band == (0.5, 18.0)


def test_the_last_digit_may_round_either_way():
    assert band_of([0.001], step=0.001).holds(0.002)
    assert not band_of([0.001]).holds(0.002)


def test_negative_samples_mirror_positive_ones():
    low, high = band_of([2.0, 2.1])
    assert band_of([-2.0, -2.1]) == (-high, -low)
