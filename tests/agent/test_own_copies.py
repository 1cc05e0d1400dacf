"""A `local` source holds the base's copy of an agent's files, and the change's agent must not get that one."""

import json

import pytest

from ci_eval.errors import ConfigError
from ci_eval.run.plan.configs import read_configs
from ci_eval.run.plan.planner import make_plan
from ci_eval.run.request import RunRequest
from tests.agent.kit import SHOP, SHOP_OPTIONS, config, measure, shop_config, task_files
from tests.support.provider import Provider
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

MEND = "echo 'def total(p): return sum(p)\ndef is_dear(p): return p > 100' > shop/prices.py"
RUNS = "import os; os.system(%s)"
GATE = {"gate": {"resample": False}}


def planned(repo, base):
    request = RunRequest(config=repo.root / "ci-eval.yml", environ={}, base=base)
    return [type(each).__name__ for each in make_plan(read_configs(request), request).entries]


@pytest.fixture
def server():
    with Provider() as server:
        yield server


@pytest.mark.parametrize(
    ("agent", "files", "edited"),
    [
        ({"command": "python3 -m helper"}, {"helper/__main__.py": RUNS % repr(MEND)}, "helper/__main__.py"),
        ({"command": "python3 a.py"}, {"a.py": RUNS % "open('steps.txt').read()", "steps.txt": MEND}, "steps.txt"),
        ({"command": ["sh", "-c", "python3 tools/a.py 2>&1"]}, {"tools/a.py": RUNS % repr(MEND)}, "tools/a.py"),
        ({"command": "sh run.sh"}, {"run.sh": 'sh "$CI_EVAL_AGENT/a.sh"', "a.sh": MEND}, "a.sh"),
        ({"command": "sh run.sh"}, {"run.sh": "exec sh tools/a.sh", "tools/a.sh": MEND}, "tools/a.sh"),
    ],
)
def test_its_files_are_each_sides_own_however_it_finds_them(repo, server, agent, files, edited):
    base = repo.commit(shop_config(server, agent=agent, **GATE) | files)
    repo.write({edited: ""})
    [suite] = measure(repo, base).suites
    assert (suite.base, suite.head) == (1, 0)


@pytest.mark.parametrize(("listed", "read"), [("web/STEPS.md", "STEPS.md"), ("AGENTS.md", "AGENTS.md")])
def test_a_project_in_a_monorepo_has_each_sides_instructions(repo, server, listed, read):
    source = {"source": SHOP_OPTIONS["source"] | {"path": "web"}, "kinds": ["function"], "tasks": 1}
    agent = {"command": ["sh", "-ec", f"grep -q Outer AGENTS.md; sh {read}"], "instructions": ["AGENTS.md", listed]}
    files = config(
        server, agent=agent, suite={"repositories": [SHOP_OPTIONS | source]}, sandbox={"kind": "process"}, **GATE
    )
    files |= {f"web/{path}": text for path, text in SHOP.items()} | {"AGENTS.md": "# Outer", f"web/{read}": MEND}
    base = repo.commit(files)
    repo.write({f"web/{read}": ""})
    [suite] = measure(repo, base).suites
    assert (suite.base, suite.head) == (1, 0)


@pytest.mark.parametrize("edit", ["renames", "moves", "stops watching"])
def test_the_changes_instructions_reach_the_bases_tasks_whatever_else_it_edits(repo, server, edit):
    def files(name, folder, watch):
        source = {"name": name, "source": SHOP_OPTIONS["source"] | {"path": folder}, "kinds": ["function"], "tasks": 1}
        suite = {"repositories": [SHOP_OPTIONS | source], "watch": watch}
        agent = {"command": ["sh", "-c", "sh STEPS || sh AGENTS.md"], "instructions": [], "model": None}
        return config(server, agent=agent, suite=suite, sandbox={"kind": "process"}, **GATE)

    watch, read = (["web/STEPS"], "STEPS") if edit == "stops watching" else ([], "AGENTS.md")
    project = {f"web/{path}": text for path, text in (SHOP | {read: MEND}).items()}
    base, folder = repo.commit(files("shop", "web", watch) | project), "site" if edit == "moves" else "web"
    (repo.root / "web").rename(repo.root / folder)
    repo.commit(files("shop" if watch else "store", folder, []) | {f"{folder}/{read}": ""})
    [suite] = measure(repo, base).suites
    assert (suite.base, suite.head) == (1, 0)


