"""Namespaces in the cluster on this machine, each with an account that has only the Role that `init` writes."""

import fcntl
import functools
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from ci_eval.sandbox.kubernetes.rights import manifests
from tests.support.needs import lacking


def kubectl(*words, given=None, check=True):
    stdin = None if given is None else json.dumps(given)
    done = subprocess.run(["kubectl", *words], input=stdin, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout


@functools.cache
def _local_cluster():
    """Never another, as these tests restart its API server."""
    if not (os.environ.get("KUBECONFIG") and shutil.which("kubectl")):
        return None
    view = kubectl("config", "view", "--minify", "--flatten", "-o", "json", check=False)
    cluster = json.loads(view)["clusters"][0]["cluster"] if view else {"server": ""}
    is_local = cluster["server"].startswith("https://127.0.0.1:")
    return cluster if is_local and kubectl("get", "--raw", "/readyz", check=False) else None


@contextmanager
def using_the_cluster(alone=False):
    with open(Path(tempfile.gettempdir(), "ci-eval-tests-cluster.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield _local_cluster() or lacking("KUBECONFIG names no running cluster on this machine, or kubectl is missing")


class Namespace:
    def __init__(self, folder, cluster, level):
        self.name, self.cluster = f"test-{secrets.token_hex(4)}", cluster
        items = manifests(self.name, self.name, "runner")
        items[0]["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": level}
        self.apply(*items, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}})
        self._token = self.kubectl("create", "token", "runner", "--duration=2h").strip()
        folder.mkdir(parents=True, exist_ok=True)
        self._kubeconfig = folder / "kubeconfig"
        self.environ = {"KUBECONFIG": str(self._kubeconfig), "DOCKER_HOST": f"unix://{folder}/no-engine.sock"}
        self.reach_at(cluster["server"])

    def reach_at(self, server):
        config = {
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": self.cluster | {"server": server}}],
            "users": [{"name": "a", "user": {"token": self._token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": self.name}}],
        }
        self._kubeconfig.write_text(json.dumps(config))

    def kubectl(self, *words, **options):
        return kubectl("--namespace", self.name, *words, **options)

    def apply(self, *items):
        self.kubectl("apply", "-f", "-", given={"apiVersion": "v1", "kind": "List", "items": items})

    def list(self, kind="pods"):
        return json.loads(self.kubectl("get", kind, "-o", "json"))["items"]

    def limit_pods(self, count):
        quota = {"metadata": {"name": "few"}, "spec": {"hard": {"pods": str(count)}}}
        self.apply({"apiVersion": "v1", "kind": "ResourceQuota", **quota})


@contextmanager
def namespace(folder, level="privileged", alone=False):
    with using_the_cluster(alone) as cluster:
        made = Namespace(folder, cluster, level)
        try:
            yield made
        finally:
            kubectl("delete", "namespace", made.name, "--wait=false")


@contextmanager
def in_cluster(folder):
    with namespace(folder) as made:
        yield made.environ


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def first_process(pod):
    """This machine's number for process 1 of a pod's job, or None before it runs."""

    def is_first(path):
        return (path / "status").read_text().partition("NSpid:")[2].splitlines()[0].split()[1:] == ["1"]

    return find_process(pod, is_first)


def find_process(pod, is_wanted):
    """This machine's number for a process of a pod's job. `is_wanted` is given its folder in /proc."""
    state = next(iter(pod["status"].get("containerStatuses", ())), {})
    container = state.get("containerID", "none").rpartition("/")[2]
    for path in Path("/proc").glob("[0-9]*"):
        try:
            if container in (path / "cgroup").read_text() and is_wanted(path):
                return int(path.name)
        except OSError:
            continue
    return None
