"""What is found for a repository that gives only its source is shown, and a poor find stops the run."""

import json
import re

import pytest

from ci_eval.errors import SetupError
from tests.holes.kit import SHOP, config, opened, shop, write_shop
from tests.support.cli import ci_eval

pytestmark = pytest.mark.slow

ROOT = {"type": "local", "path": "shop"}
# The package with the project's name is only a front, and no test imports the third.
FRONTED = {
    "shop/shop/prices.py": "from core.prices import *\n",
    "shop/core/__init__.py": "",
    "shop/core/prices.py": SHOP["shop/shop/prices.py"],
    "shop/core/table.py": "ROWS = 1\n" * 2**17,
    "shop/spare/__init__.py": "def spare():\n    return 1\n",
}
UNLOADED = "import absent_plugin\n" + "".join(f"def test_{number}(): pass\n" for number in range(5))


def test_holes_come_from_the_folders_that_the_tests_use_and_the_report_says_so(tmp_path):
    write_shop(tmp_path, files=FRONTED)
    with opened(tmp_path, [shop(source=ROOT, holes=20)]) as found:
        notes = " ".join(found.evaluator.notes)
    assert "7 holes (6 in `core`, 1 in `shop`), judged with pytest by 4 tests; 1 more are left out." in notes
    assert "no holes go in `core/table.py`" in notes


def test_doctor_prints_what_it_found(tmp_path):
    write_shop(tmp_path, files=FRONTED | {"ci-eval.yml": config([shop(source=ROOT, holes=20)])})
    checks = json.loads(ci_eval(tmp_path, "doctor", "--json").out)
    found = next(check["message"] for check in checks if check["subject"] == "repository shop")
    assert found.startswith("pytest; source in `core`, `shop` (5 files); 4 tests pass")
    assert found.endswith("left out: 1 failing, 0 flaky, 0 files that do not load; shortcuts apply")
    assert any(re.search(r"left out as failing .*::\w+ \(AssertionError", check["message"]) for check in checks)


def test_it_stops_when_most_tests_do_not_load_and_gives_the_first_error(tmp_path):
    write_shop(tmp_path, files={"shop/tests/test_more.py": UNLOADED})
    complaint = (
        r"only 4 tests .* about 5 do not load.*test_more.py: ModuleNotFoundError.*`absent_plugin` is not installed"
    )
    with pytest.raises(SetupError, match=complaint), opened(tmp_path, [shop(holes=2)]):
        pass
    with opened(tmp_path, [shop(holes=2, runner_extra_args=["tests/test_shop.py"])]) as found:
        assert len(found.cases) == 2


def test_it_stops_when_the_tests_decide_next_to_nothing(tmp_path):
    unused = "".join(f"def unused_{number}(a):\n    return a\n" for number in range(40))
    write_shop(tmp_path, files={"shop/shop/unused.py": unused})
    with pytest.raises(SetupError, match=r"only 7 .*`holes: 7`"), opened(tmp_path, [shop(holes=100)]):
        pass
    with opened(tmp_path, [shop(holes=7)]) as found:
        assert len(found.cases) == 7


def test_init_says_why_it_cannot_use_a_project(repo):
    repo.write({"go.mod": "module shop", "shop.go": "package shop"})
    assert "no file of tests for go" in ci_eval(repo.root, "init", "--yes").out
