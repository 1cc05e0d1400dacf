"""The workflows that `init` writes, run step by step by nektos/act."""

import pytest

from tests.action import project
from tests.support.act import Act
from tests.support.action_image import build_image
from tests.support.needs import PROJECT
from tests.support.runner import Hub

pytestmark = [pytest.mark.docker, pytest.mark.slow(minutes=2)]


@pytest.fixture
def hub(tmp_path, github, provider):
    files = project.files(provider.url)
    files["ci-eval.yml"] = files["ci-eval.yml"].replace("api_key_env: KEY", "api_key_env: OPENAI_API_KEY")
    hub = Hub(tmp_path, github, files)
    hub.serve_over_http()
    return hub


@pytest.fixture
def run(tmp_path, hub):
    act = Act(tmp_path / "act", build_image())

    def run(name, trigger):
        # act has no `strategy` context.
        text = (PROJECT / "templates/init/workflows" / name).read_text().replace("${{ strategy.job-total }}", "4")
        # Jobs of a matrix that act starts at once write to one unlocked map of local actions, which can crash it.
        (tmp_path / name).write_text(text.replace("    strategy:\n", "    strategy:\n      max-parallel: 1\n"))
        return act.run(tmp_path / name, hub.prepare(trigger), project.KEY)

    return run


def test_the_gate_blocks_with_one_comment_and_a_rerun_pays_nothing(run, hub, provider, tmp_path):
    assert run("ci-eval-baseline.yml", hub.push()).code == 0
    assert len(provider.calls) == project.CASES

    change = hub.propose(project.HARMFUL)
    for _ in range(2):
        step = run("ci-eval.yml", hub.pull_request(change))
        assert step.code == 1
        assert hub.github.status(change.head)["state"] == "failure"
        [comment] = hub.github.comments
        assert "regressed" in comment["body"]
        assert len(provider.calls) == 2 * project.CASES
    assert (tmp_path / "act/store/artifacts/ci-eval-report/report.html").exists()

    waiver = hub.comment(change, "maintainer", f"/ci-eval accept {change.head} it is meant")
    assert run("ci-eval-bot.yml", waiver).code == 0
    assert hub.github.status(change.head)["state"] == "success"


def test_the_bot_posts_what_a_fork_s_run_uploaded(run, hub):
    change = hub.propose(project.HARMFUL, fork="stranger")
    assert run("ci-eval.yml", hub.pull_request(change)).code == 1
    assert not hub.github.statuses
    assert run("ci-eval-bot.yml", hub.workflow_run(change)).code == 0
    assert hub.github.status(change.head)["state"] == "failure"


def test_shards_block_as_one_machine_does(run, hub, provider):
    change = hub.propose(project.HARMFUL)
    assert run("ci-eval-sharded.yml", hub.pull_request(change)).code == 1
    assert hub.github.status(change.head)["state"] == "failure"
    assert len(provider.calls) == 2 * project.CASES
