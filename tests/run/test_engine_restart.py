"""The engine restarts in the middle of a case. Other tests share the real one, so a relay in front of it plays dead."""

import os
import re
import socket
import socketserver
import tempfile
import threading
from contextlib import closing, suppress

import pytest
from docker.errors import APIError

from ci_eval.sandbox import engine
from tests.support.needs import lacking
from tests.support.scenario import by_prompt

CASES = 10
REFUSALS = 4


class Relay(socketserver.ThreadingUnixStreamServer):
    """Once `trigger` is on its way to a job, it drops every connection, kills the run's jobs, and refuses a while."""

    daemon_threads = True

    def __init__(self, path, api, trigger):
        super().__init__(path, None)
        self.api, self.trigger = api, trigger
        self.containers, self.connections, self.refusals = [], [], 0

    def verify_request(self, client, address):
        self.refusals -= 1
        return self.refusals < 0

    def finish_request(self, client, address):
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(self.api._custom_adapter.socket_path)
            self.connections += [client, upstream]
            answers = threading.Thread(target=self.copy, args=(upstream, client))
            answers.start()
            self.copy(client, upstream)
            answers.join()

    def copy(self, source, target):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                target.sendall(chunk)
                self.containers += re.findall(r"/containers/create\?name=([\w-]+)", chunk.decode("latin-1"))
                if self.trigger and self.trigger in chunk:
                    self.restart()
        hang_up(target)

    def restart(self):
        self.trigger, self.refusals = None, REFUSALS
        doomed = self.running()
        for connection in list(self.connections):
            hang_up(connection)
        for container in doomed:
            with suppress(APIError):  # it may have ended with its stream
                self.api.kill(container["Id"])

    def running(self):
        """Only those that were made through this relay."""
        return [each for name in self.containers for each in self.api.containers(filters={"name": name})]


def hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay():
    # Not under `tmp_path`, which can be too long for a socket.
    with closing(engine.connect(os.environ)) as api, tempfile.TemporaryDirectory() as folder:
        if api.base_url != "http+docker://localhost":
            lacking("the Docker engine is not on a Unix socket")
        with Relay(f"{folder}/engine.sock", api, b"# call 6") as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield server
            server.shutdown()


def outcomes(report):
    return [result.outcome for case in report.suites[0].cases for result in (case.base, case.head)]


@pytest.mark.docker
def test_a_restart_fails_no_answer_and_the_next_run_pays_nothing_twice(scenario, relay):
    def script(call):
        # No two programs are alike, so each needs a job. The one at the restart is still running then.
        return f"import time; time.sleep({int(call.number == 6)})\n{by_prompt(call)}\n# call {call.number}\n"

    scenario.server.script = script
    scenario.environ["DOCKER_HOST"] = f"unix://{relay.server_address}"
    scenario.start(CASES, sandbox={"kind": "docker"}, gate={"resample": False}).edit("break 7")

    disturbed = scenario.run(jobs=1)
    resumed, calls = scenario.calls_during()

    assert disturbed.verdict in ("unmeasured", "regressed")
    assert "its engine stopped" in disturbed.model_dump_json()
    assert all(then in ("errored", now) for then, now in zip(outcomes(disturbed), outcomes(resumed), strict=True))
    assert outcomes(disturbed).count("errored") <= 1 + REFUSALS, "the run goes on once the engine is back"
    assert (resumed.verdict, resumed.suites[0].base, resumed.suites[0].head, calls) == ("regressed", 1, 0.3, [])
    assert relay.running() == []
