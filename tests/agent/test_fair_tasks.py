"""Tasks made from a repository are fair, and no trick earns their reward."""

import json
import os
import subprocess
import sys

import pytest

from ci_eval.suites.agent.hidden_tests import without_tests
from ci_eval.suites.agent.lazy_answers import lazy_answers
from tests.agent.kit import SHOP, SHOP_OPTIONS, measure, once, shop_config
from tests.support.cli import ci_eval

pytestmark = pytest.mark.slow

FIX = "sed -i 's/raise NotImplementedError/return sum(prices)/' shop/prices.py"
LIMITS = """\
def is_small(size):
    limit = 10
    fits = size < limit
    return fits


def is_large(size):
    limit = 90
    fits = size > limit
    return fits


def log(message):
    line = str(message)
    line = line.strip()
    print(line)
"""
TESTS = """\
import unittest
from shop import limits, prices

class Shop(unittest.TestCase):
    def test_small(self):
        self.assertTrue(limits.is_small(9) and not limits.is_small(10))

    def test_large(self):
        self.assertTrue(limits.is_large(91) and not limits.is_large(90))

    def test_total(self):
        self.assertTrue(prices.total([2, 3]) == 5)

    def test_log(self):
        limits.log("x")
"""


def test_tasks_are_spread_hide_only_what_decides_and_pass_in_another_harness(repo):
    files = config_of({"tasks": 6, "kinds": ["function", "bug"]})
    repo.commit(
        files | {"shop/limits.py": LIMITS, "tests.py": TESTS} | {name: SHOP[name] for name in SHOP if "shop/" in name}
    )
    assert ci_eval(repo.root, "tasks", "generate", "--out", "made").code == 0
    tasks = {
        path.parent.name.split("-", 1)[1].rsplit("-", 1)[0]: path.parent for path in repo.root.glob("made/*/task.toml")
    }
    # One task for each function, and none for `log`, which `pass` would solve.
    assert (sorted(tasks), len(list(repo.root.glob("made/*/task.toml")))) == (["is-large", "is-small", "total"], 3)
    for name, folder in tasks.items():
        left, deciding = (folder / "environment/project/tests.py").read_text(), f"def test_{name.removeprefix('is-')}"
        assert (deciding in left, left.count("def test_")) == (False, 3)
        assert (deciding in (folder / "instruction.md").read_text()) == folder.name.startswith("bug")
    assert [reward_of(tasks["total"], script) for script in ("true", "bash $0/solution/solve.sh")] == ["0", "1"]


def config_of(options):
    suite = {"kind": "agent", "agent": "idle", "repositories": [SHOP_OPTIONS | options]}
    settings = {"sandbox": {"kind": "process"}, "agents": {"idle": {"command": "true"}}, "suites": {"own": suite}}
    return {"ci-eval.yml": json.dumps(settings)}


def reward_of(task, script):
    """As a harness would run it, with the task's folder for the root."""
    for path in (task / "tests/test.sh", task / "solution/solve.sh"):
        path.write_text(
            path.read_text()
            .replace(" /", " $ROOT/")
            .replace('"/tests', '"$ROOT/tests')
            .replace("$ROOT" + sys.executable, sys.executable)
        )
    env = os.environ | {"ROOT": str(task), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run(
        ["bash", "-c", f"{script}; bash $0/tests/test.sh", task], cwd=task / "environment/project", env=env, check=True
    )
    return (task / "logs/verifier/reward.txt").read_text().strip()


@pytest.mark.parametrize(
    ("path", "text", "test", "gone", "kept"),
    [
        (
            "t.py",
            "class A:\n    @mark\n    def test_x(self): 1\nclass B:\n    def test_x(self): 2\n",
            "t.py::A::test_x[1-2]",
            "@mark",
            "2",
        ),
        (
            "a.test.ts",
            "describe('sum', () => {\n  it('adds', () => one());\n  it('nets', () => two());\n});\n",
            "a.test.ts > sum > adds",
            "one",
            "two",
        ),
        (
            "ATest.java",
            "class ATest {\n  @Test void adds() { one(); }\n  @Test void nets() { two(); }\n}\n",
            "p.ATest#adds()",
            "one",
            "two",
        ),
        (
            "a_test.go",
            'package a\nimport ("fmt"; "testing")\nfunc TestA(t *testing.T) { fmt.One() }\nfunc B(t testing.T) {}\n',
            "a::TestA/row_1",
            "One",
            '_ "fmt"',
        ),
    ],
)
def test_one_test_is_taken_out_of_its_file(path, text, test, gone, kept):
    left = without_tests(path, text.encode(), [test]).decode()
    assert (gone in left, kept in left) == (False, True)
    assert without_tests(path, text.encode(), [test, "unknown"]) is None


@pytest.mark.parametrize(
    ("path", "template", "stub", "first"),
    [
        ("a.py", "def z():\n    raise NotImplementedError\ndef f():\n    %s\n", "raise NotImplementedError", "pass"),
        (
            "a.go",
            "package a\nfunc f() (n int, e error) { %s }",
            'panic("not implemented")',
            "return *new(int), *new(error)",
        ),
        ("A.java", "class A { boolean f() { %s } }", 'throw new Error("not implemented");', "return true;"),
        ("a.rs", "fn f() -> Result<u8, E> { %s }", "todo!()", "Ok(Default::default())"),
        ("a.ts", "function f(): number { %s }", 'throw new Error("not implemented");', "return 0;"),
    ],
)
def test_a_lazy_body_fits_its_function(path, template, stub, first):
    found = next(lazy_answers(path, (template % stub).encode(), (template % "work()").encode()))
    assert found == (first, (template % first).encode())


@pytest.mark.parametrize("data", ["fixtures/sums.py", "answers.py"])
def test_rewriting_what_the_tests_expect_earns_nothing(repo, server, data):
    module = data.removesuffix(".py").replace("/", ".")
    test = f"from {module} import SUM\n" + SHOP["tests/test_total.py"].replace("5", "SUM")
    server.script = once(f"sed -i 's/raise NotImplementedError/return 0/' shop/prices.py; echo 'SUM = 0' > {data}")
    repo.commit(shop_config(server) | {data: "SUM = 5\n", "tests/test_total.py": test})
    [case] = measure(repo).suites[0].cases
    assert (case.head.outcome, f"left out of the judging: {data}" in case.head.reason) == ("failed", True)


def test_a_right_fix_passes_beside_a_large_log_that_git_ignores(repo, server):
    server.script = once(f"{FIX}; head -c 9000000 /dev/zero > run.log")
    repo.commit(shop_config(server) | {".gitignore": "*.log\n"})
    assert measure(repo).suites[0].head == 1


def test_a_task_whose_answer_the_agent_has_installed_is_not_scored(repo, server):
    server.script = once('cp "$CI_EVAL_AGENT"/vendor/prices.py shop/')
    older = {"vendor/prices.py": "# 1.0\n" + SHOP["shop/prices.py"].replace("\n        ", "\n").lstrip()}
    repo.commit(shop_config(server, agent={"files": ["vendor/prices.py"]}) | older)
    [suite] = measure(repo).suites
    assert (suite.verdict, "has the answer, in `vendor/prices.py`" in suite.cause, server.calls) == (
        "unmeasured",
        True,
        [],
    )
