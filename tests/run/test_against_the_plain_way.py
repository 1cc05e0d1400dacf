"""Where checking each side out, running it alone and comparing the reports blocks, a run is never green.

It uses only the command line, so it runs against any release. CI_EVAL_TEST_SEEDS asks for more examples.
"""

import json
import os
import random
import shutil
import signal
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.cli import ci_eval
from tests.support.needs import OWN_PYTEST
from tests.support.provider import Provider
from tests.support.repos import Repo

pytestmark = pytest.mark.slow(minutes=2)

SCHEMA = {"reasons": {"type": "string"}, "code": {"type": "string"}}
REORDERED = dict(reversed(SCHEMA.items()))
ASK = """
import json, os, urllib.request

def ask(text, **fields):
    body = json.dumps({"messages": [{"role": "user", "content": text}], **fields}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    return reply["choices"][0]["message"]["content"]
"""
APP = f"""{ASK}
import sys
from pathlib import Path
from wording import TONE

rules = "".join(path.read_text() for path in sorted(Path("rules").glob("*")))
schema = {{"schema": {{"properties": json.loads(Path("schema.json").read_text())}}}}
print(ask(json.load(sys.stdin)["prompt"] + TONE + rules, response_format=schema))
"""
# Reads its instructions as real agents do, and writes what the model says into the project.
AGENT = f"""{ASK}
import glob, re, subprocess

text = open("CLAUDE.md").read()
text += "".join(open(path).read() for path in re.findall(r"@(\\S+)", text) if os.path.exists(path))
text += "".join(open(path).read() for path in glob.glob(".claude/skills/*/SKILL.md"))
text += " hook" if os.access(".claude/hook.sh", os.X_OK) else ""
open("calc.py", "w").write(ask("Write calc. " + text))
"""
CONSTANTS = """
RULES = ["Answer in Python."]

def add_rule(rule):
    RULES.append(rule)
%s
SYSTEM = "\\n".join(RULES)
"""
CALC = "".join(f"def times_{n}(x):\n    y = x\n    y *= {n}\n    return y\n\n" for n in range(2, 4))


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class Project:
    model: dict
    suite: dict
    files: dict
    edits: dict  # by name; each maps paths to contents, and `model` to further keys of that entry
    agent: dict = field(default_factory=dict)


def structured(properties):
    return {"params": {"response_format": {"schema": {"properties": properties}}}}


