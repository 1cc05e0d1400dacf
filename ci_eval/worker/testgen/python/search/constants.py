"""Values worth trying, taken from the source: literals, the contents of tables, patterns, and words of the docs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from ..inspecting import inspectable_vars, is_inspectable, look_up
from ..subject import local_name
from .api import Api

_LOOKS_LIKE_PATTERN = re.compile(r"\\[dwsbDWS]|\[.+\]|\(\?|\(.*\|.*\)|^\^|\$$|\.[*+]")
_QUOTED = re.compile(r"""``([^`\n]{1,40})``|"([^"\n]{1,40})"|'([^'\n]{1,40})'""")
_MAX_TABLE = 400


@dataclass
class Constants:
    strings: list[str] = field(default_factory=list)
    numbers: list[int | float] = field(default_factory=list)
    patterns: list[tuple[str, int]] = field(default_factory=list)
    # Names of the module's own public constants, which read better in a test than their values.
    named: list[str] = field(default_factory=list)

    def add(self, value: Any, depth: int = 0) -> None:
        kind = type(value)
        if kind is bytes:
            value, kind = value.decode("latin-1"), str
        if kind is str:
            if len(value) < 2000 and _LOOKS_LIKE_PATTERN.search(value):
                self.patterns.append((value, 0))
            # Sentences are messages, and seldom inputs.
            elif len(value) <= 64 and value.count(" ") < 3:
                self.strings.append(value)
        elif kind in (int, float) and abs(value) < 1e30:
            self.numbers.append(value)
        elif kind is re.Pattern:
            text = value.pattern
            self.patterns.append((text if isinstance(text, str) else text.decode("latin-1"), value.flags & ~re.LOCALE))
        elif issubclass(kind, list | tuple | set | frozenset | dict) and depth < 3:
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
            for item in items[:_MAX_TABLE] + (list(value.values())[:_MAX_TABLE] if isinstance(value, dict) else []):
                self.add(item, depth + 1)

    def settle(self) -> Constants:
        return Constants(*(list(dict.fromkeys(each)) for each in vars(self).values()))


def of_functions(api: Api, functions: Iterable[str]) -> Constants:
    """What these functions mention, and the tables that they name."""
    found = Constants()
    for function in functions:
        node, home = api.subject.definitions[function], api.subject.homes[function]
        scope = vars(home.module)
        owner = look_up(home.module, local_name(function).partition(".")[0])
        docstring = ast.get_docstring(node, clean=False)
        found.strings += ["".join(groups) for groups in _QUOTED.findall(docstring or "")][:30]
        for each in ast.walk(node):
            if isinstance(each, ast.Constant) and each.value != docstring:
                found.add(each.value)
            elif isinstance(each, ast.Name) and each.id in scope and not each.id.startswith("__"):
                _add_global(found, api, home.name, each.id, scope[each.id])
            elif isinstance(each, ast.Attribute) and isinstance(owner, type) and not each.attr.startswith("__"):
                found.add(next((vars(cls)[each.attr] for cls in owner.__mro__ if each.attr in vars(cls)), None))
    return found.settle()


def of_project(api: Api) -> Constants:
    found = of_functions(api, api.subject.definitions)
    for module in api.subject.neighbours:
        for name, value in inspectable_vars(module).items():
            if not name.startswith("__"):
                found.add(value)
                if isinstance(value, FunctionType) and value.__module__ == module.__name__ not in api.subject.names:
                    _add_code(found, value.__code__)
    return found.settle()


def _add_global(found: Constants, api: Api, module: str, name: str, value: Any) -> None:
    if not is_inspectable(value):
        return
    found.add(value)
    if isinstance(value, FunctionType) and value.__code__.co_filename.startswith(api.subject.package):
        if value.__module__ != module:
            _add_code(found, value.__code__)
            for word in value.__code__.co_names:
                found.add(value.__globals__.get(word))
    elif name.isupper() and not name.startswith("_") and type(value).__module__ == module:
        found.named.append(api.names.bind(module, name, value))


def _add_code(found: Constants, code: CodeType) -> None:
    for value in code.co_consts:
        _add_code(found, value) if isinstance(value, CodeType) else found.add(value)
