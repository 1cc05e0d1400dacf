"""How often the kept tests are rerun."""

from collections import Counter
from types import SimpleNamespace

import pytest

from ci_eval.testgen import target
from ci_eval.testgen.finishing import _flaky


@pytest.mark.parametrize(
    ("first_failures", "kept", "runs"), [([99, 99], [99, 99], 3), ([99, 2], [99], 9), ([99, 2, 7], [99], 9)]
)
def test_one_flaky_test_gets_the_others_more_reruns(first_failures, kept, runs):
    """Each test's code is the number of the run in which it first fails."""
    turns = []

    def rerun(tests, times, seed):
        turns.extend(range(seed * times, seed * times + times))
        return [[len(turns) < int(test.code)] for test in tests]

    candidate_filter = SimpleNamespace(session=SimpleNamespace(rerun=rerun), suspects={}, counts=Counter())
    tests = [target.Test(name=f"test_{n}", code=str(each)) for n, each in enumerate(first_failures)]
    flaky = _flaky(candidate_filter, [SimpleNamespace(test=each) for each in tests], 3, 0, of_routes=False)
    assert ([int(each.code) for each in tests if each not in flaky], len(set(turns))) == (kept, runs)
    assert candidate_filter.counts["flaky"] == len(first_failures) - len(kept)
