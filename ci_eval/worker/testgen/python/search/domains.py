"""Sets of inputs that both the search and Hypothesis can draw from."""

from __future__ import annotations

import string
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .api import Api
from .expressions import Expr, literal
from .kinds import INT, STR, ValueKind
from .values import Values

_ALPHABETS = {"mixed": "abcXYZ019 _-", "boundary": "aZ0 _-.,:/\\n", "examples": "abcdefgh", "wide": "aeiZ09 _-.,:/%&<é"}


class Domain(NamedTuple):
    label: str
    strategy: str  # as source text
    draw: Callable[[Values], Expr]


def domains_of(kind: ValueKind, api: Api, style: str, depth: int = 0) -> Iterator[Domain]:
    if kind.name in ("union", "any"):
        parts = dict.fromkeys(kind.parts or (STR, INT))
        found = {
            each.label: each for part in parts if part.name != "any" for each in domains_of(part, api, style, depth)
        }
        yield from found.values() if found or not kind.parts else domains_of(ValueKind("any"), api, style, depth)
    elif kind == STR:
        yield _text(_ALPHABETS.get(style, string.ascii_lowercase))
    elif kind.name == "bytes":
        yield Domain("bytes", "st.binary(max_size=12)", lambda values: literal(values.rng.randbytes(_size(values))))
    elif kind.name in ("int", "float"):
        yield _integers("positive_integers", 1, 10**6 if style == "wide" else 1000)
        if not depth:
            yield _integers("integers", -1000, 1000)
    elif kind.name == "list" and not depth:
        for item in list(domains_of(INT if kind.parts[0].name == "any" else kind.parts[0], api, style, 1))[:1]:
            yield _lists(item)
    elif kind.name == "instance" and depth < 2:
        yield from _instances(kind.parts[0], api, style, depth)


def _size(values: Values) -> int:
    return values.rng.choice((0, 1, 2, 3, 4, 6, 9, 12))


def _text(written: str) -> Domain:
    alphabet = written.replace("\\n", "\n")

    def draw(values: Values) -> Expr:
        # From a few letters at a time, so that long runs turn up as they do under Hypothesis.
        letters = values.rng.sample(alphabet, values.rng.choice((1, 2, 4, len(alphabet), len(alphabet))))
        return literal("".join(values.rng.choices(letters, k=_size(values))))

    return Domain("text", f'st.text("{written}", max_size=12)', draw)


def _integers(label: str, low: int, high: int) -> Domain:
    def draw(values: Values) -> Expr:
        number = values.integer() if values.rng.random() < 0.6 else values.rng.randint(low, high)
        return literal(min(high, max(low, number)))

    return Domain(label, f"st.integers({low}, {high})", draw)


def _lists(item: Domain) -> Domain:
    def draw(values: Values) -> Expr:
        return Expr("list", None, tuple(item.draw(values) for _ in range(_size(values) // 2)))

    return Domain("lists", f"st.lists({item.strategy}, max_size=6)", draw)


def _instances(name: str, api: Api, style: str, depth: int) -> Iterator[Domain]:
    if not (entry := api.entries.get(name)) or not entry.label:
        return
    parts = {}
    for each in entry.parameters:
        found = sorted(domains_of(each.kind, api, style, depth + 1), key=lambda domain: domain.label == "text")
        if each.style in ("either", "keyword") and found and not (each.optional and found[0].label == "text"):
            parts[each.name] = found[0]
        elif not each.optional:
            return

    def draw(values: Values) -> Expr:
        return Expr("call", name, tuple(part.draw(values) for part in parts.values()), tuple(parts))

    arguments = "".join(f", {key}={part.strategy}" for key, part in parts.items())
    if parts:
        yield Domain(f"any_{entry.label}", f"st.builds({name}{arguments})", draw)
