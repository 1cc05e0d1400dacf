"""Tasks that `ci-eval tasks generate` writes."""

import re
import subprocess

import pytest

from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.run.plan.configs import read_side
from ci_eval.suites.agent.harbor import read_task_folder
from ci_eval.suites.agent.repository_task import split_tests
from ci_eval.suites.agent.written import origin_of
from tests.agent.kit import SHOP, config, measure, once, shop_config
from tests.support.cli import ci_eval

pytestmark = pytest.mark.slow

TAX = "def with_tax(price):\n    return price + 2\n"
TEST_TAX = "from shop.tax import with_tax\n\ndef test_tax():\n    assert with_tax(1) == 3\n"


def test_written_tasks_are_valid_and_can_be_solved(repo, server):
    repo.commit(
        shop_config(server, kinds=["function", "bug"], tasks=3) | {"shop/tax.py": TAX, "tests/test_tax.py": TEST_TAX}
    )
    ran = ci_eval(repo.root, "tasks", "generate")
    assert (ran.code, "3 tasks in tasks (2 bug, 1 function)" in ran.out) == (0, True), ran
    assert "3 were there" in ci_eval(repo.root, "tasks", "generate").out
    [task] = repo.root.glob("tasks/function-total-*")
    assert not (task / "environment/project/tests/test_total.py").exists()
    assert subprocess.run(["bash", "-n", task / "tests/test.sh"]).returncode == 0
    assert "3 of 3 tasks can count" in ci_eval(repo.root, "tasks", "check", "tasks").out
    server.script = once("sed -i 's/raise NotImplementedError/return sum(prices)/' shop/prices.py")
    repo.write(config(server, sandbox={"kind": "process"}))
    passed = [case.id for case in measure(repo).suites[0].cases if case.head.score]
    assert passed == [f"tasks/{task.name}"]
    assert origin_of(read_task_folder(passed[0], Tree.of_folder(repo.root)))
    repo.write({f"{passed[0]}/task.toml": (task / "task.toml").read_text() + "[agent]\ntimeout_sec = 120\n"})
    assert not origin_of(read_task_folder(passed[0], Tree.of_folder(repo.root)))


@pytest.mark.parametrize("after", ["", "fn late() {}\n"])
def test_tests_among_the_code_are_taken_out_whole(after):
    tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {}\n}\n"
    code, found = split_tests("src/lib.rs", f"fn early() {{}}\n\n{tests}{after}".encode())
    assert (code.decode(), found.decode()) == (f"fn early() {{}}\n{after}", f"\n{tests}")


def test_init_offers_a_suite_that_loads_once_its_marks_are_off(repo):
    repo.commit(SHOP | {"AGENTS.md": "Be careful.", "pyproject.toml": "[project]\nname = 'shop'\nversion = '1'\n"})
    assert "Found AGENTS.md" in ci_eval(repo.root, "init", "--yes").out
    before, mark, offer = (repo.root / "ci-eval.yml").read_text().partition("#   coding-agent:")
    hosted = re.sub(r"(?m)^    (provider: ngram|# (?=\w+: ))", lambda match: "    " * ("#" in match[0]), before)
    repo.write({"ci-eval.yml": hosted + re.sub(r"(?m)^# ", "", mark + offer)})
    [subject] = read_side(load_config(Tree.of_folder(repo.root))).suites["coding-agent"].subjects
    assert [each.place for each in subject.instructions] == ["AGENTS.md"]
