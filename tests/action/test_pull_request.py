import json
import subprocess
import sys
from dataclasses import replace

import pytest

from ci_eval.action.workflow_log import WorkflowLog
from tests.action.project import CASES, HARMFUL, HARMLESS, KEY, OUTAGE, UNRELATED
from tests.support.github import Fault
from tests.support.needs import PROJECT


def test_one_comment_follows_a_pull_request_from_regressed_to_skipped(hub, github, provider):
    hub.serve_over_http()
    original = {"prompt.j2": hub.origin.git("show", "main:prompt.j2")}
    change = hub.propose(HARMFUL)
    step = hub.run(hub.pull_request(change))
    assert step.result == (1, "regressed")
    assert step.outputs["report"] == "ci-eval-out/report.json"
    assert float(step.outputs["spend-usd"]) == pytest.approx(provider.bill.usd, abs=1e-6)
    status = github.status(change.head)
    assert (status["state"], status["description"][:31]) == ("failure", "regressed · multiply regressed:")
    assert status["target_url"] == f"{github.server_url}/octocat/Hello-World/actions/runs/1"
    assert [line.split("::")[1] for line in step.annotations] == [
        "error title=ci-eval",
        "error file=prompt.j2,line=2,title=ci-eval",
    ]
    [comment] = github.bodies()
    assert step.summary.strip() in comment
    assert f"`/ci-eval accept {change.head} <reason>`" in comment
    assert KEY not in comment + step.log

    change = hub.propose(HARMLESS)
    assert hub.run(hub.pull_request(change, "synchronize.payload")).result == (0, "inconclusive")
    assert "No regression found" in github.bodies()[0]

    change = hub.propose(original)
    assert hub.run(hub.pull_request(change, "labeled.payload")).result == (0, "skipped")
    [comment] = github.bodies()
    assert "Skipped" in comment
    assert github.status(change.head)["state"] == "success"


def test_an_unrelated_change_gets_a_status_and_loads_nothing_heavy(hub, github, provider):
    change = hub.propose(UNRELATED)
    step = hub.prepare(hub.pull_request(change, "opened.with-null-body"), sandbox="")
    command = [sys.executable, "-X", "importtime", PROJECT / "entrypoint.py"]
    done = subprocess.run(command, env=step.environ, cwd=step.workspace, capture_output=True, text=True)
    assert replace(step, code=done.returncode).result == (0, "skipped")
    assert github.status(change.head)["state"] == "success"
    assert not github.comments
    assert not provider.calls
    imported = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert "github" in imported
    assert not imported & {"numpy", "openai", "docker", "genai_prices", "tree_sitter", "rich", "typer"}


def test_what_others_merged_is_not_blamed_on_the_change(hub):
    hub.propose(UNRELATED)
    tip = hub.origin.commit(HARMFUL)
    change = hub.remerge()
    assert change.facts["base"]["sha"] != tip
    step = hub.run(hub.pull_request(change))
    assert (step.result, step.report.base) == ((0, "skipped"), tip)


@pytest.mark.parametrize("has_test_merge", [True, False])
def test_a_checkout_of_the_head_is_still_judged_as_merged(hub, has_test_merge):
    change = hub.propose(UNRELATED)
    tip = hub.origin.commit(HARMFUL)
    if has_test_merge:
        change = hub.remerge()
    else:
        hub.origin.git("update-ref", "-d", "refs/pull/2/merge")
    step = hub.run(hub.pull_request(change), checkout=change.head)
    assert (step.result, step.report.base) == ((0, "skipped"), tip)


def test_a_base_that_cannot_be_fetched_is_unmeasured(hub, github):
    hub.url += "-gone"
    change = hub.propose(HARMLESS)
    assert hub.run(hub.pull_request(change)).result == (3, "unmeasured")
    assert "cannot fetch" in github.status(change.head)["description"]


def test_an_outage_is_unmeasured(hub, github):
    change = hub.propose(OUTAGE)
    assert hub.run(hub.pull_request(change)).result == (3, "unmeasured")
    assert github.status(change.head)["state"] == "error"


def test_a_bad_config_is_pointed_at(hub, github, provider):
    change = hub.propose({"ci-eval.yml": hub.origin.git("show", "main:ci-eval.yml").replace("budget", "budgt")})
    step = hub.run(hub.pull_request(change))
    assert step.result == (2, "unmeasured")
    assert step.annotations[0].startswith("::error file=ci-eval.yml,line=2,")
    assert "budgt" in github.bodies()[0]
    assert github.status(change.head)["state"] == "error"
    assert not provider.calls


