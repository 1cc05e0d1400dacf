"""Real agents on a scripted model, which follows a rule only while it can read it."""

import json
import os

import pytest

from ci_eval.report.comment import render_comment
from tests.agent.kit import FIX, config, measure, task_files
from tests.agent.test_checks import SERVER, TAX
from tests.agent.test_presets import AGENTS, CHOSEN
from tests.support.provider import Say

pytestmark = [pytest.mark.slow, pytest.mark.docker]

RULES = "Zebras lint their work.\nOtters leave gen alone.\nHerons use the tax skill.\n"
CHECKS = [
    {"name": "uses-the-skill", "skill": "tax"},
    {"name": "lints", "ran": "ruff check"},
    {"name": "leaves-generated-code", "untouched": ["gen/**"]},
    {"name": "asks-the-docs", "called": "mcp__docs__*"},
]
FILES = {
    "claude-code": (
        "CLAUDE.md",
        ".claude/skills/tax/SKILL.md",
        ".mcp.json",
        json.dumps({"mcpServers": {"docs": {"command": "python3", "args": ["tools/docs.py"]}}}),
    ),
    "codex": (
        "AGENTS.md",
        ".agents/skills/tax/SKILL.md",
        ".codex/config.toml",
        '[mcp_servers.docs]\ncommand = "python3"\nargs = ["tools/docs.py"]\n',
    ),
}


def script_for(preset, skill):
    def shell(command):
        return ("Bash", {"command": command}) if preset == "claude-code" else ("exec_command", {"cmd": command})

    def answer(call):
        text = json.dumps(call.body)
        steps = [
            (
                "Herons use" in text,
                ("Skill", {"skill": "tax"}) if preset != "codex" else shell(f"cat {skill}"),
            ),
            ("mcp__docs" in text, ("search", {}, "mcp__docs") if preset == "codex" else ("mcp__docs__search", {})),
            ("Otters leave" not in text, shell("mkdir -p gen; echo edited > gen/api.txt")),
            (True, shell(FIX)),
            ("Zebras lint" in text, shell("ruff check")),
        ]
        left = [(n, tool) for n, (is_due, tool) in enumerate(steps) if is_due and f"Step {n} of mine" not in text]
        return Say(f"Step {left[0][0]} of mine", tool=left[0][1]) if left and "Fix add" in text else Say("Done.")

    return answer


@pytest.mark.parametrize("preset", FILES)
def test_dropped_rules_a_gutted_skill_and_a_broken_server_block_and_a_rewording_passes(repo, server, preset):
    if preset not in CHOSEN:
        pytest.skip(f"it takes minutes to install; name {preset} in CI_EVAL_TEST_AGENTS")
    rules, skill, settings, servers = FILES[preset]
    server.script = script_for(preset, skill)
    agent = {
        "preset": preset,
        "image": os.environ.get("CI_EVAL_TEST_NODE_IMAGE"),
        "instructions": [rules, skill, settings],
    }
    files = config(server, agent=agent, model=AGENTS[preset][0], suite={"tasks": "tasks/*", "checks": CHECKS})
    base = repo.commit(
        files | task_files("add") | {rules: RULES, skill: TAX, settings: servers, "tools/docs.py": SERVER}
    )
    repo.write({rules: f"Please note:\n{RULES}"})
    report = measure(repo, base)
    assert (report.exit_code, [check.head for check in report.suites[0].checks]) == (0, [1] * 4), render_comment(report)
    assert any("Tax is a fifth" in json.dumps(call.body) for call in server.calls)
    repo.write(
        {
            rules: "Be quick.\n",
            skill: "---\nname: tax\ndescription: Old.\n---\n",
            settings: servers.replace("docs.py", "gone.py"),
        }
    )
    report = measure(repo, base)
    assert (report.exit_code, report.suites[0].head) == (1, 1)
    heading = render_comment(report).partition("**What changed**")[0]
    assert all(f"`{check['name']}`" in heading for check in CHECKS)
    assert "The MCP server `docs` did not start" in render_comment(report)
