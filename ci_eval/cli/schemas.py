"""JSON Schemas of the config and the report, made from the types that read them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ci_eval.config.schema import RootOptions
from ci_eval.models import PROVIDERS, import_provider
from ci_eval.results import Report
from ci_eval.suites import KINDS, import_kind
from ci_eval.suites.agent.options import AgentOptions

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def config_schema() -> dict[str, Any]:
    providers: dict[str, type[BaseModel]] = {name: import_provider(each).OPTIONS for name, each in PROVIDERS.items()}
    kinds: dict[str, type[BaseModel]] = {name: import_kind(each).OPTIONS for name, each in KINDS.items()}
    models: list[type[BaseModel]] = [RootOptions, AgentOptions, *providers.values(), *kinds.values()]
    found, shared = models_json_schema([(each, "validation") for each in models])
    references = {model: reference for (model, _), reference in found.items()}

    def one_of(key: str, choices: Mapping[str, type[BaseModel]]) -> dict[str, Any]:
        # `if` and `then` make an editor complain about the chosen kind alone, where `oneOf` would list them all.
        return {
            "type": "object",
            "required": [key],
            "properties": {key: {"enum": sorted(choices)}},
            "allOf": [
                {"if": {"required": [key], "properties": {key: {"const": name}}}, "then": references[choices[name]]}
                for name in sorted(choices)
            ],
        }

    root: dict[str, Any] = shared["$defs"].pop(RootOptions.__name__)
    root["properties"]["models"]["additionalProperties"] = one_of("provider", providers)
    root["properties"]["agents"]["additionalProperties"] = references[AgentOptions]
    root["properties"]["suites"]["additionalProperties"] = one_of("kind", kinds)
    return (
        _DIALECT | root | {"title": "ci-eval.yml", "description": "What ci-eval measures, and when it blocks."} | shared
    )


def report_schema() -> dict[str, Any]:
    return _DIALECT | Report.model_json_schema() | {"title": "report.json", "required": ["schema", "verdict"]}
