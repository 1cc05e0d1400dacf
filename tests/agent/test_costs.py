"""Cost as a result of an agent suite."""

import pytest
from scipy import stats

from ci_eval.gate.costs import cost_changes
from ci_eval.gate.limits import over_growth
from ci_eval.results import CaseReport, CaseResult, GateRules, Outcome, Spend


def trials(pairs):
    def result(usd):
        return CaseResult(outcome=Outcome.PASSED, score=1, cost=Spend(usd=usd), trial_seconds=0)

    return [CaseReport(id=str(n), base=result(base), head=result(head)) for n, (base, head) in enumerate(pairs)]


def test_the_interval_is_that_of_a_paired_t_test():
    base, head = [1, 2, 3, 4, 9, 2], [1.5, 2.1, 4, 3.9, 12, 2.2]
    [change] = cost_changes(trials(zip(base, head, strict=True)), 0.95)
    assert change.interval == pytest.approx(tuple(stats.ttest_rel(head, base).confidence_interval()), abs=0.002)


def test_a_steady_rise_blocks_and_one_long_trial_does_not():
    rules = GateRules(max_cost_growth=0.2)
    assert "grew by 50%" in over_growth(trials([(1, 1.5)] * 10), rules, 0.05)
    assert over_growth(trials([(1, 1)] * 9 + [(1, 6)]), rules, 0.05) is None
