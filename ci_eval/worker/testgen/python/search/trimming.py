"""Shortens an input, which then reads better, runs faster, and has fewer wrong places to be varied at."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from .api import Api
from .expressions import COLLECTIONS, Expr, literal, put, walk, without

_SHORT_TEXT = 24


def trim(whole: Expr, api: Api, holds: Callable[[Expr], bool], attempts: int) -> None:
    """The last input for which `holds` is true is the shortest found."""
    tried: set[str] = set()
    while len(tried) < attempts and (less := next((e for e in smaller(whole, api) if repr(e) not in tried), None)):
        tried.add(repr(less))
        whole = less if holds(less) else whole


def smaller(whole: Expr, api: Api) -> Iterator[Expr]:
    yield from (without(whole, index) for index in range(len(whole.args) - 1, 0, -1))
    exprs = list(walk(whole))
    for path, expr in exprs:
        for index, name in enumerate(expr.names if expr.form == "call" else ()):
            if (parameter := api.entries[expr.value].parameter(name)) and parameter.optional:
                yield put(whole, path, without(expr, index))
    for path, expr in exprs:
        if expr.form in COLLECTIONS and len(expr.args) > (width := 1 + (expr.form == "dict")):
            yield from (put(whole, path, without(expr, index)) for index in range(0, min(4, len(expr.args)), width))
        elif expr.form == "literal" and isinstance(text := expr.value, str) and len(text) > _SHORT_TEXT:
            pieces = text.splitlines(keepends=True) if text.count("\n") > 1 else re.findall(r"\w+\s*|\W", text)
            for share in (2, 4, 8):
                width = max(1, len(pieces) // share)
                for start in range(0, len(pieces), width):
                    yield put(whole, path, literal("".join(pieces[:start] + pieces[start + width :])))
