import pytest

from benchmarks.gate import Scenario, blocked, caught, collapses_blocked, covered_after_stopping, stated_drop_caught
from ci_eval.gate.decision import Gate
from ci_eval.gate.flips import binomial
from ci_eval.gate.scores import allowance, worst_verdict
from ci_eval.results import CaseReport, CaseResult, Change, GateRules, Outcome, Redraw, Spend, SuiteReport, Verdict
from ci_eval.run.verdict import judge_stored

RESULTS = {
    "1": CaseResult(outcome=Outcome.PASSED, score=1),
    "0": CaseResult(outcome=Outcome.FAILED, reason="wrong"),
    "e": CaseResult(outcome=Outcome.ERRORED, reason="503"),
    "s": CaseResult(outcome=Outcome.SKIPPED),
}


def cases(group="", must_pass=False, **counts):
    """`_10=3` is three cases that pass on the base and fail on the change."""
    return [
        CaseReport(id=f"{group}{key}{n}", group=group, must_pass=must_pass, base=RESULTS[key[1]], head=RESULTS[key[2]])
        for key, count in counts.items()
        for n in range(count)
    ]


def gate_for(found, **rules):
    rules = GateRules(**{"early_stop": False, "resample": False} | rules)
    return Gate(rules, 0.05, sum(not case.skipped for case in found))


def decide(found, **rules):
    return gate_for(found, **rules).decide(found)


def resampled(found, again=lambda case: case.pair, **rules):
    gate = gate_for(found, resample=True, **rules)
    found = with_redraws(gate, found, again)
    return gate.decide(found), found


def with_redraws(gate, found, again):
    while wanted := {case.id for case in gate.wants_redraw(found)}:
        found = [
            case.model_copy(update={"redraws": (*case.redraws, Redraw(base=again(case)[0], head=again(case)[1]))})
            if case.id in wanted
            else case
            for case in found
        ]
    return found


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ({"_10": 5, "_11": 55}, "regressed"),
        ({"_10": 4, "_11": 56}, "regressed"),
        ({"_10": 3, "_11": 57}, "inconclusive"),
        ({"_10": 12, "_01": 10, "_11": 98}, "inconclusive"),
        ({"_10": 10, "_11": 990}, "passed"),  # proven, but within the margin
        ({"_11": 100}, "inconclusive"),
        ({"_11": 200}, "passed"),
        ({"_01": 10, "_11": 20}, "passed"),
        ({}, "unmeasured"),
        ({"_ss": 5}, "unmeasured"),
        ({"_00": 60}, "unmeasured"),
        ({"_11": 89, "_ee": 11}, "unmeasured"),
        ({"_11": 90, "_ee": 10}, "inconclusive"),
        ({"_11": 90, "_e1": 10}, "inconclusive"),
        ({"_11": 95, "_1e": 5}, "unmeasured"),  # as failures, these would block
        ({"_11": 98, "_1e": 2}, "inconclusive"),
        ({"_11": 10, "_ss": 90}, "inconclusive"),
        ({"_10": 10, "_ee": 90}, "regressed"),  # what is proven stands
    ],
)
def test_verdicts(counts, verdict):
    assert decide(cases(**counts)).verdict == verdict


def test_an_unmeasured_suite_names_the_commonest_cause():
    assert decide(cases(_11=5, _ee=5)).cause == "Only 5 of 10 cases were measured: 503."


def test_a_collapse_in_one_repository_is_not_hidden_by_the_total():
    decision = decide(cases("small", _10=8) + cases("large", _01=12, _11=300) + cases("other", _11=50))
    assert (decision.verdict, decision.fallen_groups) == ("regressed", {"small"})


def test_the_rule_breaks_blocks_a_small_suite_on_a_break_that_fresh_samples_confirm():
    decision, found = resampled(cases(_10=1, _11=19), rule="breaks")
    assert decision.verdict == "regressed"
    assert "1 of 20 cases broke" in decision.cause
    assert len(found[0].redraws) == 4


