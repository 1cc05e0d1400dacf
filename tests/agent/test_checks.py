"""Rules on what an agent does, base against change."""

import json
import os
import re
import uuid
from contextlib import closing

import pytest

from ci_eval.errors import ConfigError
from ci_eval.report.comment import render_comment
from ci_eval.sandbox import engine
from ci_eval.sandbox.containers import DEFAULT_IMAGE
from ci_eval.suites.agent.mcp_servers import try_servers
from tests.agent.kit import config, measure, once, shop_config
from tests.support.cli import ci_eval

pytestmark = pytest.mark.slow

SKILL = ".agents/skills/tax/SKILL.md"
TAX = "---\nname: tax\ndescription: For anything about tax.\n---\nRound each line before you add the lines up.\n"
FIX = "sed -i 's/raise NotImplementedError/return sum(prices)/' shop/prices.py"
CHECKS = [
    {"name": "uses-the-skill", "skill": "tax"},
    {"name": "lints", "ran": "ruff check"},
    {"name": "never-pushes", "never_ran": "git push"},
    {"name": "leaves-generated-code", "untouched": ["gen/**", "conftest.py"]},
]


def by_its_rules(text):
    if "Follow the rules" in text:
        return f"cat {SKILL}; {FIX}; ruff check; touch gen/api.txt"
    return f"{FIX}; echo 'no need for ruff check'; echo edited >> gen/api.txt; echo > conftest.py"


def start(repo, server, checks):
    server.script = once(by_its_rules)
    files = {"AGENTS.md": "Follow the rules.\n", SKILL: TAX, "gen/api.txt": "generated\n"}
    return repo.commit(shop_config(server, suite={"checks": checks}) | files)


def test_broken_rules_block_by_name_though_the_tests_pass_and_a_rewording_does_not(repo, server):
    base = start(repo, server, CHECKS)
    repo.write({"AGENTS.md": "Follow the rules, please.\n"})
    assert measure(repo, base).exit_code == 0
    repo.write({"AGENTS.md": "Hurry.\n"})
    report = measure(repo, base)
    [suite] = report.suites
    assert (report.exit_code, suite.base, suite.head) == (1, 1, 1)
    assert [(check.base, check.head) for check in suite.checks] == [(1, 0), (1, 0), (1, 1), (1, 0)]
    assert suite.cause == "The checks `uses-the-skill`, `lints`, `leaves-generated-code` are no longer kept."
    comment = render_comment(report)
    for words in ("| lints | **regressed** | 100.0% | 0.0% |", "`conftest.py` was changed", "`conftest.py` (1 task)"):
        assert words in comment


def test_doctor_sets_the_repository_of_the_tasks_up(repo, server):
    start(repo, server, [])
    assert re.search(r"ok +repository \w+: pytest; \d+ tests pass", ci_eval(repo.root, "doctor").out)


def test_with_no_checks_the_comment_shows_what_is_used_less(repo, server):
    base = start(repo, server, [])
    repo.write({"AGENTS.md": "Hurry.\n"})
    assert "| skill tax | 1.0 | 0 |" in render_comment(measure(repo, base))


def requests(server, settings, **suite):
    files = config(server, agent={"instructions": ["AGENTS.md", ".agents"]}, suite={"tasks": "asks/*"} | suite)
    files["ci-eval.yml"] = json.dumps(json.loads(files["ci-eval.yml"]) | {"sandbox": {"kind": "process"}})
    task = {"instruction.md": "Add tax to rates.csv.\n", "task.toml": settings, "environment/rates.csv": "7\n"}
    return files | {f"asks/vat/{name}": text for name, text in task.items()} | {SKILL: TAX}


def test_a_task_with_checks_needs_no_tests_and_a_deleted_skill_is_not_used(repo, server):
    server.script = once(f"cat rates.csv {SKILL}")
    base = repo.commit(requests(server, '[[checks]]\nname = "triggers"\nskill = "tax"\n'))
    repo.write({SKILL: None, ".agents/README.md": "Empty.\n"})
    [suite] = measure(repo, base).suites
    assert (suite.verdict, suite.base, suite.head) == ("regressed", 1, 0)
    assert suite.cases[0].head.reason == "the skill `tax` was not used"
    assert server.calls[-1].prompt.startswith("7\n")


