"""What the machine, a flaky test or the provider causes is not blamed on the change."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.holes.kit import SHOP, hole, shop
from tests.support.provider import Say
from tests.support.scenario import RIGHT, WRONG, by_prompt, case_of, cases

pytestmark = pytest.mark.slow

HOLES = [hole(9, 11), hole(8, 18)]
ANSWERS = {"return ": "amount", "amount += ": "price"}


def once(marker, deed):
    """Code that does this only the first time that it runs on this machine."""
    path = repr(str(marker))
    return f"import os, time\nif not os.path.exists({path}):\n    open({path}, 'w').close()\n    {deed}\n"


def start_holes(scenario, more_tests, **config):
    """The two sides give different right answers, so they share no judgement."""

    def script(call):
        answer = next(text for start, text in ANSWERS.items() if call.prompt.endswith(start))
        return f"{answer} + 0" if call.prompt.startswith("# good") else f"0 + {answer}"

    scenario.server.script = script
    files = SHOP | {
        "holes.json": json.dumps(HOLES),
        "hole.j2": "# good\n{{ prefix }}",
        "shop/tests/test_more.py": more_tests,
    }
    suite = {
        "kind": "holes",
        "model": "coder",
        "prompt": "hole.j2",
        "recheck": 0,
        "fail_fast": True,
        "repositories": [shop()],
    }
    scenario.start(files=files, models={"coder": {"api": "completions"}}, suites={"csv": None, "fill": suite}, **config)
    assert scenario.run(base=None).suites[0].head == 1
    return scenario.edit(files={"hole.j2": "# reworded\n{{ prefix }}"})


def test_a_test_that_flakes_once_does_not_confirm_itself(scenario, tmp_path):
    armed = tmp_path / "armed"
    test = f"""
        import os
        from shop.prices import total
        def test_flaky():
            total([1])
            if os.path.exists({str(armed)!r}):
                os.remove({str(armed)!r})
                assert False
    """
    start_holes(scenario, test, gate={"rule": "strict"})
    armed.touch()
    for report in (scenario.run(jobs=1), scenario.run()):
        assert (report.suites[0].head, report.exit_code) == (0.5, 0)


def test_a_dependency_that_breaks_the_intact_code_is_named_and_blamed_on_no_side(scenario, tmp_path):
    moved = tmp_path / "new-release"
    test = f"""
        import os
        from shop.prices import total
        def test_uses_a_dependency():
            assert total([1]) and not os.path.exists({str(moved)!r})
    """
    start_holes(scenario, test)
    moved.touch()
    (suite,) = scenario.run().suites
    assert (suite.verdict, suite.base, suite.head) == ("inconclusive", 1, 1)
    assert any("test_uses_a_dependency passed on the intact code in an earlier run" in note for note in suite.notes)
    assert scenario.run().suites[0].head == 1


def test_a_hole_that_stalls_once_is_judged_again(scenario, tmp_path):
    armed = tmp_path / "armed"
    test = f"""
        import os, time
        from shop.prices import total
        def test_slow():
            total([1])
            if os.path.exists({str(armed)!r}):
                os.remove({str(armed)!r})
                time.sleep(600)
    """
    start_holes(scenario, test, gate={"resample": False})
    armed.touch()
    assert [scenario.run(jobs=1).suites[0].head for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(("deed", "score"), [("time.sleep(600)", 1), ("any(iter(int, 1))", 0)])
def test_a_wait_that_times_out_is_tried_again_and_no_time_out_confirms_itself(scenario, tmp_path, deed, score):
    scenario.server.script = lambda call: RIGHT if "good" in call.prompt else once(tmp_path / "ran", deed) + RIGHT
    scenario.start(1, gate={"rule": "strict"}, suites={"csv": {"timeout": 0.5}}).edit("other")
    found = [scenario.run() for _ in range(2)]
    assert [(report.suites[0].head, report.exit_code) for report in found] == [(score, 0)] * 2


def test_drift_is_recognised_when_only_variables_change(scenario):
    scenario.start(12, "{{ description }}").run(base=None)
    scenario.server.script = lambda call: WRONG if case_of(call) < 9 else RIGHT
    (suite,) = scenario.edit(cases=cases(range(10), description="reworded") + cases([10, 11])).run().suites
    assert (suite.verdict, suite.base, suite.head) == ("inconclusive", 0.25, 0.25)


def test_a_cache_that_cannot_be_written_says_that_the_next_run_pays_again(scenario):
    report = scenario.start(2).run(base=None, cache=Path(os.devnull, "cache"))
    assert report.suites[0].head == 1
    assert any("cannot be written" in note and "pay again" in note for note in report.notes)


def test_two_runs_on_one_cache_pay_for_each_reply_once(scenario):
    together = threading.Barrier(2)

    def run(_):
        together.wait()
        return scenario.run(base=None).suites[0].head

    scenario.start().server.script = lambda call: Say(by_prompt(call), delay=1)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(run, range(2))) == [1, 1]
    assert len(scenario.server.calls) == 8
