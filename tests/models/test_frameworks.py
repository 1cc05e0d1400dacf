"""An app on each framework, from its own package, in a job with no network, against a scripted model.

Each streams a plan, calls a tool on the way, and then asks for the code as structured output.
"""

import json
import os
import re

import pytest

from ci_eval.report.comment import render_comment
from tests.agent.kit import measure
from tests.support.needs import PROJECT
from tests.support.provider import Provider, Say

pytestmark = [pytest.mark.slow(minutes=1), pytest.mark.docker]

APPS = PROJECT / "tests/fixtures/frameworks"
# The others take longer to install.
CHOSEN = os.environ.get("CI_EVAL_TEST_FRAMEWORKS", "vercel,pydantic-ai").split(",")
RULES = {"base": "Look offsets up.", "harmless": "Please look offsets up.", "harmful": "Guess offsets."}
PRICES = {name: {"input": 1, "output": 2} for name in ("gpt-4.1-mini", "text-embedding-ada-002")}


def answer(call):
    body, text = call.body, json.dumps(call.body)
    if call.path.endswith("/embeddings"):
        return Say(tokens=(5, 0))
    if plan := re.search(r"Add (\d+)\.", text):
        code = {"code": f"def execute(n):\n    return n + {plan[1]}\n"}
        names = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
        return Say(tool=(names[0], code)) if names else json.dumps(code)
    if RULES["harmful"] in text:
        return "Add 1."
    return f"Add {call.prompt}." if '"42"' in text else Say(tool=("offset_of", {"name": "spring"}))


def config(server, framework, rules):
    app = {"command": f"python3 app.py rules/{rules}.txt", "setup_commands": ["pip install -r requirements.txt"]}
    if framework == "vercel":
        app = {"command": f"node app.mjs rules/{rules}.txt", "setup_commands": ["npm install --no-audit --no-fund"]}
        app |= {"files": ["rules", "package.json"], "image": os.environ.get("CI_EVAL_TEST_NODE_IMAGE", "node:22")}
    app = {"provider": "command", "files": ["rules"], "base_url": server.url, "prices": PRICES} | app
    suite = {"kind": "codegen", "model": "app", "returns": "value", "cases": "cases.json"}
    top = {"budget": {"usd": 1}, "gate": {"rule": "strict", "resample": False}}
    return {"ci-eval.yml": json.dumps({"models": {"app": app}, "suites": {"sums": suite}, **top})}


@pytest.mark.parametrize("framework", CHOSEN)
def test_a_harmful_edit_is_blocked_with_the_request_that_it_changed_and_a_harmless_one_passes(repo, framework):
    files = {path.name: path.read_bytes() for path in (APPS / framework).iterdir() if path.is_file()}
    files |= {f"rules/{name}.txt": text for name, text in RULES.items()}
    case = {"id": "spring", "vars": {"task": "Shift a number by spring's offset."}, "input": 1, "expected": 43}
    with Provider(answer) as server:
        base = repo.commit(files | {"cases.json": json.dumps([case])} | config(server, framework, "base"))
        reports = {}
        for edit in ("harmless", "harmful"):
            repo.write(config(server, framework, edit))
            reports[edit] = measure(repo, base)
    [harmless], [harmful] = (report.suites for report in reports.values())
    assert (harmless.base, harmless.head) == (1, 1), harmless.cases[0].base.reason
    assert (harmless.verdict, harmful.verdict, harmful.head) == ("inconclusive", "regressed", 0)
    comment = render_comment(reports["harmful"])
    assert re.search(rf"^-.*: {RULES['base']}\n\+.*: {RULES['harmful']}$", comment, re.MULTILINE), comment
    assert sum(report.spend.usd for report in reports.values()) == pytest.approx(server.bill.usd)
