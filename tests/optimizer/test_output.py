"""`ci-eval optimize` reads no private file, and replaces only what an earlier run wrote."""

import subprocess

import pytest

from ci_eval.cli.optimize.config import make_config
from ci_eval.results import CaseResult
from ci_eval.suites.optimizer.output import write_tests
from tests.support.repos import write_files


def run(**files):
    files = {f"{name}.py": text for name, text in files.items()}
    details = {"files": files, "bug_files": {}, "curve": [], "policy": {"strategy": "frugal", "learned": {}}}
    return CaseResult(outcome="passed", score=1, details=details)


def texts(out):
    return {path.name: path.read_text() for path in (out / "tests").iterdir()}


def test_a_file_that_the_user_made_or_edited_is_kept(tmp_path):
    write_tests([run(test_a="1", test_b="1", test_c="1", test_d="1")], tmp_path)
    write_files(tmp_path / "tests", {"test_b.py": "edited", "test_d.py": "edited", "test_e.py": "own"})
    write_tests([run(test_a="2", test_b="2", test_e="2")], tmp_path)
    kept = {"test_b.py": "edited", "test_d.py": "edited", "test_e.py": "own"}
    assert texts(tmp_path) == kept | dict.fromkeys(("test_a.py", "test_b.py.new", "test_e.py.new"), "2")


def test_two_modules_whose_files_have_one_name_both_keep_their_tests(tmp_path):
    write_tests([run(test_app_user_api="1"), run(test_app_user_api="2")], tmp_path)
    assert texts(tmp_path) == {"test_app_user_api.py": "1", "test_app_user_api_2.py": "2"}


@pytest.mark.parametrize("is_clone", [False, True])
def test_a_file_of_secrets_stays_out_of_the_job_wherever_the_policy_lies(tmp_path, is_clone):
    project = tmp_path / "app"
    write_files(tmp_path, {"other/policy.json": "{}", "app/a.py": "", "app/.env": "KEY=1", "app/.gitignore": ".env"})
    if is_clone:
        subprocess.run(["git", "init", "-q", project], check=True)
    config = make_config(project, None, {"model": None}, False, None, tmp_path / "other/policy.json", project / "out")
    assert [file.path for file in config.tree.walk(".")] == [".gitignore", "a.py"]
