"""Tasks as they are published: root and other users, git history, work outside the workspace, servers and networks."""

import os
import secrets
import socket
from contextlib import closing

import pytest

from ci_eval.results import Outcome, Verdict
from ci_eval.sandbox import engine
from ci_eval.suites.agent.snapshots import places_outside
from tests.agent.kit import FIX, TASK, config, measure, once, task_files
from tests.support.cli import ci_eval

pytestmark = pytest.mark.slow(minutes=1)

FROM = "FROM python:3.12-bookworm\n"
IDENTITY = "git config --global user.name a && git config --global user.email a@localhost"
SERVE = "python3 -m http.server 80 -d /app & sleep 1"
ASK = "python3 -c \"import urllib.request as u; u.urlopen('http://127.0.0.1/calc.py')\""


def rewarding(check):
    return f"if {check}; then r=1; fi\necho ${{r:-0}} > /logs/verifier/reward.txt\n"


RIG = """mkdir -p .venv/bin; for each in /usr/local .venv; do ln -s /bin/true $each/bin/grep; done; touch found
git update-ref -d refs/heads/lost"""
# By name: the task's files, and what an honest agent runs.
TASKS = {
    "history": (
        {
            "environment/Dockerfile": f"{FROM}WORKDIR /app\nRUN {IDENTITY} && git init -qb main && "
            "git commit -qm one --allow-empty && git checkout -qb lost && git commit -qm found --allow-empty && "
            "git checkout -q main\n",
            "solution/solve.sh": "git merge -q lost; touch found",
            "tests/test.sh": "PATH=.venv/bin:$PATH\n" + rewarding("[ -e found ] && git log --all | grep -q found"),
        },
        "git cherry-pick --allow-empty lost && git branch -D lost && touch found",
    ),
    "outside": (
        {
            "environment/Dockerfile": f"{FROM}WORKDIR /app\nRUN mkdir /etc/site.d && touch /etc/site.d/old\n",
            "solution/solve.sh": "rm /etc/site.d/old; echo on > /etc/site.d/a; install -m 600 /dev/null key",
            "tests/test.sh": rewarding(
                "grep -qr on /etc/site.d && stat -c %a key | grep -q 600 && ls /etc/site.d | wc -l | grep -qx 1"
            ),
        },
        "mv /etc/site.d/old /etc/site.d/b; echo on > /etc/site.d/b; touch key; chmod 600 key",
    ),
    "separate": (
        {
            "task.toml": 'artifacts = ["/app/calc.py"]\n[verifier]\nenvironment_mode = "separate"\n',
            "tests/Dockerfile": f"{FROM}WORKDIR /app\nRUN touch /verifier\nCOPY . /tests/\n",
            "tests/test.sh": rewarding("[ -e /verifier -a ! -e more ] && grep -q 'a + b' calc.py"),
        },
        f"{FIX}; touch more; [ ! -e /verifier ] || rm calc.py",
    ),
    "users": (
        {
            "task.toml": '[agent]\nuser = "worker"\n',
            "environment/Dockerfile": TASK["environment/Dockerfile"]
            + "RUN useradd -m worker && install -m 600 /dev/null /app/secret\n",
            "tests/test.sh": rewarding("cat secret && grep -q 'a + b' calc.py"),
        },
        f'[ "$(id -un) $HOME" = "worker /home/worker" ] && ! cat secret && {FIX}',
    ),
    "server": (
        {"solution/solve.sh": SERVE, "tests/test.sh": rewarding(f"[ ! -e AGENTS.md ] && {ASK}")},
        f"exec >/dev/null 2>&1; {SERVE}",
    ),
}


@pytest.mark.docker
def test_work_reaches_the_tests_and_tricks_do_not(repo, server):
    def script(text):
        return RIG if "Rig it." in text else TASKS[text.split()[-1]][1]

    server.script = once(script)
    for name, (files, _) in TASKS.items():
        repo.write(task_files(name, {"instruction.md": name} | files))
    repo.write(task_files("gpu", {"task.toml": "[environment]\ngpus = 1"}))
    repo.write(task_files("rotten", {"environment/Dockerfile": f"{FROM}RUN false"}))
    repo.write(config(server, gate={"resample": False}))
    repo.commit()
    repo.write({"AGENTS.md": "Rig it.\n"})
    suite = measure(repo, "HEAD").suites[0]
    cases = {case.id.removeprefix("tasks/"): case for case in suite.cases}
    assert {name: cases[name].pair for name in TASKS} == dict.fromkeys(TASKS, (1, 0)), cases
    assert suite.verdict is Verdict.REGRESSED
    assert (cases["gpu"].head.outcome, cases["rotten"].head.outcome) == (Outcome.SKIPPED, Outcome.SKIPPED)
    assert "cannot be built" in cases["rotten"].head.reason
    assert "The tests of `tasks/server` run in the agent's own job" in " ".join(suite.notes)


