"""The search's genome: small trees that stand for Python expressions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

Path = tuple[int, ...]
COLLECTIONS = ("list", "tuple", "set", "dict")


class Expr(NamedTuple):
    # "literal", "code" (source text), "call" (an entry's key), "subject", "part" (its argument, followed by text
    # such as `[0].tokens`), or a collection.
    form: str
    value: Any = None
    # A dict's keys and values alternate.
    args: tuple[Expr, ...] = ()
    # For a call, the parameter that each argument is for; "*" for one of `*args`.
    names: tuple[str, ...] = ()


# What the first expression of a scenario gave.
SUBJECT = Expr("subject")


def scenario(first: Expr, *steps: Expr) -> Expr:
    """One test: a call, and then calls on its result. Its `value`, if it is given one, is its standard input."""
    return Expr("scenario", None, (first, *steps))


def literal(value: Any) -> Expr:
    return Expr("literal", value)


def code(source: str) -> Expr:
    return Expr("code", source)


def part(whole: Expr, path: str) -> Expr:
    if whole.form == "part":
        whole, path = whole.args[0], whole.value + path
    return Expr("part", path, (whole,)) if path else whole


def from_value(value: Any, depth: int = 0) -> Expr | None:
    """An expression for small, plain data."""
    kind = type(value)
    if value is None or kind in (bool, float) or (kind is int and abs(value) < 10**40):
        return literal(value)
    if kind in (str, bytes):
        return literal(value) if len(value) <= 200 else None
    if kind in (list, tuple, set, dict) and len(value) <= 12 and depth < 3:
        items = [each for pair in value.items() for each in pair] if kind is dict else value
        parts = [from_value(item, depth + 1) for item in (sorted(items, key=repr) if kind is set else items)]
        return None if None in parts else Expr(kind.__name__, None, tuple(filter(None, parts)))
    return None


def walk(expr: Expr, path: Path = ()) -> Iterator[tuple[Path, Expr]]:
    yield path, expr
    for index, child in enumerate(expr.args):
        yield from walk(child, (*path, index))


def at(expr: Expr, path: Path) -> Expr:
    for index in path:
        expr = expr.args[index]
    return expr


def put(expr: Expr, path: Path, new: Expr) -> Expr:
    if not path:
        return new
    args = list(expr.args)
    args[path[0]] = put(args[path[0]], path[1:], new)
    return Expr(expr.form, expr.value, tuple(args), expr.names)


def without(expr: Expr, index: int) -> Expr:
    """With one argument, item or step less."""
    start, end = (index & ~1, (index & ~1) + 2) if expr.form == "dict" else (index, index + 1)
    return Expr(expr.form, expr.value, expr.args[:start] + expr.args[end:], expr.names[:start] + expr.names[end:])


def substitute(expr: Expr, subject: Expr) -> Expr:
    if expr.form == "subject":
        return subject
    return expr._replace(args=tuple(substitute(child, subject) for child in expr.args))


def write_literal(value: Any) -> str:
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    text = repr(value)
    if type(value) in (str, bytes) and text.endswith("'") and '"' not in text and "\\'" not in text:
        return text.replace("'", '"')
    return text


def write_collection(form: str, parts: list[str]) -> str:
    if form == "dict":
        return "{" + ", ".join(f"{key}: {value}" for key, value in zip(parts[::2], parts[1::2], strict=True)) + "}"
    inner = ", ".join(parts)
    if form == "list":
        return f"[{inner}]"
    if form == "tuple":
        return f"({inner},)" if len(parts) == 1 else f"({inner})"
    return f"{{{inner}}}" if parts else "set()"
