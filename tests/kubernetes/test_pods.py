"""What a pod is given, that its network is closed, and that nothing of it stays."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest import mock

import pytest
import yaml

from ci_eval.config.tree import File
from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import Ending, ImageBuild, Recipe, SystemPackage
from ci_eval.sandbox.kubernetes import network, owner
from tests.support.cli import ci_eval
from tests.support.cluster import eventually, first_process, kubectl, namespace
from tests.support.context import make_context
from tests.support.needs import PROJECT, need_program

pytestmark = pytest.mark.slow(minutes=3)

EMPTY = Recipe(name="empty")
IMAGE = os.environ.get("CI_EVAL_IMAGE", "python:3.12-bookworm")


def output(job, script):
    return job.run(["sh", "-c", script], timeout=120).stdout.decode().strip()


def status_of(job):
    return dict(line.split(":\t") for line in output(job, "grep ':\t.' /proc/self/status").splitlines())


@contextmanager
def opened(folder, level="privileged", **keys):
    with (
        namespace(folder, level) as space,
        make_context(folder, "kubernetes", environ=space.environ, limits={"memory": "256m", **keys}) as context,
    ):
        yield space, context.sandbox


def test_a_job_has_no_privilege_no_token_no_network_and_nothing_in_its_log(tmp_path):
    keys = {"cpus": 0.5, "node_selector": {"kubernetes.io/hostname": "localhost"}, "pull_secrets": ["registry"]}
    toleration = {"key": "evals", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
    with opened(tmp_path, tolerations=[toleration], runtime_class="ci-eval-tests", **keys) as (space, sandbox):
        runtime = {"metadata": {"name": "ci-eval-tests"}, "handler": "runc"}
        space.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime})
        space.kubectl("create", "service", "clusterip", "shop", "--tcp=80")
        sandbox.check()
        tools = Recipe(name="tools", files=(File("tool", b"made"),))
        job = sandbox.start(sandbox.prepare(Recipe(name="project", tools=tools, hosts=("db",))))
        status, layout = status_of(job), job.layout
        assert (status["Uid"].split(), status["NoNewPrivs"], status["Seccomp"]) == (["10001"] * 4, "1", "2")
        assert int(status["CapBnd"], 16) == 0
        assert output(job, "env | grep -e KUBERNETES -e SHOP; ls /run/secrets; tail -n +2 /proc/net/route") == ""
        assert output(job, f"id -un; cat {job.tools}/tool; getent hosts db").split() == [
            *("ci-eval", "made127.0.0.1", "db")
        ]
        found = output(job, "find / -path /proc -prune -o \\( -type d -o -type f \\) -writable -print 2>/dev/null")
        assert set(found.split()) <= {layout.root, layout.home, layout.scratch, *layout.temp}
        assert output(job, "kill -9 1; echo private-words") == "private-words"

        [pod] = eventually(lambda: len(pods := space.list()) == 1 and pods)
        spec, [container] = pod["spec"], pod["spec"]["containers"]
        assert container["securityContext"]["runAsNonRoot"]
        assert container["resources"]["limits"] == {"cpu": "500m", "memory": "268435456"}
        assert (spec["runtimeClassName"], spec["imagePullSecrets"]) == ("ci-eval-tests", [{"name": "registry"}])
        assert toleration in spec["tolerations"] and keys["node_selector"].items() <= spec["nodeSelector"].items()
        log = subprocess.check_output(["kubectl", "-n", space.name, "logs", pod["metadata"]["name"], "-c", "job"])
        assert len(log) > 1000 and b"private-words" not in log

        # Under cgroup v2, the kernel kills process 1 together with the one that took the memory.
        assert job.run(["python3", "-c", "b'x' * 2**29"], timeout=120).ending is Ending.OUT_OF_MEMORY
        threading.Timer(0.2, os.kill, [first_process(pod), signal.SIGKILL]).start()
        assert job.run(["sleep", "99"], timeout=120).ending is Ending.OUT_OF_MEMORY
        sandbox.close()
        eventually(lambda: not space.list("pods,jobs"), 30)


def test_what_root_installs_reaches_a_job_that_is_not_root(tmp_path):
    install = "echo 'echo added' > /usr/bin/added && chmod +x /usr/bin/added && rm /usr/bin/yes"
    recipe = Recipe(name="project", system_packages=(SystemPackage("added", "command -v added", install),))
    with opened(tmp_path) as (_, sandbox), closing(sandbox.start(sandbox.prepare(recipe))) as job:
        status = status_of(job)
        assert (status["Uid"].split(), int(status["CapPrm"], 16), status["NoNewPrivs"]) == (["10001"] * 4, 0, "1")
        assert output(job, "added; command -v yes; id -un; touch /usr/bin/added || echo refused").split() == [
            *("added", "ci-eval", "refused")
        ]


def test_a_tasks_dockerfile_needs_an_image_or_a_builder(tmp_path):
    files = (File("data", b"given"),)
    built = Recipe(
        name="the task", build=ImageBuild(dockerfile=f"FROM {IMAGE}\nRUN true", files=files, folders=("/a",))
    )
    copied = Recipe(
        name="other", build=ImageBuild(dockerfile=f"FROM {IMAGE}\nCOPY . /app", files=files, folders=("/a",))
    )
    with opened(tmp_path) as (_, sandbox):
        with pytest.raises(SandboxError, match=r"a cluster cannot build one.*docker_image.*sandbox.builder"):
            sandbox.prepare(built)
        assert output(sandbox.start(sandbox.prepare(copied)), "id -u; pwd -P; cat data") == "0\n/app\ngiven"
    builder = f'ls -A > {tmp_path}/seen; cat "$CONTEXT"/data "$CONTEXT"/Dockerfile >> {tmp_path}/seen; echo {IMAGE}'
    with opened(tmp_path, builder=builder) as (_, sandbox):
        sandbox.prepare(built)
    assert (tmp_path / "seen").read_text() == f"givenFROM {IMAGE}\nRUN true"


def test_a_failed_pull_and_a_missing_right_are_named_at_once(tmp_path):
    with opened(tmp_path) as (space, sandbox):
        with pytest.raises(SandboxError, match=r"could not pull the image 127.0.0.1:1/none.*pull_secrets"):
            sandbox.prepare(Recipe(name="project", image="127.0.0.1:1/none"))
        space.kubectl("patch", "role", "ci-eval", "--type=json", "-p", '[{"op": "remove", "path": "/rules/2"}]')
        with pytest.raises(SandboxError, match="may not get pods/exec, create pods/exec in the namespace"):
            sandbox.check()


@contextmanager
def enforcing_policies(space):
    """As a network plug-in would, a moment after a job has started. The cluster's own enforces nothing."""
    ended = threading.Event()

    def enforce():
        while not ended.wait(0.3):
            for pod in space.list():
                if pod["metadata"]["labels"]["ci-eval.network"] == "none" and (pid := first_process(pod)):
                    subprocess.run(["nsenter", f"-t{pid}", "-n", "ip", "route", "flush", "all"], capture_output=True)

    need_program("nsenter")
    with ThreadPoolExecutor() as threads:
        enforcing = threads.submit(enforce)
        try:
            yield
        finally:
            ended.set()
            enforcing.result()


