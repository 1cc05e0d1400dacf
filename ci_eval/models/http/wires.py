"""The formats of model APIs: the most that a request can use, and what a reply says."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ci_eval.models.base import Finish
from ci_eval.models.metering.prices import Usage

Body = Mapping[str, Any]

# No tokenizer makes more tokens than bytes, but a server adds its chat template, and more to explain tools.
_TEMPLATE_TOKENS = 64
_TOOL_TOKENS = 1024
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict")
_COPIES = ("n", "best_of", "n_cmpl", "num_return_sequences", "num_beams", "beam_width", "candidate_count")
# Through a gateway, these send a request or a key elsewhere.
_REROUTING = {"api_base", "base_url", "api_key", "headers", "extra_headers", "extra_body", "custom_llm_provider"}
_REROUTING |= {"models", "fallbacks", "deployment_id", "user_config", "mcp_servers", "data_sources", "num_retries"}
# These are billed for work that a request does not show.
_UNBOUNDED = {"web_search_options", "search_parameters", "plugins", "audio", "container", "previous_response_id"}
_UNBOUNDED |= {"conversation", "background", "cached_content", "preset"}
_MEDIA = {"image_url", "image", "input_image", "input_audio", "file", "input_file", "document", "video_url"}


class Unmeterable(ValueError):
    """A request whose cost or destination cannot be known before it is sent."""


@dataclass(frozen=True)
class Wire:
    # The text and how it ended. Raises LookupError, TypeError or AttributeError for a reply of another shape.
    read: Callable[[Any], tuple[str, Finish]]
    generates: bool = True


def output_limit(body: Body) -> int | None:
    """The largest of the limits given, since servers differ on which one wins."""
    return max(_counts(body, _LIMITS), default=None)


def worst_usage(body: Body, wire: Wire) -> Usage:
    for key in body.keys() & (_REROUTING | _UNBOUNDED):
        why = "could send the request elsewhere" if key in _REROUTING else "has a cost that cannot be capped"
        raise Unmeterable(f"`{key}` {why}; remove it")
    tools = body.get("tools") or []
    if not isinstance(tools, list) or any(_field(tool, "type") not in (None, "function", "custom") for tool in tools):
        raise Unmeterable("tools that the provider runs have a cost that cannot be capped; use only functions")
    if any(_has_media(body.get(key)) for key in ("messages", "input", "system")):
        raise Unmeterable("images, audio and files have a cost that cannot be capped; send only text")
    limit = output_limit(body) if wire.generates else 0
    if limit is None:
        raise Unmeterable("the request has no limit on its output; give `max_tokens`")
    copies = 1
    for key in _COPIES:
        copies *= max(_counts(body, (key,)), default=1)
    prompts = max([1, *(len(body[key]) for key in ("prompt", "inputs") if isinstance(body.get(key), list))])
    sent = _size(body) + prompts * _TEMPLATE_TOKENS + (_TOOL_TOKENS if tools else 0)
    # A prediction's rejected tokens are billed as output, and some servers bill the prompt for each copy.
    made = limit + (_size(body["prediction"]) if "prediction" in body else 0)
    return Usage(sent * copies, made * copies * prompts, cache_write=sent * copies * _asks_to_cache(body))


def read_usage(reply: Any, wire: Wire) -> Usage | None:
    """None unless the reply gives believable counts."""
    usage = _field(reply, "usage")
    for holder, sent_key, made_key in (
        (usage, "prompt_tokens", "completion_tokens"),
        (usage, "input_tokens", "output_tokens"),
        (reply, "tokens_evaluated", "tokens_predicted"),
        (reply, "prompt_eval_count", "eval_count"),
    ):
        sent, made = _count(holder, sent_key), _count(holder, made_key) if wire.generates else 0
        if sent is None or made is None:
            continue
        # Some servers count reasoning only in the total.
        made = max(made, (_count(holder, "total_tokens") or 0) - sent)
        read, written = (_count(holder, f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
        if sent_key == "input_tokens":
            sent += read + written  # Anthropic counts them apart
        details = _field(holder, f"{sent_key}_details")
        written = min(sent, written or _count(details, "cache_write_tokens") or 0)
        read = min(sent - written, read or _count(details, "cached_tokens") or 0)
        return Usage(sent, made, read, written) if sent else None  # zeros are a server's way of not counting
    return None


def _field(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict) else None


def _count(holder: Any, key: str) -> int | None:
    value = _field(holder, key)
    return value if type(value) is int and 0 <= value < 10**12 else None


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


def _asks_to_cache(body: Body) -> bool:
    return '"cache_control":' in json.dumps(body)


def _has_media(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_media, value))
    return isinstance(value, dict) and (str(value.get("type")) in _MEDIA or _has_media(value.get("content")))


def _ended(text: Any, reason: Any) -> tuple[str, Finish]:
    if not isinstance(text, str):
        raise TypeError(text)
    if reason == "error":
        raise LookupError(reason)
    if reason in ("length", "limit", "max_tokens", "model_length", "model_context_window_exceeded"):
        return text, Finish.TRUNCATED
    return text, Finish.REFUSED if reason in ("content_filter", "refusal") else Finish.COMPLETE


def _joined(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))
    return "" if content is None else content


def _read_choice(reply: Any) -> tuple[str, Finish]:
    choice = reply["choices"][0]
    reason = "error" if choice.get("error") else choice.get("finish_reason")
    if "text" in choice or reason == "content_filter":
        return _ended(choice.get("text") or "", reason)
    if refusal := choice["message"].get("refusal"):
        return _ended(refusal, "refusal")
    return _ended(_joined(choice["message"].get("content")), reason)


def _read_llama_cpp(reply: Any) -> tuple[str, Finish]:
    if "choices" in reply:
        return _read_choice(reply)
    return _ended(reply["content"], "limit" if reply.get("stopped_limit") else reply.get("stop_type"))


def _read_generation(reply: Any) -> tuple[str, Finish]:
    first = reply[0] if isinstance(reply, list) else reply
    return _ended(first["generated_text"], _field(first.get("details"), "finish_reason"))


def _read_response(reply: Any) -> tuple[str, Finish]:
    text = "".join(_joined(item["content"]) for item in reply["output"] if item["type"] == "message")
    return _ended(text, {"incomplete": "length", "failed": "error"}.get(reply.get("status")))


OPENAI = Wire(_read_choice)
RESPONSES = Wire(_read_response)
EMBEDDINGS = Wire(lambda reply: _ended("", reply["data"][0].get("error") and "error"), generates=False)
ANTHROPIC = Wire(lambda reply: _ended(_joined(reply["content"]), reply.get("stop_reason")))
LLAMA_CPP = Wire(_read_llama_cpp)
HUGGING_FACE = Wire(_read_generation)
OLLAMA = Wire(lambda reply: _ended(reply["response"], reply.get("done_reason")))
