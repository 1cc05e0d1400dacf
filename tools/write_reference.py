"""Prints docs/reference.md, from the types that read users' files, from action.yml and from the commands."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
import yaml
from pydantic import BaseModel

from ci_eval.cli.app import build_app
from ci_eval.config import access, schema
from ci_eval.config.checks import Check
from ci_eval.models import PROVIDERS, import_provider
from ci_eval.models.http.service import RemoteModelOptions
from ci_eval.models.pricing.prices import Rates
from ci_eval.models.providers.hosted import HostedOptions
from ci_eval.models.providers.llm_ls import options as llm_ls
from ci_eval.models.providers.ngram import NgramParams
from ci_eval.models.providers.replay import RecordedCost, Recording
from ci_eval.projects.options import RepositoryOptions
from ci_eval.sources.base import SourceOptions
from ci_eval.sources.git import GitSource
from ci_eval.sources.github import GitHubSource
from ci_eval.sources.local import LocalSource
from ci_eval.sources.pypi import PyPISource
from ci_eval.suites import KINDS, import_kind
from ci_eval.suites.agent.options import AgentOptions, TaskRepositoryOptions, TrialLimits
from ci_eval.suites.codegen.entry import CaseEntry, PairEntry
from ci_eval.suites.codegen.languages.bash import ScriptInput
from ci_eval.suites.codegen.languages.script_effects import ExpectedFile, ScriptEffects
from ci_eval.suites.codegen.scorers import base, equals, function, pytest_file
from ci_eval.suites.codegen.scorers.schema import SchemaOptions
from ci_eval.suites.holes.options import HoledRepositoryOptions
from ci_eval.suites.subjects import PromptedOptions
from ci_eval.testgen.embedding import EmbeddingOptions
from ci_eval.testgen.options import TargetOptions, Weights
from ci_eval.toolchains.base import ProjectOptions
from ci_eval.toolchains.service_options import ServiceOptions

CHAPTERS: dict[str, dict[type[BaseModel], str]] = {
    "The config": {
        schema.RootOptions: "ci-eval.yml",
        schema.BudgetOptions: "budget",
        schema.GateOptions: "gate",
        schema.SandboxOptions: "sandbox",
        schema.Toleration: "toleration",
        schema.Endpoint: "allowed endpoint",
        schema.AllowedSource: "allowed source",
        schema.AllowedField: "allowed field",
        schema.AllowedNetwork: "allowed network",
    },
    "Models": {
        RemoteModelOptions: "remote model",
        HostedOptions: "hosted model",
        **{import_provider(module).OPTIONS: f"provider: {name}" for name, module in PROVIDERS.items()},
        Rates: "price",
        access.SecretHeader: "secret header",
        access.AzureSignIn: "sign_in: azure",
        access.BedrockSignIn: "sign_in: bedrock",
        access.VertexSignIn: "sign_in: vertex",
        access.AnthropicSignIn: "sign_in: anthropic",
        llm_ls.Fim: "fim",
        llm_ls.TokenizerConfig: "tokenizer_config",
        llm_ls.BuildOptions: "build",
        NgramParams: "ngram's params",
        Recording: "recorded reply",
        RecordedCost: "recorded cost",
    },
    "Suites": {
        schema.SuiteOptions: "suite",
        PromptedOptions: "suite with a prompt",
        **{import_kind(module).OPTIONS: f"kind: {name}" for name, module in KINDS.items()},
        Check: "check",
        AgentOptions: "agent",
        TrialLimits: "limits",
        Weights: "reward",
        EmbeddingOptions: "embedding",
    },
    "Cases": {
        CaseEntry: "case",
        PairEntry: "pair",
        ScriptInput: "Bash input",
        ScriptEffects: "Bash result",
        ExpectedFile: "expected file",
        base.ScorerOptions: "scorer",
        equals.EqualsOptions: "scorer: equals, fields",
        SchemaOptions: "scorer: schema",
        pytest_file.PytestOptions: "scorer: pytest",
        function.FunctionOptions: "scorer: function",
    },
    "Repositories": {
        RepositoryOptions: "repository",
        ProjectOptions: "tested repository",
        HoledRepositoryOptions: "repository with holes",
        TaskRepositoryOptions: "repository with tasks",
        TargetOptions: "repository for the optimizer",
        ServiceOptions: "service",
        SourceOptions: "source",
        LocalSource: "source: local",
        GitSource: "source: git",
        GitHubSource: "source: github",
        PyPISource: "source: pypi",
    },
}
HEADINGS = {model: heading for chapter in CHAPTERS.values() for model, heading in chapter.items()}
_TYPES = {"string": "text", "boolean": "true or false", "object": "mapping", "array": "list"}
_SIZES = ("memory", "disk")


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))


def takes(spec: dict[str, Any], definitions: dict[str, Any]) -> list[str]:
    """In words, each kind of value that a JSON Schema allows."""
    if name := spec.get("$ref", "").rpartition("/")[2]:
        headings = [link(heading) for model, heading in HEADINGS.items() if model.__name__ == name]
        return headings or takes(definitions[name], definitions)
    if choices := spec.get("anyOf") or spec.get("oneOf"):
        return list(dict.fromkeys(word for each in choices for word in takes(each, definitions)))
    if "enum" in spec or "const" in spec:
        return [f"`{each}`" for each in spec.get("enum") or [spec["const"]]]
    kind, inner = spec.get("type", "any"), spec.get("items") or spec.get("additionalProperties")
    if isinstance(inner, dict) and (words := takes(inner, definitions)) != ["any"]:
        return [f"{_TYPES[kind]} of {' or '.join(words)}"]
    return [] if kind == "null" else [_TYPES.get(kind, kind)]


def default(key: str, spec: dict[str, Any], is_required: bool) -> str:
    value = spec.get("default")
    if value is None or value in ("", []) or isinstance(value, dict):
        return "required" * is_required
    if key in _SIZES:
        return f"`{value // 2**30}g`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def keys(model: type[BaseModel]) -> Iterator[str]:
    parents = [each for each in model.__mro__[1:] if each in HEADINGS]
    inherited = {(name, field.description) for each in parents for name, field in each.model_fields.items()}
    described, rows = model.model_json_schema(), []
    for name, field in model.model_fields.items():
        key = field.alias or name
        spec = described["properties"][key]
        is_in_heading = "const" in spec and not field.description
        if (name, field.description) not in inherited and not is_in_heading:
            if not field.description:
                raise ValueError(f"`{name}` of {model.__name__} has no docstring")
            kinds = ", ".join(takes(spec, described.get("$defs", {})))
            rows.append((f"`{key}`", kinds, default(key, spec, field.is_required()), field.description))
    yield f"### {HEADINGS[model]}"
    yield inspect.cleandoc(model.__doc__ or "")
    if parents:
        yield f"Also takes the keys of {' and '.join(link(HEADINGS[each]) for each in parents)}."
    if rows:
        yield table(("Key", "Takes", "Default", "Meaning"), rows)


def action() -> Iterator[str]:
    described = yaml.safe_load((Path(__file__).parents[1] / "action.yml").read_text())
    inputs = (
        (f"`{name}`", f"`{each['default']}`" if "default" in each else "", each["description"])
        for name, each in described["inputs"].items()
    )
    yield table(("Input", "Default", "Meaning"), inputs)
    yield table(
        ("Output", "Meaning"), ((f"`{name}`", each["description"]) for name, each in described["outputs"].items())
    )


def commands(group: Any, name: str) -> Iterator[str]:
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
            continue
        text, _, examples = command.help.partition("\b")
        yield f"### {name} {word}"
        yield inspect.cleandoc(text)
        yield "\n".join(("```text", *map(str.strip, examples.strip().splitlines()[1:]), "```"))
        flags = (each.get_help_record(typer.Context(command)) for each in command.params)
        yield table(("Flag", "Meaning"), ((f"`{usage}`", meaning) for usage, meaning in flags))


def reference() -> str:
    chapters = {title: [block for model in models for block in keys(model)] for title, models in CHAPTERS.items()}
    chapters["The action"] = list(action())
    chapters["Commands"] = list(commands(typer.main.get_command(build_app()), "ci-eval"))
    blocks = [
        "<!-- Written by `make schemas`. Edit the docstrings in the code. -->",
        "# Reference",
        "Every key and every command. For completion in an editor, use [config.schema.json](config.schema.json).",
        " · ".join(map(link, chapters)),
        *(block for title, content in chapters.items() for block in (f"## {title}", *content)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