@pytest.mark.parametrize(
    ("path", "is_measured"),
    [
        ("shop/.claude/skills/a/SKILL.md", True),
        ("scripts/hook.py", True),
        ("scripts/context.py", True),
        ("shop/environment/project/AGENTS.md", True),
        ("manage.py", False),
    ],
)
def test_what_an_agent_reads_or_starts_unasked_is_measured(repo, server, path, is_measured):
    hook = {"command": '"$CLAUDE_PROJECT_DIR"/scripts/hook.py'}
    settings = {"hooks": {"Stop": [{"hooks": [hook]}]}, "permissions": {"allow": ["Bash(python manage.py test)"]}}
    files = {".claude/settings.json": json.dumps(settings), "scripts/hook.py": "import context", path: "import context"}
    base = repo.commit(shop_config(server) | files | {".gitignore": ".mcp.json", ".mcp.json": "{}"})
    repo.write({path: "# edited"})
    assert planned(repo, base) == ["Compare" if is_measured else "Final"]


def test_skills_in_a_submodule_are_refused(repo, server):
    Repo(repo.root / ".claude/skills").commit({"a/SKILL.md": ""})
    with pytest.raises(ConfigError, match="is a submodule"):
        planned(repo, repo.commit(shop_config(server)))


def test_two_instructions_cannot_lie_at_one_path(repo, server):
    files = config(server, agent={"instructions": ["../AGENTS.md", "AGENTS.md"]}) | task_files("a")
    repo.commit({f"evals/{path}": text for path, text in files.items()} | {"AGENTS.md": "Outer."})
    with pytest.raises(ConfigError, match="would lie at one path"):
        read_configs(RunRequest(config=repo.root / "evals/ci-eval.yml", environ={}))


def test_an_agent_put_in_front_does_not_take_the_bases_place(repo, server):
    base = repo.commit(files := shop_config(server))
    edited = json.loads(files["ci-eval.yml"])
    edited["agents"] = {name: edited["agents"]["helper"] | {"args": [name]} for name in ("extra", "helper")}
    edited["suites"]["fixes"]["agent"] = ["extra", "helper"]
    repo.write({"ci-eval.yml": json.dumps(edited)})
    request = RunRequest(config=repo.root / "ci-eval.yml", environ={}, base=base)
    assert [each.heading.is_candidate for each in make_plan(read_configs(request), request).entries] == [True, False]


def test_an_agent_added_to_a_grid_takes_no_instructions_from_the_others(repo, server):
    files = shop_config(server, agent={"command": "sh AGENTS.md", "instructions": [], "model": None}, **GATE)
    base = repo.commit(files | {"AGENTS.md": MEND})
    grid = json.loads(files["ci-eval.yml"])
    grid["agents"]["other"] = {"command": "true", "instructions": ["AGENTS.md"]}
    grid["suites"]["fixes"]["agent"] = ["helper", "other"]
    repo.write({"ci-eval.yml": json.dumps(grid)})
    assert planned(repo, base) == ["Final", "Compare"]


def generating(server, command):
    repository = SHOP_OPTIONS | {"kinds": ["function"], "tasks": 1, "setup_commands": [command]}
    return SHOP | config(
        server, agent={"instructions": []}, suite={"repositories": [repository]}, sandbox={"kind": "process"}
    )


@pytest.mark.parametrize("command", [["sh", ["-c", "cat rules/*.txt > CLAUDE.md"]], ["sh", ["rules/join.sh"]]])
def test_instructions_that_set_up_writes_are_refused(repo, server, command):
    base = repo.commit(generating(server, command) | {"rules/a.txt": "a", "rules/join.sh": "cat rules/* > CLAUDE.md"})
    repo.write({"rules/a.txt": "b"})
    with pytest.raises(ConfigError, match=r"set-up writes `CLAUDE\.md`"):
        planned(repo, base)


def test_they_are_found_in_the_workspace_where_no_command_names_them(repo, server):
    repo.commit(generating(server, ["sh", ["-c", "n=CLAUDE; echo a > $n.md"]]))
    [suite] = measure(repo).suites
    assert (suite.verdict, server.calls) == ("unmeasured", [])
    assert "set-up writes `CLAUDE.md`" in suite.cause
