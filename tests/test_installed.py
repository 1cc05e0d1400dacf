"""The built wheel, used from outside the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.needs import PROJECT

pytestmark = pytest.mark.slow(minutes=4)


@pytest.fixture(scope="module")
def ci_eval(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # By way of the sdist, which therefore has to hold the templates too.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, PROJECT], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    program = f"import ci_eval.cli as cli; assert cli.__file__.startswith({str(folder)!r}); cli.main()"

    def run(cwd, *arguments):
        environ = os.environ | {"PYTHONPATH": str(folder / "site")}
        command = [sys.executable, "-c", program, *arguments]
        done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


def test_init_and_run_find_their_templates(ci_eval, tmp_path):
    ci_eval(tmp_path, "init", "--yes")
    ci_eval(tmp_path, "run", "--sandbox", "process")
    assert "100.0%" in (tmp_path / "ci-eval-out/comment.md").read_text()


def test_the_help_leads_to_the_installed_manual(ci_eval, tmp_path):
    page = Path(ci_eval(tmp_path, "--help").stdout.split()[-1])
    assert not page.is_relative_to(PROJECT)
    assert page.read_text() == (PROJECT / "docs/tutorial.md").read_text()
    assert (page.parent / "../examples/openai-app/ci-eval.yml").is_file()


@pytest.mark.docker
def test_the_demo_measures_a_regression_in_docker(ci_eval, tmp_path):
    assert "Jobs run in Docker" in ci_eval(tmp_path, "demo").stderr
    report = json.loads((tmp_path / "ci-eval-out/report.json").read_text())
    agent, holes, optimizer = report["suites"]
    assert [(check["base"], check["head"]) for check in agent["checks"]] == [(1, 0)]
    assert (report["verdict"], agent["verdict"], holes["verdict"]) == ("regressed",) * 3
    assert holes["base"] > holes["head"]
    assert 0 < optimizer["base"] != optimizer["head"] < 1
