"""A base that is cached, or known only from the history, is not trusted further than it can be checked."""

import json

import pytest

from ci_eval.github.data_branch import BRANCH
from ci_eval.github.history import BaselineScores, History
from ci_eval.results import Shard
from ci_eval.run.shards import merge_reports
from tests.support.provider import Fail, Say
from tests.support.scenario import RIGHT, WRONG, by_prompt, case_of, cases

pytestmark = pytest.mark.slow

RETIRED = Fail(404, {"error": {"message": "The model `small` does not exist", "code": "model_not_found"}})


def half_right(call):
    return WRONG if case_of(call) < 5 else RIGHT


def base_calls(calls):
    return [call for call in calls if call.prompt.endswith(" good")]


def test_a_provider_that_has_improved_does_not_hide_a_drop(scenario):
    scenario.server.script = half_right
    scenario.start(10).run(base=None)
    scenario.server.script = by_prompt
    (suite,) = scenario.edit("break 5").run().suites
    assert (suite.verdict, suite.base, suite.head) == ("regressed", 1, 0.5)
    assert any("the base was measured again" in note for note in suite.notes)
    report, calls = scenario.calls_during()
    assert (report.verdict, calls) == ("regressed", [])


@pytest.mark.parametrize(("served", "asked"), [("small-1", 5), ("small-2", 20)])
def test_a_few_cases_are_asked_again_and_all_if_another_model_answers(scenario, served, asked):
    scenario.server.script = lambda call: Say(half_right(call), fields={"model": "small-1"})
    scenario.start(20).run(base=None)
    scenario.server.script = lambda call: Say(half_right(call), fields={"model": served})
    report, calls = scenario.edit("reworded").calls_during()
    assert (report.verdict, len(base_calls(calls))) == ("inconclusive", asked)
    assert set(range(5)) <= set(map(case_of, base_calls(calls)))


def test_a_base_that_cannot_be_checked_is_not_green_unless_its_model_is_gone(scenario):
    scenario.server.script = half_right
    scenario.start(10, models={"coder": {"retries": 0}}).run(base=None)
    scenario.edit(models={"coder": {"model": "large"}})
    for answer, verdict in ((Fail(500), "unmeasured"), (RETIRED, "inconclusive")):
        scenario.server.script = lambda call, answer=answer: (
            answer if call.body["model"] == "small" else half_right(call)
        )
        assert scenario.run().verdict == verdict


def history_of(names, field="latest"):
    record = BaselineScores(commit="a" * 40, time="2026-01-01T00:00:00Z", cases=dict.fromkeys(names, 1))
    return History(**{field: {"csv": record}})


def replace_retired(scenario, wrong):
    def script(call):
        return RETIRED if call.body["model"] == "small" else WRONG if case_of(call) < wrong else RIGHT

    scenario.server.script = script
    scenario.start(10).edit(models={"coder": {"model": "large"}})
    scenario.repo.commit()
    return [case["id"] for case in cases(range(10))]


@pytest.mark.parametrize("field", ["latest", "references"])
def test_the_successor_of_a_retired_model_is_compared_with_the_history(scenario, field):
    names = replace_retired(scenario, wrong=6)
    assert scenario.run().verdict == "no-baseline"
    (suite,) = scenario.run(history=lambda: history_of(names, field)).suites
    assert (suite.verdict, suite.base, suite.head) == ("regressed", 1, 0.4)
    assert any("commit `aaaaaaa`" in note for note in suite.notes)


def test_a_successor_that_is_as_good_passes_unless_the_history_has_other_cases(scenario):
    names = replace_retired(scenario, wrong=0)
    assert scenario.run(history=lambda: history_of(names)).verdict == "inconclusive"
    assert scenario.run(history=lambda: history_of(["other"])).verdict == "unmeasured"
    shards = [scenario.run(history=lambda: history_of(["other"]), shard=Shard(index=n, count=2)) for n in (1, 2)]
    assert merge_reports(shards).verdict == "unmeasured"


def test_shards_and_a_plain_clone_use_the_history_too(scenario):
    history, repo = history_of(replace_retired(scenario, wrong=6)), scenario.repo
    repo.git("checkout", "-q", "-b", BRANCH)
    repo.git("rm", "-q", "ci-eval.yml")
    repo.write({"ci-eval.yml/history.json": json.dumps(history.model_dump())})
    repo.commit()
    repo.git("checkout", "-q", "-")
    assert merge_reports([scenario.run(shard=Shard(index=n, count=2)) for n in (1, 2)]).verdict == "regressed"
