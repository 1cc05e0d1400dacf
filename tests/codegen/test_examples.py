"""Each example runs with no key, and blocks the regression that its README plants."""

import re
import shutil
import subprocess
import sys

import pytest

from ci_eval.results import read_report
from tests.support.cli import ci_eval
from tests.support.needs import PROJECT
from tests.support.servers import serving

pytestmark = pytest.mark.slow(minutes=2)


@pytest.fixture
def stand_in():
    with serving([sys.executable, PROJECT / "examples/openai-app/stand_in.py", "{port}"]) as port:
        yield port


@pytest.mark.parametrize(("name", "score"), [("text-to-sql", 0.2), ("openai-app", 0)])
def test_the_planted_regression_is_blocked(repo, stand_in, name, score):
    shutil.copytree(PROJECT / "examples" / name, repo.root, dirs_exist_ok=True)
    config = (repo.root / "ci-eval.yml").read_text().replace(":8765", f":{stand_in}")
    repo.commit({"ci-eval.yml": config + "gate: {resample: false}\n"})  # the model repeats itself
    subprocess.run(re.search("sed .*", (repo.root / "README.md").read_text())[0], shell=True, cwd=repo.root, check=True)
    ran = ci_eval(repo.root, "run", "--base", "HEAD", "--sandbox", "process")
    assert ran.code == 1, ran
    (suite,) = read_report(repo.root / "ci-eval-out/report.json").suites
    assert (suite.base, suite.head) == (1, score)