def test_a_flip_that_does_not_repeat_is_not_counted():
    assert resampled(cases(_10=2, _11=18), again=lambda case: (1, 1), rule="breaks")[0].verdict == "inconclusive"


def test_confirmed_fixes_offset_breaks_unless_the_rule_is_strict():
    found = cases(_10=2, _01=2, _11=16)
    assert resampled(found, rule="breaks")[0].verdict == "inconclusive"
    assert resampled(found, rule="strict")[0].verdict == "regressed"


def test_the_other_rules_and_large_suites_do_not_count_single_breaks():
    assert resampled(cases(_10=3, _01=1, _11=21))[0].verdict == "inconclusive"
    assert resampled(cases(_10=2, _11=18), rule="paired")[0].verdict == "inconclusive"
    assert resampled(cases(_10=2, _11=48), rule="breaks")[0].verdict == "inconclusive"


def test_a_case_that_must_pass_blocks_whatever_the_total():
    rest = cases("rest", _01=30, _11=200)
    assert resampled(cases(must_pass=True, _10=1) + rest)[0].verdict == "regressed"
    assert decide(cases(must_pass=True, _10=1) + rest).verdict == "regressed"
    assert decide(cases(must_pass=True, _1e=1) + rest).verdict == "unmeasured"


def test_a_break_that_could_not_be_sampled_again_is_not_green():
    assert decide(cases(_10=1, _11=19), resample=True, rule="breaks").verdict == "unmeasured"


def test_fresh_samples_are_drawn_only_for_an_unproven_drop_and_at_most_double_the_calls():
    for counts in ({"_10": 2, "_11": 118}, {"_10": 30, "_11": 90}):
        assert not any(case.redraws for case in resampled(cases(**counts))[1])
    _, found = resampled(cases(_10=9, _01=4, _11=107))
    assert sum(len(case.redraws) for case in found) == 120
    assert {len(case.redraws) for case in found if case.broke or case.fixed} == {2}


def test_the_floor_blocks_but_lets_a_repair_through():
    assert decide(cases(_11=53, _10=2, _00=5), floor=0.9).verdict == "regressed"
    assert decide(cases(_11=40, _00=20), floor=0.9).verdict == "inconclusive"
    assert decide(cases(_11=40, _01=5, _00=15), floor=0.9).verdict != "regressed"
    assert decide(cases(_11=55, _00=5), floor=0.9).verdict != "regressed"


def costing(base, head):
    def result(cost):
        return RESULTS["1"].model_copy(update={"cost": cost})

    return [
        CaseReport(id=str(n), base=result(a), head=result(b)) for n, (a, b) in enumerate(zip(base, head, strict=True))
    ]


def test_growth_in_cost_blocks_past_its_limit():
    found = costing([Spend(usd=0.01)] * 10, [Spend(usd=0.015)] * 10)
    assert "grew by 50%" in decide(found, max_cost_growth=0.25).cause
    assert decide(found, max_cost_growth=0.6).verdict == "inconclusive"


def test_one_slow_call_is_not_growth_in_latency():
    base = [Spend(seconds=1)] * 20
    assert decide(costing(base, [Spend(seconds=60), *base[1:]]), max_latency_growth=0.5).verdict == "inconclusive"
    assert decide(costing(base, [Spend(seconds=2)] * 20), max_latency_growth=0.5).verdict == "regressed"


def test_a_limit_on_latency_holds_in_a_suite_too_small_for_the_paired_test():
    base = [Spend(seconds=1)] * 3
    assert decide(costing(base, [Spend(seconds=9)] * 3), max_latency_growth=0.5).verdict == "regressed"
    assert decide(costing(base, [Spend(seconds=9), *base[1:]]), max_latency_growth=0.5).verdict == "inconclusive"


