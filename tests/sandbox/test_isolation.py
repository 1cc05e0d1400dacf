"""What only a container gives."""

import io
import json
import os
import tarfile
from contextlib import closing

import pytest

from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox import engine
from ci_eval.sandbox.base import Ending, Recipe
from ci_eval.sandbox.containers import DEFAULT_IMAGE
from tests.support.context import make_context
from tests.support.repos import write_files

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    limits = {"memory": "192m", "processes": 32, "cpus": 0.5}
    with make_context(tmp_path_factory.mktemp("isolation"), "docker", limits=limits) as context:
        context.sandbox.check()
        yield context.sandbox.start(context.sandbox.prepare(Recipe(name="empty")))


def output(job, script):
    return job.run(["sh", "-c", script], timeout=120).stdout.decode().strip()


def test_loopback_is_the_only_interface_that_is_up(container):
    listed = output(container, "for each in /sys/class/net/*/flags; do echo $each $(cat $each); done")
    up = [line.split("/")[4] for line in listed.splitlines() if int(line.split()[1], 16) & 1]
    assert up == ["lo"]
    assert len(output(container, "cat /proc/net/route").splitlines()) <= 1


def test_a_job_has_no_privilege_and_nothing_of_the_host(container):
    status = dict(line.split(":\t") for line in output(container, "grep ':\t.' /proc/self/status").splitlines())
    assert status["Uid"].split() == ["10001"] * 4
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert output(container, "find / -xdev \\( -type s -o -name .git \\) 2>/dev/null") == ""
    assert "docker.sock" not in output(container, "cat /proc/mounts")
    assert output(container, "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us").startswith("50000")


def test_only_the_restored_folders_can_be_written(container):
    found = output(container, "find / -path /proc -prune -o \\( -type d -o -type f \\) -writable -print 2>/dev/null")
    layout = container.layout
    assert set(found.split()) <= {layout.root, layout.home, layout.scratch, *layout.temp}


def test_code_cannot_pass_its_failure_off_as_the_sandboxs(container):
    script = "for name in INT TERM STOP KILL; do kill -s $name 1; done; echo junk > /proc/1/fd/1 || echo refused"
    assert output(container, script) == "refused"


def test_a_branching_swarm_is_held_and_removed(container):
    swarm = """
import os, time
for _ in range(8):
    try:
        os.fork() or os.setsid()
    except OSError:
        pass
time.sleep(99)"""
    assert container.run(["python3", "-S", "-c", swarm], timeout=1).ending is Ending.TIMED_OUT
    assert len(output(container, "echo /proc/[0-9]*").split()) == 2


def test_restore_removes_shared_memory(container):
    script = """
from ci_eval_worker.core import processes, restore, sysv
snapshot = restore.RestorePoint()
processes.libc.shmget(1, 4096, 0o1600), processes.libc.msgget(1, 0o1600), processes.libc.semget(1, 1, 0o1600)
print(len(sysv.objects()), snapshot.restore(), len(sysv.objects()))"""
    assert container.run(["python3", "-c", script], timeout=120).stdout == b"3 [] 0\n"


def test_set_up_has_the_hosts_settings_and_its_image_has_none(tmp_path, unique):
    secret = f"secret-{unique}"
    write_files(
        tmp_path,
        {
            ".npmrc": "//127.0.0.1/:_authToken=${NPM_TOKEN}",
            ".m2/settings.xml": f"<settings>{secret}</settings>",
            ".cargo/config.toml": f'[registries.own]\nindex = "sparse+http://127.0.0.1/"\ntoken = "{secret}"',
        },
    )
    environ = {
        "HOME": str(tmp_path),
        "CARGO_HOME": "",
        "NPM_TOKEN": secret,
        "PIP_INDEX_URL": f"http://me:{secret}@127.0.0.1/simple",
        "PIP_FIND_LINKS": str(tmp_path),
    }
    script = (
        "{ echo $PIP_INDEX_URL; cat $NPM_CONFIG_USERCONFIG; echo; cat ~/.m2/*.xml; echo; cat ~/.cargo/*.toml; }"
        f" | grep -c secret- > seen; echo {unique} $(id -u) $NPM_TOKEN $PIP_FIND_LINKS >> seen"
    )
    granting = make_context(
        tmp_path, "docker", environ=environ, limits={"credentials": ["pip", "npm", "maven", "cargo"]}
    )
    with granting as context, closing(engine.connect(os.environ)) as api:
        environment = context.sandbox.prepare(Recipe(name="project", commands=(("sh", "-c", script),)))
        with closing(context.sandbox.start(environment)) as job:
            assert job.get("seen").decode() == f"4\n{unique} 10001\n"
            assert secret not in output(job, "env; grep -rs secret- /job/project /job/home /job/scratch /tmp")
        assert secret not in json.dumps([api.inspect_image(environment.location), api.history(environment.location)])
        api.remove_image(environment.location)


def test_an_image_without_bytecode_gets_it_once(tmp_path, unique):
    image = f"ci-eval-test:{unique}"
    base = os.environ.get("CI_EVAL_IMAGE", DEFAULT_IMAGE)
    script = "import argparse, os; print(os.path.exists(argparse.__cached__))"
    with make_context(tmp_path, "docker") as context, closing(engine.connect(os.environ)) as api:
        context.sandbox.prepare(Recipe(name="empty"))  # which pulls the base
        stripping = api.create_container(base, ["sh", "-c", "find /usr -name 'argparse*.pyc' -delete"])
        api.start(stripping)
        assert api.wait(stripping)["StatusCode"] == 0
        api.commit(stripping, *image.split(":"))
        api.remove_container(stripping)
        environment = context.sandbox.prepare(Recipe(name="bare", image=image))
        with closing(context.sandbox.start(environment)) as job:
            assert job.run(["python3", "-c", script], timeout=120).stdout == b"True\n"
        api.remove_image(environment.location)
        api.remove_image(image)


def test_an_image_that_cannot_get_python_says_so(tmp_path, unique):
    with make_context(tmp_path, "docker") as context, closing(engine.connect(os.environ)) as api:
        job = context.sandbox.start(context.sandbox.prepare(Recipe(name="empty")))
        # A shell and its libraries, and nothing else.
        packed = job.run(
            ["sh", "-c", "tar chf - /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*')"], timeout=120, max_output=2**24
        )
        assert "bin/sh" in tarfile.open(fileobj=io.BytesIO(packed.stdout)).getnames()  # noqa: SIM115
        api.import_image_from_data(packed.stdout, "ci-eval-test", unique)
        try:
            with pytest.raises(SetupError, match=r"cannot run jobs; use an image that has Python 3\.10"):
                context.sandbox.prepare(Recipe(name="bare", image=f"ci-eval-test:{unique}"))
        finally:
            api.remove_image(f"ci-eval-test:{unique}")


def test_no_engine_names_the_fix(tmp_path):
    with (
        make_context(tmp_path, "docker", environ={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}) as context,
        pytest.raises(SandboxError, match=r"nothing answers; start Docker.*--sandbox process"),
    ):
        context.sandbox.check()
