"""Two stored reports that do not hold the same suites or cases."""

import pytest

from ci_eval.results import Report, SuiteReport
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