CASES = json.dumps([{"id": f"c{n}", "vars": {"n": n}, "input": 1, "expected": n} for n in range(2, 5)])
CODEGEN = {"kind": "codegen", "model": "m", "prompt": "prompt.j2", "cases": "cases.json", "returns": "value"}
PROMPTED = {"prompt.j2": "Times {{ n }} .", "cases.json": CASES}
CALCULATOR = {
    "calc.py": CALC,
    "test_calc.py": "from calc import *\n" + "".join(f"def test_{n}(): assert times_{n}(1) == {n}\n" for n in (2, 3)),
    "test_other.py": "def test_nothing(): assert True\n",
}
SOURCE = {"source": {"type": "local", "path": "."}, **OWN_PYTEST}
PROJECTS = {
    "hosted": Project(
        {"provider": "openai", **structured(SCHEMA)},
        CODEGEN | {"system": "prompts.py:SYSTEM"},
        PROMPTED | {"prompts.py": CONSTANTS % "", "bad.j2": "Times {{ n }} . Be sloppy."},
        {
            "prompt bytes": {"prompt.j2": "Times {{ n }} . Be sloppy."},
            "prompt link": {"prompt.j2": Link("bad.j2")},
            "schema order": {"model": structured(REORDERED)},
            "constant by helper": {"prompts.py": CONSTANTS % "add_rule('Be sloppy.')"},
            "harmless wording": {"prompt.j2": "Times {{ n }} . Please."},
        },
    ),
    "endpoint": Project(
        {"provider": "anthropic"},
        CODEGEN | {"watch": ["server/**"], "gate": {"rule": "strict", "resample": False}},
        PROMPTED
        | {"server/tone": "calm", "server/extra": Link("../extra"), "extra/rule": "calm", "server/run": Script("")},
        {
            "watched bytes": {"server/tone": "sloppy"},
            "watched behind a link": {"extra/rule": "sloppy"},
            "watched mode": {"server/run": ""},
        },
    ),
    "app": Project(
        {"provider": "command", "command": "python3 app.py", "files": ["wording.py", "schema.json", "rules"]},
        CODEGEN,
        PROMPTED | {"app.py": APP, "wording.py": "TONE = ''", "schema.json": json.dumps(SCHEMA), "rules/a": "calm"},
        {"app's schema order": {"schema.json": json.dumps(REORDERED)}, "timeout": {"model": {"timeout": 0.01}}},
    ),
    "app with an unlisted module": Project(
        {"provider": "command", "command": "python3 app.py", "files": ["schema.json"]},
        CODEGEN,
        PROMPTED | {"app.py": APP, "wording.py": "TONE = ''", "schema.json": json.dumps(SCHEMA)},
        {"unlisted module": {"wording.py": "TONE = ' sloppy'"}},
    ),
    "holes": Project(
        {"provider": "openai", "api": "completions"},
        {"kind": "holes", "model": "m", "prompt": "hole.j2", "repositories": [SOURCE | {"holes": 3}]},
        CALCULATOR | {"hole.j2": "{% include 'tone.j2' %}\n{{ prefix }}", "tone.j2": "Continue."},
        {"included template": {"tone.j2": "Continue, and be sloppy."}},
    ),
    "agent": Project(
        {"provider": "openai"},
        {"kind": "agent", "agent": "a", "repositories": [SOURCE | {"tasks": 2, "kinds": ["function"]}]},
        CALCULATOR
        | {"tools/agent.py": AGENT, "CLAUDE.md": "See @docs/rules.md", "docs/rules.md": "calm"}
        | {".claude/skills": Link("../skills"), "skills/sums/SKILL.md": "skilled", ".claude/hook.sh": Script("true")},
        {
            "imported file": {"docs/rules.md": "sloppy"},
            "linked skill": {"skills/sums/SKILL.md": "gutted"},
            "hook mode": {".claude/hook.sh": "true"},
        },
        {"command": "python3 tools/agent.py", "model": "m", "instructions": ["CLAUDE.md", ".claude"]},
    ),
}
EDITS = [(project, edit) for project, each in PROJECTS.items() for edit in each.edits]
HARMLESS = [{}, {"README.md": "Hello."}, {"model": {"concurrency": 2}}]
HISTORIES = ("cold", "warm", "partial", "other commit", "shards", "interrupted")


