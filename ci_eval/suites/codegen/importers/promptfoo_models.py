"""promptfoo's providers, as entries of `models`."""

from __future__ import annotations

import re
from typing import Any

_OPENAI_APIS = {"chat": "chat", "completion": "completions", "responses": "responses"}
# Servers that speak OpenAI's API: their URL, and the variable that promptfoo reads the key from.
_COMPATIBLE = {
    "ollama": ("http://localhost:11434/v1", None),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
}
_OTHER_USES = ("embedding", "embeddings", "image", "assistant", "realtime", "moderation", "audio", "agents", "live")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
_PARAMS = frozenset(
    ("temperature", "top_p", "top_k", "stop", "seed", "presence_penalty", "frequency_penalty", "response_format")
) | {"reasoning_effort", "reasoning", "thinking", "tools", "tool_choice", "service_tier", "verbosity"}


def convert_provider(name: str, config: dict[str, Any]) -> tuple[dict[str, Any] | None, list[str]]:
    """The entry, or None if there is no such provider here; and the keys of `config` that it leaves out."""
    vendor, _, model = name.partition(":")
    use, _, rest = model.partition(":")
    if vendor not in ("openai", "anthropic", *_COMPATIBLE) or use in _OTHER_USES:
        return None, []
    if use in (*_OPENAI_APIS, "messages"):
        model = rest
    config = dict(config)
    if not (model := model or config.pop("model", "")):
        return None, []
    url, key = _COMPATIBLE.get(vendor, (None, f"{vendor.upper()}_API_KEY"))
    if named := re.fullmatch(r"\{\{\s*env\.(\w+)\s*\}\}", str(config.get("apiKey"))):
        del config["apiKey"]
        config["apiKeyEnvar"] = named[1]
    # Another server with a key of its own must not get the vendor's.
    has_own_key = "apiBaseUrl" in config and ("apiKey" in config or config.get("apiKeyRequired") is False)
    entry = {
        "provider": "anthropic" if vendor == "anthropic" else "openai",
        "model": model,
        "api": _OPENAI_APIS.get(use) if vendor != "anthropic" and use != "chat" else None,
        "base_url": config.pop("apiBaseUrl", url),
        "api_key_env": config.pop("apiKeyEnvar", None if has_own_key else key),
        "max_tokens": next(iter([config.pop(each) for each in _LIMITS if each in config]), None),
    }
    # promptfoo fills in files and variables there, and we would send them as they stand.
    plain = [each for each in config if each in _PARAMS and not re.search(r"file://|\{\{", str(config[each]))]
    entry["params"] = {each: config.pop(each) for each in plain} or None
    return {key: value for key, value in entry.items() if value is not None}, list(config)