@pytest.mark.parametrize("count", [6, 10, 20])
@pytest.mark.parametrize("rule", ["auto", "paired"])
def test_the_stated_drop_of_a_steady_suite_is_blocked_four_times_in_five(count, rule):
    drop = gate_for(cases(_11=count), rule=rule).detectable_drop(cases(_11=count))
    blocking = (n for n in range(count + 1) if decide(cases(_10=n, _11=count - n), rule=rule).verdict == "regressed")
    assert sum(binomial(n, count, drop) for n in blocking) >= 0.79


def test_a_suite_passes_early_only_if_no_later_case_could_block():
    so_far = cases(_01=20, _11=5)
    gate = Gate(GateRules(), 0.05, 200)
    assert gate.is_certain(so_far, so_far)
    assert not gate.is_certain(so_far, [*so_far, CaseReport(id="late", must_pass=True)])
    assert not gate.is_certain(so_far, [*so_far, CaseReport(id="late", group="other")])
    assert not gate.is_certain(cases(_11=25), so_far)


def test_both_sides_are_scored_on_the_same_cases():
    found = cases(_11=8, _10=1, _1e=1)
    suite = SuiteReport(name="s", kind="holes", verdict=Verdict.SKIPPED, cases=found)
    judged = judge_stored([suite])[0]
    assert (judged.base, judged.head, judged.measured, judged.total) == (1, pytest.approx(8 / 9), 9, 10)


def test_suites_share_the_allowance_and_advisory_ones_take_none():
    assert allowance(GateRules(), [GateRules()] * 5 + [GateRules(advisory=True)]) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("gating", "advisory", "verdict"),
    [
        (["passed", "unmeasured", "regressed"], [], "regressed"),
        (["inconclusive", "unmeasured"], [], "unmeasured"),
        (["skipped", "passed"], ["regressed"], "passed"),
        (["skipped"], ["regressed"], "inconclusive"),
        ([], [], "skipped"),
    ],
)
def test_a_run_takes_the_worst_verdict_of_its_gating_suites(gating, advisory, verdict):
    suites = [SuiteReport(name="s", kind="holes", verdict=each) for each in gating]
    suites += [SuiteReport(name="a", kind="holes", verdict=each, gate=GateRules(advisory=True)) for each in advisory]
    assert worst_verdict(suites) == verdict


@pytest.mark.parametrize("size", [2, 10, 25, 49])
def test_in_simulation_a_harmless_rewording_rarely_blocks_a_model_that_repeats_itself(size):
    assert blocked(Scenario(cases=size, sampled=False), 200)[0] <= 0.05


def test_in_simulation_a_real_drop_blocks_and_the_stated_figures_hold():
    share, cases_run, _ = caught(Scenario(drop=0.3), 60)
    assert share == collapses_blocked(100) == 1
    assert cases_run <= 60
    assert stated_drop_caught(Scenario(cases=40, sampled=False), 60)[1] >= 0.75
    stopped, covered = covered_after_stopping(Scenario(drop=0.1, sampled=False), 150)
    assert stopped > 0.1 and covered >= 0.9


def graded(base, head, **fields):
    results = [CaseResult(outcome=Outcome.PASSED if each == 1 else Outcome.FAILED, score=each) for each in (base, head)]
    return CaseReport(id="graded", base=results[0], head=results[1], **fields)


def test_one_small_move_among_ties_does_not_rule_out_a_drop():
    so_far = [*cases(_11=24), graded(0.9, 1)]
    assert not Gate(GateRules(), 0.05, 120).is_certain(so_far, so_far)
    assert decide(so_far).verdict == "inconclusive"


def test_a_small_suite_counts_the_changes_errors_as_breaks():
    assert resampled(cases(_11=36, _1e=4), rule="breaks")[0].verdict == "unmeasured"


def test_a_case_that_must_pass_may_not_lose_its_samples_either():
    assert resampled([graded(0.9, 0, must_pass=True), *cases(_11=99)])[0].verdict == "regressed"


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_graded_collapse_blocks_however_many_suites_share_the_allowance(count):
    found = [graded(0.96, 0.08)] * count
    decision = Gate(GateRules(), 0.0001, count).decide(found)
    assert (decision.verdict, decision.cause) == (
        "regressed",
        f"{count} of {count} cases broke, more than chance explains.",
    )
    assert Gate(GateRules(rule="paired"), 0.0001, count).decide(found).verdict != "regressed"


