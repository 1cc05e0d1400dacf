"""What every toolchain must do, shown with its real tools."""

import re

import pytest

from ci_eval.toolchains import TOOLCHAINS
from tests.toolchains.tally import open_tally

pytestmark = pytest.mark.slow(minutes=13)

PASSING = 6


@pytest.fixture(scope="module", params=TOOLCHAINS)
def tally(request, tmp_path_factory):
    with open_tally(request.param, tmp_path_factory.mktemp(request.param)) as tally:
        yield tally


def names(tests):
    return {re.search(r"adds_zero|adds|double|shouts|sees_env|starts_clean|already_fails", test)[0] for test in tests}


def verdict(judgement):
    return judgement.passed, judgement.tests_passed, sorted(judgement.failed_tests)


def test_is_found_from_the_files(tally):
    assert tally.toolchain.runner == tally.runner


def test_the_reference_holds_the_tests_that_pass_and_they_see_env(tally):
    assert names(tally.reference.passing) == {"adds", "adds_zero", "double", "shouts", "sees_env", "starts_clean"}
    assert len(tally.reference.passing) == PASSING
    assert names(tally.reference.failing) == {"already_fails"}
    assert not tally.reference.flaky
    assert tally.reference.folders == ((tally.dialect.src_path,) if tally.runner != "junit" else ())


def test_each_run_of_the_intact_tests_is_counted(tally):
    assert [line.split()[:2] for line in tally.progress[:3]] == [["run", "1"], ["run", "2"], ["run", "3"]]


def test_the_original_code_needs_no_job_however_it_is_spaced(tally):
    if tally.runner == "junit":  # nothing is known of what its command minds
        assert tally.decide("a+b") is None
        return
    assert verdict(tally.decide("a + b")) == verdict(tally.decide("a+b")) == (True, PASSING, [])
    assert tally.decide("a - b") is None


def test_a_wrong_answer_fails_just_the_test_that_it_breaks_with_or_without_shortcuts(tally):
    quick, thorough = tally.judge("a - b"), tally.judge("a - b", exhaustive=True)
    assert verdict(quick) == verdict(thorough)
    assert (quick.passed, quick.tests_passed, names(quick.failed_tests)) == (False, PASSING - 1, {"adds"})
    assert quick.failed_tests[0] in quick.reason
    assert "-1" in quick.reason
    assert quick.route != thorough.route or tally.runner in ("cargo", "mocha", "node:test", "junit")


def test_stopping_at_the_first_failure_gives_no_count(tally):
    judgement = tally.judge("a - b", fail_fast=True)
    assert (judgement.passed, judgement.tests_passed, names(judgement.failed_tests)) == (False, None, {"adds"})


def test_a_test_that_does_not_count_stops_no_answer_early(tally):
    intact = tally.reference.model_copy(update={"failing": ()})  # as a test of style is left out
    right, wrong = (
        tally.session.judge(intact, dict([tally.filled(each)]), fail_fast=True) for each in ("b + a", "a - b")
    )
    assert (right.passed, wrong.passed, names(wrong.failed_tests)) == (True, False, {"adds"})


def test_tests_that_do_not_load_count_as_failed(tally):
    quick, thorough = tally.judge("a + )"), tally.judge("a + )", exhaustive=True)
    assert not quick.passed
    assert quick.tests_passed == thorough.tests_passed <= PASSING - 3
    if tally.dialect.path.endswith(".ts"):
        assert (quick.route, quick.test_seconds, thorough.route) == ("build", 0, "build")
        assert "src/sums.ts:" in quick.reason


def test_an_exit_with_status_0_is_no_pass(tally):
    judgement = tally.judge(tally.dialect.exits)
    assert not judgement.passed
    assert judgement.tests_passed <= PASSING - 2


def test_an_answer_that_never_ends_fails_and_the_next_starts_clean(tally):
    judgement = tally.judge(tally.dialect.hangs)
    assert not judgement.passed
    assert "time" in judgement.reason
    assert verdict(tally.judge("b + a")) == (True, PASSING, [])


def test_changed_new_and_deleted_files_are_judged_together_and_then_put_back(tally):
    path, wrong = tally.filled("a - b")
    judgement = tally.judge_files({path: wrong, "notes/new.txt": b"new"})
    assert (judgement.passed, names(judgement.failed_tests)) == (False, {"adds"})
    assert not tally.judge_files({path: None, "notes/new.txt": b"new"}).passed
    assert verdict(tally.judge_files({"notes/other.txt": b"new"})) == (True, PASSING, [])
    assert tally.job.get("notes/new.txt") is None