def test_where_links_must_stay_up_a_job_runs_only_after_it_failed_to_reach_a_pod(tmp_path, monkeypatch):
    with opened(tmp_path, "restricted") as (space, sandbox):
        with enforcing_policies(space):
            sandbox.check()
            environment = sandbox.prepare(EMPTY)
            # With the probe gone, a job's failure to reach it would prove nothing.
            space.kubectl("delete", "pods", "-l", "ci-eval.network=probe")
            assert output(sandbox.start(environment), "echo ran") == "ran"
        monkeypatch.setattr(network, "POLICY_SECONDS", 1)
        for _ in range(2):
            with pytest.raises(SandboxError, match=r"no code was run.*does not enforce NetworkPolicies.*NET_ADMIN"):
                sandbox.start(environment)
        with pytest.raises(SandboxError, match=r"refused a pod.*needs root, so give an `image`"):
            sandbox.prepare(Recipe(name="project", system_packages=(SystemPackage("absent"),)))


def test_another_policy_that_lets_jobs_out_stops_the_run(tmp_path):
    with opened(tmp_path, "baseline") as (space, sandbox):
        rule = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": 443}]}]}
        space.apply(
            {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "web"}, "spec": rule}
        )
        with pytest.raises(SandboxError, match="the NetworkPolicy web lets it send traffic"):
            sandbox.check()


