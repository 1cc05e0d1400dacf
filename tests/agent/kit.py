"""Tasks, agents and configs for the tests of agent suites."""

import json
import os

from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest
from tests.support.needs import OWN_PYTEST

KEY = "sk-test-0123456789abcdef"
BROKEN = "def add(a, b):\n    return a - b\n"
FIX = "sed -i 's/a - b/a + b/' calc.py"
TASK = {
    "task.toml": "[verifier]\ntimeout_sec = 60\n",
    "instruction.md": "Fix add in calc.py.\n",
    "environment/Dockerfile": "FROM python:3.12-bookworm\nWORKDIR /app\nCOPY calc.py .\n",
    "environment/calc.py": BROKEN,
    "solution/solve.sh": f"#!/bin/bash\n{FIX}\n",
    "tests/test.sh": "python3 -m unittest discover -s /tests && r=1\necho ${r:-0} > /logs/verifier/reward.txt\n",
    "tests/test_calc.py": """\
        import unittest
        class Sums(unittest.TestCase):
            def test_add(self):
                from calc import add
                self.assertEqual(add(1, 2), 3)
    """,
}
# Shows the model its instructions and the task, and runs each reply as a script until one is `done`.
AGENT = """
import glob, json, os, subprocess, sys, urllib.request
text = "".join(open(path).read() for path in sorted(glob.glob("*.md"))) + sys.stdin.read()
messages = [{"role": "user", "content": text}]
while True:
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(url, json.dumps({"messages": messages}).encode()))["choices"][0]["message"]
    if reply["content"] == "done":
        break
    done = subprocess.run(["sh", "-c", reply["content"]], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    messages += [reply, {"role": "user", "content": done.stdout}]
"""
SHOP = {
    "shop/__init__.py": "",
    "shop/prices.py": '''\
        def total(prices):
            """The sum of the prices."""
            result = 0
            for price in prices:
                result += price
            return result


        def is_dear(price):
            return price > 100
    ''',
    "tests/test_total.py": "from shop.prices import total\n\ndef test_total():\n    assert total([2, 3]) == 5\n",
    "tests/test_dear.py": "from shop.prices import is_dear\n\ndef test_dear():\n    assert not is_dear(100)\n",
}
SHOP_OPTIONS = {
    "source": {"type": "local", "path": ".", "src_path": "shop"},
    "name": "shop",
    **OWN_PYTEST,
}


def task_files(name, edits=None):
    return {f"tasks/{name}/{path}": text for path, text in (TASK | (edits or {})).items() if text is not None}


def config(server, *, agent=None, model=None, suite=None, **top):
    own = {"provider": "openai", "model": "small", "base_url": server.url, "api_key_env": "TEST_KEY"}
    program = {} if "preset" in (agent or {}) else {"command": "python3 agent.py"}
    text = {
        "models": {"coder": own | {"price": {"input": 1, "output": 2}} | (model or {})},
        "agents": {"helper": program | {"model": "coder", "instructions": ["*.md"]} | (agent or {})},
        "suites": {"fixes": {"kind": "agent", "agent": "helper"} | (suite or {"tasks": "tasks/*"})},
    }
    return {"ci-eval.yml": json.dumps(text | top), "agent.py": AGENT, "AGENTS.md": "Be careful.\n"}


def shop_config(server, kinds=("function",), tasks=1, suite=None, **more):
    repositories = {"repositories": [SHOP_OPTIONS | {"kinds": kinds, "tasks": tasks}]}
    return SHOP | config(server, suite=repositories | (suite or {}), sandbox={"kind": "process"}, **more)


def once(script):
    """A model that has the agent run one script, which may depend on the first message."""

    def answer(call):
        messages = call.body["messages"]
        return "done" if messages[1:] else script(messages[0]["content"]) if callable(script) else script

    return answer


def measure(repo, base=None, **request):
    environ = {**os.environ, "TEST_KEY": KEY}
    return run(RunRequest(config=repo.root / "ci-eval.yml", environ=environ, base=base, jobs=2, **request), Progress())
