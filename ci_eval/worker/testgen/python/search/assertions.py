"""Turns a value into the assertions that pin it down."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import math
import os
import pathlib
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ..machine import job_folder, machine_facts
from ..subject import CodeUnderTest
from .expressions import write_collection, write_literal
from .names import Names

MAX_ITEMS = 30
_MAX_LITERAL = 600
_MAX_ATTRIBUTES = 16
_MAX_FILES = 4
# A program's help is laid out for the terminal, and worded by the version of its library.
_USAGE = re.compile(r"\b[Uu]sage: ")
_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}|(?<![0-9a-z-])[57][0-9a-f]{11}\b|\b\d{14,15}\b(?<![05]00)(?<!999)", re.I)
_TIMES = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone)
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)


class Line(NamedTuple):
    text: str
    # Left out of the test unless it is what reaches a branch or kills a mutant.
    optional: bool = False


class Observer:
    def __init__(self, subject: CodeUnderTest, names: Names) -> None:
        self.job_folder = job_folder(subject)
        self._machine = machine_facts(subject)
        self._temporary = os.path.realpath(tempfile.gettempdir()) + os.sep
        self._modules = {module.__name__ for module in subject.project}
        self._names = names
        self._properties: dict[type, list[str]] = {}
        # Reading every property costs more than the call did, so most inputs get only the view that says most.
        self.brief = False

    def is_ours(self, value: Any) -> bool:
        kind = type(value)
        return any(cls.__module__ in self._modules for cls in kind.__mro__) or self._is_defined_by_test(kind)

    def _is_defined_by_test(self, kind: type) -> bool:
        return kind.__name__ in self._names.definitions and dataclasses.is_dataclass(kind)

    def files(self, source: str) -> list[Line]:
        """What the working folder holds that the test's `source` did not put there."""
        paths = sorted(os.path.join(top, name)[2:] for top, inner, names in os.walk(".") for name in inner + names)
        found = []
        for path in filter(self.is_stable, paths[:MAX_ITEMS]):
            named = f"pathlib.Path({write_literal(path)})"
            with suppress(OSError, ValueError):
                if os.path.isdir(path):
                    found += [f"assert {named}.is_dir()"] * (f"make_folder({write_literal(path)}" not in source)
                    continue
                with open(path, encoding="utf-8") as file:
                    text = write_literal(file.read(_MAX_LITERAL))
                if text not in source and self.is_stable(text):
                    found.append(f'assert {named}.read_text("utf-8") == {text}')
        return list(map(Line, found[:_MAX_FILES]))

    def is_stable(self, text: str) -> bool:
        """Whether text could be the same on another machine."""
        patterns = (self.job_folder, self._machine, _ADDRESS, _USAGE)
        is_plain = len(text) <= _MAX_LITERAL and self._temporary not in text
        return is_plain and not any(each.search(text) for each in patterns)

    def lines(self, expr: str, value: Any, depth: int = 0) -> list[Line]:
        """The first is the one that says most."""
        if value is None or type(value) is bool:
            return [Line(f"assert {expr} is {value}")]
        if type(value) is float and math.isnan(value):
            return [Line(f"assert math.isnan({expr})")]
        kind = self._names.of(type(value))
        if (text := self.write(value)) and self.is_stable(text):
            # 2 == 2.0, and that is all that tells `//` from `/`.
            exact = type(value) in (int, float, decimal.Decimal)
            return [Line(f"assert {expr} == {text}"), *[Line(f"assert isinstance({expr}, {kind})", True)][:exact]]
        if isinstance(value, pathlib.PurePath):
            return self.lines(f"str({expr})", str(value), depth)
        if type(value) in (str, bytes):
            ends = (("startswith", value[:60]), ("endswith", value[-60:])) if len(value) > _MAX_LITERAL else ()
            found = [f"assert {expr}.{how}({write_literal(part)})" for how, part in ends]
            return [Line(text) for text in found if self.is_stable(text)]
        if depth > 2:
            return []
        if type(value) in (list, tuple, collections.deque) or type(value) in _MAPPINGS:
            keys = [
                (self.write(key), key) for key in islice(value if isinstance(value, dict) else range(len(value)), 4)
            ]
            inner = [
                line for text, key in keys if text for line in self.lines(f"{expr}[{text}]", value[key], depth + 1)
            ]
            return [Line(f"assert len({expr}) == {len(value)}"), *inner]
        facts = list(self._facts(expr, value, depth)) if self.is_ours(value) or isinstance(value, Exception) else []
        if kind and not kind.startswith("_"):
            facts.append(Line(f"assert isinstance({expr}, {kind})", bool(facts)))
        return facts or ([Line(f"assert callable({expr})")] if callable(value) else [])

    def write(self, value: Any, depth: int = 0) -> str | None:
        """Source text for a value that is equal to it."""
        kind: Any = type(value)
        if kind is float and math.isfinite(value) and len(repr(value)) > 15:
            return f"pytest.approx({value:.10g}, rel=1e-9, abs=0)"  # the last digits vary between platforms
        if value is None or kind in (bool, str, bytes) or (kind is float and not math.isnan(value)):
            return write_literal(value)
        if kind in (int, range, complex, bytearray):
            return repr(value) if kind is not int or abs(value) < 10**200 else None
        if kind is decimal.Decimal:
            return None if value.is_nan() else f'decimal.Decimal("{value}")'
        if kind in (fractions.Fraction, uuid.UUID):
            return f"{kind.__module__}.{value!r}"
        if kind in _TIMES:
            return repr(value) if type(getattr(value, "tzinfo", None)) in (type(None), datetime.timezone) else None
        if isinstance(value, enum.Enum):
            name = self._names.of(kind)
            return f"{name}.{value.name}" if name and str(value.name).isidentifier() else None
        if isinstance(value, type):
            return self._names.of(value)
        is_record = isinstance(value, tuple) and kind.__eq__ is tuple.__eq__
        if not (kind in (list, set, frozenset, *_MAPPINGS) or is_record) or len(value) > MAX_ITEMS or depth > 4:
            return None
        items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
        parts = [self.write(item, depth + 1) or "" for item in items]
        form = "dict" if isinstance(value, dict) else "tuple" if is_record else "list" if kind is list else "set"
        hashed = parts if form == "set" else parts[::2] if form == "dict" else []
        if "" in parts or any("approx" in part for part in hashed):
            return None
        return write_collection(form, sorted(parts) if form == "set" else parts)

    def _facts(self, expr: str, value: Any, depth: int) -> Iterator[Line]:
        kind = type(value)
        views: list[tuple[str, Callable[[], Any]]] = []
        if isinstance(value, Mapping):
            views.append((f"dict({expr})", lambda: dict(islice(value.items(), MAX_ITEMS + 1))))
        elif hasattr(kind, "__iter__") and not hasattr(kind, "__next__") and hasattr(kind, "__len__"):
            views.append((f"list({expr})", lambda: list(islice(value, MAX_ITEMS + 1))))
        # The `repr` of a class that a test defines has the test's name in it.
        for show in () if self._is_defined_by_test(kind) else (repr, str):
            if getattr(kind, f"__{show.__name__}__") is not getattr(object, f"__{show.__name__}__"):
                views.append((f"{show.__name__}({expr})", functools.partial(show, value)))
        shown = False
        for text, look in views:
            with suppress(Exception):
                if (written := self.write(look())) and self.is_stable(written):
                    yield Line(f"assert {text} == {written}", shown)
                    shown = True
            if shown and self.brief:
                return
        if depth and shown:
            return
        if kind not in self._properties:
            members = {name: member for cls in kind.__mro__[-2::-1] for name, member in vars(cls).items()}
            self._properties[kind] = [name for name, member in members.items() if _holds_data(member)]
        names = dict.fromkeys([*getattr(value, "__dict__", ()), *self._properties[kind]])
        for count, name in enumerate(
            [name for name in names if name.isidentifier() and name[0] != "_"][:_MAX_ATTRIBUTES]
        ):
            with suppress(Exception):
                for line in self.lines(f"{expr}.{name}", getattr(value, name), depth + 1):
                    yield Line(line.text, line.optional or shown or count >= 4)


def _holds_data(member: Any) -> bool:
    kind = type(member)
    return issubclass(kind, property | functools.cached_property) or kind.__name__ == "member_descriptor"
