"""Each key of the config's JSON Schema is edited, and the plan shows whether it is subject or yardstick."""

import copy
import json
import sys

import jsonschema
import pytest

from ci_eval.cli.schemas import config_schema
from ci_eval.config.harmless import HARMLESS_KEYS
from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.run.plan.configs import Configs, read_side
from ci_eval.run.plan.planned import Compare
from ci_eval.run.plan.planner import make_plan
from ci_eval.run.request import RunRequest
from ci_eval.suites.holes.options import HolesOptions
from tests.agent.kit import task_files
from tests.support.needs import PROJECT
from tests.support.repos import write_files

SCHEMA = config_schema()
URL = "http://127.0.0.1:1/v1"
FORMATS = PROJECT / "tests/fixtures/formats"
FILES = {
    **{f"{name}.j2": f"{name} {{path}} {{{{ language }}}}" for name in "ab"},
    **{f"{name}.jsonl": json.dumps({"reply": name}) for name in "ab"},
    **{f"{name}.json": json.dumps([{"id": name, "input": 1, "expected": 1}]) for name in "ab"},
    "sql.json": json.dumps([{"id": "a", "input": "", "expected": [[1]]}]),
    **{f"{name}/code.py": name for name in "ab"},
    **task_files("a"),
    **task_files("b"),
    "holes.json": (FORMATS / "holes-1.json").read_bytes(),
    "policy.json": (FORMATS / "policy-1.json").read_bytes(),
    "bugs.yml": (FORMATS / "bugs-v1.yml").read_bytes(),
    "repositories.yaml": "repositories: [{source: {type: local, path: c}, holes_file: ../holes.json}]",
}

HOSTED = {"model": "a", "base_url": URL, "price": {"input": 1, "output": 2}}
LLM_LS = {"provider": "llm-ls", "model": "a", "url": URL, "request_body": {"max_new_tokens": 9}}
ACCESS = [
    {"sign_in": {"type": "azure", "tenant_id": "a", "client_id": "a"}, "headers": {"x-a": {"env": "A"}}},
    {"sign_in": {"type": "bedrock", "role_arn": "a", "region": "a"}},
    {"sign_in": {"type": "vertex", "workload_identity_provider": "a"}, "base_url": f"{URL}/projects/a/locations/a"},
    {"sign_in": {"type": "anthropic", "federation_rule_id": "a", "organization_id": "a"}},
]
MODELS = [
    {"provider": "openai", **HOSTED},
    {"provider": "openai", "api": "infill", **HOSTED},
    {"provider": "anthropic", **HOSTED},
    {"provider": "command", "command": "true", **HOSTED},
    *({"provider": "openai", **HOSTED, **each} for each in ACCESS),
    {"provider": "replay", "file": "a.jsonl"},
    {"provider": "ngram"},
    LLM_LS | {"tokenizer_config": {"repository": "a"}, "price": {"input": 1, "output": 2}},
    LLM_LS | {"tokenizer_config": {"url": URL}, "path": "a/code.py"},
    LLM_LS | {"tokenizer_config": {"path": "a.j2"}, "path": "a", "build": {"files": ["a"], "commands": ["true"]}},
]
SOURCES = [
    {"type": "local", "path": "a"},
    {"type": "pypi", "name": "a", "version": "1"},
    {"type": "git", "url": "http://127.0.0.1:1/a"},
    {"type": "github", "owner": "a", "name": "a", "revision": "a"},
]
LOCAL = {"source": SOURCES[0]}
JUNIT = LOCAL | {"runner": "junit", "runner_command": "a", "reports": "a.xml"}
SERVED = [LOCAL | {"services": [each]} for each in ({"name": "postgresql"}, {"name": "a", "command": "a", "port": 1})]
HOLES = {"kind": "holes", "model": "m", "prompt": "a.j2", "system": "a.j2", "repositories": [LOCAL]}
CODEGEN = {"kind": "codegen", "model": "m", "prompt": "a.j2", "system": "a.j2", "cases": "a.json"}
OPTIMIZER = {"kind": "optimizer", "model": "m", "repository": LOCAL, "strategy": "ucb"}
AGENT = {"kind": "agent", "agent": "h", "tasks": "tasks/a", "repositories": [LOCAL]}
RULES = ("skill", "never_skill", "called", "never_called", "ran", "never_ran", "untouched", "unedited")
CALLED = {"name": "a", "called": "a"}
OWN_AGENT = {"command": "true", "model": "m"}


