"""Each runs in a process of its own, as `run_child` ends all the children of the process that uses it."""

import json
import subprocess
import sys

import pytest

from ci_eval.worker.core import clock

DRIVER = """
import json, os, sys
from ci_eval.worker.core.command import execute
from ci_eval.worker.core.supervise import ChildCrashed, run_child
seconds, *command = sys.argv[1:]
try:
    with run_child(lambda results: execute(command, os.environ) if command else 1 / 0, float(seconds)) as child:
        list(child.lines())
    print(json.dumps({"status": child.status, "timed_out": child.timed_out, "log": child.log}))
except ChildCrashed as crash:
    print(json.dumps({"crash": str(crash)}))
"""


def run(*command, seconds=600):
    return json.loads(subprocess.check_output([sys.executable, "-c", DRIVER, str(seconds), *command]))


@pytest.mark.parametrize("script", ["while :; do :; done", "sleep 1000", "yes"])
def test_a_loop_a_wait_and_a_flood_all_run_out_of_time(script):
    ran = run("sh", "-c", script, seconds=0.3)
    assert (ran["status"], ran["timed_out"]) == (None, True)
    assert len(ran["log"]) <= 2**14


def test_gives_the_status_and_the_log_without_waiting_for_a_daemon():
    assert run("sh", "-c", "sleep 1000 & printf oops >&2; exit 3") == {"status": 3, "timed_out": False, "log": "oops"}
    assert run("no-such-program")["status"] == 127


def test_our_own_fault_in_the_child_comes_back_with_its_traceback():
    assert "ZeroDivisionError" in run()["crash"]


@pytest.mark.parametrize(("state", "runs"), [(b"R", False), (b"S", True)])
def test_waiting_for_a_cpu_is_free(monkeypatch, state, runs):
    # One process that uses no CPU time, and is either ready to run or asleep.
    monkeypatch.setattr(clock, "descendants", lambda spare: [1])
    monkeypatch.setattr(clock, "list_folder", lambda path: ["1"])
    monkeypatch.setattr(clock, "_TICK_SECONDS", 1e-9)
    monkeypatch.setattr(clock, "status_fields", lambda folder: [state, *[b"0"] * 20])
    assert (clock.Clock().read() > 0) == runs
