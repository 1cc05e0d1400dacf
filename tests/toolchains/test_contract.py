"""What every toolchain must do, shown with its real tools."""

import re

import pytest

from ci_eval.toolchains import TOOLCHAINS
from tests.toolchains.tally import open_tally

pytestmark = pytest.mark.slow(minutes=7)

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


def test_go_knows_the_lines_that_no_test_runs_and_why_a_test_is_left_out(tally):
    if tally.runner == "go":
        lines = tally.project.contents[tally.dialect.path].decode().split("\n")
        unreached = "".join(lines[each - 1] for each in tally.reference.unreached[tally.dialect.path])
        assert "Untested" in unreached
        assert "a + b" not in unreached
        assert tally.reference.reasons[tally.reference.failing[0]].startswith("panic: it does")


def test_each_run_of_the_intact_tests_is_counted(tally):
    assert [line.split()[:2] for line in tally.progress[:3]] == [["run", "1"], ["run", "2"], ["run", "3"]]


def test_the_original_code_needs_no_job_however_it_is_spaced(tally):
    if tally.runner == "junit":  # nothing is known of what its command minds
        assert tally.decide("a+b") is None
        return
    assert verdict(tally.decide("a + b")) == verdict(tally.decide("a+b")) == (True, PASSING, [])
    assert tally.decide("a - b") is None


# The tests that take no shortcut come last, as those end what a toolchain keeps warm.
@pytest.fixture(scope="module")
def quick(tally):
    return {answer: tally.judge(answer) for answer in ("a - b", "a + )")}


def test_a_wrong_answer_fails_just_the_test_that_it_breaks(quick):
    wrong = quick["a - b"]
    assert (wrong.passed, wrong.tests_passed, names(wrong.failed_tests)) == (False, PASSING - 1, {"adds"})
    assert wrong.failed_tests[0] in wrong.reason
    assert "-1" in wrong.reason


def test_stopping_at_the_first_failure_gives_no_count_and_a_test_that_does_not_count_stops_nothing(tally):
    intact = tally.reference.model_copy(update={"failing": ()})  # as a test of style is left out
    right, wrong = (
        tally.session.judge(intact, dict([tally.filled(each)]), fail_fast=True) for each in ("b + a", "a - b")
    )
    assert (right.passed, wrong.passed, wrong.tests_passed, names(wrong.failed_tests)) == (True, False, None, {"adds"})


def test_no_test_runs_long_after_the_first_failure_where_one_is_enough(tally):
    if tally.runner in ("jest", "mocha", "node:test"):
        run = tally.session.builder.run(dict([tally.filled("a - b")]), shortcuts={"stop_early": True})
        assert run.failed
        assert len(run.passed) < PASSING - 1


def test_an_exit_with_status_0_is_no_pass(tally):
    judgement = tally.judge(tally.dialect.exits)
    assert not judgement.passed
    assert judgement.tests_passed <= PASSING - 2


def test_an_answer_that_never_ends_fails_and_the_next_starts_clean(tally):
    # A quarter of the usual limits is what the intact run took, and 2.5 s.
    data = tally.reference.data
    limits = {stage: limit / 4 for stage, limit in data.get("limits", {}).items()}
    impatient = tally.reference.model_copy(update={"data": data | {"limits": limits}})
    judgement = tally.session.judge(impatient, dict([tally.filled(tally.dialect.hangs)]))
    assert not judgement.passed
    assert "time" in judgement.reason
    assert verdict(tally.judge("b + a")) == (True, PASSING, [])


def test_changed_new_and_deleted_files_are_judged_together_and_then_put_back(tally):
    assert not tally.judge_files({tally.dialect.path: None, "notes/new.txt": b"new"}).passed
    assert verdict(tally.judge_files({"notes/other.txt": b"new"})) == (True, PASSING, [])
    assert tally.job.get("notes/new.txt") is None


def test_the_whole_suite_gives_what_the_shortcuts_do(tally, quick):
    thorough = tally.judge_files(dict([tally.filled("a - b"), ("notes/new.txt", b"new")]), exhaustive=True)
    assert verdict(quick["a - b"]) == verdict(thorough)
    assert quick["a - b"].route != thorough.route or tally.runner in ("cargo", "mocha", "node:test", "junit")


def test_tests_that_do_not_load_count_as_failed(tally, quick):
    broken, thorough = quick["a + )"], tally.judge("a + )", exhaustive=True)
    assert not broken.passed
    assert broken.tests_passed == thorough.tests_passed <= PASSING - 3
    if tally.dialect.path.endswith(".ts"):
        assert (broken.route, broken.test_seconds, thorough.route) == ("build", 0, "build")
        assert "src/sums.ts:" in broken.reason
        if tally.project.options.image:  # where no other project's parser is in sight
            end_parser = 'kill -9 $(grep -l "node_synta[x]" /proc/[0-9]*/cmdline | cut -d/ -f3)'
            assert tally.job.run(("sh", "-c", end_parser), timeout=60).status == 0
            assert tally.judge("a + )").reason == broken.reason
    if tally.runner == "go":  # `go test` vets what it builds, unless the intact code does not pass that
        unvetted = "a + b + 0*len(string(a))"
        assert "conversion from int to string" in tally.judge(unvetted).reason
        as_intact = tally.session.builder.run(dict([tally.filled(unvetted)]), checks=None)
        assert (len(as_intact.passed), as_intact.checks) == (PASSING, ())
        assert "`go vet` fails on the intact code" in as_intact.notes[0]
