import json
import re
import shutil
from dataclasses import replace

import pytest

from tests.action.project import CASES, HARMFUL, HARMLESS, OUTAGE, UNRELATED, model
from tests.support.runner import Trigger

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_cache(hub, tmp_path):
    hub.environ["INPUT_CACHE"] = str(tmp_path / "cache")


def points(hub):
    return json.loads(hub.origin.git("show", "ci-eval-data:ci-eval.yml/history.json"))["points"]


def test_a_push_pays_for_the_base_once_and_starts_the_history(hub, github, provider):
    hub.serve_over_http()
    first = hub.tip
    assert hub.run(hub.push()).result == (0, "no-baseline")
    assert github.status(first)["state"] == "success"
    hub.origin.commit(UNRELATED)
    for name in ("push", "workflow_dispatch"):
        assert hub.run(hub.push(name=name)).result == (0, "no-baseline")
    assert len(provider.calls) == CASES
    assert [(point["commit"], point["scores"]) for point in points(hub)] == [
        (first, {"multiply": 1}),
        (hub.tip, {"multiply": 1}),
    ]
    assert "multiply 100%" in hub.origin.git("show", "ci-eval-data:ci-eval.yml/badge.svg")

    hub.run(hub.pull_request(hub.propose(HARMLESS)))
    assert len(provider.calls) == 2 * CASES
    assert "Its last 2 runs on the default branch" in github.bodies()[0]


def test_a_token_that_cannot_push_costs_only_the_history(hub):
    hub.serve_over_http()
    step = hub.run(hub.push(), token="read-token")
    assert step.result == (0, "no-baseline")
    assert "allow `contents: write`" in step.log


def test_an_outage_adds_nothing_to_the_history(hub):
    hub.origin.commit(OUTAGE)
    assert hub.run(hub.push()).result == (3, "unmeasured")
    assert not hub.origin.git("branch", "--list", "ci-eval-data")


@pytest.mark.parametrize("name", ["push", "workflow_dispatch"])
def test_a_run_on_another_branch_cannot_turn_its_pull_request_green(hub, github, name):
    hub.propose(HARMFUL)
    change = hub.propose(UNRELATED)
    assert hub.run(hub.push("change-2", name)).result == (1, "regressed")
    assert github.status(change.head)["state"] == "failure"
    assert not hub.origin.git("branch", "--list", "ci-eval-data")


def test_deletions_and_the_data_branch_are_left_alone(hub, github):
    deletion = Trigger("push", hub.payload("push/payload"), hub.tip)
    for trigger in (deletion, replace(hub.push(), ref="refs/heads/ci-eval-data")):
        assert hub.run(trigger).result == (0, "skipped")
    assert not github.requests


def test_a_scheduled_run_sees_the_provider_change_the_model(hub, provider):
    hub.origin.commit({"ci-eval.yml": re.sub("gate:.*", "", hub.origin.git("show", "main:ci-eval.yml"))})
    hub.run(hub.push())
    assert hub.run(hub.push(name="schedule")).result == (0, "inconclusive")
    assert len(provider.calls) == 2 * CASES
    provider.script = "def execute(x):\n    return x"
    step = hub.run(hub.push(name="schedule"))
    assert step.result == (1, "regressed")
    assert "the provider may have changed the model" in step.summary
    assert [(each["fresh"], each["scores"]["multiply"]) for each in points(hub)] == [(False, 1), (True, 1), (True, 0)]


def test_a_scheduled_run_sees_many_small_merges_add_up_and_says_so_once(hub, provider):
    def weakening(call):
        lost = int(call.prompt.split()[2].rstrip(".")) < 2 + call.prompt.count("!")
        return "def execute(x):\n    return x" if lost else model(call)

    provider.script = weakening
    first = hub.tip
    hub.run(hub.push())
    for lost in (3, 7):
        hub.origin.commit({"prompt.j2": HARMLESS["prompt.j2"] + "!" * lost})
        assert hub.run(hub.push()).code == 0
    step = hub.run(hub.push(name="schedule"))
    assert step.result == (1, "regressed")
    assert f"(commit `{first[:7]}`)" in step.summary
    assert hub.run(hub.push(name="schedule")).code == 0


def test_shards_post_nothing_and_the_merging_job_decides(hub, github, tmp_path):
    change = hub.propose(HARMFUL)
    trigger, downloads = hub.pull_request(change), tmp_path / "downloads"
    for index in (1, 2):
        shard = hub.run(trigger, token="read-token", shard=f"{index}/2")
        assert (shard.code, shard.report.cap.usd) == (0, 0.5)
        shutil.copytree(shard.workspace / "ci-eval-out", downloads / f"shard-{index}")
    assert not github.requests

    whole = hub.run(trigger, reports=downloads)
    assert (whole.result, whole.report.suites[0].measured) == ((1, "regressed"), CASES)
    assert github.status(change.head)["state"] == "failure"
    for index, said in ((2, "2 of 2 left no report"), (1, "left a report")):
        shutil.rmtree(downloads / f"shard-{index}")
        assert hub.run(trigger, reports=downloads).result == (3, "unmeasured")
        [comment] = github.bodies()
        assert said in comment


def test_the_merging_job_passes_on_why_a_shard_could_not_start(hub, github):
    trigger = hub.pull_request(hub.propose(HARMFUL))
    shard = hub.run(trigger, shard="1/2", env={"KEY": ""})
    assert hub.run(trigger, reports=shard.workspace / "ci-eval-out").result == (3, "unmeasured")
    assert "KEY" in github.bodies()[0]