def config(suite, model=MODELS[0], agent=OWN_AGENT, **top):
    models = {"m": model, "other": MODELS[0] | {"model": "other"}}
    agents = {"h": agent, "other": {"command": "false"}} if suite["kind"] == "agent" else {}
    return {"models": models, "agents": agents, "suites": {"s": suite}, **top}


# Between them they can take every key. Each comes with the part of it to walk.
CONFIGS = [
    (
        config(
            CODEGEN, allow=[{"base_url": "http://127.0.0.1:2"}, {"source": "a"}, {"field": "a"}, {"network": "all"}]
        ),
        (),
    ),
    (config(CODEGEN, sandbox={"kind": "kubernetes", "tolerations": [{"key": "a"}]}), ("sandbox",)),
    (config(CODEGEN | {"language": "typescript"}), ("suites",)),
    (config(CODEGEN | {"language": "sql", "cases": "sql.json"}), ("suites",)),
    *((config(HOLES, model), ("models", "m")) for model in MODELS),
    *((config(HOLES | {"repositories": [each]}), ("suites",)) for each in (LOCAL, JUNIT)),
    *((config(HOLES | {"repositories": [{"source": each}]}), ("suites", "s", "repositories")) for each in SOURCES[1:]),
    *((config(AGENT | {"repositories": [each]}), ("suites",)) for each in (LOCAL, JUNIT)),
    *((config(AGENT, agent=each), ("agents", "h")) for each in (OWN_AGENT, {"preset": "aider", "model": "m"})),
    *((config(HOLES | {"repositories": [each]}), ("suites", "s", "repositories", 0, "services")) for each in SERVED),
    (config(OPTIMIZER), ("suites",)),
    *((config(AGENT | {"checks": [{"name": "a", key: "a"}]}), ("suites", "s", "checks")) for key in RULES),
    *((config(each | {"checks": [CALLED]}, MODELS[3]), ("suites", "s", "checks")) for each in (HOLES, CODEGEN)),
]
# For the keys that take no value which their type alone suggests.
EXAMPLES = {
    **{key: ["b.j2"] for key in ("prompt", "system")},
    **{key: [["b.j2"]] for key in ("files", "setup_files", "instructions", "watch", "prompts")},
    **{
        key: ["http://127.0.0.1:3/v1"]
        for key in ("base_url", "url", "download_url", "token_url", "service_account_url")
    },
    **{key: ["other", "lexical"] for key in ("model", "agent", "endpoint")},
    **{key: ["1g"] for key in ("memory", "disk")},
    # The three add up to 1, within a millionth.
    "coverage": [0.4000001],
    "mutation": [0.5500001],
    "failures": [0.0500001],
    "file": ["b.jsonl", "b.onnx"],
    "cases": ["b.json"],
    "tasks": ["tasks/b"],
    "path": ["b.j2"],
    "holes_file": ["holes.json"],
    "testbed": ["repositories.yaml"],
    "policy": ["policy.json"],
    "bugs": ["bugs.yml"],
    "version": ["1.2.3", "17"],
    "sha256": ["0" * 64],
    "setup_commands": [[["true", []]]],
    "env": [["A=b"]],
    "scorers": [[{"type": "fields"}]],
    "lines": [{"a.py": [1]}],
    "request_body": [{"max_new_tokens": 8}],
    "runner_command": [sys.executable],
}


