"""Servers in jobs that share this machine's loopback. tests/codegen/test_dialects.py has one in a container."""

import json

import pytest

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Recipe, SystemPackage
from ci_eval.sandbox.servers import POSTGRESQL
from ci_eval.sandbox.services import Service
from tests.support.context import make_context
from tests.support.needs import need_program

# Starts the service twice, and makes the same table each time.
USE = """
import json, subprocess, sys
from ci_eval_worker.core.processes import kill_descendants
from ci_eval_worker.services.running import RunningService
service = RunningService(**json.loads(sys.argv[1]))
for _ in range(2):
    service.start(waits=False)
    for password in ((service.data / "password").read_text().strip(), "guess"):
        url = f"postgresql://postgres:{password}@127.0.0.1:{service.port}"
        subprocess.run(["psql", "-X", url, "-c", "CREATE TABLE t ()"])
    kill_descendants()
"""


def use(context, service):
    job = context.sandbox.start(context.sandbox.prepare(service.added_to(Recipe(name="a test"))))
    return job.run(["python3", "-c", USE, json.dumps(service.for_worker())], timeout=120)


def test_each_start_has_the_data_that_set_up_left(tmp_path):
    need_program("pg_ctlcluster")
    with make_context(tmp_path) as context:
        done = use(context, POSTGRESQL)
    assert (done.stdout, done.stderr.count(b"authentication failed")) == (b"CREATE TABLE\n" * 2, 2)


def test_a_service_that_is_missing_or_does_not_start_says_why(tmp_path):
    scripts = {"port": 1, "initialize": "true", "start": "echo no room; exit 1", "ready": "false"}
    with make_context(tmp_path) as context:
        done = use(context, Service(name="store", package=SystemPackage("dash"), program="sh", **scripts))
        assert b"store did not start: no room" in done.stderr
        with pytest.raises(SetupError, match="there is no stored; install store-server, or use --sandbox docker"):
            use(context, Service(name="store", package=SystemPackage("store-server"), program="stored", **scripts))
