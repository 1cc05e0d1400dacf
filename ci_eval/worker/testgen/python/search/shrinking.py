"""Makes a scenario as small and plain as it can be while it still does what it was kept for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from .api import Api
from .expressions import COLLECTIONS, Expr, literal, put, walk, without
from .kinds import conforms

# To stand in for an argument that goes against its hint.
_PLAIN = tuple(map(literal, (True, False, 1, 0, "abc", "")))


def shrink(scenario: Expr, api: Api, holds: Callable[[Expr], bool], attempts: int, *, fully: bool = False) -> Expr:
    """Short strings and small numbers are left as they are unless `fully`, as they read better than "" and 0."""
    tried: set[str] = set()
    progress = True
    while progress:
        progress = False
        for smaller in _smaller(scenario, api, fully):
            if (text := repr(smaller)) in tried:
                continue
            if len(tried) >= attempts:
                return scenario
            tried.add(text)
            if holds(smaller):
                scenario, progress = smaller, True
                break
    return scenario


def _smaller(scenario: Expr, api: Api, fully: bool) -> Iterator[Expr]:
    for index in range(len(scenario.args) - 1, 0, -1):
        yield without(scenario, index)
    for path, expr in walk(scenario):
        if expr.form == "call":
            entry = api.entries[expr.value]
            for index, name in enumerate(expr.names):
                parameter, arg = entry.parameter(name), expr.args[index]
                if parameter and parameter.optional:
                    yield put(scenario, path, without(expr, index))
                if parameter and parameter.declared and arg.form != "call" and not conforms(arg, parameter.declared):
                    typed = [each for each in _PLAIN if conforms(each, parameter.declared) and arg.form != "subject"]
                    yield from (put(scenario, (*path, index), each) for each in typed)
            if entry.receiver and expr.args[0].form == "call":
                yield put(scenario, path, expr.args[0])
        elif expr.form in COLLECTIONS and (fully or len(expr.args) > 2):
            for index in range(0, len(expr.args), 2 if expr.form == "dict" else 1):
                yield put(scenario, path, without(expr, index))
    for path, expr in walk(scenario):
        if expr.form == "literal":
            yield from (put(scenario, path, literal(value)) for value in _plainer(expr.value, fully))


def _plainer(value: object, fully: bool) -> Iterator[object]:
    if isinstance(value, str | bytes) and (
        fully or len(value) > 12 or not re.fullmatch(r"b?.[\w .:+-]*.", ascii(value))
    ):
        if not fully and isinstance(value, str):
            yield "abc"
        width = len(value)
        while width >= (1 if fully else max(1, len(value) // 4)):
            yield from (value[:start] + value[start + width :] for start in range(0, len(value), width))  # type: ignore[operator]
            width //= 2
    elif type(value) in (int, float) and isinstance(value, int | float) and not abs(value) <= (0 if fully else 100):
        plain = [type(value)(each) for each in ((0, 1, -1) if fully else (2, 10))]
        halved = [type(value)(value // 10), type(value)(value // 2)] if abs(value) < 1e300 else []
        yield from (each for each in plain + halved if not abs(each) >= abs(value))
