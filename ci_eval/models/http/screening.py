"""Finds what a request holds beyond the lists of `bounded`, and says why that may not be sent."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ci_eval.models.http import bounded
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.wires import RESPONSES, Body, Unmeterable, Wire
from ci_eval.results import Cap

# Whatever is not listed is refused under a cap. These tell what is refused without one too, and cannot be vouched for.
_REROUTING = {"api_base", "base_url", "api_key", "headers", "extra_headers", "extra_body", "custom_llm_provider"}
_REROUTING |= {"models", "fallbacks", "deployment_id", "user_config", "num_retries"}
_PROVIDERS_TOOLS = {"web_search_options", "search_parameters", "plugins", "container", "mcp_servers", "data_sources"}
_STORED = {"previous_response_id", "conversation", "background", "cached_content", "preset"}
# And these what a job may send only if the base vouches for it.
_REACHES_OUT = re.compile(r"search|brows|ground|retriev|fetch|(?<![a-z])(?:web|mcp)|plugin|code_(?:exec|interp)", re.I)
_STEERS = re.compile(r"host|url|uri\b|target|forward|proxy|override|config|endpoint", re.I)
_MODEL_WITH_TOOLS = re.compile(r":online|-search-(?:preview|api)|deep-research|(?:^|/)(?:sonar|compound)\b")
_URL = re.compile(r'"(?:https?|gs|s3):')
_CALLERS_SCREEN = re.compile(r"computer(?:_use_preview|_\d+|_toolset_\d+)?|browser_toolset_\d+")
_MAKES_TOKENS = ("audio", "modalities", "compaction", "context_management", "thread", "resumption", "reasoning")


class Risk(Enum):
    DOLLARS = "has a cost that cannot be capped"
    TOKENS = "uses tokens that cannot be capped"
    NETWORK = "could let a job reach beyond the model"


@dataclass(frozen=True)
class Unlisted:
    name: str  # as the base vouches for it
    risk: Risk


def screen(call: ModelCall, cap: Cap, is_free: bool, is_vouched: Callable[[str], bool]) -> None:
    """Raises `Unmeterable` for the first part of it that is not listed and could do harm here."""
    caps_dollars = cap.usd is not None and not is_free
    matters = {
        Risk.DOLLARS: caps_dollars,
        Risk.TOKENS: caps_dollars or cap.tokens is not None,
        Risk.NETWORK: caps_dollars or call.is_from_job,
    }
    beside = [*_of_pairs("header", call.headers), *_of_pairs("query", call.query)]
    for each in (*unlisted_in(call.body, call.wire), *beside):
        if matters[each.risk] and not is_vouched(each.name):
            risk = Risk.DOLLARS if each.risk is Risk.NETWORK and not call.is_from_job else each.risk
            raise Unmeterable(
                f"`{each.name}` {risk.value}; remove it, or if you know that it is harmless, first merge "
                f"`- {{field: {json.dumps(each.name)}}}` under `allow`"
            )


def unlisted_in(body: Body, wire: Wire) -> list[Unlisted]:
    """Raises `Unmeterable` for what is never sent."""
    given = {key: value for key, value in body.items() if value is not None}
    for key in [key for key in given if given[key] is False and key in _REROUTING | _PROVIDERS_TOOLS | _STORED]:
        del given[key]
    for key in given:
        if key in _REROUTING:
            raise Unmeterable(f"`{key}` could send the request elsewhere; remove it")
        if key in _PROVIDERS_TOOLS:
            raise _providers_tool(key)
        if key in _STORED or (key == "prompt" and wire is RESPONSES):
            raise Unmeterable(f"`{key}` uses what the provider stores, whose cost cannot be capped; remove it")
    found = [*_of_fields("", given, bounded.FIELDS), *_of_tools(given.get("tools", []))]
    found += _of_choice(given.get("tool_choice"))
    found += (each for key in ("system", "instructions", "messages", "input") for each in _of_items(given.get(key)))
    if _MODEL_WITH_TOOLS.search(model := str(given.get("model"))):
        found.append(Unlisted(f"model={model:.80}", Risk.NETWORK))
    return list(dict.fromkeys(found))


def _of_pairs(kind: str, values: Mapping[str, str]) -> Iterator[Unlisted]:
    """Of a request's headers or its query. A gateway may choose a model or a host by any of them."""
    for name in sorted(values.keys() - bounded.HEADERS):
        steers = _STEERS.search(name) or _REACHES_OUT.search(name) or "://" in values[name]
        yield Unlisted(f"{kind}.{name:.80}", Risk.NETWORK if steers else Risk.DOLLARS)


