"""Looks inside results: for objects to call methods on, and for facts that tell one structure from another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .assertions import Line, Observer
from .expressions import write_literal

_MAX_PARTS, _MAX_DEPTH, _MAX_ITEMS = 120, 7, 24
_MAX_LINES = 24
_PLAIN = (str, int, bool, float, bytes, type(None))


def parts_of(value: Any, observer: Observer) -> Iterator[tuple[str, Any]]:
    """What public attributes, keys and indexes lead to, nearest first, each with the text that gets there."""
    pending, seen = [("", value, 0)], {id(value)}
    for path, whole, depth in islice(pending, _MAX_PARTS):
        yield path, whole
        with suppress(Exception):
            for step, inner in _inside(whole, observer) if depth < _MAX_DEPTH else ():
                if type(inner) not in _PLAIN and id(inner) not in seen:
                    seen.add(id(inner))
                    pending.append((path + step, inner, depth + 1))


def _inside(value: Any, observer: Observer) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        keys = [key for key in islice(value, _MAX_ITEMS) if type(key) in (str, int)]
        yield from ((f"[{write_literal(key)}]", value[key]) for key in keys)
    elif isinstance(value, list | tuple):
        yield from ((f"[{index}]", value[index]) for index in range(min(len(value), _MAX_ITEMS)))
    if observer.is_ours(value):
        yield from ((f".{name}", inner) for name, inner in _attributes(value))


def _attributes(value: Any) -> list[tuple[str, Any]]:
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    names = [name for name in (*getattr(value, "__dict__", ()), *slots) if name.isidentifier() and name[0] != "_"]
    return [(name, getattr(value, name)) for name in names if hasattr(value, name)]


class StructureObserver(Observer):
    """Adds facts from deep inside a result. A test keeps only those that catch a mutant."""

    def lines(self, expr: str, value: Any, depth: int = 0) -> list[Line]:
        lines = super().lines(expr, value, depth)
        if depth or self.brief or type(value) in _PLAIN or (lines and lines[0].text.startswith(f"assert {expr} == ")):
            return lines
        # An attribute of an attribute is mostly how the object works, and not what it holds.
        inner = re.compile(rf"(?<![\w.]){re.escape(expr)}\.\w+\.\w|^assert callable")
        lines = [line for line in lines if not inner.search(line.text)]
        known = {line.text for line in lines}
        deeper = (
            text
            for text in self._structure(expr, value)
            if text not in known and self.is_stable(text) and not inner.search(text)
        )
        return lines + [Line(text, True) for text in islice(deeper, _MAX_LINES)]

    def _structure(self, expr: str, value: Any) -> Iterator[str]:
        parts = [(expr + path, each) for path, each in parts_of(value, self)]
        for text, items in parts:
            with suppress(Exception):
                if type(items) in (list, tuple) and 0 < len(items) <= _MAX_ITEMS and all(map(self.is_ours, items)):
                    kinds = self.write([type(each).__name__ for each in items])
                    yield f"assert [type(each).__name__ for each in {text}] == {kinds}"
                    yield f"assert [str(each) for each in {text}] == {self.write([str(each) for each in items])}"
                    for name, _ in _attributes(items[0])[:6]:
                        if column := self._column([getattr(each, name, ...) for each in items], name):
                            yield f"assert [{column[0]} for each in {text}] == {column[1]}"
                elif text != expr and type(items) is dict and (written := self.write(items)):
                    yield f"assert {text} == {written}"
        for text, each in parts[1:]:
            with suppress(Exception):
                for name, inner in _attributes(each) if self.is_ours(each) else ():
                    if type(inner) in _PLAIN:
                        yield from (line.text for line in super().lines(f"{text}.{name}", inner, 1)[:1])

    def _column(self, values: list[Any], name: str) -> tuple[str, str] | None:
        """One attribute of every item, if that tells the items apart."""
        if any(self.is_ours(each) and " at 0x" in str(each) for each in values) or ... in values:
            return None
        if len(set(texts := list(map(str, values)))) < 2 or any(type(each) is list for each in values):
            return None
        if all(type(each) in _PLAIN for each in values):
            return f"each.{name}", str(self.write(values))
        return f"str(each.{name})", str(self.write(texts))
