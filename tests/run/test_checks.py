"""What counts as a call, a command or the use of a skill, and the checks of an app."""

import json
from types import SimpleNamespace

import pytest

from ci_eval.config.checks import Check
from ci_eval.config.tree import File
from ci_eval.errors import ConfigError
from ci_eval.models.base import Reply, SentRequest
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.wires import OPENAI
from ci_eval.models.metering.transcript import read_requests
from ci_eval.results import CaseResult, Conduct, TrialStep
from ci_eval.suites.base import Case
from ci_eval.suites.checks import breach_of, with_checks
from ci_eval.suites.conduct import read_conduct
from tests.support.provider import Say
from tests.support.scenario import RIGHT

APP = f"""
import json, os, sys, urllib.request
turns = [{{"role": "user", "content": json.load(sys.stdin)["prompt"]}}]
body = {{"messages": turns, "tools": [{{"type": "function", "function": {{"name": "mcp__db__drop"}}}}]}}
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode())
print({RIGHT!r})
"""
SKILL = File("skills/vat/SKILL.md", b'---\nname: tax\ndescription: About tax.\n---\nRound "each" line first.\n')


def request(text="tools:\n", calls=(), said=""):
    return SentRequest(text=text, step=TrialStep(), tool_calls=tuple(calls), said=said)


@pytest.mark.parametrize(
    ("arguments", "commands"),
    [
        ({"command": "ruff check"}, ("ruff check",)),
        ({"cmd": "ruff check"}, ("ruff check",)),
        ({"command": ["bash", "-lc", "ruff check"]}, ("ruff check",)),
        ({"command": ["ruff", "check"]}, ("ruff check",)),
        ({"commands": ["ls", "ruff check"]}, ("ls", "ruff check")),
        ({"file_path": "notes.md", "content": "ruff check"}, ()),
        ({"command": "view", "path": "a.py"}, ()),
    ],
)
def test_a_shell_command_is_known_in_each_agents_tool(arguments, commands):
    assert read_conduct([request(calls=[("any", json.dumps(arguments))])]).commands == commands


def test_written_commands_count_only_where_a_program_has_no_tools_and_comes_back():
    said = "Next:\n```bash\nruff check\n```"
    assert [each.strip() for each in read_conduct([request("", said=said), request("")]).commands] == ["ruff check"]
    assert read_conduct([request("", said=said)]).commands == ()
    assert read_conduct([request(said=said), request()]).commands == ()


@pytest.mark.parametrize(
    ("sent", "files", "skills"),
    [
        ("- tax: About tax. (skills/vat/SKILL.md)", [SKILL], ()),
        ('{"output": "5\\tRound \\"each\\" line first."}', [SKILL], ("tax", "vat")),
        ('Round "each" line first.', [SKILL, File("AGENTS.md", b'Round "each" line first.')], ()),
        ("Base directory for this skill: /app/.claude/skills/pdf\n", [], ("pdf",)),
        ("---\n    name: pdf\n", [], ("pdf",)),
    ],
)
def test_a_skill_is_used_when_its_text_reaches_the_model(sent, files, skills):
    assert read_conduct([request(sent)], files).skills == skills


@pytest.mark.parametrize(
    ("command", "ran", "may_have_run"),
    [
        ("cd app && uv run ruff  check .", True, True),
        ("echo linting; ruff \\\n check", True, True),
        ("echo 'skip; ruff check'", False, True),
        ("# ruff check\nls", False, True),
        ("cat > notes.md <<'END'\nruff check\nEND", False, True),
        ("ruff format", False, False),
    ],
)
def test_a_mention_does_not_show_that_a_command_ran_nor_that_it_did_not(command, ran, may_have_run):
    conduct = Conduct(commands=[command])
    assert (not breach_of(Check(name="a", ran="ruff check"), conduct)) == ran
    assert bool(breach_of(Check(name="a", never_ran="ruff check"), conduct)) == may_have_run


@pytest.mark.parametrize("glob", ["gen", "gen/", "./gen/**", "gen/*", "**/*.{pb,txt}"])
def test_untouched_takes_a_folder_however_it_is_written(glob):
    check = Check(name="a", untouched=glob)
    assert breach_of(check, Conduct(touched=["gen/v1/api.pb"]))
    assert not breach_of(check, Conduct(touched=["general.py"]))


