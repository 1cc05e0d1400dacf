"""Replies that the limit on tokens left no room for."""

import pytest

from tests.support.provider import Say
from tests.support.scenario import RIGHT, case_of


def starve(scenario, count):
    def script(call):
        return Say(truncated=True) if case_of(call) < count and call.body["max_tokens"] <= 64 else RIGHT

    scenario.server.script = script
    return scenario.start(10)


@pytest.mark.parametrize("alone", [{}, {"base": None}])
def test_many_starved_replies_measure_nothing(scenario, alone):
    report = starve(scenario, 7).edit("other").run(**alone)
    assert (report.verdict, report.exit_code) == ("unmeasured", 3)
    assert "In 7 of 10 cases" in report.suites[0].cause
    assert "`max_tokens`" in report.suites[0].cause


def test_one_starved_reply_is_a_failure_like_any_other(scenario):
    assert starve(scenario, 1).edit("other").run().exit_code == 0


def test_the_change_that_raises_the_limit_can_be_merged(scenario):
    assert starve(scenario, 7).edit(models={"coder": {"max_tokens": 4096}}).run().exit_code == 0
