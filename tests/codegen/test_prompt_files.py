"""Prompts stay where the app keeps them."""

import pytest

from ci_eval.errors import ConfigError

CASES = [{"id": "a", "input": 1, "expected": 1, "vars": {"question": "Why {this}?"}}]
APP = """\
import os, textwrap
raise SystemExit("this file is never run")
RULES = "Use {braces}" " and {{ these }}."
SYSTEM: str = textwrap.dedent(f'''
    Hello. {RULES}
''').strip()
class Sql:
    ASK = "Q: {question} {{}}"
    ASK += "!"
BY_NAME = {"short": "S", "live": os.environ["P"]}
EITHER = "a"
if os.name == "nt":
    EITHER = "b"
def build():
    return RULES
"""
FILES = {
    "app.py": APP,
    "p.yml": "sql:\n  - {text: 'Y {{ question }}'}\n",
    "p.json": '{"a.b": "J {question}"}',
    "p.toml": '[sql]\nsystem = "T"\n',
    "rules.md": '# Rules {#rules}\nGive {"a": 1}.\n',
    "ask.md": '# Task {#task}\n{question} as {"a": 1}\n',
    "old.md": "{{ question }} {question}\n",
    "old.j2": "{question}",
    "empty.md": "",
}


@pytest.fixture
def prompts(suite_of):
    return lambda **settings: suite_of({"cases.json": CASES} | FILES, **settings).subjects[0].prompts


@pytest.mark.parametrize(
    ("settings", "text", "warning"),
    [
        ({"system": "app.py:SYSTEM"}, "Hello. Use {braces} and {{ these }}.", ""),
        ({"prompt": "app.py:Sql.ASK"}, "Q: Why {this}? {}!", ""),
        ({"system": "app.py:Sql.ASK"}, "Q: {question} {{}}!", "`system_format: placeholders`"),
        ({"prompt": "app.py:Sql.ASK", "prompt_format": "text"}, "Q: {question} {{}}!", ""),
        ({"system": "app.py:BY_NAME.short"}, "S", ""),
        ({"prompt": "p.yml:sql.0.text"}, "Y Why {this}?", ""),
        ({"prompt": "p.json:a.b"}, "J Why {this}?", ""),
        ({"system": "p.toml:sql.system"}, "T", ""),
        ({"system": "rules.md"}, FILES["rules.md"], ""),
        ({"prompt": "ask.md"}, '# Task {#task}\nWhy {this}? as {"a": 1}\n', ""),
        ({"prompt": "old.md"}, "Why {this}? {question}", "is sent unfilled"),
        ({"prompt": "old.j2"}, "{question}", "is sent unfilled"),
        ({"prompt": "empty.md"}, "", "`empty.md` is empty"),
        ({"prompt": "写一个函数。"}, "写一个函数。", ""),
        ({"prompt": "回答{question}"}, "回答Why {this}?", ""),
    ],
)
def test_what_is_sent(prompts, settings, text, warning):
    template = prompts(**settings)[next(iter(settings))]
    assert template.render(CASES[0]["vars"]) == text
    assert warning in template.warning and bool(warning) == bool(template.warning)


def test_a_default_prompt_that_hides_the_cases_variables_is_warned_of(prompts):
    assert "does not show the cases' `question`" in prompts()["prompt"].warning
    assert prompts(language="none")["prompt"].warning == ""


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("app.py:SYSTM", "has no `SYSTM`"),
        ("app.py:BY_NAME.live", "app.py:10: .* cannot be known without running"),
        ("app.py:EITHER", "app.py:12: .* cannot be known without running"),
        ("app.py:build", "app.py:14: .* `provider: command`"),
        ("p.yml:sql", "is not text"),
        ("gone.py:A", "no file `gone.py`"),
        ("提示.j2", "no file"),
        ("cases.json:0.id", "holds the answers"),
    ],
)
def test_a_prompt_that_cannot_be_had_says_why(prompts, prompt, message):
    with pytest.raises(ConfigError, match=message):
        prompts(prompt=prompt)


def test_only_an_edit_to_the_constant_starts_a_run_and_a_whole_source_file_is_warned_of(scenario):
    scenario.start(2, files={"app.py": "SYSTEM = 'Be brief.'\n"}, suites={"csv": {"system": "app.py:SYSTEM"}})
    assert scenario.edit(files={"app.py": "import os\n\nSYSTEM = 'Be ' + 'brief.'\n"}).run().verdict == "skipped"
    report, calls = scenario.edit(files={"app.py": "import os\n\nSYSTEM = 'Be kind.'\n"}).calls_during()
    assert [(change.path, change.line) for change in report.suites[0].changes] == [("app.py", 3)]
    assert {call.body["messages"][0]["content"] for call in calls} == {"Be brief.", "Be kind."}
    assert "write `app.py:NAME`" in scenario.edit(suites={"csv": {"system": "app.py"}}).run().suites[0].notes[0]
