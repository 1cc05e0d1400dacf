"""A status belongs to a commit, so it must not carry a pass from one base branch to another."""

from dataclasses import replace

import pytest
import yaml

from ci_eval.cli.workflow_checks import check_workflows
from tests.action.project import HARMFUL, UNRELATED
from tests.support.needs import PROJECT
from tests.support.repos import write_files
from tests.support.runner import Change

WORKFLOWS = PROJECT / "templates/init/workflows"


def stacked(hub, files=UNRELATED, **facts):
    """A pull request into a branch that regresses."""
    git = hub.origin.git
    git("switch", "-qc", "risky")
    base = hub.origin.commit(HARMFUL)
    git("switch", "-qc", "change-2")
    head = hub.origin.commit(files)
    git("switch", "-q", "main")
    hub.github.put_pull(2, head, base, branch="change-2", base_branch="risky", **facts)
    merge = git("commit-tree", "-p", base, "-p", head, "-m", "merge", f"{head}^{{tree}}")
    git("update-ref", "refs/pull/2/merge", merge)
    return Change(2, head, merge, base, hub.github.pulls[2])


def retargeted(hub, change, **facts):
    """The event, which comes before GitHub has made the test merge anew."""
    pull = hub.github.put_pull(2, change.head, hub.tip, branch="change-2", **facts)
    moved = replace(change, facts=pull)
    trigger = hub.pull_request(moved)
    trigger.event.update(action="edited", changes={"base": {"ref": {"from": "risky"}}})
    return moved, trigger


def test_a_retargeted_pull_request_is_measured_against_its_new_base(hub, github):
    first = hub.pull_request(change := stacked(hub))
    assert hub.run(first).result == (0, "skipped")
    assert hub.run(retargeted(hub, change)[1]).result == (1, "regressed")
    hub.run(first)  # as when someone reruns the old job
    assert [status["state"] for status in github.statuses[change.head]] == ["failure", "pending", "success"]


def test_a_waiver_does_not_move_with_it(hub, github):
    change = stacked(hub, {"prompt.j2": "Multiply by {{ n }}."})
    assert hub.run(hub.pull_request(change)).code == 3
    hub.run(hub.comment(change, "maintainer", f"/ci-eval accept {change.head} only an experiment"))
    assert hub.run(hub.pull_request(change)).code == 0
    assert hub.run(retargeted(hub, change)[1]).result == (1, "regressed")


def test_nor_does_the_pass_of_a_fork(hub, github, tmp_path):
    change = stacked(hub, fork="stranger")
    assert hub.run(hub.comment(change, "maintainer", f"/ci-eval run {change.head}")).result == (0, "skipped")
    moved, _ = retargeted(hub, change, fork="stranger")
    hub.run(hub.workflow_run(moved), reports=tmp_path, env={"KEY": ""})
    assert github.status(change.head)["state"] == "error"


@pytest.mark.parametrize("name", ["ci-eval.yml", "ci-eval-sharded.yml"])
def test_the_workflows_hear_of_it_and_doctor_names_one_that_does_not(tmp_path, name):
    workflow = yaml.safe_load(text := (WORKFLOWS / name).read_text().replace("org/", "acme/"))
    assert {"opened", "synchronize", "reopened", "edited"} <= {*workflow[True]["pull_request"]["types"]}
    write_files(tmp_path / ".github/workflows", {"new.yml": text, "old.yml": text.replace(", edited]", "]")})
    assert [check.message.split()[0] for check in check_workflows(tmp_path)] == ["old.yml"]
    write_files(tmp_path / ".github/workflows", {"old.yml": f"```yaml\n{text}"})
    assert [check.message.split(" (")[0] for check in check_workflows(tmp_path)] == ["old.yml:1: not valid YAML"]
