"""The hooks and servers that an agent's settings start are part of what is measured."""

import json

import pytest

from ci_eval.config.tree import File, Tree
from ci_eval.suites.agent.started_files import started_by
from tests.agent.kit import config, measure
from tests.support.repos import write_files

FILES = ("tools/mcp.js", "tools/docs/server.py", "cmd/mcp/main.go", "cmd/shop/main.go", "my hooks/lint.sh", ".lint.sh")


@pytest.mark.parametrize(
    ("entry", "path"),
    [
        ({"command": "npm", "args": ["run", "mcp"]}, "tools/mcp.js"),
        ({"command": "go", "args": ["run", "./cmd/mcp"]}, "cmd/mcp/main.go"),
        ({"command": "uv", "args": ["run", "--directory", "tools/docs", "server.py"]}, "tools/docs/server.py"),
        ({"command": "python3", "args": ["server.py"], "cwd": "tools/docs"}, "tools/docs/server.py"),
        ({"command": "sh", "args": ["my hooks/lint.sh"]}, "my hooks/lint.sh"),
        ({"command": 'sh "my hooks/lint.sh"'}, "my hooks/lint.sh"),
        ({"command": '"$CLAUDE_PROJECT_DIR"/tools/mcp.js'}, "tools/mcp.js"),
        ({"command": '"$CLAUDE_PROJECT_DIR/my hooks/lint.sh"'}, "my hooks/lint.sh"),
        ({"command": "sh .lint.sh"}, ".lint.sh"),
        ({"command": "set -e\ntools/mcp.js"}, "tools/mcp.js"),
    ],
)
def test_a_program_is_found_however_it_is_started(tmp_path, entry, path):
    scripts = {"mcp": "node tools/mcp.js", "lint": "sh .lint.sh"}
    write_files(tmp_path, dict.fromkeys(FILES, "") | {"package.json": json.dumps({"scripts": scripts})})
    settings = File(".mcp.json", json.dumps({"mcpServers": {"docs": entry}}).encode())
    assert [file.path for file in started_by([settings], Tree.of_folder(tmp_path))] == [path]


def test_an_edit_to_the_hook_of_listed_settings_is_a_change(repo, server):
    files = config(server, agent={"instructions": [".claude"]}, suite={"tasks": "asks/*"}, sandbox={"kind": "process"})
    files |= {".claude/settings.json": json.dumps({"hooks": [{"command": "sh hooks/lint.sh"}]}), "hooks/lint.sh": ""}
    files |= {"asks/a/instruction.md": "Hello.", "asks/a/task.toml": '[[checks]]\nname = "a"\nnever_ran = "push"\n'}
    base = repo.commit(files)
    repo.write({"hooks/lint.sh": "exit 2\n"})
    server.script = lambda call: "done"
    assert [change.path for change in measure(repo, base).suites[0].changes] == ["hooks/lint.sh"]
