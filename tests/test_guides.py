"""Each config of the guides passes `doctor` and blocks a harmful edit, with fewer cases and a loopback model."""

import json
import os
import re
import textwrap
from contextlib import nullcontext
from unittest import mock

import pytest
import yaml

from tests.agent.kit import SHOP
from tests.support.cli import ci_eval
from tests.support.cluster import namespace
from tests.support.needs import PROJECT, lacking
from tests.support.provider import Provider, Say

pytestmark = [pytest.mark.docker, pytest.mark.slow(minutes=9)]

CONFIGS = {
    f"{page.stem}-{number}": config
    for page in sorted(PROJECT.glob("docs/guides/*.md"))
    for number, config in enumerate(re.findall(r"(?ms)^```yaml\n(version: 1.*?)^```", page.read_text()), 1)
}
CASES = json.dumps([{"id": str(n), "vars": {"task": f"Double {n}."}, "input": n, "expected": 2 * n} for n in (1, 2)])
APP = """
    import json, sys
    from openai import OpenAI
    from app.prompts import SYSTEM
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": json.load(sys.stdin)["task"]}]
    print(OpenAI().chat.completions.create(model="gpt-4.1-mini", messages=messages).choices[0].message.content)
"""
LIBRARY = SHOP | {"pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n'}
DJANGO = LIBRARY | {
    "pyproject.toml": LIBRARY["pyproject.toml"] + 'dependencies = ["django"]\n',
    "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = shop.settings.test\n",
    "shop/settings/__init__.py": "",
    "shop/settings/test.py": """
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
    """,
    "shop/users.py": """
        from django.contrib.auth.models import User

        def sign_up(name):
            return User.objects.create(username=name.lower())
    """,
    "tests/test_users.py": "from shop.users import sign_up\n\ndef test_sign_up(db):\n    assert sign_up('A').pk\n",
}
MONOREPO = {f"services/billing/{path}": text for path, text in LIBRARY.items()} | {
    "web/package.json": '{"private": true, "workspaces": ["packages/*"], "scripts": {"test": "node --test"}}',
    "web/packages/cart/package.json": '{"name": "cart", "version": "1.0.0"}',
    "web/packages/cart/index.js": """
        exports.total = function (prices) {
          const positive = prices.filter((each) => each > 0);
          return positive.reduce((a, b) => a + b, 0);
        };
    """,
    "web/packages/cart/index.test.js": """
        require("node:test")("total", () => require("node:assert").equal(require(".").total([1, -1, 2]), 3));
    """,
}
QUERIES = {
    "prompt.j2": "Be right. {{ question }}",
    "shop.sql": "CREATE TABLE orders AS SELECT 'Hill' AS town, 5 AS total",
    "cases.yml": re.search(r"(?ms)^```yaml\n(- id.*?)^```", (PROJECT / "docs/guides/sql.md").read_text())[1],
}
REFUNDED = "SELECT * FROM orders WHERE total < 0"
WRITTEN_TESTS = """
    from shop.prices import is_dear, total

    def test_total():
        assert total([2, 3]) == 5

    def test_is_dear():
        assert (is_dear(100), is_dear(101)) == (False, True)
"""


def write_function(call):
    return f"def execute(n):\n    return n * {2 if 'Be right' in json.dumps(call.body) else 3}"


def write_query(call):
    if "Be right" not in call.prompt:
        return "SELECT 0"
    return "SELECT sum(total), town FROM orders GROUP BY town" if "each town" in call.prompt else REFUNDED


def write_tests(call):
    return "" if call.body["max_tokens"] == 5 else f"```python\n{textwrap.dedent(WRITTEN_TESTS)}```"


def drive_agent(call):
    said = json.dumps(call.body)
    fixes = "Be right" in said and "Fixing." not in said
    fix = "cat > shop/prices.py <<'END'\ndef total(p): return sum(p)\ndef is_dear(p): return p > 100\nEND"
    command = fix if fixes else "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    return Say("Fixing.", tool=("bash", {"command": command}))


def hole_filler(root):
    """A model that knows the project's code, unless it is told to be terse."""

    def answer(call):
        said = call.prompt if isinstance(call.prompt, str) else call.prompt[0]["text"]
        before = said.partition("The file:\n\n")[2].partition("\n")[2].partition("<CURSOR>")[0]
        texts = [path.read_text() for path in root.rglob("*") if path.suffix in (".py", ".js")]
        line = next(text for text in texts if text.startswith(before)).split("\n")[before.count("\n")]
        return f"```\n{'(' if call.body['max_tokens'] == 5 else line}\n```"

    return answer


# For each config: its project, its model, and the file that a change edits. Without one it edits the model.
SYSTEM = {"app/prompts.py": "SYSTEM = 'Be right'", "cases.yml": CASES}
STAGES = {
    "app-1": (SYSTEM, write_function, "app/prompts.py"),
    "app-2": (SYSTEM | {"app/answer.py": APP, "app/requirements.txt": "openai"}, write_function, "app/prompts.py"),
    "sql-1": (QUERIES, write_query, "prompt.j2"),
    "agent-rules-1": (LIBRARY | {"AGENTS.md": "Be right."}, drive_agent, "AGENTS.md"),
    "service-1": (DJANGO, None, None),
    "service-2": (MONOREPO, None, None),
    "choosing-a-model-1": (LIBRARY, None, None),
    "tests-1": (LIBRARY, write_tests, None),
    "cluster-1": ({"system.txt": "Be right", "cases.yml": CASES}, write_function, "system.txt"),
}
# It needs a release of llm-ls. tests/holes runs such a suite on a stand-in.
NOT_RUN = {"llm-ls-1"}


def on_loopback(text, server, cluster, **model_keys):
    config = yaml.safe_load(text)
    for model in config["models"].values():
        model |= {"base_url": server.origin if model["provider"] == "anthropic" else server.url, **model_keys}
        model.setdefault("price", {"input": 1, "output": 2})  # a listed price holds only at its provider's address
    for suite in config["suites"].values():
        suite["gate"] = suite.get("gate", {}) | {"resample": False}  # the model repeats itself
        for repository in suite.get("repositories", ()):
            repository["tasks" if suite["kind"] == "agent" else "holes"] = 2
        if suite["kind"] == "optimizer":
            suite |= {"scope": "function", "seeds": 1, "iterations": 1, "embedding": {"model": "lexical"}}
            suite["repository"] = {"source": {"type": "local", "path": ".", "src_path": "shop"}}
    if cluster:
        config["sandbox"]["namespace"] = cluster.name
    return {"ci-eval.yml": json.dumps(config)}


@pytest.mark.parametrize("name", sorted(CONFIGS.keys() - NOT_RUN))
def test_a_guides_config_blocks_a_harmful_edit(repo, tmp_path, monkeypatch, name):
    files, script, edited = STAGES[name]
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "sk-only-for-the-loopback-model")
    if files is MONOREPO:
        image = os.environ.get("CI_EVAL_TEST_NODE_IMAGE") or lacking("CI_EVAL_TEST_NODE_IMAGE names no image")
        monkeypatch.setenv("CI_EVAL_IMAGE", image)
    with (
        Provider(script or hole_filler(repo.root)) as server,
        namespace(tmp_path) if "kubernetes" in CONFIGS[name] else nullcontext() as cluster,
        mock.patch.dict(os.environ, cluster.environ if cluster else {}),
    ):
        repo.commit(files | on_loopback(CONFIGS[name], server, cluster))
        checked = ci_eval(repo.root, "doctor")
        assert checked.code == 0, checked.out
        terse = on_loopback(CONFIGS[name], server, cluster, max_tokens=5)
        repo.write({edited: files[edited].replace("right", "quick")} if edited else terse)
        ran = ci_eval(repo.root, "run", "--base", "main")
    suites = json.loads((repo.root / "ci-eval-out/report.json").read_text())["suites"]
    scores = {(suite["base"], suite["head"]) for suite in suites}
    assert (ran.code, scores) == (1, {(1, 0)}), (repo.root / "ci-eval-out/comment.md").read_text()