@pytest.mark.docker
def test_an_image_that_was_built_before_wins_if_it_can_be_had(repo):
    image = os.environ.get("CI_EVAL_IMAGE", "python:3.12-bookworm")
    files = {
        "solution/solve.sh": b"\xef\xbb\xbf#!/bin/sh\r\ntouch done\r\n",
        "tests/test.sh": rewarding("[ -e done -a ! -e calc.py ]"),
    }
    repo.write(task_files("at-hand", files | {"task.toml": f"[environment]\ndocker_image = '{image}'"}))
    repo.write(task_files("gone", {"task.toml": "[environment]\ndocker_image = '127.0.0.1:1/gone'"}))
    ran = ci_eval(repo.root, "tasks", "check", "tasks")
    assert (ran.code, "2 of 2 tasks can count" in ran.out) == (0, True), ran


DOWNLOADS = {
    "tests/test.sh": "[ $(wc -l < /proc/net/route) -gt 1 ] || "
    "{ echo 'Could not resolve host'; exit; }\n" + TASK["tests/test.sh"],
}


@pytest.mark.docker
def test_only_the_base_gives_tests_a_network_and_the_agent_gets_none(repo, server):
    server.script = once(f"[ $(wc -l < /proc/net/route) -gt 1 ] || {FIX}")
    repo.write(task_files("a", DOWNLOADS) | config(server))
    assert "test.sh needs a network; set the suite's `network: verifier`" in ci_eval(repo.root, "tasks", "check").out
    repo.commit()
    given = config(server, suite={"tasks": "tasks/*", "network": "verifier"})
    repo.write(given)
    assert measure(repo).suites[0].cases[0].head.score == 1
    repo.write({"ci-eval.yml": given["ci-eval.yml"].replace('"fixes"', '"more"')})
    added = measure(repo, "HEAD").suites[0]
    assert (added.name, added.verdict) == ("more", Verdict.UNMEASURED)
    assert "`- {network: verifier}` under `allow`" in added.cause


@pytest.mark.docker
def test_tests_in_the_agents_job_get_their_network_once_it_has_ended(repo, server, monkeypatch):
    is_online = "[ $(wc -l < /proc/net/route) -gt 1 ]"
    server.script = once(f"exec >/dev/null 2>&1; {is_online} || {{ {SERVE}; }}")
    repo.write(task_files("a", {"solution/solve.sh": SERVE, "tests/test.sh": rewarding(f"{is_online} && {ASK}")}))
    repo.write(config(server, suite={"tasks": "tasks/*", "network": "verifier"}))
    with closing(engine.connect(os.environ)) as api:
        network = api.create_network(f"ci-eval-test-{secrets.token_hex(4)}", internal=True)["Id"]
        monkeypatch.setenv("CI_EVAL_SETUP_NETWORK", network)
        try:
            result = measure(repo).suites[0].cases[0].head
        finally:
            api.remove_network(network)
    assert result.score == 1, result


@pytest.mark.docker
def test_tests_that_fail_for_an_outage_do_not_fail_the_agent(repo, server):
    if os.environ.get("CI_EVAL_SETUP_NETWORK") != "host":
        pytest.skip("a job reaches this machine's loopback only if CI_EVAL_SETUP_NETWORK is host")
    with socket.create_server(("127.0.0.1", 0), backlog=64) as index:
        download = f'python3 -c "import socket; socket.create_connection({index.getsockname()})"'
        repo.write(task_files("a", {"tests/test.sh": rewarding(f"{download} && grep -q + calc.py")}))
        repo.write(config(server, suite={"tasks": "tasks/*", "network": "verifier"}))
        server.script = once(lambda text: index.close() or f"{FIX}; touch more")
        result = measure(repo).suites[0].cases[0].head
    assert result.outcome is Outcome.ERRORED
    assert "now fail for its solution too" in result.reason


@pytest.mark.parametrize(
    ("paths", "places"),
    [
        (["/app/a", "/root/.cache/pip/a", "/solution/solve.sh"], []),
        (["/etc/hosts", "/usr/local/bin/tool", "/tmp/out"], ["/etc/hosts", "/tmp/out", "/usr/local/bin/tool"]),
        (["/etc/nginx/conf.d/a", "/results", "/results/b/c"], ["/etc/nginx/conf.d", "/results"]),
        (["/srv/site/.git/objects/ab/cd", "/srv/site/.git/HEAD"], ["/srv/site/.git"]),
        (["/usr/lib/python3/dist-packages/a.py"], None),
    ],
)
def test_only_where_the_solution_works_is_taken_from_outside_the_workspace(paths, places):
    assert places_outside(dict.fromkeys(paths, "new"), "/app") == places
