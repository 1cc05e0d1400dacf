"""`kind: optimizer` through a run, and `ci-eval optimize`."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.report.curves import suite_charts
from ci_eval.run.engine import run
from ci_eval.run.preview import preview
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sandbox.process import ProcessSandbox
from ci_eval.suites.optimizer.suite import load
from ci_eval.testgen import embedding, loop
from ci_eval.testgen.marks import read_marks, write_marks
from ci_eval.testgen.strategies.saved import policy_json
from tests.optimizer.python_kit import LABELS, REPOSITORY, copy_project, lost_once
from tests.support.needs import PROJECT

pytestmark = pytest.mark.slow

QUICK = {"kind": "optimizer", "iterations": 2, "reruns": 0, "embedding": {"model": "lexical"}}
SUMS = """
def after(a: int): return a + 1
def both(a: int, b: int): return a + 0, b * 1
def same(a): return a
"""
TESTS_OF_SUMS = "def test_it():\n    assert after(1) == 2\n    assert both(1, 2) == (1, 2)\n"


def ci_eval(folder, *arguments):
    environ = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "no-models")}
    command = [sys.executable, "-m", "ci_eval", *arguments]
    return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)


def silenced(repo, tmp_path, files, module, reply, **keys):
    """The request for a change whose prompt makes the model write no test."""
    copy_project(repo.root, files)
    repository = REPOSITORY | {"modules": module} | keys.pop("repository", {})
    suite = {key: value for key, value in QUICK.items() if key != "iterations"}
    suite |= {"model": "m", "prompts": ["p.j2"], "repository": repository, **keys}
    replies = [{"match": "Test", "reply": reply}, {"match": "Poem", "reply": "Roses are red."}]
    config = {"version": 1, "models": {"m": {"provider": "replay", "file": "r.jsonl"}}, "suites": {"tests": suite}}
    files = {"ci-eval.yml": json.dumps(config), "r.jsonl": "\n".join(map(json.dumps, replies))}
    base = repo.commit(files | {"p.j2": "Test {{ function }}"})
    repo.commit({"p.j2": "Poem about {{ function }}"})
    return RunRequest(
        config=repo.root / "ci-eval.yml", environ=os.environ, base=base, sandbox="process", cache=tmp_path / "cache"
    )


def test_by_default_a_prompt_that_gets_no_test_regresses(repo, tmp_path):
    files = {"parcels/broken.py": "import nowhere\ndef f(): return 1\n", "parcels/sums.py": SUMS}
    files["parcels/broken_too.py"] = files["parcels/broken.py"]
    request = silenced(repo, tmp_path, files, ["*.sums", "*.broken*"], TESTS_OF_SUMS)

    (first,) = run(request, Progress()).suites
    assert first.verdict == "regressed"
    assert Counter(case.id.split(":")[2] for case in first.cases if "sums" in case.id) == {"after": 50, "both": 50}
    measured = [case for case in first.cases if case.pair]
    assert {(case.id.split(":")[2], *case.pair) for case in measured} == {("after", 1, 0), ("both", 0.5, 0)}
    assert len({case.base.details["seed"] for case in measured}) == len(measured)
    [left_out] = [note for note in first.notes if "cannot be imported" in note]
    assert left_out.startswith("Left out: parcels.broken ") and left_out.endswith("holds for 1 other module.")
    drawn = suite_charts(first)[0]["series"]
    assert [each["points"][-1]["y"] for each in drawn] == [round(first.base, 4), 0]
    assert first.metrics.base["mutation_score"] != first.base
    assert any("means over the cases" in note for note in first.notes)


def test_neither_the_search_nor_the_projects_tests_cover_for_the_model_and_a_rerun_starts_no_job(
    repo, tmp_path, monkeypatch
):
    own = "from parcels.sums import both\ndef test_it(): assert (both(1, 2), both(0, 2)) == ((1, 2), (0, 2))\n"
    files = {"parcels/sums.py": SUMS.replace("a + 0, b * 1", "a + 0, b + 0"), "tests/test_own.py": own}
    keys = {"generators": ["model", "unit"], "strategy": "random", "iterations": 6, "patience": 0, "seed": 1}
    keys |= {"gate": {"resample": False}, "repository": {"existing_tests": True}}
    request = silenced(repo, tmp_path, files, "*.sums", TESTS_OF_SUMS, **keys)
    (suite,) = run(request, Progress()).suites
    (case,) = suite.cases
    assert case.head.tallies["mutation_score"] == case.base.tallies["mutation_score"] == (4, 6)
    assert ("kill 2 of 4 mutants" in case.base.reason, case.head.score) == (True, 0)
    assert (suite.verdict, "wrote no test" in suite.cause) == ("unmeasured", True)

    monkeypatch.setattr(ProcessSandbox, "start", lambda *_: pytest.fail("a job was started"))
    assert run(request, Progress()).suites[0].cases == suite.cases


def test_a_change_that_asks_no_model_is_not_compared_with_the_models_score(repo, tmp_path):
    request = silenced(repo, tmp_path, {"parcels/sums.py": SUMS}, "*.sums", TESTS_OF_SUMS)
    config = json.loads(request.config.read_text())
    config["suites"]["tests"]["generators"] = ["routes"]
    repo.commit({"ci-eval.yml": json.dumps(config)})
    (suite,) = run(request, Progress()).suites
    assert (suite.verdict, "scored_tests: all" in suite.cause) == ("unmeasured", True)


@pytest.mark.parametrize("strategy", ["random", "b0"])
def test_tests_are_still_written_when_the_model_reaches_the_cap(repo, tmp_path, strategy):
    keys = {"scope": "package", "scored_tests": "all", "generators": ["model", "unit"], "strategy": strategy}
    request = silenced(repo, tmp_path, {"parcels/sums.py": SUMS}, "*.sums", TESTS_OF_SUMS, iterations=12, **keys)
    config = json.loads(request.config.read_text()) | {"budget": {"calls": 1}}
    config["suites"]["tests"]["patience"] = 0
    repo.commit({"ci-eval.yml": json.dumps(config), "p.j2": "Test {{ function }}"})
    report = run(replace(request, base=None, may_lose_model=True), Progress())
    (suite,) = report.suites
    assert report.spend.calls == 1 and suite.cases[0].head.details["tests"]
    assert any("the model was not asked: the next call does not fit" in note for note in suite.notes)
    assert run(replace(request, base=None, cache=tmp_path / "other"), Progress()).verdict == "unmeasured"


def test_a_timed_suite_states_no_worst_case(repo, tmp_path):
    request = silenced(repo, tmp_path, {"parcels/sums.py": SUMS}, "*.sums", TESTS_OF_SUMS, minutes=1)
    assert [each.worst for each in preview(request, Progress()).suites] == [None]


def test_a_package_is_run_again_when_its_pod_is_lost(repo, tmp_path, monkeypatch):
    request = silenced(
        repo, tmp_path, {"parcels/sums.py": SUMS}, "*.sums", TESTS_OF_SUMS, scope="package", iterations=1
    )
    monkeypatch.setattr(loop, "optimize_package", lost_once(loop.optimize_package))
    assert run(replace(request, base=None), Progress()).suites[0].cases[0].head.measured


def test_a_cached_side_has_the_embedder_of_the_side_that_runs(repo, tmp_path, monkeypatch):
    copy_project(repo.root, {"parcels/one.py": "def one(): return 1\n"})
    suite = QUICK | {"embedding": {}, "iterations": 1, "repository": REPOSITORY | {"modules": ["parcels.one"]}}
    base = repo.commit({"ci-eval.yml": json.dumps({"suites": {"tests": suite}})})
    request = RunRequest(config=repo.root / "ci-eval.yml", environ=os.environ, sandbox="process", cache=tmp_path / "c")
    monkeypatch.setattr(embedding, "_load_encoder", lambda *_: ("1", embedding._encode_lexically))
    assert run(request, Progress()).suites[0].cases[0].head.details["embedder"] == embedding.DEFAULT_MODEL

    repo.commit({"ci-eval.yml": json.dumps({"suites": {"tests": suite | {"strategy": "b2"}}})})
    monkeypatch.setattr(embedding, "_load_encoder", None)
    (case,) = run(replace(request, base=base), Progress()).suites[0].cases
    assert case.base.details["embedder"] == case.head.details["embedder"] != embedding.DEFAULT_MODEL


@pytest.mark.docker
def test_optimize_writes_tests_and_remembers_marks(tmp_path):
    buggy = LABELS.replace("    if not weights:\n        return 0.0\n", "")
    project = copy_project(tmp_path, {"parcels/labels.py": buggy, "parcels/awkward.py": None})
    command = (
        "optimize",
        "project",
        "--src",
        "parcels",
        "--iterations",
        "3",
        "--strategy",
        "b2",
        "--out",
        "project/out",
    )
    done = ci_eval(tmp_path, *command)
    assert done.returncode == 0, done.stderr
    assert "Similarity between tests: lexical" in done.stdout
    out = project / "out"
    (suite,) = json.loads((out / "report.json").read_text())["suites"]
    (bug,) = suite["cases"][0]["head"]["details"]["bugs"]
    assert f"Suspected bug {bug['id']} in parcels.labels: ZeroDivisionError" in done.stdout
    assert f"mutation score {suite['metrics']['head']['mutation_score']:.1%}" in (out / "chart.svg").read_text()
    for folder, status in (("tests", 0), ("suspected-bugs", 1)):
        tested = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", out / folder], cwd=project
        )
        assert tested.returncode == status

    assert ci_eval(tmp_path, "optimize", "project", "--confirm", bug["id"]).returncode == 0
    (out / "tests/test_mine.py").write_text("")
    again = ci_eval(tmp_path, *command)
    assert f"Confirmed bug {bug['id']}" in again.stdout
    assert "1 confirmed" in again.stdout
    assert (out / "tests/test_mine.py").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "there is no folder nowhere"),
        (["project", "--src", "parcel"], "did you mean `parcels`"),
        (["project", "--strategy", "bandits"], "did you mean `bandit`"),
        (["project", "--minutes", "0"], "minutes"),
        (["project", "--model", "coder"], "there is no file ci-eval.yml"),
        (["project", "--dismiss", "x"], "not the id of a suspected bug"),
    ],
)
def test_bad_flags_exit_2_with_the_fix(tmp_path, arguments, message):
    copy_project(tmp_path)
    done = ci_eval(tmp_path, "optimize", *arguments, "--sandbox", "process")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reward": {"coverage": 0.9}}, "add up to"),
        ({"strategy": "b0"}, "strategy: needs a model"),
        ({"prompts": "p.j2"}, "prompts: needs a model"),
        ({"generators": ["cross"]}, "need tests to start from"),
        ({"model": "m"}, "not among `models`"),
        ({"bugs": "none.yml"}, "bugs: there is no file"),
    ],
)
def test_bad_settings_are_refused_on_loading(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        load(Section.from_value(QUICK | {"repository": REPOSITORY} | keys, "ci-eval.yml"), Tree.of_folder(tmp_path), {})


def test_settings_are_the_subject_and_iterations_the_yardstick(tmp_path):
    def loaded(**keys):
        return load(Section.from_value(QUICK | {"repository": REPOSITORY} | keys, "f"), Tree.of_folder(tmp_path), {})

    plain, retuned, longer = loaded(), loaded(strategy="ucb"), loaded(iterations=9)
    assert (retuned.yardstick == plain.yardstick, retuned.subjects == plain.subjects) == (True, False)
    assert (longer.yardstick == plain.yardstick, longer.subjects == plain.subjects) == (False, True)


@pytest.mark.parametrize(
    ("keys", "strategy"),
    [
        ({}, "b2"),
        ({"strategy": "genetic"}, "genetic"),
        ({"patience": 3}, "genetic"),
        ({"scope": "module"}, "genetic"),
        ({"policy": "policy.json"}, "genetic"),
    ],
)
def test_a_package_that_uses_its_whole_budget_gets_plain_search_by_default(tmp_path, keys, strategy):
    (tmp_path / "policy.json").write_bytes(policy_json("b2", {}))
    suite = QUICK | {"repository": REPOSITORY, "scope": "package", "patience": 0} | keys
    [subject] = load(Section.from_value(suite, "f"), Tree.of_folder(tmp_path), {}).subjects
    assert subject.settings["strategy"] == strategy


@pytest.mark.parametrize(
    ("keys", "scope"),
    [
        ({}, "function"),
        *(({key: 2}, "module") for key in ("seeds", "iterations", "minutes")),
        ({"seeds": 2, "scope": "function"}, "function"),
    ],
)
def test_a_suite_that_sizes_its_runs_keeps_them_by_module(tmp_path, keys, scope):
    suite = {"kind": "optimizer", "repository": REPOSITORY} | keys
    assert load(Section.from_value(suite, "f"), Tree.of_folder(tmp_path), {}).options.scope == scope


def test_the_stored_marks_load_and_a_newer_version_is_refused():
    data = (PROJECT / "tests/fixtures/formats/bugs-v1.yml").read_bytes()
    marks = read_marks(data, "f")
    assert marks == {"3f2a9c1b7d40": "confirmed", "000000000001": "dismissed"}
    assert write_marks(marks) == data
    with pytest.raises(ConfigError, match="upgrade ci-eval"):
        read_marks(b"version: 2\nother: 1", "f")


def test_marking_a_bug_keeps_the_comments():
    earlier = '# Ours.\nversion: 1\ndismissed:\n  # See the callers.\n  - "3f2a9c1b7d40"  # they check first\n'
    marks = {"3f2a9c1b7d40": "dismissed", "ffffffffffff": "dismissed"}
    assert write_marks(marks, earlier).decode() == earlier + '  - "ffffffffffff"\n'
