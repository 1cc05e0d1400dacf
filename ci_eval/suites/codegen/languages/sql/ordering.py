"""Finds the rows that a reference's ORDER BY leaves in no fixed order, by asking the database itself."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ci_eval.suites.codegen.cases import Tie
from ci_eval.suites.codegen.code_worker import CodeResult
from ci_eval.suites.codegen.languages.sql.text import masked, outermost, unwrapped

_ORDER_BY = re.compile(r"(?is)\border\s+by\b.*?(?P<window>\b(?:limit|offset|fetch)\b.*?)?[\s;]*\Z")
_WINDOW = re.compile(
    r"(?i)(?:\s*(?:limit\s+(?:(?P<skipped>\d+)\s*,\s*)?\d+|offset\s+(?P<offset>\d+)(?:\s+rows?)?"
    r"|fetch\s+(?:first|next)\s+\d*\s*rows?\s+only))*"
)
# Of the rows that tie with the last one that a LIMIT keeps, so many are known from each end.
_PAST_THE_LIMIT = 1000


def sorts(query: str) -> bool:
    """Whether it orders its own rows, and not only those of a subquery or a window."""
    return bool(_ORDER_BY.search(outermost(unwrapped(query))))


def find_ties(query: str, rows: list[list[Any]], run: Callable[[Sequence[str]], list[CodeResult]]) -> tuple[Tie, ...]:
    """The query is run with its ties broken upwards and then downwards. Where that cannot be done, there are none."""
    query = unwrapped(query)
    order = _ORDER_BY.search(outermost(query))
    window = order and _WINDOW.fullmatch(order["window"] or "")
    # With DISTINCT ON, the order also decides which rows there are.
    if not (order and window and rows) or re.search(r"(?i)\bdistinct\s+on\b", masked(query)):
        return ()
    if len(rows) == 1 and not order["window"]:
        return ()
    end = order.start("window") if order["window"] else len(masked(query).rstrip("; \t\r\n"))
    offset = int(window["skipped"] or window["offset"] or 0)
    limit = offset + len(rows) + _PAST_THE_LIMIT
    variants = [
        f"{query[:end]}\n{''.join(f', {number} {way}' for number in range(1, len(rows[0]) + 1))} LIMIT {limit}"
        for way in ("ASC NULLS FIRST", "DESC NULLS LAST")
    ]
    results = run(variants)
    if any(each.error for each in results):
        return ()
    upwards, downwards = (each.value for each in results)
    ties = []
    for start, stop in _groups(upwards, downwards, is_cut=len(upwards) == limit):
        first, last = max(start - offset, 0), min(stop - offset, len(rows))
        if first < last and stop - start > 1:
            is_whole = last - first == stop - start
            choices = [] if is_whole else _union(upwards[start:stop], downwards[start:stop])
            ties.append(Tie(first, last, tuple(choices)))
    return tuple(ties)


def _groups(upwards: list[Any], downwards: list[Any], *, is_cut: bool) -> Iterator[tuple[int, int]]:
    """A group ends wherever both orders have given the same rows so far."""
    surplus: Counter[str] = Counter()
    start = 0
    for stop, pair in enumerate(zip(upwards, downwards, strict=False), 1):
        for key, step in zip(map(json.dumps, pair), (1, -1), strict=True):
            surplus[key] += step
            if not surplus[key]:
                del surplus[key]
        if not surplus:
            yield start, stop
            start = stop
    if is_cut:
        yield start, len(upwards)


def _union(some: list[Any], others: list[Any]) -> list[Any]:
    return list(map(json.loads, (Counter(map(json.dumps, some)) | Counter(map(json.dumps, others))).elements()))
