"""Puts the parameters that a prompt file sets into the request, and keeps track of those that cannot go there."""

from __future__ import annotations

from typing import Any

from ci_eval.config.chat_templates import ChatTemplate
from ci_eval.config.section import Section
from ci_eval.models import read_model
from ci_eval.models.base import ModelSpec

_SAMPLING = ("max_tokens", "temperature", "top_p")
_OF_COMPLETIONS = (*_SAMPLING, "stop", "seed", "frequency_penalty", "presence_penalty")
# By provider and API, the settings that a request takes, each with its field there.
_FIELDS = {
    ("openai", "chat"): {key: key for key in (*_OF_COMPLETIONS, "response_format", "reasoning_effort")},
    ("openai", "completions"): {key: key for key in _OF_COMPLETIONS},
    ("openai", "responses"): {key: key for key in _SAMPLING},
    ("anthropic", "chat"): {key: key for key in (*_SAMPLING, "top_k")} | {"stop": "stop_sequences"},
}
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def with_file_settings(model: ModelSpec, template: ChatTemplate) -> tuple[ModelSpec, frozenset[str]]:
    """And the keys of the file's settings that then hold for its requests.

    The file's values come before the entry's, which would hide an edit to them.
    """
    if template.path in model.files:  # an app that is given the file reads it itself
        return model, frozenset(template.settings)
    entry = model.settings
    fields = _FIELDS.get((entry.get("provider", ""), entry.get("api", "")), {})
    # `${env:…}` and `${file:…}` are for the file's own tool to fill.
    taken = {key: value for key, value in template.settings.items() if key in fields and "${" not in str(value)}
    is_same_model = _last_part(template.settings.get("model")) == _last_part(entry.get("model"))
    applied = frozenset([*taken, *["model"] * is_same_model])
    if not taken:
        return model, applied
    options = model.options.model_dump(mode="json", exclude_unset=True)  # type: ignore[attr-defined]
    params = options.get("params", {})
    if "max_tokens" in taken:
        # Under the name that the entry gives the limit, if it has chosen one.
        limit, chosen = taken.pop("max_tokens"), [key for key in _LIMITS if key in params]
        options["max_tokens"], params = limit, params | dict.fromkeys(chosen, limit)
    options["params"] = params | {fields[key]: value for key, value in taken.items()}
    return read_model(model.name, Section.from_value(options, template.path), template.tree), applied


def _last_part(name: Any) -> str:
    """`openai/gpt-4.1` is `gpt-4.1`."""
    return str(name).rpartition("/")[2]
