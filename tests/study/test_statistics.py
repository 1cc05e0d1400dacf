import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ci_eval.study.statistics import bootstrap_interval, cliffs_delta, holm, pareto_frontier, signed_rank_p


@pytest.mark.parametrize("size", [1, 5, 12, 40])
def test_signed_ranks_agree_with_scipy(size):
    differences = np.random.default_rng(size).normal(0.4, 1, size)
    assert signed_rank_p(differences) == pytest.approx(stats.wilcoxon(differences, method="exact").pvalue)


def test_ties_and_zeros_agree_with_trying_every_sign():
    differences = [1, 1, 2, -1, 3, 3, -2, 4]
    expected = stats.wilcoxon(differences, method=stats.PermutationMethod(n_resamples=np.inf)).pvalue
    assert signed_rank_p([*differences, 0, 0.1 + 0.2 - 0.3]) == pytest.approx(expected)
    assert signed_rank_p([0, 0]) == 1


def test_many_pairs_agree_with_the_normal_approximation():
    differences = np.round(np.random.default_rng(0).normal(0.1, 1, 400), 1)
    assert signed_rank_p(differences) == pytest.approx(stats.wilcoxon(differences, method="approx").pvalue)


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


def test_cliffs_delta_follows_from_mann_whitney():
    first, second = np.random.default_rng(0).integers(0, 6, (2, 15))
    assert cliffs_delta(first, second) == pytest.approx(2 * stats.mannwhitneyu(first, second).statistic / 15**2 - 1)


def test_the_bootstrap_agrees_with_scipy():
    values = np.random.default_rng(0).exponential(1, 30)
    expected = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap_interval(values) == pytest.approx(tuple(expected), abs=0.04)


def test_groups_are_resampled_apart_and_one_value_has_no_interval():
    assert bootstrap_interval([0, 0], [1, 1]) == (0.5, 0.5)
    assert bootstrap_interval([0.3], [0.9]) is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=10))
def test_the_frontier_is_what_nothing_dominates(points):
    def is_beaten(point):
        return any(other != point and other[0] <= point[0] and other[1] >= point[1] for other in points)

    assert sorted(pareto_frontier(points)) == [place for place, point in enumerate(points) if not is_beaten(point)]