def _of_fields(path: str, value: Any, rule: bounded.Rule) -> Iterator[Unlisted]:
    if rule is None or value is None:
        return
    if isinstance(value, list):
        for each in value:
            yield from _of_fields(path, each, rule)
    elif isinstance(rule, Mapping) and isinstance(value, Mapping):
        for key, each in value.items():
            name = f"{path}.{key}".removeprefix(".")
            if key in rule:
                yield from _of_fields(name, each, rule[key])
            elif each is not None:
                yield _unknown(name)
    elif not (isinstance(rule, frozenset) and isinstance(value, str) and value in rule):
        yield _unknown(f"{path}={value if isinstance(value, str) else json.dumps(value)}")


def _unknown(name: str) -> Unlisted:
    makes_tokens = re.split(r"[.=]", name)[0] in _MAKES_TOKENS
    risk = Risk.NETWORK if _REACHES_OUT.search(name) else Risk.TOKENS if makes_tokens else Risk.DOLLARS
    return Unlisted(name[:120], risk)


def _of_items(item: Any) -> Iterator[Unlisted]:
    if isinstance(item, list):
        for each in item:
            yield from _of_items(each)
    if not isinstance(item, Mapping):
        return
    implied = "message" if {"role", "content"} & item.keys() else "item_reference" if "id" in item else ""
    kind = str(item.get("type") or implied)
    if kind == "item_reference":
        raise Unmeterable("an `item_reference` names no item of this case's own replies; send the item itself")
    # An item can bring tools of its own, or change those of the request.
    tools = item.get("tools") or []
    for added in [tools[key] for key in tools if key != "remove"] if isinstance(tools, Mapping) else [tools]:
        yield from _of_tools(added or [])
    if isinstance(tool := item.get("tool"), Mapping) and tool.get("type") != "tool_reference":
        yield from _of_tools([tool.get("definition", tool)])
    yield from _of_fields(
        "reasoning", item.get("reasoning") if kind != "message" else None, bounded.FIELDS["reasoning"]
    )
    yield from _of_fields("cache_control", item.get("cache_control"), bounded.CACHE_CONTROL)
    if kind == "message":
        yield from (_unknown(f"message.{key}") for key in item if item[key] and key not in bounded.MESSAGE_FIELDS)
    elif kind not in bounded.ITEMS and (kind or not item.keys() <= {"stdout", "stderr", "outcome"}):
        reaches_out = _REACHES_OUT.search(kind) or _URL.search(json.dumps(item))
        yield Unlisted(f"item={kind or min(item):.80}", Risk.NETWORK if reaches_out else Risk.TOKENS)
    yield from _of_items([item.get("content"), item.get("output") if kind.endswith("_output") else None])
    yield from _of_items(item.get("tool_changes"))


def _of_tools(tools: Any) -> Iterator[Unlisted]:
    if not isinstance(tools, list) or not all(isinstance(tool, Mapping) for tool in tools):
        raise Unmeterable("`tools` is not a list of tools; send one")
    for tool in tools:
        # Gemini's tools have no type, and are named by their one key.
        kind = str(tool.get("type") or ("custom" if {"name", "function"} & tool.keys() else min(tool, default="")))
        if _CALLERS_SCREEN.fullmatch(kind):
            yield Unlisted(f"tool={kind}", Risk.TOKENS)
        elif _is_callers(kind, tool):
            yield from (_unknown(f"tool.{key}") for key in tool if key not in bounded.TOOL_FIELDS)
            yield from _of_fields("cache_control", tool.get("cache_control"), bounded.CACHE_CONTROL)
            yield from _of_tools(tool.get("tools") or [])
        else:
            raise _providers_tool(kind)


def _is_callers(kind: str, tool: Mapping[str, Any]) -> bool:
    if kind == "shell":
        place = tool.get("environment")
        return place is None or (isinstance(place, Mapping) and place.get("type") == "local")
    return tool.get("execution") == "client" if kind == "tool_search" else bool(bounded.TOOLS.fullmatch(kind))


def _of_choice(choice: Any) -> Iterator[Unlisted]:
    if isinstance(choice, Mapping) and str(choice.get("type", "auto")) not in bounded.TOOL_CHOICES:
        yield from _of_tools([{"type": choice["type"]}])


def _providers_tool(name: str) -> Unmeterable:
    return Unmeterable(f"`{name:.80}` is a tool that the provider runs, whose cost cannot be capped; use a function")
