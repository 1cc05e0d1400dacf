"""Whatever befalls a run, the next one finishes with the same verdict and pays for no stored reply twice."""

import json
import resource
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from tests.support.provider import Say
from tests.support.scenario import by_prompt

pytestmark = pytest.mark.slow

CASES = 10
ONE_AT_A_TIME = {"models": {"coder": {"concurrency": 1}}, "gate": {"resample": False}}


def start(scenario, *arguments, **options):
    command = [sys.executable, "-m", "ci_eval", "run", "--base", scenario.base, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=scenario.repo.root, env=scenario.environ, **pipes, **options)


def finish(process):
    output = process.communicate()[0]
    assert "Traceback" not in output, output
    assert "interrupted" not in output or f"{2 * CASES} of {2 * CASES} answers judged" not in output
    return process.returncode


def hang_at(scenario, number):
    """The call with this number is never answered. The event tells when it has come."""
    reached = threading.Event()

    def script(call):
        if call.number != number:
            return by_prompt(call)
        reached.set()
        return Say(delay=600)

    scenario.server.script = script
    return reached


def repeats(scenario):
    return sum(count - 1 for count in Counter(call.prompt for call in scenario.server.calls).values())


@pytest.fixture
def change(scenario):
    return scenario.start(CASES, **ONE_AT_A_TIME).edit("break 7")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_writes_what_it_has_and_resumes(change, number):
    reached = hang_at(change, 6)
    process = start(change)
    assert reached.wait(120)
    process.send_signal(number)
    assert finish(process) == 3
    (suite,) = json.loads((change.repo.root / "ci-eval-out/report.json").read_text())["suites"]
    assert "interrupted" in suite["cause"]
    assert "This run was interrupted" in (change.repo.root / "ci-eval-out/comment.md").read_text()
    assert len(suite["cases"]) == CASES
    assert (change.run().verdict, repeats(change)) == ("regressed", 1)


def test_a_run_that_is_interrupted_while_a_drop_is_in_doubt_is_not_green(scenario):
    reached = hang_at(scenario.start(4, models=ONE_AT_A_TIME["models"]).edit("break 1"), 8)
    process = start(scenario)
    assert reached.wait(120)
    process.send_signal(signal.SIGTERM)
    assert (finish(process), scenario.run().exit_code) == (3, 0)


@pytest.mark.parametrize("call", [0, 9, 2 * CASES - 1])
def test_a_killed_run_loses_only_the_call_in_flight(change, call):
    reached = hang_at(change, call)
    process = start(change)
    assert reached.wait(120)
    process.kill()
    assert finish(process) == -signal.SIGKILL
    assert (change.run().verdict, repeats(change)) == ("regressed", 1)


def test_the_cap_in_minutes_ends_a_call_that_hangs(scenario):
    hang_at(scenario, 0)
    report = scenario.start(1, budget={"minutes": 0.03}).run(base=None)
    assert report.verdict == "unmeasured"
    assert "minutes" in report.suites[0].cause


def test_a_corrupt_cache_costs_only_what_it_lost(change):
    change.run()
    entries = [path for path in (change.repo.root / ".ci-eval-cache").rglob("*") if path.is_file()]
    replies = [path for path in entries if "exchange" in path.parts]
    for path in {*entries} - {*replies[5:]}:
        path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    assert (change.run().verdict, repeats(change)) == ("regressed", 5)


def test_two_runs_can_share_a_cache(change):
    processes = [start(change, "--out", f"ci-eval-out/{name}") for name in "ab"]
    assert [finish(process) for process in processes] == [1, 1]
    report, calls = change.calls_during()
    assert (report.verdict, calls) == ("regressed", [])


def test_a_disk_that_fills_is_neither_green_nor_a_regression(change):
    change.run()
    # coverage.py could not save its own data either, and would complain.
    change.environ = {name: value for name, value in change.environ.items() if not name.startswith("COVERAGE_")}
    assert finish(start(change, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))) == 3
    assert (finish(start(change)), repeats(change)) == (1, 0)
