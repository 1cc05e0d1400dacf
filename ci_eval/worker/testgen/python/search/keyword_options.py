"""Finds the keywords that a function's `**options` stands for, and the values that the package gives each name."""

from __future__ import annotations

import ast
import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from keyword import iskeyword
from typing import Any

from ..subject import CodeUnderTest, Definition, local_name
from . import kinds
from .api import Api, by_called_name
from .entries import Parameter
from .expressions import Expr, from_value
from .kinds import ANY, BOOL, INT, STR, ValueKind

_MAX_DEPTH = 4
_MAX_VALUES = 40


class ApiWithKeywords(Api):
    """Each option that it can find is a keyword parameter like any other."""

    def __init__(self, subject: CodeUnderTest) -> None:
        self.callees = by_called_name(subject)
        self.values = _values_by_name(subject)
        super().__init__(subject)

    @cached_property
    def direct(self) -> dict[str, list[str]]:
        """The keys of the entries that call each function themselves."""
        found = defaultdict(list)
        for entry in self.own:
            found[entry.function].append(entry.key)
        return found

    def _with_options(self, parameters: list[Parameter], function: str) -> list[Parameter]:
        if not function or not parameters or parameters[-1].style != "**":
            return parameters
        options: dict[str, Parameter] = {}
        for option in self._options(function, parameters[-1].name, {function}, 0):
            if option.name.isidentifier() and not iskeyword(option.name) and not option.name.startswith("_"):
                options.setdefault(option.name, dataclasses.replace(option, optional=True, style="keyword"))
        extra = [each for name, each in options.items() if all(name != given.name for given in parameters)]
        return parameters[:-1] + extra if extra else parameters

    def _options(self, function: str, variable: str, seen: set[str], depth: int) -> Iterator[Parameter]:
        """What `function` reads from the mapping in `variable`, and what those that it hands it to read."""
        node, scope = self.subject.definitions[function], vars(self.subject.homes[function].module)
        owner = scope.get(local_name(function).partition(".")[0])
        if function.endswith(".__init__"):
            yield from self._fields(owner)
        for each in ast.walk(node):
            if isinstance(each, ast.Call):
                yield from self._handed_on(each, variable, scope, seen, depth)
            if key := _key_read(each, variable):
                yield self._read_option(key, each, node, scope)
            elif isinstance(each, ast.Dict) and function.endswith(".__init__") and not depth:
                yield from (self._read_option(key, value, node, scope) for key, value in _settings(each))

    def _handed_on(
        self, call: ast.Call, variable: str, scope: dict[str, Any], seen: set[str], depth: int
    ) -> Iterator[Parameter]:
        word = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        places = [index for index, arg in enumerate(call.args) if getattr(arg, "id", "") == variable]
        keywords = [each.arg for each in call.keywords if getattr(each.value, "id", "") == variable]
        if depth >= _MAX_DEPTH or not (places or keywords):
            return
        if None in keywords:
            yield from self._fields(scope.get(word))
        for callee in [each for each in self.callees.get(word, ()) if each not in seen][:3]:
            seen.add(callee)
            arguments = self.subject.definitions[callee].args
            names = [each.arg for each in arguments.args if each.arg not in ("self", "cls")]
            if None in keywords:
                for name in names[len(names) - len(arguments.defaults) :] + [each.arg for each in arguments.kwonlyargs]:
                    yield self._named_option(name, callee)
            inner = [names[index] for index in places if index < len(names)]
            inner += [each or getattr(arguments.kwarg, "arg", "") for each in keywords]
            for name in filter(None, inner):
                yield from self._options(callee, name, seen, depth + 1)

    def _fields(self, cls: Any) -> Iterator[Parameter]:
        for field in dataclasses.fields(cls) if issubclass(type(cls), type) and dataclasses.is_dataclass(cls) else ():
            file = next((each for each in self.subject.files if each.name == cls.__module__), self.subject.files[0])
            kind = kinds.from_hint(field.type, vars(file.module), self.names)
            yield Parameter(field.name, kind, declared=None if kind == ANY else kind)

    def _named_option(self, name: str, function: str) -> Parameter:
        nodes, scope = list(ast.walk(self.subject.definitions[function])), vars(self.subject.homes[function].module)
        return Parameter(name, kinds.union(kinds.from_use(nodes, name, scope, self.names) or [BOOL, STR, INT]))

    def _read_option(self, key: str, use: ast.AST, node: Definition, scope: dict[str, Any]) -> Parameter:
        default = use.args[1] if isinstance(use, ast.Call) and len(use.args) > 1 else use
        with suppress(ValueError, TypeError):
            if (value := ast.literal_eval(default)) is not None:
                kind = kinds.from_hint(type(value), scope, self.names)
                return Parameter(key, ValueKind("list", (STR,)) if kind.name == "list" else kind, declared=kind)
        nodes = list(ast.walk(node))
        holders = [
            getattr(each.targets[0], "id", "") for each in nodes if isinstance(each, ast.Assign) and each.value is use
        ]
        clues = [kind for name in holders for kind in kinds.from_use(nodes, name, scope, self.names)]
        return Parameter(key, kinds.union(clues or [BOOL, BOOL, STR, INT]))


def _key_read(node: ast.AST, variable: str) -> str | None:
    """The "key" of `variable.get("key")` or `variable["key"]`."""
    holder = key = None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
        holder, key = node.func.value if node.func.attr in ("get", "pop", "setdefault") else None, node.args[0]
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        holder, key = node.value, node.slice
    text = getattr(key, "value", None)
    return text if getattr(holder, "id", "") == variable and isinstance(text, str) else None


def _settings(table: ast.Dict) -> Iterator[tuple[str, ast.expr]]:
    """A constructor's table of defaults, where each may come with its description."""
    for key, value in zip(table.keys, table.values, strict=True):
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            yield key.value, value.elts[0] if isinstance(value, ast.List | ast.Tuple) and value.elts else value


def _values_by_name(subject: CodeUnderTest) -> dict[str, list[Expr]]:
    """The literals that are passed under a name, stored under it, or compared with it."""
    found: dict[str, dict[str, Expr]] = defaultdict(dict)
    for file in subject.files:
        nodes = list(ast.walk(file.tree))
        keys = {
            each.targets[0].id: key
            for each in nodes
            if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name) and (key := _key_of(each.value))
        }
        for name, node in (pair for each in nodes for pair in _named_nodes(each)):
            with suppress(ValueError, TypeError):
                if value := from_value(ast.literal_eval(node)):
                    for word in {name, keys.get(name, name)}:
                        found[word][repr(value)] = value
    return defaultdict(list, {name: list(values.values())[:_MAX_VALUES] for name, values in found.items()})


def _named_nodes(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.keyword) and node.arg:
        yield node.arg, node.value
    elif isinstance(node, ast.Dict):
        yield from ((str(getattr(key, "value", "")), value) for key, value in zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.Compare):
        name = _key_of(node.left) or getattr(node.left, "id", None) or getattr(node.left, "attr", "")
        other = node.comparators[0]
        is_member = isinstance(node.ops[0], ast.In | ast.NotIn)
        yield from ((name, each) for each in (getattr(other, "elts", ()) if is_member else [other]))


def _key_of(node: ast.expr) -> str | None:
    is_lookup = isinstance(node, ast.Call) and node.args and getattr(node.func, "attr", "") in ("get", "pop")
    key = node.args[0] if isinstance(node, ast.Call) and is_lookup else getattr(node, "slice", None)
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None