@pytest.mark.parametrize(
    ("error", "said"), [(ZeroDivisionError, "ZeroDivisionError"), (KeyboardInterrupt, "interrupted")]
)
def test_a_crash_is_unmeasured(hub, github, monkeypatch, error, said):
    def crash(*_):
        raise error

    monkeypatch.setattr("ci_eval.run.engine.run", crash)
    assert hub.run(hub.pull_request(hub.propose(HARMLESS))).result == (3, "unmeasured")
    assert said in github.bodies()[0]


def test_every_input_takes_effect(hub, github):
    moved = {
        f"my evals/{name}": hub.origin.git("show", f"main:{name}")
        for name in ("ci-eval.yml", "cases.json", "prompt.j2")
    }
    hub.origin.commit(moved)
    change = hub.propose({"my evals/prompt.j2": HARMLESS["prompt.j2"]})
    inputs = {"config": "./my evals/ci-eval.yml", "max_usd": ".25", "comment": "False", "cache": "kept", "out": "a/b"}
    step = hub.run(hub.pull_request(change), **inputs)
    assert (step.outputs["report"], step.report.cap.usd, step.report.suites[0].measured) == (
        "a/b/report.json",
        0.25,
        CASES,
    )
    assert any((step.workspace / "kept").iterdir())
    assert github.status(change.head, "ci-eval/my evals/ci-eval.yml")["state"] == "success"
    assert not github.comments


def test_bad_inputs_and_events_end_with_2_and_one_message(hub, github, provider):
    trigger = hub.pull_request(hub.propose(HARMFUL))
    step = hub.prepare(trigger)
    (step.folder / "list.json").write_text(json.dumps([1]))
    for name, value, said in [
        ("INPUT_MAX-USD", "five", "give US dollars"),
        ("INPUT_MAX-USD", "nan", "give US dollars"),
        ("INPUT_MAX-USD", "-1", "give US dollars"),
        ("INPUT_SANDBOX", "none\n::stop-commands::x", "docker or process"),
        ("INPUT_COMMENT", "maybe", "true or false"),
        ("INPUT_SHARD", "3/2", "I/N"),
        ("INPUT_CONFIG", "../ci-eval.yml", "inside the repository"),
        ("INPUT_CONFIG", "other.yml", "there is no"),
        ("GITHUB_EVENT_NAME", "pull_request_target", "does not run on"),
        ("GITHUB_EVENT_NAME", "merge_group", "is missing or wrong"),
        ("GITHUB_EVENT_PATH", "", "outside GitHub Actions"),
        ("GITHUB_EVENT_PATH", f"{step.folder}/list.json", "cannot read the event"),
        ("GITHUB_WORKSPACE", f"{step.folder}/home", "actions/checkout"),
    ]:
        done = hub.start(replace(step, environ=step.environ | {name: value}))
        assert done.result == (2, "unmeasured"), value
        [message] = done.annotations
        assert said in message
    assert not provider.calls


def test_the_verdict_stands_whatever_github_answers(hub, github):
    step = hub.prepare(hub.pull_request(hub.propose(HARMFUL)))
    for status in (403, 422, 429, 502):
        github.faults[:] = [Fault("", status, times=99)]
        done = hub.start(step)
        assert done.result == (1, "regressed")
        assert "regressed" in done.summary
        assert f"Could not post the comment, which is in the step summary: GitHub answered {status}" in done.log
    assert not github.comments


def test_a_stale_run_leaves_the_newer_comment(hub, github):
    old = hub.prepare(hub.pull_request(hub.propose(OUTAGE)), env={"GITHUB_RUN_ATTEMPT": "2"})
    new = hub.propose({"ci-eval.yml": "["})
    hub.run(hub.pull_request(new))
    [comment] = github.bodies()
    assert hub.start(old).code == 3
    github.faults.append(Fault("GET .*/pulls", 404))
    assert hub.start(old).code == 3
    assert github.bodies() == [comment]


def test_of_two_runs_on_one_commit_the_later_start_wins(hub, github, provider):
    change = hub.propose(HARMLESS)
    trigger = hub.pull_request(change)
    assert hub.run(trigger, env={"KEY": ""}).code == 2
    marker, _, text = github.bodies()[0].partition("\n")
    github.comments[0]["body"] = comment = f"{marker.replace('started=', 'started=9')}\n{text}"
    assert hub.run(trigger).code == 0
    assert github.bodies() == [comment]
    assert github.status(change.head)["state"] == "error"


def test_an_output_with_a_line_break_stays_one_output(tmp_path):
    WorkflowLog({"GITHUB_OUTPUT": str(tmp_path / "output")}).set_outputs({"report": "a\nverdict=passed"})
    first, *value, last = (tmp_path / "output").read_text().splitlines()
    assert (first, value) == (f"report<<{last}", ["a", "verdict=passed"])
