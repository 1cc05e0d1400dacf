"""The manual's configs load, its commands run, its links lead somewhere, and its schemas are current."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer

from ci_eval.cli.app import build_app
from ci_eval.cli.schemas import config_schema, report_schema
from ci_eval.config.schema import RootOptions
from ci_eval.config.section import Section
from ci_eval.models import PROVIDERS, import_provider
from ci_eval.suites import KINDS, import_kind
from tests.agent import kit as agent_kit
from tests.holes import kit
from tests.support.cli import ci_eval
from tests.support.needs import PROJECT
from tests.support.repos import IDENTITY
from tests.support.scenario import KEY
from tools import write_reference

pytestmark = pytest.mark.slow

PAGES = sorted(page for pattern in ("*.md", "docs/**/*.md", "benchmarks/**/*.md") for page in PROJECT.glob(pattern))


def name_of(page):
    return str(page.relative_to(PROJECT)).removeprefix("docs/")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    words = (
        shlex.split(re.split(r" > | \|\| ", part)[0], comments=True)
        for line in lines
        for part in line.split(" && ")
        if part.startswith("ci-eval")
    )
    return [each[1:] for each in words if each[:1] == ["ci-eval"]]


CONFIGS = {
    f"{name_of(page)}-{number}": block
    for page in PAGES
    for number, block in enumerate(blocks(page, "yaml"))
    if block.startswith("version: 1") and "\nsuites:" in block
} | {
    str(path.relative_to(PROJECT)): path.read_text()
    for path in [PROJECT / "ci-eval.yml", *PROJECT.glob("examples/*/ci-eval.yml")]
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_valid_for_ci_eval_and_for_an_editor(name):
    root = Section.from_yaml(CONFIGS[name].encode(), name)
    options = root.parse(RootOptions)
    for key in options.models:
        root.at("models", key).parse(import_provider(root.at("models", key).choose("provider", PROVIDERS)).OPTIONS)
    for key in options.suites:
        root.at("suites", key).parse(import_kind(root.at("suites", key).choose("kind", KINDS)).OPTIONS)
    jsonschema.validate(root.value, config_schema())


def test_an_editor_sees_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError, match="'holse' was unexpected"):
        repository = {"source": {"type": "local", "path": "."}, "holse": 1}
        jsonschema.validate(
            {"suites": {"s": {"kind": "holes", "model": "m", "repositories": [repository]}}}, config_schema()
        )


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_a_command_has_the_flags_that_it_is_shown_with(words):
    command = typer.main.get_command(build_app())
    while words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], [*words[1:], "--"]
    assert command.make_context("ci-eval", words[: words.index("--")]).args == []


def for_the_readme(scenario):
    return scenario.repo.root


def for_the_gate(scenario):
    folder = scenario.start(2).repo.root
    scenario.repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
    ci_eval(folder, "run", "--out", "before")
    ci_eval(scenario.edit("reworded").repo.root, "run", "--out", "after")
    return folder


def for_importing(scenario):
    task = {"task_id": 0, "prompt": "def f():\n", "entry_point": "f", "test": "def check(f): assert f()"}
    scenario.repo.write({"HumanEval.jsonl.gz": gzip.compress(json.dumps(task).encode())})
    scenario.repo.write({"requests.jsonl": json.dumps({"model": "m", "input": "Count them."})})
    return scenario.repo.root


def for_codegen(scenario):
    shutil.copytree(PROJECT / "examples/csv-to-json", scenario.repo.root / "examples/csv-to-json")
    return scenario.repo.root


def for_holes(scenario):
    config = kit.config([kit.shop(holes=2, holes_file="holes.json")])
    kit.write_shop(scenario.repo.root, files={"ci-eval.yml": config})
    return scenario.repo.root


def for_testbed(scenario):
    kit.write_testbed(scenario.repo.root, [kit.DISCOUNT])
    return scenario.repo.root


def for_agents(scenario):
    scenario.repo.commit(agent_kit.shop_config(scenario.server))
    scenario.repo.write({".claude/skills/tax/evals/evals.json": json.dumps({"evals": [{"prompt": "Add VAT."}]})})
    return scenario.repo.root


def for_the_study(scenario):
    scenario.repo.write({"my-study.yml": blocks(PROJECT / "docs/internals/study.md", "yaml")[0]})
    return scenario.repo.root


# By page: what makes the folder that its commands expect, and flags that spare them a container's set-up.
STAGES = {
    "README.md": (for_the_readme, []),
    "gate.md": (for_the_gate, []),
    "guides/app.md": (for_importing, []),
    "guides/service.md": (for_holes, ["--sandbox", "process"]),
    "guides/llm-ls.md": (for_testbed, ["--sandbox", "process"]),
    "guides/agent-rules.md": (for_agents, []),
    "internals/gate.md": (for_the_gate, []),
    "internals/codegen.md": (for_codegen, []),
    "internals/study.md": (for_the_study, []),
}
NOT_RUN = {
    r"^optimize ": "takes minutes",
    r"^study (?!.*--estimate)|^merge one two": "needs a key or takes minutes; tests/study runs the smoke study",
    r"^testbed .*--url": "needs a model's server",
}


def runnable(page):
    if page.name == "tutorial.md":
        return []  # it is run as a whole
    return [words for words in commands(page) if not any(re.search(each, " ".join(words)) for each in NOT_RUN)]


@pytest.mark.docker
@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=name_of)
def test_the_commands_of_a_page_run_in_their_order(page, scenario, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    stage, flags = STAGES[name_of(page)]
    folder = stage(scenario)
    for words in runnable(page):
        ran = ci_eval(folder, *words, *flags)
        assert ran.code == 0, (words, ran)


@pytest.mark.docker
def test_the_tutorial_ends_in_a_blocked_change(tmp_path):
    script = "".join(blocks(PROJECT / "docs/tutorial.md", "sh"))
    environ = os.environ | IDENTITY | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environ, capture_output=True, text=True)
    assert "blocked, with exit code 1\n### ❌ `queries` regressed: 2 of 2 cases broke" in done.stdout, done


def test_each_message_in_the_troubleshooting_page_is_one_that_ci_eval_gives():
    source = "".join(path.read_text() for path in PROJECT.glob("ci_eval/**/*.py"))
    source = re.sub(r'"\s*\n\s*f?"', "", source)  # a long message is written in pieces
    cells = re.findall(r"(?m)^\| (`.*?`) \|", (PROJECT / "docs/troubleshooting.md").read_text())
    messages = [message for cell in cells for message in re.findall("`(.*?)`", cell)]
    assert messages and [message for message in messages if message not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    text = re.sub(r"^(`{3,}).*?^\1", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path


@pytest.mark.parametrize(("name", "make"), [("config", config_schema), ("report", report_schema)])
def test_the_published_schema_is_current(name, make):
    jsonschema.Draft202012Validator.check_schema(make())
    assert json.loads((PROJECT / f"docs/{name}.schema.json").read_text()) == make(), "run `make schemas`"


def test_the_reference_is_current_and_has_every_key():
    page = (PROJECT / "docs/reference.md").read_text()
    assert page == write_reference.reference(), "run `make schemas`"
    mappings = {name for name, each in config_schema()["$defs"].items() if "properties" in each}
    assert mappings - {model.__name__ for model in write_reference.HEADINGS} == set()
