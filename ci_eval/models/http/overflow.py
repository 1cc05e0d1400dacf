"""Whether a server's error says that the prompt does not fit the model's context."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ci_eval.models.http.wires import LIMITS

# Servers word an overflow in many ways, but each names the room or the prompt, and says that it is too much.
_ROOM = (
    r"context[ _-]?(?:length|window|size|limit)|\bn_ctx\b|max_num_tokens|session[ _]len"
    r"|max(?:imum)?[ _](?:model|seq\w*|prompt|input)[ _]len"
)
_TOO_MUCH = r"exceed|overflow|too[ _](?:long|large|big|many)|(?:longer|larger|greater|more) than|(?:not|n't) fit"
_TOO_LONG = re.compile(
    rf"(?:{_ROOM}).{{0,120}}(?:{_TOO_MUCH}|however|but |\bfull\b|reached|not enough)"
    rf"|(?:{_TOO_MUCH}|reached).{{0,120}}(?:{_ROOM})"
    r"|\b(?:prompt|inputs?|messages?|conversation)"
    r"(?:[ _](?:tokens?|length|count|size|is|are|was|of|tokens\)|[\d(),]+))*"
    rf"[ _](?:{_TOO_MUCH})|maximum (?:context|prompt|input) length|string_above_max_length|request_too_large"
    r"|too large for model|too many (?:input |prompt )?tokens|exceed\w* (?:the )?(?:model.{0,3} )?(?:max\w* )?"
    r"(?:token limit|context\b(?! deadline))|token limit exceeded|tokens_limit_reached|range of input length"
    r"|reduce the length of the (?:messages|prompt|input)|`inputs`.{0,60}must (?:be <=|have less than)"
    r"|max_tokens must be at least 1, got -|(?:provide|use) a shorter (?:input|prompt)|>= n_ctx"
)
# Not part of an id, a date, a version or an address.
_NUMBER = re.compile(
    r"(?<![\w./#-])(?<![\d\]]:)(\d{1,3}(?:,\d{3})+|\d{3,9})(?:\.0)?(?![\w/-]|[.:]\d)( tokens)?", re.ASCII
)
_SIZE_FIELD = re.compile(r"token|len|ctx|context|size|limit|max", re.I)
_SMALLEST_CONTEXT = 500
_MOST_BYTES_IN_A_TOKEN = 8
_TEMPLATE_TOKENS = 200


def says_so(text: str) -> bool:
    """`text` is in lower case."""
    return bool(_TOO_LONG.search(text))


def sizes_show_it(error: Any, request: Mapping[str, Any]) -> bool:
    """For words that are new: one number could be this prompt's size, and another is a context too small for it."""
    size = len(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
    limit = max((request[key] for key in LIMITS if type(request.get(key)) is int), default=0)
    # The request's own numbers, such as its limit on output, are settings that the server may be quoting.
    settings = {value for value in request.values() if type(value) is int}
    found = [(number, in_tokens) for number, in_tokens in _numbers(error) if number not in settings]
    fewest, most = size // _MOST_BYTES_IN_A_TOKEN, size + _TEMPLATE_TOKENS
    for context, in_tokens in (each for each in found if each[0] >= _SMALLEST_CONTEXT):
        if in_tokens and context < fewest:
            return True
        for other in (number for number, _ in found if number != context):
            is_prompt, is_with_limit = fewest <= other <= most, fewest <= other - limit <= most
            if (is_prompt and other + limit > context > limit) or (is_with_limit and other > context):
                return True
    return False


def _numbers(error: Any, key: str = "") -> Iterator[tuple[int, bool]]:
    """Each with whether it is said to count tokens."""
    if isinstance(error, str) and key not in ("code", "status"):
        yield from ((int(digits.replace(",", "")), bool(unit)) for digits, unit in _NUMBER.findall(error[:2000]))
    elif type(error) is int and _SIZE_FIELD.search(key):
        yield error, "token" in key
    elif isinstance(error, dict | list):
        for name, each in error.items() if isinstance(error, dict) else ((key, each) for each in error):
            yield from _numbers(each, name)
