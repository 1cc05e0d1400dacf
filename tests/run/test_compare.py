"""Two stored reports that do not hold the same suites or cases."""

import pytest

from ci_eval.results import CaseResult, Report, SuiteReport
from ci_eval.run.compare import compare_reports
from tests.support.reports import suite


def stored(*suites):
    return Report(verdict="no-baseline", suites=suites)


def measured(name="a", cases=4):
    return suite(name, same=cases, wrong=0, has_base=False)


def empty(verdict, name="a"):
    return SuiteReport(name=name, kind="holes", verdict=verdict, cause="The key was refused.")


@pytest.mark.parametrize(
    ("first", "second", "verdict", "cause"),
    [
        ([], [measured()], "no-baseline", "The first report does not have this suite."),
        ([empty("skipped")], [measured()], "no-baseline", "The first report has no results for this suite."),
        ([empty("unmeasured")], [measured()], "unmeasured", "The first report is unmeasured. The key was refused."),
        ([measured()], [], "unmeasured", "The second report has no results for this suite."),
        ([], [empty("unmeasured")], "unmeasured", "The key was refused."),
    ],
)
def test_a_suite_that_one_side_lacks_says_why(first, second, verdict, cause):
    report = compare_reports(stored(*first), stored(*second))
    assert (report.verdict, report.suites[0].verdict, report.suites[0].cause) == (verdict, verdict, cause)


def test_cases_that_only_the_second_has_are_shown_but_not_judged():
    (compared,) = compare_reports(stored(measured()), stored(measured(cases=6))).suites
    assert (compared.measured, [case.base for case in compared.proposed]) == (4, [None, None])


def test_reports_of_skipped_suites_are_no_comparison():
    report = compare_reports(stored(empty("skipped")), stored(empty("skipped")))
    assert (report.verdict, report.suites[0].verdict) == ("unmeasured", "skipped")
    assert "hold no results" in report.cause


def with_cases(suite, first, **fields):
    """Those from `first` on get the fields."""
    edited = (case.model_copy(update=fields) for case in suite.cases[first:])
    return suite.model_copy(update={"cases": (*suite.cases[:first], *edited)})


WHOLE = with_cases(measured(cases=20), 0, fingerprint="old")
CUT = with_cases(WHOLE, 5, head=CaseResult(outcome="skipped")).model_copy(update={"stopped_early": True})


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (stored(WHOLE), stored(with_cases(WHOLE, 0, fingerprint="new")), "in another way"),
        (stored(WHOLE), stored(CUT), "stopped early"),
        (stored(CUT), stored(WHOLE), "stopped early"),
        (Report(verdict="unmeasured", cause="The config is wrong."), stored(WHOLE), "The config is wrong."),
        (stored(WHOLE).model_copy(update={"shard": (1, 4)}), stored(WHOLE), "ci-eval merge"),
    ],
)
def test_reports_that_do_not_measure_the_same_whole_are_no_comparison(first, second, cause):
    report = compare_reports(first, second)
    assert report.verdict == "unmeasured"
    assert cause in (report.cause or report.suites[0].cause)
