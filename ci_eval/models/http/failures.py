"""Whose fault a reply with no answer is, and whether another attempt could help."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from ci_eval.models.base import Finish
from ci_eval.models.http import overflow
from ci_eval.models.http.wires import LIMITS

_LIMIT_CODE = re.compile(r"rate.?limit|too.?many.?requests|resource.?exhausted|throttl|slow.?down|^429$")
_LIMIT_WORDS = re.compile(r"rate.?limit (?:reached|exceeded)|too many requests|tokens per min|please wait before")
_OVER_THE_WHOLE_LIMIT = re.compile(r"limit (\d{1,12}), requested (\d{1,12})")
_FILTERED = re.compile(
    r"content_filter|content_policy|invalid_prompt|content filtering|content exists risk"
    r"|(?:input|prompt|content|request|message)s? (?:\w+ ){0,2}flagged|flagged_input"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit.balance|spend_limit|usage.limit|billing_")
_BAD_KEY = re.compile(r"api.key not valid|api_key_invalid|(?:invalid|incorrect).api.key")
_OTHER_API = re.compile(r"only supported in v1/responses|not a chat model|use the responses api")
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|invalid.model|not a valid model|unknown.model|\"model: "
    r"|model.{0,120}(?:not found|does not exist|deprecated|decommissioned|retired|no longer)"
)
_BAD_SETTING = re.compile(
    r"unsupported_(?:parameter|value)|unknown.(?:parameter|field)|extra_forbidden|unrecognized req"
)
_PROMPT_KEYS = {"model", "messages", "system", "prompt", "input", "inputs", "input_prefix", "input_suffix", "stream"}
_PROMPT_KEYS |= {"instructions"}
_OVERFLOW_STATUSES = (200, 400, 422, 500)
_ECHOES = ("input", "failed_generation")
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|s|m|h)[a-z]* ?")
_WAIT = re.compile(rf"(?:retry_?delay\W+|(?:retry|again) (?:in|after) )((?:{_SPAN.pattern})+)")
_WAIT_FIELD = re.compile(r"retry[_-]?after(?:_seconds)?\W+(\d{1,9}(?:\.\d+)?)[\\\",}]")
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


class Retry(Enum):
    NEVER = auto()
    COUNTED = auto()  # up to `retries` times
    ERROR = auto()  # as COUNTED while other calls succeed, and else for as long as an outage is sat out
    OVERLOAD = auto()  # for as long as an outage is sat out
    LIMIT = auto()  # for as long as calls keep succeeding


@dataclass(frozen=True, kw_only=True)
class Failure:
    message: str
    finish: Finish | None = None  # set if the prompt is at fault, which makes this an answer to judge
    retry: Retry = Retry.NEVER
    wait: float | None = None  # as long as the server asked
    for_all: bool = False  # no other prompt would fare better
    lasting: bool = False
    is_denied: bool = False  # the credential was refused
    billed: bool = False
    rejected: frozenset[str] = frozenset()  # fields of the request that the server does not take


class SignInFailed(Exception):
    """Nothing was sent to the model."""

    def __init__(self, cause: str, *, may_pass: bool) -> None:
        super().__init__(f"the sign-in failed: {cause}")
        self.failure = Failure(message=str(self), retry=Retry.ERROR if may_pass else Retry.NEVER, for_all=not may_pass)


def classify(status: int, headers: Mapping[str, str], reply: Any, request: Mapping[str, Any]) -> Failure:
    billed = status < 300 or status >= 500 or status in (408, 499)
    error = _error(reply, is_certain=status >= 300)
    fields = error if isinstance(error, dict) else {}
    if status == 200 and type(code := fields.get("code")) is int and 400 <= code < 600:
        status = code  # a gateway passes its upstream's error on inside a 200
    text = json.dumps(_without_echo(error))[:20_000].lower()
    said = f"HTTP {status}: {_summary(error)}"
    wait = asked_wait(headers) or _wait_in(text)
    may_retry = headers.get("x-should-retry") != "false"
    if 300 <= status < 400:
        return Failure(message=f"HTTP {status}: redirects are not followed; give the final URL", for_all=True)
    if status == 402 or (status in (200, 400, 403, 429) and _NO_CREDIT.search(text)):
        return Failure(message=f"{said}; add credit or raise the account's limit", for_all=True, billed=billed)
    codes = (str(fields.get(key)).lower() for key in ("code", "type", "status"))
    if status == 429 or any(map(_LIMIT_CODE.search, codes)) or _LIMIT_WORDS.search(text):
        if (sizes := _OVER_THE_WHOLE_LIMIT.search(text)) and int(sizes[2]) > int(sizes[1]):
            fix = "lower `max_tokens`, or raise the account's rate limit"
            return Failure(message=f"{said}; {fix}", retry=Retry.COUNTED)
        retry = Retry.LIMIT if may_retry else Retry.NEVER
        return Failure(message=said, retry=retry, wait=wait)
    # llama.cpp's words when all its slots together have filled the context. A prompt that is too long gets a 400.
    is_crowded = status >= 500 and "context size has been exceeded" in text
    if status == 413 or (status in _OVERFLOW_STATUSES and not is_crowded and overflow.says_so(text)):
        return Failure(message=said, finish=Finish.PROMPT_TOO_LONG, billed=billed)
    if status in (400, 403) and _FILTERED.search(text):
        return Failure(message=said, finish=Finish.REFUSED, billed=True)
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(text)):
        # The server's own words are left out, as they tend to quote part of the key.
        message = (
            f"HTTP {status}: access was refused; check the key that `api_key_env` names, or the rights of `sign_in`"
        )
        return Failure(message=message, for_all=True, is_denied=True, billed=billed)
    if status in (400, 404) and _OTHER_API.search(text):
        fix = "set `api: responses`" if "responses" in text else "set `api` to one that serves this model"
        return Failure(message=f"{said}; {fix}", for_all=True, lasting=True)
    named = frozenset(key for key in request.keys() - _PROMPT_KEYS if re.search(rf"\b{re.escape(key)}\b", text))
    if status == 410 or (_NO_MODEL.search(text) and (status == 404 or (status == 400 and not named))):
        return Failure(message=f"{said}; name a model that it serves", for_all=True, lasting=True, billed=billed)
    if status in (404, 405, 501):
        return Failure(message=f"{said}; check the URL and the kind of API", for_all=True, billed=billed)
    if status in (400, 422):
        if (
            named <= {*LIMITS}
            and not _BAD_SETTING.search(text)
            and overflow.sizes_show_it(_without_echo(error), request)
        ):
            return Failure(message=said, finish=Finish.PROMPT_TOO_LONG)
        is_renamed = "max_completion_tokens" in text
        return Failure(
            message=f"{said}; " + ("set `max_tokens_field`" if is_renamed else "fix the model's settings"),
            lasting=bool(named or _BAD_SETTING.search(text)),
            billed=billed,
            rejected=named if is_renamed else named - {"max_tokens"},  # else it is the value that is wrong
        )
    retry = Retry.OVERLOAD if status in (503, 529) else Retry.ERROR
    return Failure(
        message=f"the reply holds no answer: {_summary(error or reply)}" if status < 300 else said,
        retry=retry if may_retry and (billed or status in (409, 425)) else Retry.NEVER,
        wait=wait,
        billed=billed,
    )


def asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _wait_in(text: str) -> float | None:
    """The longest that an error names, since Gemini rounds its `retryDelay` down."""
    spans = (_SPAN.findall(found[1]) for found in _WAIT.finditer(text))
    waits = [sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts) for parts in spans]
    return max([*waits, *map(float, _WAIT_FIELD.findall(text))], default=None)


def _error(reply: Any, *, is_certain: bool) -> Any:
    """Unless the status says so, only a field for errors holds one: the rest may be the model's own words."""
    if isinstance(reply, list) and len(reply) == 1:
        reply = reply[0]
    with suppress(LookupError, TypeError):
        return reply["choices"][0]["error"]
    found = reply.get("error") or reply.get("detail") if isinstance(reply, dict) else None
    if is_certain and isinstance(found, str):  # its code and its wait then stand beside it
        return reply | {"message": reply.get("message") or found}
    return found or (reply if is_certain else None)


def _without_echo(error: Any, depth: int = 8) -> Any:
    """A server that rejects a request may quote it, prompt and all."""
    if isinstance(error, list) and depth:
        return [_without_echo(each, depth - 1) for each in error]
    if isinstance(error, dict) and depth:
        return {key: _without_echo(each, depth - 1) for key, each in error.items() if key not in _ECHOES}
    return error


def _summary(error: Any) -> str:
    message = error.get("message", error) if isinstance(error, dict) else error
    text = message if isinstance(message, str) else json.dumps(message)
    return " ".join(text[:2000].split())[:300].rstrip(".") or "no reason given"
