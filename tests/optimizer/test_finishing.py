"""How often the kept tests are rerun."""

from types import SimpleNamespace

import pytest

from ci_eval.testgen.finishing import _drop_flaky


@pytest.mark.parametrize(
    ("first_failures", "kept", "runs"), [([99, 99], [99, 99], 3), ([99, 2], [99], 9), ([99, 2, 7], [99], 9)]
)
def test_one_flaky_test_gets_the_others_more_reruns(first_failures, kept, runs):
    """Each test is the number of the run in which it first fails."""
    turns = []

    def rerun(tests, times, seed):
        turns.extend(range(seed * times, seed * times + times))
        return [[len(turns) < test] for test in tests]

    candidate_filter = SimpleNamespace(session=SimpleNamespace(rerun=rerun), suspects={}, counts={})
    steady = _drop_flaky(candidate_filter, [SimpleNamespace(test=each) for each in first_failures], 3, 0)
    assert ([each.test for each in steady], len(set(turns))) == (kept, runs)
    assert candidate_filter.counts["flaky"] == len(first_failures) - len(kept)
