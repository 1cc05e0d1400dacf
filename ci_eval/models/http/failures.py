"""Whose fault a reply with no answer is, and whether another attempt could help."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from ci_eval.models.base import Finish

_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|string_above_max_length|request_too_large|maximum context length"
    r"|(?:prompt|input) is too long|exceeds? [\w ']{0,30}context (?:size|window|length|limit)|too large for model"
    r"|`inputs`.{0,60}must (?:be <=|have less than)|longer than the maximum model length"
    r"|input token count.{0,30}exceeds"
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|flagged|content filtering")
_NO_CREDIT = re.compile(r"insufficient_quota|credit.balance|spend_limit|usage.limit|billing_")
_BAD_KEY = re.compile(r"api.key not valid|api_key_invalid|(?:invalid|incorrect).api.key")
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|invalid.model|not a valid model|unknown.model|\"model: "
    r"|model.{0,120}(?:not found|does not exist|deprecated|decommissioned|retired|no longer)"
)
_BAD_SETTING = re.compile(
    r"unsupported_(?:parameter|value)|unknown.(?:parameter|field)|extra_forbidden|unrecognized req"
)
_PROMPT_KEYS = {"model", "messages", "system", "prompt", "input", "inputs", "input_prefix", "input_suffix", "stream"}


@dataclass(frozen=True, kw_only=True)
class Failure:
    message: str
    finish: Finish | None = None  # set if the prompt is at fault, which makes this an answer to judge
    retry: bool = False
    wait: float | None = None  # as long as the server asked
    for_all: bool = False  # no other prompt would fare better
    lasting: bool = False
    billed: bool = False


def classify(status: int, headers: Mapping[str, str], reply: Any, request: Mapping[str, Any]) -> Failure:
    code = _error(reply).get("code") if isinstance(_error(reply), dict) else None
    billed = status < 300 or status >= 500 or status in (408, 499)
    if status == 200 and type(code) is int and 400 <= code < 600:
        status = code  # a gateway passes its upstream's error on inside a 200
    text = json.dumps(reply)[:20_000].lower()
    said = f"HTTP {status}: {_summary(reply)}"
    if 300 <= status < 400:
        return Failure(message=f"HTTP {status}: redirects are not followed; give the final URL", for_all=True)
    if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(text)):
        return Failure(message=said, finish=Finish.PROMPT_TOO_LONG, billed=billed)
    if status in (400, 403) and _FILTERED.search(text):
        return Failure(message=said, finish=Finish.REFUSED, billed=True)
    if status == 402 or (status in (400, 403, 429) and _NO_CREDIT.search(text)):
        return Failure(message=f"{said}; add credit or raise the account's limit", for_all=True, billed=billed)
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(text)):
        # The server's own words are left out, as they tend to quote part of the key.
        message = f"HTTP {status}: access was refused; check the key that `api_key_env` names"
        return Failure(message=message, for_all=True, billed=billed)
    if status == 410 or (status in (400, 404) and _NO_MODEL.search(text)):
        return Failure(message=f"{said}; name a model that it serves", for_all=True, lasting=True, billed=billed)
    if status in (404, 405, 501):
        return Failure(message=f"{said}; check the URL and the kind of API", for_all=True, billed=billed)
    if status in (400, 422):
        named = any(re.search(rf"\b{re.escape(key)}\b", text) for key in request.keys() - _PROMPT_KEYS)
        lasting = named or bool(_BAD_SETTING.search(text))
        fix = "set `max_tokens_field`" if "max_completion_tokens" in text else "mend the model's settings"
        return Failure(message=f"{said}; {fix}", lasting=lasting, billed=billed)
    retry = (billed or status in (409, 425, 429)) and headers.get("x-should-retry") != "false"
    message = f"the reply holds no answer: {_summary(reply)}" if status < 300 else said
    return Failure(message=message, retry=retry, wait=asked_wait(headers), billed=billed)


def asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _error(reply: Any) -> Any:
    return reply.get("error") or reply.get("detail") or reply if isinstance(reply, dict) else reply


def _summary(reply: Any) -> str:
    error = _error(reply)
    message = error.get("message", error) if isinstance(error, dict) else error
    text = message if isinstance(message, str) else json.dumps(message)
    return " ".join(text[:2000].split())[:300].rstrip(".") or "no reason given"