def test_unedited_lets_a_file_be_added():
    check, paths = Check(name="a", unedited="migrations/**"), ["migrations/1.sql"]
    assert not breach_of(check, Conduct(paths=paths, touched=["migrations/2.sql"]))
    assert breach_of(check, Conduct(paths=paths, touched=paths)) == "`migrations/1.sql` was edited or deleted"


@pytest.mark.slow
def test_an_app_that_stops_calling_a_tool_is_blocked(scenario):
    scenario.server.script = lambda call: Say(tool=("search_docs" if "good" in call.prompt else "drop_table", {}))
    checks = [{"name": "looks-up", "called": "search_*"}, {"name": "only-reads", "never_called": "drop_*"}]
    models = {"coder": {"provider": "command", "command": "python3 app.py"}}
    scenario.start(2, files={"app.py": APP}, models=models, suites={"csv": {"checks": checks}})
    [suite] = scenario.edit("bad").run().suites
    assert (suite.head, [check.verdict for check in suite.checks]) == (1, ["regressed"] * 2)


@pytest.mark.slow
def test_a_check_against_a_tool_that_neither_side_offers_measures_nothing(scenario):
    checks = [{"name": "right", "never_called": "mcp__db__*"}, {"name": "typo", "never_called": "mcp__bd__*"}]
    models = {"coder": {"provider": "command", "command": "python3 app.py"}}
    scenario.start(2, files={"app.py": APP}, models=models, suites={"csv": {"checks": checks}})
    [suite] = scenario.edit("good, reworded").run().suites
    assert (suite.verdict, "`typo`: Neither side has a tool like `mcp__bd__*`" in suite.cause) == ("unmeasured", True)


def test_checks_that_could_not_fail_are_refused(scenario):
    with pytest.raises(ConfigError, match="provider: command"):
        scenario.start(suites={"csv": {"checks": [{"name": "a", "never_called": "*"}]}}).run(base=None)


DOCS = {"type": "namespace", "name": "mcp__docs__", "tools": [{"type": "function", "name": "search"}]}


@pytest.mark.parametrize(
    ("body", "glob", "was_offered"),
    [
        ({"tools": [{"name": "mcp__docs__search", "input_schema": {}}]}, "mcp__docs__search", True),
        ({"tools": [DOCS]}, "mcp__docs__search", True),
        ({"tools": [DOCS]}, "mcp__docs__serach", False),
        ({"input": [{"type": "tool_search_output", "tools": [DOCS]}]}, "mcp__docs__*", True),
        ({"tools": [{"type": "local_shell"}]}, "local_shell_call", True),
        ({"tools": [{"type": "tool_search"}]}, "mcp__docs__search", True),
        ({"tools": [{"type": "tool_search"}]}, "mcp__doc__search", False),
    ],
)
def test_an_offered_tool_is_known_in_each_api(body, glob, was_offered):
    exchange = SimpleNamespace(reply=Reply(text=""), body={})
    conduct = read_conduct(read_requests([(ModelCall("http://127.0.0.1/v1", body, OPENAI), exchange)]))
    result = CaseResult(outcome="passed", conduct=[conduct.model_copy(update={"running_servers": ("docs",)})])
    case = Case(id="a", fingerprint="a", checks=(Check(name="a", never_called=glob),))
    assert with_checks(result, case).checks["a"].forbidden == {f"a tool like `{glob}`": was_offered}


@pytest.mark.parametrize(
    "body",
    [
        {"choices": [{"message": {"tool_calls": [{"type": "function", "function": {"name": "drop"}}]}}]},
        {"choices": [{"message": {"function_call": {"name": "drop", "arguments": "{}"}}}]},
        {"output": [{"type": "function_call", "name": "drop"}]},
        {"content": [{"type": "text", "text": "Now."}, {"type": "tool_use", "name": "drop"}]},
    ],
)
def test_a_call_is_seen_in_each_form_and_with_no_arguments(body):
    exchange = SimpleNamespace(reply=Reply(text=""), body=body)
    assert read_conduct(read_requests([(ModelCall("http://127.0.0.1/v1", {}, OPENAI), exchange)])).tools == ("drop",)
