"""An agent in a project that has a database."""

import pytest

from tests.agent.kit import SHOP, SHOP_OPTIONS, config, measure, once
from tests.support.cli import ci_eval
from tests.support.needs import need_program

pytestmark = pytest.mark.slow

TEST = """
import subprocess
from shop.prices import total

def test_total():
    prices = subprocess.check_output(["psql", "-XAtc", "SELECT * FROM price"]).split()
    assert total(map(int, prices)) == 5
"""
WORK = """
test "$(psql -XAtc 'SELECT sum(n) FROM price')" = 5 && psql -Xc 'DROP TABLE price' &&
sed -i 's/raise NotImplementedError/return sum(prices)/' api/shop/prices.py
"""


def test_the_agent_has_the_database_and_its_work_is_judged_on_a_fresh_one(repo, server):
    need_program("pg_ctlcluster")
    files = {f"api/{path}": text for path, text in (SHOP | {"tests/test_total.py": TEST}).items()}
    repository = SHOP_OPTIONS | {"source": {"type": "local", "path": "."}, "workdir": "api", "kinds": ["function"]}
    repository |= {"tasks": 1, "services": ["postgresql"]}
    repository |= {"migrate_commands": ["psql -Xc 'CREATE TABLE price (n) AS VALUES (2), (3)'"]}
    repo.commit(files | config(server, suite={"repositories": [repository]}, sandbox={"kind": "process"}))
    assert ci_eval(repo.root, "tasks", "generate").code == 0
    [task] = repo.root.glob("tasks/function-total-*")
    assert "services.py serve sh -c 'cd ./api && " in (task / "tests/test.sh").read_text()
    server.script = once(WORK)
    repo.write(config(server, sandbox={"kind": "process"}))
    assert [case.head.score for case in measure(repo).suites[0].cases] == [1]
