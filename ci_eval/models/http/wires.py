"""The formats of model APIs: the most that a request can use, and how a reply is read."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ci_eval.errors import ProviderError
from ci_eval.models.http import answers
from ci_eval.models.pricing.usage import Usage, asks_long_cache, field_of

Body = Mapping[str, Any]

# No tokenizer makes more tokens than bytes, but a server adds its chat template, and more for tools or a schema.
_TEMPLATE_TOKENS = 64
_TOOL_TOKENS = 1024
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict")
COPIES = ("n", "best_of", "n_cmpl", "num_return_sequences", "num_beams", "beam_width", "candidate_count")
# Servers read a request, its turns and their blocks by name, so the order of their own keys alters nothing.
_TURNS = ("messages", "input", "system", "content", "input_extra")
# The request describes these tools, and the provider the others.
_DESCRIBED_TOOLS = (None, "function", "custom")


class Unmeterable(ValueError):
    """A request whose cost or destination cannot be known before it is sent."""

    @property
    def refusal(self) -> ProviderError:
        return ProviderError(f"a request to the model was refused: {self}", lasting=True)


@dataclass(frozen=True)
class Wire:
    # The text and how it ended. Raises LookupError, TypeError or AttributeError for a reply of another shape.
    read: Callable[[Any], answers.Answer]
    generates: bool = True


def output_limit(body: Body) -> int | None:
    """The largest of the limits given, since servers differ on which one wins."""
    return max(_counts(body, LIMITS), default=None)


def with_limit(body: Body, limit: int) -> dict[str, Any]:
    return {key: limit if key in LIMITS else value for key, value in body.items()}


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
    """It holds only for what `bounded` lists."""
    nested = list(_mappings([body.get(key) for key in ("tools", "messages", "input")]))
    tools = [tool for holder in (body, *nested) for tool in _tools_of(holder)]
    limit = output_limit(body) if wire.generates else 0
    if limit is None:
        raise Unmeterable("the request has no limit on its output; give `max_tokens`")
    copies = 1
    for key in COPIES:
        copies *= max(_counts(body, (key,)), default=1)
    prompts = max([1, *(len(body[key]) for key in ("prompt", "inputs") if isinstance(body.get(key), list))])
    built_in = sum(field_of(tool, "type") not in _DESCRIBED_TOOLS for tool in tools)
    has_schema = bool(body.get("output_format") or field_of(body.get("output_config"), "format"))
    sent = _size(body) + prompts * _TEMPLATE_TOKENS + (bool(tools) + built_in + has_schema) * _TOOL_TOKENS
    # The provider writes a tool's definition out again wherever a turn refers to it.
    referred = [each.get("tool_name") or each.get("name") for each in nested if each.get("type") == "tool_reference"]
    sent += sum(_size(tool) for name in referred for tool in tools if field_of(tool, "name") == name)
    # A prediction's rejected tokens are billed as output, and some servers bill the prompt for each copy.
    made = limit + (_size(body["prediction"]) if "prediction" in body else 0)
    written = sent * copies * ('"cache_control":' in json.dumps(body) or asks_long_cache(body))
    return Usage(sent * copies, made * copies * prompts, cache_write=written, cache_write_1h=written)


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


def _mappings(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, Mapping):
        yield value
    for each in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from _mappings(each)


def _tools_of(holder: Mapping[str, Any]) -> list[Any]:
    lists = [holder.get(key) for key in ("tools", "functions", "add", "replace")]
    defined = [holder.get("definition")] if holder.get("type") == "tool_definition" else []
    return [*defined, *(tool for each in lists if isinstance(each, list) for tool in each if isinstance(tool, dict))]


OPENAI = Wire(answers.read_choice)
RESPONSES = Wire(answers.read_response)
ANTHROPIC = Wire(answers.read_message)
LLAMA_CPP = Wire(answers.read_llama_cpp)
HUGGING_FACE = Wire(answers.read_generation)
OLLAMA = Wire(answers.read_ollama)
GENERATING = (OPENAI, RESPONSES, ANTHROPIC, LLAMA_CPP, HUGGING_FACE, OLLAMA)
EMBEDDINGS = Wire(answers.read_embeddings, generates=False)
