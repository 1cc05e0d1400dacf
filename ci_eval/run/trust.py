"""Keeps keys where the base said they may go, and out of everything that a run reports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ci_eval.config.schema import Endpoint
from ci_eval.models.base import ModelSpec
from ci_eval.models.replies.stored import SHORTEST_KEY
from ci_eval.results import Report
from ci_eval.run.plan.configs import Configs, SideConfig


def unlisted_endpoint(models: Iterable[ModelSpec | None], configs: Configs, *, untrusted: bool) -> str | None:
    """Why these models may not run, if one would call where the base does not allow."""
    if configs.base is None and not untrusted:
        return None
    allowed = {(_plain(each.base_url), each.api_key_env) for each in _endpoints(configs.base)}
    allowed |= {(url, None) for url, _ in allowed}
    for endpoint in (each for model in models if model for each in model.endpoints):
        if (_plain(endpoint.base_url), endpoint.api_key_env) not in allowed:
            key = f", api_key_env: {endpoint.api_key_env}" if endpoint.api_key_env else ""
            return (
                "The change would use an endpoint or a key that the base does not allow. First merge a change that "
                f"only adds `- {{base_url: {endpoint.base_url}{key}}}` under `allow` in {configs.config_path}."
            )
    return None


def redact(report: Report, configs: Configs, environ: Mapping[str, str]) -> Report:
    names = {each.api_key_env for side in (configs.base, configs.head) for each in _endpoints(side) if each.api_key_env}
    keys = {key for name in names if len(key := environ.get(name, "").strip()) >= SHORTEST_KEY}
    if not keys:
        return report
    return Report.model_validate(_without(keys, report.model_dump(mode="json")))


def _without(keys: Iterable[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {_without(keys, name): _without(keys, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_without(keys, each) for each in value]
    if isinstance(value, str):
        for key in keys:
            value = value.replace(key, "***")
    return value


def _endpoints(side: SideConfig | None) -> list[Endpoint]:
    if side is None:
        return []
    subjects = (subject for suite in side.suites.values() for subject in suite.subjects)
    models = [*side.models.values(), *(subject.model for subject in subjects if subject.model)]
    return [*side.config.options.allow, *(each for model in models for each in model.endpoints)]


def _plain(url: str) -> str:
    return url.rstrip("/")