def test_a_collapse_of_few_cases_is_sampled_again_and_stands_unless_it_was_luck():
    assert resampled(cases(_10=2))[0].verdict == "regressed"
    assert resampled(cases(_10=2), again=lambda case: (1, 1))[0].verdict == "inconclusive"
    assert resampled(cases(_10=1))[0].verdict == "inconclusive"
    assert decide(cases("small", _10=2) + cases("large", _01=30, _11=200)).fallen_groups == {"small"}


@pytest.mark.parametrize(("scores", "drop"), [([0.4] * 2, None), ([1] * 2, 1), ([1] * 3 + [0] * 30, None), ([1], None)])
def test_a_suite_claims_to_catch_a_drop_only_if_losing_every_point_would_block(scores, drop):
    found = [graded(score, score) for score in scores]
    assert gate_for(found, resample=True).detectable_drop(found) == pytest.approx(drop)


def test_a_run_in_which_nothing_moved_states_the_same_drop_as_one_in_which_cases_broke():
    runs = [cases(_10=broke, _11=7 - broke, _00=2) for broke in (0, 1, 4)]
    assert [gate_for(each).detectable_drop(each) for each in runs] == pytest.approx([0.48] * 3, abs=0.01)


def test_the_first_cases_of_a_run_that_was_cut_short_are_no_collapse():
    assert decide(cases(_10=2, _ee=98)).verdict == "unmeasured"


@pytest.mark.parametrize("again", [None, lambda case: case.pair])
@pytest.mark.parametrize(
    ("counts", "suites"),
    [
        ({"_10": 4, "_00": 1}, 1),
        ({"_10": 4, "_11": 4, "_00": 2}, 1),
        ({"_10": 4, "_00": 6}, 1),
        ({"_10": 5, "_11": 3, "_00": 2}, 3),
        ({"_10": 6, "_00": 2}, 5),
    ],
)
def test_a_large_drop_in_a_small_suite_blocks(counts, suites, again):
    found = cases(**counts)
    gate = Gate(GateRules(resample=bool(again)), 0.05 / suites, len(found))
    assert gate.decide(with_redraws(gate, found, again)).verdict == "regressed"


def test_flips_are_confirmed_by_four_fresh_samples_and_luck_is_let_go():
    decision, found = resampled(cases(_10=3, _11=7))
    assert decision.cause == "3 of 10 cases broke, more than chance explains, and fresh samples confirm it."
    assert [len(case.redraws) for case in found[:3]] == [4, 4, 4]
    assert resampled(cases(_10=3, _11=7), again=lambda case: (1, 1))[0].verdict == "inconclusive"
    assert resampled(cases(_10=3, _11=7), rule="paired")[0].verdict == "inconclusive"


def stored(name, found, edit="prompt.j2"):
    changes = [Change(what="prompt", summary=edit)]
    return SuiteReport(name=name, kind="codegen", verdict=Verdict.SKIPPED, cases=found, changes=changes)


def verdicts(suites):
    return [suite.verdict.value for suite in judge_stored(suites)]


def test_suites_that_share_an_edit_are_judged_together_and_those_that_fell_are_blamed():
    suites = [stored(name, cases(name, _10=2, _11=6)) for name in "abcd"] + [stored("e", cases("e", _11=8))]
    assert verdicts(suites) == ["regressed"] * 4 + ["inconclusive"]
    assert "the 5 suites that share this change" in judge_stored(suites)[0].cause
    assert verdicts([stored(name, cases(name, _10=2, _11=6), edit=name) for name in "abcd"]) == ["inconclusive"] * 4


def test_a_case_that_several_cells_run_counts_once():
    assert verdicts([stored(name, cases(_10=2, _11=6)) for name in "abcd"]) == ["inconclusive"] * 4
