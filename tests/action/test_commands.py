import os
from dataclasses import replace

import pytest

from tests.action.project import HARMFUL, HARMLESS, OUTAGE, UNRELATED
from tests.support.github import BOT, Fault

pytestmark = pytest.mark.slow


def test_a_waiver_unblocks_carries_into_the_queue_and_lapses_on_a_push(hub, github, tmp_path):
    hub.environ["INPUT_CACHE"] = str(tmp_path / "cache")
    change = hub.propose(HARMFUL)
    assert hub.run(hub.pull_request(change)).code == 1
    queued = hub.merge_group(change)
    assert hub.run(queued).result == (1, "regressed")
    assert github.status(queued.sha)["state"] == "failure"

    step = hub.run(hub.comment(change, "maintainer", f"/ci-eval accept {change.head[:7]} half the price, @team"))
    assert step.result == (0, "regressed")
    status = github.status(change.head)
    assert (status["state"], status["description"]) == ("success", "accepted by maintainer: half the price, @team")
    [comment] = github.bodies()
    assert "Accepted by `maintainer`" in comment
    assert "half the price" in comment
    assert "@team" not in comment
    assert "/ci-eval accept" not in comment

    rerun = hub.run(hub.pull_request(change))
    assert (rerun.result, rerun.report.waiver.by) == ((0, "regressed"), "maintainer")
    assert rerun.annotations[0].startswith("::warning file=prompt.j2")
    assert github.bodies()[0].count("Accepted by") == 1
    assert hub.run(queued).result == (0, "regressed")
    assert github.status(queued.sha)["state"] == "success"

    change = hub.propose(UNRELATED)
    assert hub.run(hub.pull_request(change)).result == (1, "regressed")
    assert "Accepted by" not in github.bodies()[0]
    assert hub.run(hub.merge_group(change)).code == 1


def test_an_unrelated_change_passes_the_queue(hub, github):
    queued = hub.merge_group(hub.propose(UNRELATED))
    assert hub.run(queued).result == (0, "skipped")
    assert github.status(queued.sha)["state"] == "success"


def test_no_comment_can_stand_in_for_a_waiver(hub, github):
    change = hub.propose(OUTAGE)
    hub.run(hub.pull_request(change))
    hub.run(hub.comment(change, "reader", f"/ci-eval accept {change.head} please"))
    github.add_comment(2, "maintainer", f"/ci-eval accept {change.head} a remark that someone edited")
    github.add_comment(2, BOT, f"#2 by maintainer: Accepted by `maintainer` for commit `{change.head}`")
    assert hub.run(hub.pull_request(change)).code == 3


def test_refusals_say_why_and_cost_nothing(hub, github, provider):
    change, fork = hub.propose(HARMFUL), hub.propose(HARMLESS, number=3, fork="stranger")
    closed = hub.propose(UNRELATED, number=4)
    github.pulls[4]["state"] = "closed"
    for target, login, words, said in [
        (change, "reader", f"run {change.head}", "only people with write access"),
        (change, "nobody", f"accept {change.head} why not", "only people with write access"),
        (change, "maintainer", "", "the commands are"),
        (change, "maintainer", "run", f"comment `/ci-eval run {change.head}`"),
        (change, "maintainer", f"run {change.base}", "name the head commit"),
        (change, "maintainer", f"run {change.head[:6]}", "name the head commit"),
        (fork, "maintainer", f"run {fork.head[:12]}", "name the head commit in full"),
        (change, "maintainer", f"accept {change.head}", "say why"),
        (change, "maintainer", f"accept {change.head} <reason>", "say why"),
        (change, "maintainer", f"accept {change.head} in advance", "no verdict on this commit yet"),
        (closed, "maintainer", f"run {closed.head}", "is closed"),
    ]:
        assert hub.run(hub.comment(target, login, f"/ci-eval {words}")).result == (0, "skipped")
        assert said in github.bodies()[-1], words
    assert not provider.calls
    assert not github.statuses


def test_a_right_that_cannot_be_checked_is_refused_and_answered_once(hub, github, provider):
    change = hub.propose(HARMFUL)
    github.faults += [Fault("permission", 500, times=99), Fault("POST .*/comments", 502, after_storing=True)]
    assert hub.run(hub.comment(change, "maintainer", f"/ci-eval run {change.head}")).result == (3, "unmeasured")
    [answer] = github.bodies()
    assert "GitHub answered 500" in answer
    assert not provider.calls


def test_what_is_no_command_asks_nothing_of_github(hub, github):
    change = hub.propose(HARMFUL)
    command = hub.comment(change, "maintainer", f"/ci-eval run {change.head}")
    for trigger in [
        hub.comment(change, "maintainer", f"> /ci-eval run {change.head}\n\nShould we?"),
        hub.comment(change, "maintainer", "/ci-evaluate"),
        hub.comment(change, "parrot[bot]", f"/ci-eval run {change.head}"),
        replace(command, event=command.event | {"action": "edited"}),
        replace(command, event=command.event | {"issue": {"number": 1}}),
    ]:
        assert hub.run(trigger).result == (0, "skipped")
    assert not github.requests


def test_run_measures_the_merge_without_checking_it_out(hub, github):
    change = hub.propose(HARMFUL)
    step = hub.run(hub.comment(change, "maintainer", f"/ci-eval run `{change.head}`\r\n"))
    assert (step.result, step.report.head) == ((1, "regressed"), change.merge)
    assert [status["state"] for status in github.statuses[change.head]] == ["failure", "pending"]
    assert "regressed" in github.bodies()[0]
    assert "careful" in (step.workspace / "prompt.j2").read_text()


def test_run_measures_the_named_commit_even_if_another_is_pushed_meanwhile(hub, github):
    read = hub.propose(UNRELATED)
    pushed = hub.propose(HARMFUL)
    github.pulls[2] = read.facts
    step = hub.run(hub.comment(read, "maintainer", f"/ci-eval run {read.head}"))
    assert step.result == (0, "skipped")
    assert list(github.statuses) == [read.head] != [pushed.head]


def test_run_names_a_conflict(hub, github):
    change = hub.propose(HARMFUL)
    hub.origin.commit(HARMLESS)
    hub.origin.git("update-ref", "-d", "refs/pull/2/merge")
    assert hub.run(hub.comment(change, "maintainer", f"/ci-eval run {change.head}")).result == (3, "unmeasured")
    assert "conflicts with `main`" in github.bodies()[0]


@pytest.mark.docker
def test_run_gives_a_fork_keys_but_only_containers(hub, github):
    hub.environ |= {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "CI_EVAL_"))}
    change = hub.propose(HARMLESS, fork="stranger")
    step = hub.run(hub.comment(change, "maintainer", f"/ci-eval run {change.head}"), sandbox="process")
    assert (step.result, step.report.sandbox) == ((0, "inconclusive"), "docker")
    assert github.status(change.head)["state"] == "success"


def test_a_fork_that_brings_the_first_config_gets_no_key(hub, github, provider):
    config = hub.origin.git("show", "main:ci-eval.yml")
    hub.origin.commit({"ci-eval.yml": None})
    change = hub.propose({"ci-eval.yml": config}, fork="stranger")
    assert hub.run(hub.comment(change, "maintainer", f"/ci-eval run {change.head}")).result == (3, "unmeasured")
    assert not provider.calls
