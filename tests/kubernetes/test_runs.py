"""Whole runs in pods: they give Docker's results, and the cluster's faults cost only time."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from ci_eval.results import Outcome, Verdict
from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sandbox import lost_jobs
from tests.agent import kit
from tests.support.cluster import eventually, find_process, kubectl, namespace
from tests.support.llm_ls import stand_in
from tests.support.needs import need_program
from tests.support.provider import Provider
from tests.support.scenario import RIGHT, by_prompt, cases
from tests.support.servers import serving

pytestmark = pytest.mark.slow(minutes=3)


class Told(Progress):
    def __init__(self):
        self.messages = []

    def announce(self, message):
        self.messages.append(message)

    def said(self, words):
        return sum(words in each for each in self.messages)


def measure(repo, environ, told=None, **request):
    environ = {**os.environ, "TEST_KEY": kit.KEY, **environ}
    return run(RunRequest(config=repo.root / "ci-eval.yml", environ=environ, **request), told or Progress())


@pytest.mark.docker
def test_each_kind_of_suite_gives_dockers_results(repo, tmp_path):
    def answer(call):
        if "case-" in call.prompt:
            return by_prompt(call)
        if call.prompt.startswith("query:"):
            return call.prompt.removeprefix("query:")
        if call.path == "/v1/completions":
            return "price"
        return kit.once("sed -i 's/raise NotImplementedError.*/return 5/' shop/prices.py")(call)

    shop = {"source": {"type": "local", "path": ".", "src_path": "shop"}, "name": "shop"}
    search = {"strategy": "b2", "iterations": 1, "reruns": 0, "embedding": {"model": "lexical"}, "seeds": 1}
    with Provider(answer) as server, namespace(tmp_path) as space:
        files = kit.config(server, suite={"repositories": [shop | {"kinds": ["function"], "tasks": 1}]})
        config = json.loads(files["ci-eval.yml"])
        config["models"]["embedded"] = {"provider": "ngram"}
        served = {"model": "small", "backend": "openai", "url": server.origin, "request_body": {"max_tokens": 32}}
        config["models"]["editor"] = {"provider": "llm-ls", "path": "llm-ls", "price": "free", **served}
        sql = {"language": "sql", "dialect": "postgresql", "prompt": "query:{{ query }}", "cases": "queries.json"}
        config["suites"] |= {
            "editor": {"kind": "holes", "model": "editor", "repositories": [shop | {"holes": 2}]},
            "sql": {"kind": "codegen", "model": "coder", **sql},
            "holes": {"kind": "holes", "model": "embedded", "repositories": [shop | {"holes": 4}]},
            "code": {"kind": "codegen", "model": "coder", "prompt": "prompt.j2", "cases": "cases.json"},
            "tests": {"kind": "optimizer", "repository": shop, "scope": "module", **search},
        }
        files |= {"prompt.j2": "{{ name }} break 2", "cases.json": json.dumps(cases(range(5)))}
        table = {"input": "CREATE TABLE t AS SELECT 7 AS n", "expected": [[7]]}
        queries = [{"id": each, "vars": {"query": f"SELECT {each}::int FROM t"}, **table} for each in ("n", "8")]
        files |= {"queries.json": json.dumps(queries), "llm-ls": stand_in("0.5.3")}
        repo.write(kit.SHOP | files | {"ci-eval.yml": json.dumps(config)})
        repo.commit()
        with ThreadPoolExecutor() as threads:
            in_docker = threads.submit(measure, repo, {}, cache=tmp_path / "docker", jobs=2)
            in_pods = measure(repo, space.environ, sandbox="kubernetes", cache=tmp_path / "pods", jobs=4)
        eventually(lambda: not space.list("pods,jobs"), 30)

    def results(report):
        return {
            (suite.name, case.id): (case.head.outcome, case.head.score)
            for suite in report.suites
            for case in suite.cases
        }

    found = results(in_pods)
    assert found == results(in_docker.result())
    assert {name for name, _ in found} == set(config["suites"]), [suite.cause for suite in in_pods.suites]
    assert (found["sql", "n"][0], found["sql", "8"][0]) == (Outcome.PASSED, Outcome.FAILED)
    assert {outcome for outcome, _ in found.values()} == {Outcome.PASSED, Outcome.FAILED}


# Asks twice, so that a fault can come between a reply that was paid for and the end of the case.
APP = """
import json, os, sys, urllib.request
def ask(text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    return reply["choices"][0]["message"]["content"]
text = json.load(sys.stdin)["name"] + " PROMPT"
ask("plan " + text)
print(ask(text))
"""


def restart_api_server():
    pid_file = Path(os.environ["KUBECONFIG"]).parent / "pids/apiserver"
    pid = int(pid_file.read_text())
    command = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    os.kill(pid, signal.SIGKILL)
    time.sleep(2)
    start = f'"$@" >/dev/null 2>&1 & echo $! > {pid_file}'
    subprocess.run(["sh", "-c", start, "sh", *command], stdin=subprocess.DEVNULL, start_new_session=True, check=True)
    eventually(lambda: kubectl("get", "--raw", "/readyz", check=False))


@contextmanager
def throttled(space):
    """By the API server's own flow control."""
    top = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": space.name}}
    limit = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": space.name, "name": "runner"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": [""], "resources": ["pods"], "namespaces": ["*"]}],
    }
    schema = {"priorityLevelConfiguration": {"name": space.name}, "matchingPrecedence": 100, "rules": [rule]}
    space.apply(
        top | {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limit}},
        top | {"kind": "FlowSchema", "spec": schema},
    )
    # A level with no seats still serves one request at a time, so one whose body never comes takes that place.
    blocker = ["kubectl", "--kubeconfig", space.environ["KUBECONFIG"], "create", "-f", "-", "--raw"]
    try:
        eventually(lambda: "Dangling" in kubectl("get", "flowschema", space.name, "-o", "json"))
        with subprocess.Popen([*blocker, f"/api/v1/namespaces/{space.name}/pods"], stdin=subprocess.PIPE) as unfinished:
            unfinished.stdin.write(b"{" + b" " * 2**16)
            unfinished.stdin.flush()
            try:
                levels = ("get", "--raw", "/debug/api_priority_and_fairness/dump_priority_levels")
                eventually(lambda: re.search(rf"{space.name}, +\d+, +false", kubectl(*levels)), 20)
                yield
            finally:
                unfinished.kill()
    finally:
        kubectl("delete", "flowschema,prioritylevelconfiguration", space.name)