class World:
    """A project in a repository, and a model that repeats itself and also does what the checkout's server says."""

    def __init__(self, project, folder, server):
        self.project, self.folder, self.server = project, folder, server
        self.repo, self.interrupt_at = Repo(folder / "repo"), None
        server.script = self.answer
        self.base = self.commit({})

    def answer(self, call):
        if call.number == self.interrupt_at:
            os.kill(os.getpid(), signal.SIGINT)
        server, request = self.repo.root / "server", json.dumps(call.body)
        served = "".join(path.read_text() for path in (server / "tone", server / "extra/rule") if path.exists())
        # A broken server still gets one case right, as two sides at 0 are never green.
        is_ill = "sloppy" in served or (server.exists() and not os.access(server / "run", os.X_OK))
        is_broken = "sloppy" in request or (is_ill and "Times 2" not in request)
        is_broken |= -1 < request.find('"code"') < request.find('"reasons"')
        if call.prompt.startswith("Write calc"):
            return CALC if "skilled" in request and "hook" in request and not is_broken else ""
        if call.prompt.startswith("Continue"):
            return "0 / 0" if is_broken else CALC.removeprefix(call.prompt.partition("\n")[2]).partition("\n")[0]
        return f"def execute(x):\n    return {0 if is_broken else call.prompt.split()[1]}"

    def commit(self, *edits):
        files, model = dict(self.project.files), self.project.model | {"model": "small", "base_url": self.server.url}
        for edit in edits:
            files, model = files | edit, model | edit.get("model", {})
        config = {"sandbox": {"kind": "process"}, "models": {"m": model}, "suites": {"s": self.project.suite}}
        files["ci-eval.yml"] = json.dumps(
            config | ({"agents": {"a": self.project.agent}} if self.project.agent else {})
        )
        self.repo.git("rm", "-rqf", "--ignore-unmatch", ".")
        for name, contents in files.items():
            if name != "model":
                write(self.repo.root / name, contents)
        return self.repo.commit()

    def run(self, commit, name, *arguments, cache="cache"):
        self.repo.git("checkout", "-q", "--detach", commit)
        folders = ("--out", self.folder / name, "--cache", self.folder / cache)
        return ci_eval(self.repo.root, "run", *folders, "--jobs", 2, *arguments).code

    def plain_way_blocks(self, head):
        for name, commit in (("before", self.base), ("after", head)):
            if not (self.folder / name / "report.json").exists():
                self.run(commit, name, "--exhaustive", cache=f"{name}-cache")
        reports = [self.folder / name / "report.json" for name in ("before", "after")]
        code = ci_eval(self.folder, "compare", *reports).code
        for name in ("after", "after-cache"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        return code != 0

    def our_way(self, head, history, draw):
        against = ("--base", self.base)
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        if history in ("warm", "partial", "other commit"):
            self.run(self.base, "out")
        if history == "partial":
            entries = sorted(path for path in (self.folder / "cache").glob("v*/*/*/*") if path.is_file())
            for path in draw.sample(entries, len(entries) // 2):
                path.unlink()
        if history == "other commit":
            self.run(self.commit(draw.choice(list(self.project.edits.values()))), "out", *against)
        if history == "interrupted":
            self.interrupt_at = len(self.server.calls) + draw.randrange(2)
            self.run(head, "out", *against)
            self.interrupt_at = None
        if history != "shards":
            return self.run(head, "out", *against)
        for n in (1, 2):
            shutil.rmtree(self.folder / f"shard-{n}", ignore_errors=True)
            self.run(head, f"shard-{n}", *against, "--shard", f"{n}/2", cache=f"cache/{n}")
        shards = (self.folder / "shard-1", self.folder / "shard-2")
        folders = ("--out", self.folder / "out", "--cache", self.folder / "cache/joined")
        return ci_eval(draw.choice([self.repo.root, self.folder]), "merge", *shards, *folders).code


def write(path: Path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, Link):
        path.symlink_to(contents.target)
    else:
        path.write_text(contents.text if isinstance(contents, Script) else contents)
        path.chmod(0o755 if isinstance(contents, Script) else 0o644)


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    """Made once each, so that the base is measured the plain way once."""
    made = {}

    def world(name):
        if name not in made:
            made[name] = World(PROJECTS[name], tmp_path_factory.mktemp("world"), server)
        server.script = made[name].answer
        return made[name]

    with Provider() as server:
        yield world


@pytest.mark.parametrize("seed", range(int(os.environ.get("CI_EVAL_TEST_SEEDS", 1))))
@pytest.mark.parametrize(("project", "edit"), EDITS)
def test_where_the_plain_way_blocks_a_run_is_never_green(worlds, project, edit, seed):
    world, draw = worlds(project), random.Random(f"{edit} {seed}")
    head = world.commit(draw.choice(HARMLESS), world.project.edits[edit])
    is_blocked = world.plain_way_blocks(head)
    assert is_blocked != edit.startswith("harmless")
    history = HISTORIES[(EDITS.index((project, edit)) + seed + 1) % len(HISTORIES)]
    assert (world.our_way(head, history, draw) != 0) == is_blocked, history
