"""After a commit to the team's own code, a trial pays only from the first thing that the agent sees changed."""

import sys

import pytest

from ci_eval.config.tree import File
from ci_eval.suites.agent.earlier_replies import incidental_texts
from tests.agent.kit import measure, shop_config

LOOK = f"git log --oneline; git log; ls -ld shop/prices.py; {sys.executable} -m pytest -q -p no:cacheprovider"
MEND = "sed -i 's/raise NotImplementedError/return sum(prices)/' shop/prices.py"
STEPS = (LOOK, "cat notes.txt", MEND, "done")


@pytest.mark.slow
def test_a_trial_is_replayed_until_the_agent_meets_the_commit(repo, server):
    server.script = lambda call: STEPS[len(call.body["messages"]) // 2]

    def calls_after(files):
        repo.commit(files)
        before = len(server.calls)
        [case] = measure(repo).suites[0].cases
        assert (case.head.outcome, case.head.cost.calls) == ("passed", len(STEPS)), case.head
        return len(server.calls) - before

    assert calls_after(shop_config(server) | {"notes.txt": "3 passed in 0.5s\n"}) == 4
    assert calls_after({"shop/__init__.py": "VERSION = 2\n"}) == 0
    assert calls_after({"notes.txt": "3 passed in 0.7s\n"}) == 2


@pytest.mark.parametrize(
    ("text", "is_incidental"),
    [
        ("== 1 failed, 2 passed in 0.12s ==", True),
        ("Ran 3 tests in 0.001s", True),
        ("-rw-r--r-- 1 a a 120 Jan  1 23:08 prices.py", True),
        ("<shop.Cart object at 0x7f3a2c1b9d50>", True),
        ("1a2b3c4 (HEAD -> main) Start", True),
        ("expected a timeout of 0.12s", False),
        ("assert '2024-01-01' == '2024-01-02'", False),
        ("assert digest == '1a2b3c4d'", False),
    ],
)
def test_only_what_tools_are_known_to_print_is_incidental(text, is_incidental):
    assert bool(incidental_texts([File("a", text.encode())])) == is_incidental
