"""The other tests write their own payloads. These show that GitHub's, with all their keys, are read alike."""

import pytest

from tests.action.project import HARMFUL, UNRELATED
from tests.support.events import public_payload
from tests.support.runner import Trigger


@pytest.fixture(autouse=True)
def public_payloads(hub):
    hub.payload = public_payload


@pytest.mark.parametrize(
    "example", ["opened.payload", "opened.with-null-body", "synchronize.payload", "labeled.payload"]
)
def test_a_pull_request_gets_its_status(hub, github, example):
    change = hub.propose(UNRELATED)
    assert hub.run(hub.pull_request(change, example)).result == (0, "skipped")
    assert github.status(change.head)["state"] == "success"


def test_a_forks_report_is_posted_and_a_waiver_carries_into_the_queue(hub, github):
    change = hub.propose(HARMFUL, fork="stranger")
    first = hub.run(hub.pull_request(change), token="read-token", env={"KEY": ""})
    hub.run(hub.workflow_run(change), reports=first.workspace / "ci-eval-out", env={"KEY": ""})
    assert github.status(change.head)["state"] == "error"
    hub.run(hub.comment(change, "maintainer", f"/ci-eval accept {change.head} read it"))
    assert hub.run(hub.merge_group(change)).result == (0, "regressed")


def test_a_push_is_measured_and_a_deletion_is_not(hub):
    assert hub.run(hub.push()).result == (0, "no-baseline")
    assert hub.run(Trigger("push", hub.payload("push/payload"), hub.tip)).result == (0, "skipped")
