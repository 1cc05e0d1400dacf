"""What an app sent to its model is in the reports, whatever part of its code decided that."""

import pytest

from ci_eval.report.comment import render_comment
from ci_eval.report.html import render_html
from tests.support.cli import ci_eval
from tests.support.scenario import KEY, RIGHT, WRONG, case_of

pytestmark = pytest.mark.slow

APP = """
import json, os, sys, urllib.request
from framework import SYSTEM
turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": json.load(sys.stdin)["prompt"]}]
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = urllib.request.urlopen(url, json.dumps({"messages": turns}).encode())
print(json.load(reply)["choices"][0]["message"]["content"])
"""


def framework(last_word):
    """Its source does not show the prompt that it builds."""
    return {"framework.py": f"SYSTEM = 'You write code.\\nBe ' + {last_word[::-1]!r}[::-1]"}


@pytest.fixture
def app(scenario):
    scenario.server.script = lambda call: WRONG if "vague" in str(call.body) and case_of(call) == 1 else RIGHT
    models = {"coder": {"provider": "command", "command": "python3 app.py"}}
    return scenario.start(2, files={"app.py": APP} | framework("exact"), models=models, gate={"resample": False})


def test_the_first_request_that_differs_is_shown_for_a_case_that_broke(app):
    report = app.edit(files=framework("vague")).run()
    (suite,) = report.suites
    moved = [line[0] + line[1:].strip() for line in suite.request_diff.diff.splitlines()[1:] if line[0] in "+-"]
    assert (suite.request_diff.case, moved) == ("case-1", ["-Be exact", "+Be vague"])
    assert "Be vague" in render_comment(report).partition("| Suite")[0]
    assert '"transcripts":[{"title":"Base: ' in render_html(report)
    assert not any(case.head.requests for case in suite.cases)
    assert app.run().suites[0].request_diff == suite.request_diff


def test_one_case_prints_its_requests_and_can_be_sampled_afresh(app, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    counts = []
    for flags in ((), (), ("--fresh",), ("--fresh",), ()):
        ran = ci_eval(app.repo.root, "run", "--case", "case-0", *flags)
        assert "Be exact" in ran.out.partition("-- request 1\n")[2]
        counts.append(len(app.server.calls))
    assert counts == [1, 1, 2, 3, 3]


def test_an_app_that_moves_to_a_model_with_no_price_cannot_pass_a_limit_on_cost(app):
    app.edit(gate={"max_cost_growth": 0.1})
    app.base = app.repo.commit()
    report = app.edit(files={"app.py": APP.replace('{"messages"', '{"model": "unknown-large", "messages"')}).run()
    assert (report.verdict, "The price of `unknown-large` is unknown" in report.suites[0].cause) == ("unmeasured", True)