def as_runner(space, folder, *arguments):
    with mock.patch.dict(os.environ, space.environ | {"TMPDIR": str(folder)}):
        return ci_eval(folder, *arguments).out


HOST = """
import pathlib, sys, threading
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.kubernetes import owner
from ci_eval.sandbox.kubernetes.specs import PodPlan
from tests.support.context import make_context
owner.RENEW_SECONDS, owner.LEASE_SECONDS = 1, int(sys.argv[2])
with make_context(pathlib.Path(sys.argv[1]), "kubernetes", limits={"memory": "256m"}) as context:
    sandbox = context.sandbox
    job = sandbox.start(sandbox.prepare(Recipe(name="empty")))
    sandbox._cluster.create(PodPlan(image="pending", memory=2**50))
    print(flush=True)
    job.run(["sleep", "300"], timeout=300)
"""


@contextmanager
def killed_afterwards(space, folder, lease):
    command = [sys.executable, "-c", HOST, str(folder), str(lease)]
    with subprocess.Popen(command, cwd=PROJECT, env=os.environ | space.environ, stdout=subprocess.PIPE) as host:
        try:
            assert host.stdout.readline()
            yield
        finally:
            host.kill()


def test_nothing_stays_after_kill_9_and_clean_removes_only_our_own(tmp_path):
    with namespace(tmp_path) as space:
        with killed_afterwards(space, tmp_path, 8):
            eventually(lambda: sorted(pod["status"]["phase"] for pod in space.list()) == ["Pending", "Running"])
        eventually(lambda: not space.list("pods,jobs"))

        space.kubectl("run", "ci-eval-theirs", f"--image={IMAGE}", "--restart=Never", "--", "true")
        with killed_afterwards(space, tmp_path, owner.LEASE_SECONDS):
            assert "pod" not in as_runner(space, tmp_path, "clean", "--sandbox", "kubernetes")
        eventually(lambda: "Running" not in [pod["status"]["phase"] for pod in space.list()])
        assert "Removed the pod ci-eval-" in as_runner(space, tmp_path, "clean", "--sandbox", "kubernetes")
        assert "ci-eval-theirs" in [pod["metadata"]["name"] for pod in space.list()]


def test_what_init_writes_is_accepted_and_doctor_checks_it(repo, tmp_path):
    with namespace(tmp_path) as space:
        flags = ("--sandbox", "kubernetes", "--namespace", space.name, "--account", f"{space.name}/runner")
        assert ci_eval(repo.root, "init", "--yes", *flags).code == 0
        written = list(yaml.safe_load_all((repo.root / "evals/kubernetes.yml").read_text()))
        space.kubectl("delete", "role,rolebinding,networkpolicy", "--all")
        assert "may not create pods" in as_runner(space, repo.root, "doctor")
        kubectl("apply", "-f", "-", given={"apiVersion": "v1", "kind": "List", "items": written})
        checks = json.loads(as_runner(space, repo.root, "doctor", "--json"))
        assert {"rights": "ok", "network": "ok"}.items() <= {each["subject"]: each["state"] for each in checks}.items()
