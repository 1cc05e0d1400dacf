"""Several machines decide as one does."""

import shutil

import pytest

from ci_eval.results import read_report
from tests.support.cli import ci_eval
from tests.support.scenario import KEY, RIGHT, WRONG, cases


@pytest.fixture
def sharded(scenario, monkeypatch, tmp_path):
    monkeypatch.setenv("TEST_KEY", KEY)

    def run_shards():
        scenario.repo.commit()
        for n in (1, 2):
            shard = ("--shard", f"{n}/2", "--out", tmp_path / f"shard-{n}", "--cache", tmp_path / f"cache-{n}")
            assert ci_eval(scenario.repo.root, "run", "--base", scenario.base, *shard).code == 0

    return run_shards


def merge(scenario, tmp_path):
    before = len(scenario.server.calls)
    ci_eval(scenario.repo.root, "merge", tmp_path / "shard-1", tmp_path / "shard-2", "--out", tmp_path / "whole")
    return read_report(tmp_path / "whole/report.json"), len(scenario.server.calls) - before


def test_the_joining_job_pays_only_for_fresh_samples_and_agrees_with_one_machine(scenario, sharded, tmp_path):
    scenario.start(gate={"rule": "breaks"}, budget={"calls": 100}).edit("break 1")
    sharded()
    whole, calls = merge(scenario, tmp_path)
    alone = scenario.run(cache=tmp_path / "one-machine")
    assert (whole.verdict, whole.suites[0].cause) == ("regressed", alone.suites[0].cause)
    assert (calls, whole.spend.calls, whole.cap.calls) == (alone.spend.calls - 16, alone.spend.calls, 100)
    assert merge(scenario, tmp_path)[1] == 0


def test_it_clears_a_break_that_was_luck(scenario, sharded, tmp_path):
    unlucky = iter([WRONG])
    scenario.server.script = lambda call: next(unlucky, RIGHT) if "other" in call.prompt else RIGHT
    scenario.start(gate={"rule": "strict"}).edit("other")
    sharded()
    assert merge(scenario, tmp_path)[0].exit_code == 0


def test_it_keeps_to_what_the_shards_left_of_the_cap(scenario, sharded, tmp_path):
    scenario.start(gate={"rule": "breaks"}, budget={"calls": 18}).edit("break 1")
    sharded()
    whole, calls = merge(scenario, tmp_path)
    assert (whole.verdict, calls, whole.spend.calls) == ("unmeasured", 2, 18)


@pytest.mark.parametrize("lack", ["key", "archive", "files", "checkout"])
def test_where_it_cannot_follow_up_it_judges_the_first_samples_and_says_so(
    scenario, sharded, tmp_path, monkeypatch, lack
):
    scenario.start().edit("break 7")
    sharded()
    {
        "key": lambda: monkeypatch.delenv("TEST_KEY"),
        "archive": (tmp_path / "shard-2/shard-cache.zip").unlink,
        "files": lambda: scenario.edit("fixed"),
        "checkout": lambda: shutil.rmtree(scenario.repo.root / ".git"),
    }[lack]()
    whole, calls = merge(scenario, tmp_path)
    assert (whole.verdict, calls, "first samples alone" in whole.notes[-1]) == ("regressed", 0, True)


@pytest.mark.parametrize("measured", ["good", "harmless"])
@pytest.mark.parametrize("prompt", ["break 8", "{{ oops"])
def test_shards_of_an_earlier_commit_do_not_pass_this_one(scenario, sharded, tmp_path, measured, prompt):
    scenario.start().edit(measured, files={"README.md": "Hello."})
    sharded()
    scenario.edit(prompt).repo.commit()
    whole, _ = merge(scenario, tmp_path)
    assert (whole.exit_code, "other commits" in whole.cause) == (3, True)


@pytest.mark.parametrize(("still_right", "verdict"), [(0, "unmeasured"), (1, "skipped")])
def test_a_change_that_edits_every_case_gets_the_verdict_of_one_machine(
    scenario, tmp_path, monkeypatch, still_right, verdict
):
    monkeypatch.setenv("TEST_KEY", KEY)
    edited = cases(range(still_right), csv_full="a\n2\n") + cases(range(still_right, 8), expected_json_out=[7])
    scenario.start().edit(cases=edited).repo.commit()
    for n in (1, 2):
        shard = ("--shard", f"{n}/2", "--out", tmp_path / f"shard-{n}", "--cache", tmp_path / f"cache-{n}")
        ci_eval(scenario.repo.root, "run", "--base", scenario.base, *shard)
    assert (scenario.run().verdict, merge(scenario, tmp_path)[0].verdict) == (verdict, verdict)
    monkeypatch.delenv("TEST_KEY")
    assert merge(scenario, tmp_path)[0].verdict == "unmeasured", "one shard's share scores 0, and nothing tells more"
