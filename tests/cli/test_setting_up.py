import io
import json
import os
import shutil
from pathlib import Path

import pytest

from ci_eval.cache import Cache, digest
from ci_eval.cli.scaffold.files import HOSTED, Choices, scaffold
from ci_eval.cli.scaffold.survey import Found, find_project
from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.run.plan.configs import read_side
from tests.support.cli import ci_eval
from tests.support.provider import Fail
from tests.support.repos import Repo, write_files
from tests.support.scenario import KEY

pytestmark = pytest.mark.slow

LIBRARY = {
    "pyproject.toml": "[project]\nname = 'shapes'\nversion = '1'\n",
    "src/shapes/__init__.py": "def area(side):\n    return side * side\n",
    "tests/test_area.py": "from shapes import area\n\ndef test_area():\n    assert area(3) == 9\n",
}


def test_an_empty_folder_gets_from_init_to_a_comment_with_no_key(tmp_path):
    folder = tmp_path / "mon café"
    folder.mkdir()
    assert "ci-eval/ci-eval.yml" in ci_eval(folder, "init", "--yes").out
    assert ci_eval(folder, "run", "--sandbox", "process").code == 0
    assert "100.0%" in (folder / "ci-eval-out/comment.md").read_text()


@pytest.mark.docker
def test_a_library_gets_holes_in_its_own_code(repo):
    repo.write(LIBRARY)
    ci_eval(repo.root, "init", "--yes")
    ran = ci_eval(repo.root, "run", "--json")
    (suite,) = json.loads(ran.out)["suites"]
    # The model that needs no key cannot fill this project's one hole.
    assert (ran.code, suite["kind"], suite["measured"], "it scores 0" in suite["cause"]) == (3, "holes", 1, True)


def test_init_overwrites_nothing_and_names_the_default_branch(repo):
    repo.git("symbolic-ref", "HEAD", "refs/heads/release/1.0")
    repo.write({"ci-eval.yml": "mine", "sub/file": ""})
    assert "kept  ../ci-eval.yml" in ci_eval(repo.root / "sub", "init", "--yes").out
    assert (repo.root / "ci-eval.yml").read_text() == "mine"
    assert 'branches: ["release/1.0"]' in (repo.root / ".github/workflows/ci-eval-baseline.yml").read_text()


def test_init_asks_in_a_terminal(repo, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    repo.write(LIBRARY)
    monkeypatch.setattr("sys.stdin", Terminal("n\nwhat\nanthropic\n"))
    assert ci_eval(repo.root, "init").code == 0
    side = read_side(load_config(Tree.of_folder(repo.root)))
    assert (list(side.suites), side.models["coder"].settings["provider"]) == (["csv-to-json"], "anthropic")
    assert "secrets.ANTHROPIC_API_KEY" in (repo.root / ".github/workflows/ci-eval.yml").read_text()


@pytest.mark.parametrize("project", [None, Found("pytest", ["src"])])
@pytest.mark.parametrize("hosted", [None, *HOSTED.values()])
def test_every_choice_gives_a_valid_config(tmp_path, project, hosted):
    files = scaffold(Choices(project=project, hosted=hosted, branch="main"))
    write_files(tmp_path, {path: text.encode() for path, text in files.items()})
    assert len(read_side(load_config(Tree.of_folder(tmp_path))).suites) == 1


def test_a_project_with_no_tests_cannot_judge_holes(tmp_path):
    write_files(tmp_path, LIBRARY)
    assert find_project(tmp_path).runner == "pytest"
    shutil.rmtree(tmp_path / "tests")
    with pytest.raises(ConfigError, match="no file of tests"):
        find_project(tmp_path)


def states(folder, *arguments):
    ran = ci_eval(folder, "doctor", "--json", *arguments)
    return ran.code, {check["subject"]: (check["state"], check["message"]) for check in json.loads(ran.out)}


def test_doctor_names_each_problem_and_spends_nothing(scenario, monkeypatch, tmp_path):
    folder = scenario.start(budget={"usd": 1}, models={"coder": {"price": None}}).repo.root
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    code, found = states(folder, "--sandbox", "docker")
    problems = {subject: message for subject, (state, message) in found.items() if state == "problem"}
    assert (code, list(problems)) == (2, ["price of coder", "model coder", "engine"])
    assert "TEST_KEY" in problems["model coder"]
    monkeypatch.setenv("TEST_KEY", KEY)
    scenario.edit(models={"coder": {"price": "free"}}, budget=None)
    assert ci_eval(folder, "doctor").code == 0
    scenario.server.script = Fail(401)
    assert states(folder)[1]["model coder"][0] == "problem"
    assert scenario.server.bill.calls == 0


@pytest.mark.parametrize(("files", "state", "words"), [([], "problem", "`files`"), (["lib"], "ok", "given 1 file")])
def test_doctor_sets_a_program_up(scenario, files, state, words):
    model = {"provider": "command", "command": "true", "setup_commands": ["ls lib"], "files": files}
    scenario.start(1, files={"lib/a.py": ""}, models={"coder": None, "app": model}, suites={"csv": {"model": "app"}})
    found = states(scenario.repo.root)[1]["program of app"]
    assert (found[0], words in found[1]) == (state, True)


@pytest.mark.docker
def test_doctor_checks_the_engine_and_images_even_with_a_broken_config(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_EVAL_IMAGE", "local/absent:1")
    (tmp_path / "ci-eval.yml").write_text("suits: {}")
    found = {subject: state for subject, (state, _) in states(tmp_path)[1].items()}
    assert found == {"config": "problem", "engine": "ok", "image local/absent:1": "note"}


def test_clean_prunes_our_cache_and_no_other_folder(tmp_path, monkeypatch):
    # No engine and a store of its own, so that this cannot touch what other tests are using.
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    folder = Repo(tmp_path / "repo").root
    Cache(folder / ".ci-eval-cache").put("reply", digest(), "text")
    write_files(folder, {"api/v1/mine.txt": ""})
    os.utime(folder / "api/v1/mine.txt", (0, 0))
    assert "Removed 0 files" in ci_eval(folder, "clean").out
    assert "Removed 0 files" in ci_eval(folder, "clean", "--cache", "api", "--days", "0").out
    assert "Removed 1 file " in ci_eval(folder, "clean", "--days", "0").out
    assert Path(folder, "api/v1/mine.txt").exists()
