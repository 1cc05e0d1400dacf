import itertools
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ci_eval.gate import estimate, power
from ci_eval.gate.flips import chance_of
from ci_eval.gate.signflip import sign_flip


@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 20))
def test_pass_fail_scores_get_the_exact_binomial_test(breaks, fixes, same):
    expected = stats.binom.cdf(fixes, breaks + fixes, 0.5)
    assert sign_flip([-1] * breaks + [1] * fixes + [0] * same).p_value == pytest.approx(expected)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_other_scores_get_the_permutation_test_over_every_permutation(sixths):
    signs = itertools.product((-1, 1), repeat=len(sixths))
    sums = [sum(sign * abs(each) for sign, each in zip(row, sixths, strict=True)) for row in signs]
    expected = fmean(total <= sum(sixths) for total in sums)
    assert sign_flip([each / 6 for each in sixths]).p_value == pytest.approx(expected)


def test_many_graded_scores_agree_with_a_sampled_permutation_test():
    rng = random.Random(0)
    differences = [rng.gauss(-0.01, 0.2) for _ in range(1500)]
    sampled = stats.permutation_test(
        (differences,), lambda x, axis: x.sum(axis=axis), permutation_type="samples", alternative="less", rng=0
    )
    assert sign_flip(differences).p_value == pytest.approx(sampled.pvalue, abs=0.02)


def test_the_size_of_a_test_is_the_largest_reachable_chance_under_its_level():
    assert sign_flip([-1] * 4).size(0.05) == 0
    assert sign_flip([-1, 1] * 4).size(0.05) == 9 / 256


def test_the_interval_is_not_a_point_when_nothing_flips():
    z = stats.norm.ppf(0.975)
    assert estimate.interval([0] * 100, 0.95) == pytest.approx((-(z**2) / (100 + z**2), z**2 / (100 + z**2)))


@pytest.mark.parametrize(("count", "breaks", "fixes"), [(30, 0.1, 0.0), (120, 0.15, 0.05), (60, 0.03, 0.03)])
def test_the_interval_covers_the_true_delta(count, breaks, fixes):
    rng = random.Random(count)
    draws = (rng.choices((-1, 1, 0), (breaks, fixes, 1 - breaks - fixes), k=count) for _ in range(600))
    covered = fmean(low <= fixes - breaks <= high for low, high in (estimate.interval(d, 0.95) for d in draws))
    assert 0.93 <= covered < 1


@pytest.mark.parametrize(("count", "moving"), [(5, 1.0), (20, 1.0), (40, 0.2), (200, 0.5)])
def test_the_interval_of_graded_scores_covers_the_true_delta_and_is_not_idly_wide(count, moving):
    rng = random.Random(count)
    draws = [[rng.uniform(-0.4, 0.2) * (rng.random() < moving) for _ in range(count)] for _ in range(600)]
    intervals = [estimate.interval(each, 0.95) for each in draws]
    assert fmean(low <= -0.1 * moving <= high for low, high in intervals) >= 0.93
    assert fmean(high - low for low, high in intervals) < 16 * stats.tstd([fmean(each) for each in draws])


@pytest.mark.parametrize(("count", "noise"), [(120, 0.1), (180, 0.15), (60, 0.0)])
def test_the_detectable_drop_is_caught_about_four_times_in_five(count, noise):
    drop = power.detectable_drop(count, noise, 1, 0.04, 0.02)
    rng = random.Random(count)
    draws = (rng.choices((-1, 1, 0), (noise / 2 + drop, noise / 2, 1 - noise - drop), k=count) for _ in range(800))
    assert 0.72 <= fmean(chance_of(each.count(-1), each.count(1), count) <= 0.04 for each in draws) <= 0.9


def test_one_case_can_never_prove_a_drop():
    assert power.detectable_drop(1, 0, 1, 0.04, 0.02) is None


@pytest.mark.parametrize("count", [2, 5, 10, 25, 60])
@pytest.mark.parametrize("rate", [0.02, 0.1, 0.2])
def test_the_flip_test_keeps_to_its_level_and_blocks_all_that_the_sign_test_does(count, rate):
    results = [(breaks, fixes) for breaks in range(count + 1) for fixes in range(min(breaks, count - breaks, 12) + 1)]
    results = [each for each in results if each[0] <= 25]
    blocking = [each for each in results if chance_of(*each, count) <= 0.04]
    chances = stats.multinomial(count, [rate / 2, rate / 2, 1 - rate])
    assert 0 < sum(chances.pmf([*each, count - sum(each)]) for each in blocking) <= 0.04
    assert all(each in blocking for each in results if sign_flip([-1] * each[0] + [1] * each[1]).rejects(0.04))