def branches(schema):
    if "$ref" in schema:
        return branches(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    inner = schema.get("anyOf") or schema.get("oneOf") or [each["then"] for each in schema.get("allOf", ())]
    return [branch for each in inner for branch in branches(each)] if inner else [schema]


def keys_of(schema, value, path=()):
    """(its mapping's title, the key's path, the key's schema) for each key at or below this value, set or not."""
    for branch in branches(schema):
        if not jsonschema.Draft202012Validator(branch | {"$defs": SCHEMA["$defs"]}).is_valid(value):
            continue
        for key, inner in branch.get("properties", {}).items():
            yield branch["title"], (*path, key), inner
            yield from keys_of(inner, value.get(key, {}), (*path, key))
        for key, each in (
            enumerate(value) if isinstance(value, list) else value.items() if branch.get("type") == "object" else ()
        ):
            inner = branch.get("items") or branch.get("additionalProperties")
            if isinstance(inner, dict) and key not in ("other", *branch.get("properties", ())):
                yield from keys_of(inner, each, (*path, key))


def values_for(schema):
    for branch in branches(schema):
        yield from branch.get("enum", ())
        if "enum" not in branch and "const" not in branch and "properties" not in branch:
            items = list(values_for(branch["items"])) if isinstance(branch.get("items"), dict) else []
            yield from {
                "boolean": [True, False],
                "integer": [7, 77],
                "number": [0.75, 0.25],
                "string": ["b"],
                "array": [[each] for each in items or ["b"]],
                "object": [{"b": "b"}],
            }.get(branch.get("type"), [])


def is_container(schema):
    """Its keys are walked in its place."""
    inner = (
        each
        for branch in branches(schema)
        for each in (branch, branch.get("items"), branch.get("additionalProperties"))
    )
    return any("properties" in branch for each in inner if isinstance(each, dict) for branch in branches(each))


def with_value(original, path, value):
    edited = holder = copy.deepcopy(original)
    for key in path[:-1]:
        holder = holder[key] if isinstance(holder, list) else holder.setdefault(key, {})
    holder[path[-1]] = value
    return edited


class Planner:
    def __init__(self, folder):
        write_files(folder, FILES)
        self.folder = folder

    def read(self, written):
        (self.folder / "ci-eval.yml").write_text(json.dumps(written))
        return read_side(load_config(Tree.of_folder(self.folder)))

    def plan(self, base, head):
        # Naming a case has even an unchanged suite compared, so that the plan shows what would measure it.
        request = RunRequest(config=self.folder / "ci-eval.yml", environ={}, cases=("a",))
        return make_plan(Configs(base=base, head=head, config_path="ci-eval.yml"), request)

    def role(self, base, head):
        """The subject's keys start a comparison, or block. The yardstick's alter the measuring, once merged."""
        before, proposed, merged = self.plan(base, base), self.plan(base, head), self.plan(head, head)
        if any(each.heading.changes or getattr(each, "verdict", None) == "unmeasured" for each in proposed.entries):
            return "subject"
        return "yardstick" if measuring(before) == measuring(proposed) != measuring(merged) else None

    def roles(self, original, below):
        base = self.read(original)
        for title, path, schema in keys_of(SCHEMA, original):
            if path[: len(below)] != below:
                continue
            is_fixed = all("const" in branch for branch in branches(schema))
            if is_container(schema) or is_fixed or (path[-1] in ("provider", "kind") and path[0] != "sandbox"):
                yield title, path[-1], "walked or fixed"
                continue
            found = []
            for value in (*EXAMPLES.get(path[-1], ()), *values_for(schema)):
                if (edited := with_value(original, path, value)) == original:
                    continue
                try:
                    found.append(self.role(base, self.read(edited)))
                except ConfigError:
                    continue
                if found[-1]:
                    break
            yield from ((title, path[-1], role) for role in found[-1:])


def measuring(plan):
    [entry] = plan.entries
    assert isinstance(entry, Compare)
    service = getattr(entry.head.subject.model, "service", None)
    trust = [
        getattr(plan.trust, name) for name in ("sandbox", "endpoints", "public_sources", "fields", "widest_network")
    ]
    return (
        plan.cap,
        trust,
        entry.heading.rules,
        entry.base.suite.yardstick,
        entry.base.sample,
        service and service.prices,
    )


@pytest.fixture
def planner(tmp_path):
    return Planner(tmp_path)


def test_every_key_is_subject_or_yardstick_or_listed_as_harmless(planner):
    seen = {row for original, below in CONFIGS for row in planner.roles(original, below)}
    every = {(each["title"], key) for each in (SCHEMA, *SCHEMA["$defs"].values()) for key in each.get("properties", ())}
    assert every - {row[:2] for row in seen} == set(), "no valid edit was found; add a config or an example above"
    assert {key for _, key, role in seen if role is None} | {"version"} == HARMLESS_KEYS.keys()
    assert all(len(reason.split()) > 5 for reason in HARMLESS_KEYS.values())


def test_a_key_that_nothing_reads_is_found(planner, monkeypatch):
    monkeypatch.setattr(HolesOptions, "NAMING", HolesOptions.NAMING | {"related"})
    assert ("HolesOptions", "related", None) in planner.roles(config(HOLES), ("suites", "s", "related"))