def test_each_fault_of_the_cluster_costs_only_time(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(lost_jobs, "ATTEMPTS", 20)  # every fault hits the same case
    told, calls, waiting, go_on = Told(), Counter(), threading.Event(), threading.Event()
    lost = set()

    def answer(call):
        calls[call.prompt] += 1
        if not call.prompt.startswith("plan"):
            waiting.set()
            assert go_on.wait(300)
        return by_prompt(call) if "break" in call.prompt else RIGHT

    def running():
        """The pods that run the app. A fault that meets one while it starts loses no work, and so shows nothing."""
        pods = (pod for pod in space.list() if "deletionTimestamp" not in pod["metadata"])
        pods = (pod for pod in pods if find_process(pod, lambda path: b"app.py" in (path / "cmdline").read_bytes()))
        return {pod["metadata"]["name"] for pod in pods}

    def evict():
        for name in running():
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            kubectl(
                "create", "--raw", f"/api/v1/namespaces/{space.name}/pods/{name}/eviction", "-f", "-", given=eviction
            )

    def delete():
        space.kubectl("delete", "pods", "--all", "--wait=false")

    def drop_streams():
        relay = int((tmp_path / "relay.pid").read_text())
        for pid in Path(f"/proc/{relay}/task/{relay}/children").read_text().split():
            os.kill(int(pid), signal.SIGKILL)

    def throttle():
        with throttled(space):
            delete()
            eventually(lambda: told.said("it answers 429"))

    def fill_the_quota():
        space.limit_pods(0)
        delete()
        eventually(lambda: told.said("the namespace has no room: exceeded quota"))
        space.limit_pods(1)  # fewer than `jobs`, so idle pods must make room

    def leave_no_node():
        kubectl("cordon", "localhost")
        try:
            delete()
            eventually(lambda: told.said("no node can take a pod yet"))
        finally:
            kubectl("uncordon", "localhost")

    with Provider(answer) as server, namespace(tmp_path, alone=True) as space:
        target = space.cluster["server"].removeprefix("https://")
        ends = ("TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay", f"TCP:{target},nodelay")
        with (
            serving([need_program("socat"), "-L", tmp_path / "relay.pid", *ends]) as port,
            ThreadPoolExecutor() as threads,
        ):
            space.reach_at(f"https://127.0.0.1:{port}")
            app = {"provider": "command", "command": "python3 app.py", "base_url": server.url}
            keys = {"models": {"coder": app}, "suites": {"csv": {"prompt": None}}, "sandbox": {"kind": "kubernetes"}}
            gate = {"rule": "strict", "resample": False}
            scenario.start(2, None, {"app.py": APP.replace("PROMPT", "good")}, gate=gate, **keys)
            scenario.repo.write({"app.py": APP.replace("PROMPT", "break 1")})
            measuring = threads.submit(measure, scenario.repo, space.environ, told, base=scenario.base, jobs=2)
            try:
                eventually(lambda: waiting.is_set() or measuring.done())
                for fault in (evict, delete, drop_streams, restart_api_server, throttle, leave_no_node, fill_the_quota):
                    eventually(lambda: len(running() - lost) == 2 or measuring.done())
                    assert not measuring.done(), told.messages
                    lost.update(running())
                    before = told.said("Trying again")
                    fault()
                    eventually(lambda before=before: told.said("Trying again") > before)
            finally:
                go_on.set()
            [suite] = measuring.result().suites
        eventually(lambda: not space.list("pods,jobs"), 30)
    assert suite.verdict is Verdict.REGRESSED, told.messages
    assert {case.id: (case.base.outcome, case.head.outcome) for case in suite.cases} == {
        "case-0": (Outcome.PASSED, Outcome.FAILED),
        "case-1": (Outcome.PASSED, Outcome.PASSED),
    }
    assert set(calls.values()) == {1}
