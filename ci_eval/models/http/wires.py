"""The formats of model APIs: the most that a request can use, and how a reply is read."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ci_eval.models.http import answers
from ci_eval.models.pricing.usage import Usage

Body = Mapping[str, Any]

# No tokenizer makes more tokens than bytes, but a server adds its chat template, and more to explain tools.
_TEMPLATE_TOKENS = 64
_TOOL_TOKENS = 1024
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict")
COPIES = ("n", "best_of", "n_cmpl", "num_return_sequences", "num_beams", "beam_width", "candidate_count")
# Servers read a request, its turns and their blocks by name, so the order of their own keys alters nothing.
_TURNS = ("messages", "input", "system", "content", "input_extra")
# Through a gateway, these send a request or a key elsewhere.
_REROUTING = {"api_base", "base_url", "api_key", "headers", "extra_headers", "extra_body", "custom_llm_provider"}
_REROUTING |= {"models", "fallbacks", "deployment_id", "user_config", "mcp_servers", "data_sources", "num_retries"}
# These are billed for work that a request does not show.
_UNBOUNDED = {"web_search_options", "search_parameters", "plugins", "audio", "container", "previous_response_id"}
_UNBOUNDED |= {"conversation", "background", "cached_content", "preset"}
# Parts of a prompt whose size in tokens does not show.
_OPAQUE = {"image_url", "image", "input_image", "input_audio", "file", "input_file", "document", "video_url"}
_OPAQUE |= {"item_reference"}
# Tools that the caller runs. The request describes the first kind, and the provider the second.
_DESCRIBED_TOOLS = (None, "function", "custom")
_BUILT_IN_TOOL = re.compile(r"local_shell|apply_patch|(?:bash|text_editor|memory)_\d+")


class Unmeterable(ValueError):
    """A request whose cost or destination cannot be known before it is sent."""


@dataclass(frozen=True)
class Wire:
    # The text and how it ended. Raises LookupError, TypeError or AttributeError for a reply of another shape.
    read: Callable[[Any], answers.Answer]
    generates: bool = True


def output_limit(body: Body) -> int | None:
    """The largest of the limits given, since servers differ on which one wins."""
    return max(_counts(body, _LIMITS), default=None)


def with_limit(body: Body, limit: int) -> dict[str, Any]:
    return {key: limit if key in _LIMITS else value for key, value in body.items()}


def key_orders(value: Any, *, is_envelope: bool = True) -> Iterator[list[str]]:
    """The keys of each mapping in a request whose order a model may see, as it sees that of a schema's properties."""
    if isinstance(value, list):
        for each in value:
            yield from key_orders(each, is_envelope=is_envelope)
    elif isinstance(value, Mapping):
        if len(value) > 1 and not is_envelope:
            yield list(value)
        for key in sorted(value):
            holds_turns = key in _TURNS and isinstance(value[key], list)
            holds_settings = key in ("parameters", "options") and "role" not in value and "type" not in value
            yield from key_orders(value[key], is_envelope=is_envelope and (holds_turns or holds_settings))


def worst_usage(body: Body, wire: Wire) -> Usage:
    refused = _REROUTING | _UNBOUNDED | ({"prompt"} if wire is RESPONSES else set())
    for key in (key for key in body.keys() & refused if body[key] is not False):
        why = "could send the request elsewhere" if key in _REROUTING else "has a cost that cannot be capped"
        raise Unmeterable(f"`{key}` {why}; remove it")
    tools = body.get("tools") or []
    if not isinstance(tools, list) or not all(map(_runs_in_the_job, tools)):
        raise Unmeterable("tools that the provider runs have a cost that cannot be capped; use only functions")
    if any(_is_opaque(body.get(key)) for key in ("messages", "input", "system")):
        raise Unmeterable("images, audio and files have a cost that cannot be capped; send only text")
    limit = output_limit(body) if wire.generates else 0
    if limit is None:
        raise Unmeterable("the request has no limit on its output; give `max_tokens`")
    copies = 1
    for key in COPIES:
        copies *= max(_counts(body, (key,)), default=1)
    prompts = max([1, *(len(body[key]) for key in ("prompt", "inputs") if isinstance(body.get(key), list))])
    built_in = sum(_field(tool, "type") not in _DESCRIBED_TOOLS for tool in tools)
    sent = _size(body) + prompts * _TEMPLATE_TOKENS + (bool(tools) + built_in) * _TOOL_TOKENS
    # A prediction's rejected tokens are billed as output, and some servers bill the prompt for each copy.
    made = limit + (_size(body["prediction"]) if "prediction" in body else 0)
    written = sent * copies * ('"cache_control":' in json.dumps(body))
    return Usage(sent * copies, made * copies * prompts, cache_write=written, cache_write_1h=written)


def _field(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict) else None


def _counts(body: Body, keys: tuple[str, ...]) -> Iterator[int]:
    for holder in (body, body.get("parameters"), body.get("options")):
        for key in keys:
            if isinstance(holder, Mapping) and key in holder:
                if type(holder[key]) is not int or not 0 < holder[key] < 10**9:
                    raise Unmeterable(f"`{key}` is {holder[key]!r:.40}; give a whole number above 0")
                yield holder[key]


def _size(value: Any) -> int:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # Some tokenizers normalise first, which can turn one character into many.
    return max(len(form.encode(errors="replace")) for form in (text, unicodedata.normalize("NFKC", text)))


def _runs_in_the_job(tool: Any) -> bool:
    kind = _field(tool, "type")
    if kind == "namespace":
        return isinstance(tool.get("tools"), list) and all(map(_runs_in_the_job, tool["tools"]))
    if kind == "shell":
        return _field(tool.get("environment"), "type") in (None, "local")
    if kind == "tool_search":
        return bool(tool.get("execution") == "client")
    return kind in _DESCRIBED_TOOLS or bool(_BUILT_IN_TOOL.fullmatch(str(kind)))


def _is_opaque(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_opaque, value))
    parts = [value.get("content"), value.get("output")] if isinstance(value, dict) else None
    return bool(parts) and (str(value.get("type")) in _OPAQUE or _is_opaque(parts))


OPENAI = Wire(answers.read_choice)
RESPONSES = Wire(answers.read_response)
ANTHROPIC = Wire(answers.read_message)
LLAMA_CPP = Wire(answers.read_llama_cpp)
HUGGING_FACE = Wire(answers.read_generation)
OLLAMA = Wire(answers.read_ollama)
GENERATING = (OPENAI, RESPONSES, ANTHROPIC, LLAMA_CPP, HUGGING_FACE, OLLAMA)
EMBEDDINGS = Wire(answers.read_embeddings, generates=False)
