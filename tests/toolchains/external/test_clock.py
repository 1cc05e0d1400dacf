"""Each runs in a process of its own, as the clock ends all the children of the process that uses it."""

import json
import subprocess
import sys

import pytest

DRIVER = """
import json, os, sys
from ci_eval.worker.toolchains.external import clock
clock.WALL_FACTOR = 1000
limit, silence, *command = sys.argv[1:]
ran = clock.run(command, os.environ, limit=float(limit), silence=float(silence), on_line=lambda line: line == b"alive")
print(json.dumps({"status": ran.status, "seconds": ran.seconds, "log": ran.log.decode()}))
"""


def run(*command, limit=600, silence=600):
    return json.loads(subprocess.check_output([sys.executable, "-c", DRIVER, str(limit), str(silence), *command]))


@pytest.mark.parametrize("script", ["while :; do :; done", "sleep 1000", "yes", "while :; do echo alive; done"])
def test_a_loop_a_wait_and_a_flood_all_run_out_of_time(script):
    ran = run("sh", "-c", script, limit=0.3)
    assert ran["status"] is None
    assert len(ran["log"]) <= 2**15


def test_output_that_is_no_progress_does_not_break_the_silence():
    assert run("sh", "-c", "while :; do echo noise; sleep 0.05; done", silence=0.3)["seconds"] < 600


def test_gives_the_status_and_the_log_without_waiting_for_a_daemon():
    ran = run("sh", "-c", "sleep 1000 & echo alive; printf oops >&2; exit 3")
    assert (ran["status"], ran["log"]) == (3, "oops")
    assert run("no-such-program")["status"] == 127


def test_waiting_for_a_cpu_is_free(monkeypatch):
    from ci_eval.worker.toolchains.external import clock

    # One process that is always ready to run, and gets no turn.
    monkeypatch.setattr(clock, "descendants", lambda spare: [1])
    monkeypatch.setattr(clock, "list_folder", lambda path: ["1"])
    monkeypatch.setattr(clock, "_TICK_SECONDS", 0)
    for state, runs in ((b"R", False), (b"S", True)):
        monkeypatch.setattr(clock, "status_fields", lambda folder, state=state: [state, *[b"0"] * 20])
        watch = clock._Clock(())
        watch.advance()
        assert (watch.seconds > 0) == runs
