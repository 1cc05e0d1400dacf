"""What was written against a release keeps working, and what it stored opens whole and is not paid for again."""

import json
import shutil
import tarfile

import pytest

from ci_eval.github.history import parse_history
from ci_eval.models import PROVIDERS
from ci_eval.results import read_report
from ci_eval.run.verdict import judge_stored
from tests.core.test_formats import is_within
from tests.release.kit import RELEASES, environment, lay_out
from tests.release.surface import list_surface
from tests.support.cli import ci_eval
from tests.support.needs import PROJECT

pytestmark = pytest.mark.slow


@pytest.fixture(params=RELEASES, ids=lambda release: release.commit)
def release(request):
    return request.param


@pytest.fixture
def root(release, tmp_path, monkeypatch):
    for name, value in environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    return lay_out(release, tmp_path).root


def stored(release, name):
    return json.loads((release.fixtures / name).read_text())


def restore_cache(release, root):
    with tarfile.open(release.fixtures / "cache.tar.gz") as archive:
        archive.extractall(root / ".ci-eval-cache", filter="data")


def results(report, suites):
    return {
        (suite.name, case.id, side): (result.outcome, result.score, result.output, result.cost.usd)
        for suite in report.suites
        for case in suite.cases
        for side, result in (("base", case.base), ("head", case.head))
        if result and suite.name in suites
    }


def test_no_command_flag_key_input_or_output_is_gone_without_an_upgrade_step(release):
    gone = set((release.fixtures / "surface.txt").read_text().splitlines()) - set(list_surface())
    upgrades = (PROJECT / "CHANGELOG.md").read_text().partition("### Upgrading")[2]
    assert [line for line in gone if f"`{' '.join(line.split()[:2])} " not in upgrades] == []


def test_no_stored_reply_is_paid_for_again(release, root):
    config = (root / "ci-eval.yml").read_text()
    assert all(f"provider: {name}" in config for name in list(PROVIDERS)[:6])
    restore_cache(release, root)
    ci_eval(root, "run")
    now, then = read_report(root / "ci-eval-out/report.json"), read_report(release.fixtures / "report.json")
    assert now.spend.calls == 0
    assert [case.head.reason for suite in now.suites for case in suite.cases if not case.head.measured] == []
    names = {suite.name for suite in then.suites}
    assert results(now, names) == {key: value for key, value in results(then, names).items() if key[2] == "head"}


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.commit)
def test_both_sides_replay_with_generated_tasks_watched_files_and_ordered_requests(release, root):
    restore_cache(release, root)
    ci_eval(root, "run", "--config", "later.yml", "--base", "HEAD")
    now, then = read_report(root / "ci-eval-out/report.json"), read_report(release.fixtures / "later-report.json")
    names = {suite.name for suite in then.suites}
    assert (now.spend.calls, [suite.head for suite in now.suites]) == (0, [1, 1])
    assert results(now, names) == results(then, names)
    assert [suite.costs for suite in judge_stored(then.suites)] == [suite.costs for suite in then.suites]
    assert ci_eval(root, "tasks", "check", "--config", "later.yml").code == 0


def test_its_holes_are_all_found_and_sound(root):
    ran = ci_eval(root, "holes", "check", "--suite", "fill")
    assert (ran.code, ran.out.split()[-7:]) == (0, ["shop", "2", "0", "0", "0", "0", "0"])


def test_its_report_loses_nothing_and_can_be_compared(release, root):
    assert is_within(
        stored(release, "report.json"), read_report(release.fixtures / "report.json").model_dump(mode="json")
    )
    ci_eval(root, "compare", release.fixtures / "report.json", release.fixtures / "report.json")
    compared = read_report(root / "ci-eval-out/report.json")
    assert [suite.head for suite in compared.suites] == [
        suite["head"] for suite in stored(release, "report.json")["suites"]
    ]


def test_its_history_loses_nothing(release):
    history = parse_history((release.fixtures / "history.json").read_bytes(), "history.json")
    assert history.points and is_within(stored(release, "history.json"), history.model_dump(mode="json"))


def test_its_policy_is_learned_on_from(release, root):
    shutil.copy(release.fixtures / "policy.json", root)
    (root / "blank.yml").write_text((root / "policy.yml").read_text().replace("policy: policy.json", ""))

    def learned(config):
        assert ci_eval(root, "run", "--config", config).code == 0
        return read_report(root / "ci-eval-out/report.json").suites[0].cases[0].head.details["policy"]["learned"]

    assert learned("policy.yml") != learned("blank.yml")


def test_its_study_resumes_with_nothing_left_to_run(release, root):
    (root / "studied").mkdir()
    shutil.copy(release.fixtures / "journal.jsonl", root / "studied")
    assert ci_eval(root, "study", "study.yml", "--out", "studied").code == 0
    journal, before = ((folder / "journal.jsonl").read_text() for folder in (root / "studied", release.fixtures))
    assert journal.startswith(before) and '"runs"' not in journal.removeprefix(before)
    assert [run["status"] for run in json.loads((root / "studied/study.json").read_text())["runs"]] == ["finished"] * 2
