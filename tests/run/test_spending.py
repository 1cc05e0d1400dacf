"""Where a run spends its calls: the cache, early stops, fresh samples, drift and blame."""

import random

import pytest

from ci_eval.report.numbers import dollars
from ci_eval.report.tables import score_table
from ci_eval.results import Shard
from ci_eval.run.calibrate import calibrate
from ci_eval.run.compare import compare_reports
from ci_eval.run.request import Progress, RunRequest
from ci_eval.run.shards import merge_reports
from tests.support.provider import Fail
from tests.support.scenario import RIGHT, WRONG, by_prompt, case_of, cases

pytestmark = pytest.mark.slow

ONE_PASS = {"early_stop": False, "resample": False}


def outcomes(report):
    return [
        (suite.verdict, suite.base, suite.head, suite.interval, [c.id for c in suite.cases]) for suite in report.suites
    ]


def test_a_rerun_replays_a_noisy_model_and_cannot_fish_for_green(scenario):
    rng = random.Random(0)
    scenario.server.script = lambda call: by_prompt(call) if rng.random() < 0.8 else WRONG
    first = scenario.start(12).edit("break 3").run()
    second, calls = scenario.calls_during()
    assert (calls, second.spend.calls, outcomes(second)) == ([], 0, outcomes(first))


def test_the_base_is_paid_for_once(scenario):
    scenario.start().run(base=None)
    _, calls = scenario.edit("reworded").calls_during()
    assert ["reworded" in call.prompt for call in calls] == [True] * 8


def test_a_run_that_the_cap_stops_holds_fair_pairs_and_resumes(scenario):
    scenario.start(20, budget={"calls": 24}, models={"coder": {"concurrency": 1}}).edit("other")
    stopped = scenario.run(jobs=1)
    assert (stopped.verdict, stopped.spend.calls) == ("unmeasured", 24)
    assert stopped.suites[0].measured >= 10
    assert (scenario.run().verdict, len(scenario.server.calls)) == ("inconclusive", 40)


def test_a_cap_that_leaves_no_room_for_fresh_samples_is_not_green(scenario):
    [suite] = scenario.start(12, budget={"calls": 24}).edit("break 2").run().suites
    assert (suite.verdict, suite.measured, "fresh samples" in suite.cause) == ("unmeasured", 12, True)


def test_a_cap_starves_no_suite(scenario):
    other = scenario.suite | {"prompt": "other.j2"}
    scenario.start(20, files={"other.j2": "{{ name }} b"}, budget={"calls": 20}, suites={"other": other})
    assert all(suite.measured >= 4 for suite in scenario.run(base=None).suites)


def test_an_empty_budget_or_an_outage_is_never_green(scenario):
    assert scenario.start(budget={"minutes": 0}).edit("other").run().exit_code == 3
    scenario.server.script = Fail(503, headers={"x-should-retry": "false"})
    assert scenario.start(budget=None).edit("other").run().exit_code == 3
    assert scenario.run(base=None).exit_code == 3


def test_a_clear_regression_stops_early_at_the_same_case_every_time(scenario):
    (suite,) = scenario.start(120).edit("break 120").run().suites
    assert (suite.verdict, suite.stopped_early, suite.measured, suite.total) == ("regressed", True, 25, 25)
    assert len(scenario.server.calls) < 140
    assert scenario.run(jobs=1).suites[0].measured == 25


def test_a_small_suite_blocks_on_a_confirmed_break_only(scenario):
    assert scenario.start(gate={"rule": "breaks"}).edit("break 1").run().verdict == "regressed"
    unlucky = iter([WRONG])
    scenario.server.script = lambda call: next(unlucky, RIGHT) if "unlucky" in call.prompt else RIGHT
    report = scenario.edit("unlucky").run()
    assert (report.verdict, report.suites[0].head) == ("inconclusive", 7 / 8)


def test_a_providers_drift_is_not_blamed_on_the_change(scenario):
    scenario.start(12).run(base=None)
    scenario.server.script = lambda call: WRONG if case_of(call) < 9 else RIGHT
    (suite,) = scenario.edit("reworded").run().suites
    assert (suite.verdict, suite.base, suite.head) == ("inconclusive", 0.25, 0.25)
    assert any("measured again" in note for note in suite.notes)


