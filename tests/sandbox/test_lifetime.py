"""Nothing outlives a run, and `clean` finds only what no run is using."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ci_eval.config.tree import File
from ci_eval.errors import SandboxError
from ci_eval.sandbox import engine, folders, leftovers
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.containers import RUN_LABEL
from tests.support.context import make_context
from tests.support.needs import PROJECT

pytestmark = pytest.mark.slow

KINDS = ["process", pytest.param("docker", marks=pytest.mark.docker)]
HOST = """
import pathlib, sys
from ci_eval.sandbox.base import Recipe
from tests.support.context import make_context
with make_context(pathlib.Path(sys.argv[1]), sys.argv[2]) as context:
    sandbox = context.sandbox
    job = sandbox.start(sandbox.prepare(Recipe(name="empty")))
    print(getattr(sandbox, "labels", {}).get("ci-eval.run", job.root), flush=True)
    job.run(["sleep", "300"], timeout=300)
"""


def containers(run):
    with closing(engine.connect(os.environ)) as api:
        return api.containers(all=True, filters={"label": f"{RUN_LABEL}={run}"})


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_ends_with_the_hosts_process(tmp_path, kind, number):
    command = [sys.executable, "-c", HOST, str(tmp_path), kind]
    with subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True) as host:
        name = host.stdout.readline().strip()
        exists = (lambda: containers(name)) if kind == "docker" else Path(name).parent.exists
        assert exists()
        host.send_signal(number)
    eventually(lambda: not exists())


@pytest.mark.parametrize("kind", KINDS)
def test_close_ends_jobs_and_set_ups_and_refuses_more(tmp_path, kind):
    with make_context(tmp_path, kind, environ={"TMPDIR": str(tmp_path)}) as context, ThreadPoolExecutor(4) as threads:
        sandbox = context.sandbox
        sandbox.check()
        environment = sandbox.prepare(Recipe(name="empty"))
        busy = [threads.submit(sandbox.prepare, Recipe(name="slow", commands=(("sleep", "300"),)))]
        busy += [threads.submit(sandbox.start(environment).run, ["sleep", "300"], timeout=300) for _ in range(3)]
        sandbox.close()
        assert [type(each.exception()) for each in busy] == [SandboxError] * 4
        with pytest.raises(SandboxError, match="ending"):
            sandbox.start(environment)
    if kind == "docker":
        assert containers(sandbox.labels[RUN_LABEL]) == []
    else:
        assert list(folders.store(context.environ).iterdir()) == [Path(environment.location)]


@pytest.mark.docker
def test_a_container_killed_mid_case_is_not_the_codes_fault(tmp_path):
    with make_context(tmp_path, "docker") as context, closing(engine.connect(os.environ)) as api:
        sandbox = context.sandbox
        job = sandbox.start(sandbox.prepare(Recipe(name="empty")))
        (container,) = containers(sandbox.labels[RUN_LABEL])
        killer = threading.Timer(0.2, api.kill, [container["Id"]])
        killer.start()
        with pytest.raises(SandboxError, match="ended from outside"):
            job.run(["sleep", "300"], timeout=300)
        killer.join()
    assert containers(sandbox.labels[RUN_LABEL]) == []


def test_two_runs_share_one_set_up(tmp_path):
    environ = {"TMPDIR": str(tmp_path)}
    recipe = Recipe(name="counted", commands=(("sh", "-c", f"echo once >> {tmp_path}/count; sleep 0.2"),))
    with (
        make_context(tmp_path, environ=environ) as first,
        make_context(tmp_path, environ=environ) as second,
        ThreadPoolExecutor(2) as threads,
    ):
        one, other = threads.map(lambda context: context.sandbox.prepare(recipe), (first, second))
    assert one == other
    assert (tmp_path / "count").read_text() == "once\n"


def test_only_unused_folders_are_leftovers(tmp_path):
    environ = {"TMPDIR": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    store = folders.store(environ)
    for name in ("job-of-a-dead-run", "not-ours"):
        (store / name).mkdir()
    with make_context(tmp_path, environ=environ) as context:
        environment = context.sandbox.prepare(Recipe(name="empty"))
        context.sandbox.start(environment)
        assert [Path(each.name).name for each in leftovers.find_leftovers(environ)] == ["job-of-a-dead-run"]
    assert len(leftovers.find_leftovers(environ, older_than_days=1)) == 1
    for leftover in leftovers.find_leftovers(environ):
        leftover.remove()
    assert [path.name for path in store.iterdir()] == ["not-ours"]


@pytest.mark.docker
def test_only_unused_containers_and_images_are_leftovers(tmp_path, unique, monkeypatch):
    monkeypatch.setattr(leftovers, "STARTING_SECONDS", 0)
    with make_context(tmp_path, "docker") as context, closing(engine.connect(os.environ)) as api:
        sandbox = context.sandbox
        label = f"{RUN_LABEL}={sandbox.labels[RUN_LABEL]}"

        def found():
            listed = leftovers.find_in_engine(os.environ, time.time(), label)
            return {each.name: each for each in listed if not each.name.startswith("ci-eval-base")}

        environment = sandbox.prepare(Recipe(name="project", files=(File("name", unique.encode()),)))
        eventually(lambda: not containers(sandbox.labels[RUN_LABEL]))  # set-up's own is removed meanwhile
        with closing(sandbox.start(environment)):
            assert found() == {}
        api.create_container(environment.location, name=f"ci-eval-{unique}", labels=sandbox.labels)
        assert list(found()) == [f"ci-eval-{unique}", environment.location]
        for leftover in found().values():
            leftover.remove()
        assert found() == {}
        with closing(sandbox.start(environment)) as job:  # the image is built again
            assert job.get("name") == unique.encode()
        eventually(lambda: not containers(sandbox.labels[RUN_LABEL]))
        found()[environment.location].remove()
