"""What was written against a release keeps working, and what it stored opens whole and is not paid for again."""

import json
import shutil
import tarfile

import pytest

from ci_eval.config.git import resolve_commit
from ci_eval.errors import ConfigError
from ci_eval.github.history import parse_history
from ci_eval.models import PROVIDERS
from ci_eval.results import read_report
from tests.core.test_formats import is_within
from tests.release.kit import COMMIT, FIXTURES, check_out_release, environment, lay_out, run_release
from tests.release.surface import list_surface
from tests.support.cli import ci_eval
from tests.support.needs import PROJECT
from tests.support.provider import Provider
from tests.support.scenario import RIGHT


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name, value in environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    return lay_out(tmp_path).root


def stored(name):
    return json.loads((FIXTURES / name).read_text())


def results(report, suites):
    return {
        (suite.name, case.id, side): (result.outcome, result.score, result.output, result.cost.usd)
        for suite in report.suites
        for case in suite.cases
        for side, result in (("base", case.base), ("head", case.head))
        if result and suite.name in suites
    }


def test_no_command_flag_key_input_or_output_is_gone():
    assert set((FIXTURES / "surface.txt").read_text().splitlines()) - set(list_surface()) == set()


def test_no_stored_reply_is_paid_for_again(root):
    config = (root / "ci-eval.yml").read_text()
    assert all(f"provider: {name}" in config for name in list(PROVIDERS)[:6])
    with tarfile.open(FIXTURES / "cache.tar.gz") as archive:
        archive.extractall(root / ".ci-eval-cache", filter="data")
    ci_eval(root, "run")
    now, then = read_report(root / "ci-eval-out/report.json"), read_report(FIXTURES / "report.json")
    assert now.spend.calls == 0
    assert [case.head.reason for suite in now.suites for case in suite.cases if not case.head.measured] == []
    names = {suite.name for suite in then.suites}
    assert results(now, names) == {key: value for key, value in results(then, names).items() if key[2] == "head"}


def test_a_program_that_never_asks_the_same_twice_is_not_run_again(tmp_path, scenario):
    """Its answer is stored under the machine's Python, so no fixture can hold it, and the release itself has to run."""
    try:
        resolve_commit(PROJECT, COMMIT)
    except ConfigError:
        pytest.skip(f"this copy lacks the commit {COMMIT}")
    program = (FIXTURES / "project/app.py").read_text().replace('case["prefix"]}', '"", "user": os.urandom(8).hex()}')
    with Provider(RIGHT) as server:
        model = {"provider": "command", "command": "python3 app.py", "base_url": server.url}
        scenario.start(2, files={"app.py": program}, models={"coder": model})
        run_release(check_out_release(tmp_path), scenario.repo.root, scenario.environ, "-m", "ci_eval", "run")
        assert len(server.calls) == 2
        assert (scenario.run(base=None).suites[0].head, len(server.calls)) == (1, 2)


def test_its_holes_are_all_found_and_sound(root):
    ran = ci_eval(root, "holes", "check", "--suite", "fill")
    assert (ran.code, ran.out.split()[-7:]) == (0, ["shop", "2", "0", "0", "0", "0", "0"])


def test_its_report_loses_nothing_and_can_be_compared(root):
    assert is_within(stored("report.json"), read_report(FIXTURES / "report.json").model_dump(mode="json"))
    ci_eval(root, "compare", FIXTURES / "report.json", FIXTURES / "report.json")
    compared = read_report(root / "ci-eval-out/report.json")
    assert [suite.head for suite in compared.suites] == [suite["head"] for suite in stored("report.json")["suites"]]


def test_its_history_loses_nothing():
    history = parse_history((FIXTURES / "history.json").read_bytes(), "history.json")
    assert history.points and is_within(stored("history.json"), history.model_dump(mode="json"))


def test_its_policy_is_learned_on_from(root):
    shutil.copy(FIXTURES / "policy.json", root)
    (root / "blank.yml").write_text((root / "policy.yml").read_text().replace("policy: policy.json", ""))

    def learned(config):
        assert ci_eval(root, "run", "--config", config).code == 0
        return read_report(root / "ci-eval-out/report.json").suites[0].cases[0].head.details["policy"]["learned"]

    assert learned("policy.yml") != learned("blank.yml")


def test_its_study_resumes_with_nothing_left_to_run(root):
    (root / "studied").mkdir()
    shutil.copy(FIXTURES / "journal.jsonl", root / "studied")
    assert ci_eval(root, "study", "study.yml", "--out", "studied").code == 0
    journal, before = ((folder / "journal.jsonl").read_text() for folder in (root / "studied", FIXTURES))
    assert journal.startswith(before) and '"runs"' not in journal.removeprefix(before)
    assert [run["status"] for run in json.loads((root / "studied/study.json").read_text())["runs"]] == ["finished"] * 2