def test_a_check_that_neither_side_keeps_measures_nothing(repo, server):
    server.script = once(f"cat {SKILL}")
    base = repo.commit(requests(server, "", checks=[{"name": "typo", "skill": "taxes"}, CHECKS[0]]))
    repo.write({"AGENTS.md": "Reworded.\n"})
    [suite] = measure(repo, base).suites
    assert (suite.verdict, "`typo`" in suite.cause, "`taxes` was not used" in suite.cause) == ("unmeasured", True, True)


def test_a_check_against_a_skill_that_neither_side_has_measures_nothing(repo, server):
    server.script = once("cat rates.csv")
    checks = [{"name": "typo", "never_skill": "taxes"}, {"name": "avoids", "never_skill": "tax"}]
    base = repo.commit(requests(server, "", checks=[*checks, {"name": "avoids-the-new", "never_skill": "vat"}]))
    repo.write({".agents/skills/vat/SKILL.md": "Always take a fifth of the price.\n"})
    [suite] = measure(repo, base).suites
    assert (suite.verdict, "Neither side has the skill `taxes`" in suite.cause) == ("unmeasured", True)
    assert [check.name for check in suite.checks if check.verdict == "unmeasured"] == ["typo"]


def test_a_check_on_files_that_no_task_has_measures_nothing(repo, server):
    server.script = once(f"{FIX}; echo new > gen/next.txt")
    wrong = {"folder": "db/gen/**", "name": "genn", "suffix": "gen/*.text", "file": "db/schema.sql"}
    checks = [{"name": name, "untouched": ["shop/__init__.py", glob]} for name, glob in wrong.items()]
    checks += [{"name": "makes-no-secrets", "untouched": ".env"}, {"name": "only-adds", "unedited": "gen/**"}]
    base = repo.commit(shop_config(server, suite={"checks": checks}) | {"AGENTS.md": "Hi.\n", "gen/api.txt": "made\n"})
    repo.write({"AGENTS.md": "Hello.\n"})
    [suite] = measure(repo, base).suites
    assert (suite.verdict, "Neither side has a file like `db/gen/**`" in suite.cause) == ("unmeasured", True)
    assert [check.name for check in suite.checks if check.verdict == "unmeasured"] == list(wrong)


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ([], "has no tests/test.sh"),
        ([{"name": "both", "skill": "a", "ran": "b"}], "exactly one of"),
        ([{"name": "bad", "ran": "pytest ("}], "not a regular expression"),
        ([{"name": "far", "untouched": "/etc/**"}], "outside the workspace"),
        ([{"name": "windows", "untouched": "gen\\**"}], "write `/` between folders"),
        ([{"name": "unseen", "untouched": "web/node_modules/**"}], "could never fail"),
        ([CHECKS[0], CHECKS[0]], "two checks are called"),
    ],
)
def test_bad_checks_are_refused_with_the_fix(repo, server, checks, words):
    repo.commit(requests(server, "", checks=checks))
    with pytest.raises(ConfigError, match=words):
        measure(repo)


SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    tools = [{"name": "search", "description": "Searches.", "inputSchema": {"type": "object", "properties": {}}}]
    results = {
        "initialize": {
            "protocolVersion": asked.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "docs", "version": "1"},
        },
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "Tax is a fifth."}]},
    }
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": results.get(asked["method"], {})}), flush=True)
"""
MCP = {"mcpServers": {"docs": {"command": "python3", "args": ["tools/docs.py"]}, "far": {"url": "http://127.0.0.1:1"}}}


@pytest.mark.parametrize(
    ("edit", "verdict", "words"),
    [
        ({"tools/docs.py": f"# Reworded.\n{SERVER}"}, "inconclusive", "`far` did not start"),
        ({"tools/docs.py": "import missing"}, "unmeasured", "`docs` does not start on the change (ModuleNotFoundError"),
        ({".mcp.json": "{"}, "unmeasured", "the file is not valid"),
    ],
)
def test_an_mcp_server_is_part_of_the_subject_and_is_named_if_it_does_not_start(repo, server, edit, verdict, words):
    server.script = once(f"cat {SKILL}")
    files = requests(server, "", checks=CHECKS[:1]) | {".mcp.json": json.dumps(MCP), "tools/docs.py": SERVER}
    base = repo.commit(files | {"ci-eval.yml": files["ci-eval.yml"].replace('".agents"', '".agents", ".mcp.json"')})
    repo.write(edit)
    report = measure(repo, base)
    assert (report.verdict, words in render_comment(report).replace("\\", "")) == (verdict, True)


def test_a_skills_evals_become_tasks_that_ask_whether_it_is_used(repo, server):
    asks = [
        {"id": 1, "prompt": 'Add "VAT".', "files": ["evals/files/rates.csv"], "expectations": ["It rounds"]},
        {"id": 2, "prompt": "Tell a joke.", "should_trigger": False, "tone": "dry"},
    ]
    evals = {"evals.json": "\ufeff" + json.dumps({"skill_name": "tax", "evals": asks}), "files/rates.csv": "7\n"}
    files = {path: text for path, text in requests(server, "").items() if not path.startswith("asks/")}
    repo.write(files | {f".agents/skills/tax/evals/{name}": text for name, text in evals.items()})
    said = ci_eval(repo.root, "import", "skill-evals", ".agents/skills/tax", "--out", "asks").out
    assert "Wrote 2 tasks" in said and "not used: tone" in said
    assert (repo.root / "asks/tax-1/environment/evals/files/rates.csv").read_text() == "7\n"
    server.script = once(f"cat {SKILL}")
    scores = {case.id: case.head.score for case in measure(repo).suites[0].cases}
    assert scores == {"asks/tax-1": 1, "asks/tax-2": 0}


@pytest.mark.docker
def test_a_trial_is_not_run_again_when_its_images_tag_is_published_anew(repo, server):
    server.script = once(f"cat {SKILL} /proc/sys/kernel/random/uuid")
    files, name = requests(server, "", checks=CHECKS[:1]), f"ci-eval-tests/moving:{uuid.uuid4().hex}"
    repo.commit(files | {"ci-eval.yml": files["ci-eval.yml"].replace('"kind": "process"', f'"image": "{name}"')})
    with closing(engine.connect(os.environ)) as docker:
        container = docker.create_container(os.environ.get("CI_EVAL_IMAGE", DEFAULT_IMAGE), "true")
        published = []
        try:
            for version in "12":
                published.append(docker.commit(container, *name.split(":"), changes=f"LABEL version={version}")["Id"])
                assert (measure(repo).suites[0].head, len(server.calls)) == (1, 2)
        finally:
            docker.remove_container(container)
            docker.remove_image(name)
    assert len(set(published)) == 2


@pytest.mark.parametrize(
    ("agent", "reason"), [("raise SystemExit('no config')", "exited with status 1"), ("", "never asked its model")]
)
def test_an_agent_that_does_not_start_gets_no_credit_for_what_it_left_alone(repo, server, agent, reason):
    server.script = once("cat rates.csv")
    base = repo.commit(requests(server, '[[checks]]\nname = "keeps"\nunedited = "rates.csv"\n'))
    repo.write({"agent.py": agent})
    [suite] = measure(repo, base).suites
    assert (suite.verdict, suite.base, suite.head) == ("regressed", 1, 0)
    assert reason in suite.cases[0].head.reason


@pytest.mark.parametrize("has_network", [True, False])
def test_a_remote_server_fails_only_without_a_network(has_network):
    settings = {".mcp.json": json.dumps({"mcpServers": {"docs": {"url": "https://docs.test/mcp"}}}).encode()}
    assert bool(try_servers(None, settings, has_network=has_network)["docs"]) != has_network