def test_a_real_regression_against_a_cached_base_costs_only_its_broken_cases(scenario):
    scenario.start(12).run(base=None)
    report, calls = scenario.edit("break 8").calls_during()
    assert report.verdict == "regressed"
    assert sorted(case_of(call) for call in calls if "good" in call.prompt) == list(range(8))


def test_a_fresh_draw_shows_how_the_provider_has_drifted(scenario):
    scenario.start().run(base=None)
    scenario.server.script = WRONG
    assert scenario.run(draw="tuesday").verdict == "regressed"


def test_of_several_changed_parts_the_one_at_fault_is_named(scenario):
    scenario.start().edit("break 8", models={"coder": {"model": "new"}})
    assert scenario.run().suites[0].culprit.what == "prompt"
    scenario.server.script = lambda call: WRONG if call.body["model"] == "worse" else RIGHT
    assert scenario.edit("reworded", models={"coder": {"model": "worse"}}).run().suites[0].culprit.what == "model"


def test_shards_merge_to_the_verdict_of_one_machine(scenario):
    scenario.start(14, gate=ONE_PASS, budget={"calls": 90}).edit("break 6")
    shards = [scenario.run(shard=Shard(index=index, count=3)) for index in (1, 2, 3)]
    assert [(shard.exit_code, shard.cap.calls) for shard in shards] == [(0, 30)] * 3
    whole = merge_reports(shards[::-1])
    assert (whole.exit_code, whole.cap.calls, whole.spend.calls) == (1, 90, 28)
    assert outcomes(whole) == outcomes(scenario.run())
    assert (merge_reports(shards[:2]).exit_code, merge_reports([]).exit_code) == (3, 3)


def test_more_shards_than_cases_still_merge(scenario):
    scenario.start(1).edit("other")
    assert merge_reports([scenario.run(shard=Shard(index=n, count=2)) for n in (1, 2)]).verdict == "inconclusive"


def test_a_shard_that_could_not_start_leaves_the_whole_unmeasured(scenario):
    scenario.start().edit("other")
    keyless = scenario.run(shard=Shard(index=2, count=2), environ={}, keyless_advice="")
    assert merge_reports([scenario.run(shard=Shard(index=1, count=2)), keyless]).verdict == "unmeasured"


def test_two_reports_compare_case_by_case(scenario):
    good = scenario.start().run(base=None)
    bad = scenario.edit("break 6").run(base=None)
    partial = scenario.run(base=None, cases=("case-7",))
    pairs = [(good, bad), (bad, good), (good, good), (good, partial), (good, good.model_copy(update={"suites": ()}))]
    verdicts = [compare_reports(*pair).verdict for pair in pairs]
    assert verdicts == ["regressed", "passed", "inconclusive", "unmeasured", "unmeasured"]


def test_calibration_finds_the_flaky_cases_and_prices_a_target(scenario):
    seen = set()

    def second_answer_differs(call):
        is_repeat = case_of(call) in seen
        seen.add(case_of(call))
        return WRONG if is_repeat and case_of(call) < 2 else RIGHT

    scenario.server.script = second_answer_differs
    scenario.start(20, models={"coder": {"concurrency": 1}})
    request = RunRequest(config=scenario.repo.root / "ci-eval.yml", environ=scenario.environ)
    (found,) = calibrate(request, Progress(), 0.1).suites
    assert sorted(found.flaky) == ["case-0", "case-1"]
    assert 0.2 < found.detectable_drop < 0.4
    (remedy,) = found.remedies
    assert 100 < remedy.cases < 160
    assert remedy.cost.calls == 2 * remedy.cases


def test_a_first_report_that_measured_nothing_does_not_let_the_second_pass(scenario):
    keyless = scenario.start(1).run(base=None, environ={}, keyless_advice="")
    assert compare_reports(keyless, scenario.run(base=None)).verdict == "unmeasured"


def test_the_cost_column_counts_a_reply_that_both_sides_share_once(scenario):
    twin = {"twin": scenario.suite}
    scenario.start(4, models={"coder": {"price": {"input": 1000, "output": 1000}}}, gate=ONE_PASS, suites=twin)
    scenario.edit(cases=cases(range(3)) + cases([3], name="case-3, reworded"))
    paid, replayed = scenario.run(), scenario.run()
    assert (paid.spend.calls, replayed.spend.calls) == (5, 0)
    for report in (paid, replayed):
        assert [row.cells[-1] for row in score_table(report).rows] == [dollars(paid.spend.usd)] * 3
