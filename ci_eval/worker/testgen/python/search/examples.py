"""Reads calls out of doctests and out of other tests, as places for the search to start from."""

from __future__ import annotations

import ast
import builtins
import doctest
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from ..inspecting import look_up
from ..subject import SourceFile
from .api import Api
from .entries import RECEIVER, EntryPoint
from .expressions import SUBJECT, Expr, code, from_value, scenario

_INLINE_CALL = re.compile(r"(?<![\w.])[\w.]+\((?:[^()\n]|\([^()\n]*\))+\)")
_OPERATOR_NAMES = {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Add": "add"}
_OPERATOR_NAMES |= {"Sub": "sub", "Mult": "mul", "Div": "truediv", "BitAnd": "and", "BitOr": "or"}


class Example(NamedTuple):
    scenario: Expr
    promised: str = ""  # what a doctest says that its last step gives
    texts: tuple[str, ...] = ()  # what the docs show beside it, which is likely what it takes


def from_docstrings(api: Api) -> list[Example]:
    found = []
    for file, node in [(each, node) for each in api.subject.files for node in ast.walk(each.tree)]:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (text := ast.get_docstring(node)):
            reader = Reader(api, file)
            shown: list[doctest.Example] = []
            with suppress(ValueError):
                shown = doctest.DocTestParser().get_examples(text)
            for position, each in enumerate(shown):
                scenarios = reader.read(each.source)
                # An earlier line that could not be followed may be what makes the promise true.
                sure = reader.whole and not each.options and not any("import" in one.source for one in shown[position:])
                found += [Example(one, each.want.strip() if sure and len(scenarios) == 1 else "") for one in scenarios]
            if not shown:
                found += [Example(one) for call in _INLINE_CALL.findall(text) for one in reader.read(call)]
    return found


class Reader:
    """Follows a script's assignments, and keeps the calls that it can express."""

    def __init__(self, api: Api, file: SourceFile | None = None) -> None:
        self._api = api
        file = file or api.subject.files[0]
        self._packages = file.name.split(".")
        self._scope = {**vars(builtins), **api.names.namespace, **vars(file.module)}
        self._variables: dict[str, Expr] = {}
        self._steps: dict[str, list[Expr]] = {}
        self.whole = True  # every statement so far was understood

    def read(self, source: str) -> list[Expr]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return list(self._statements(ast.parse(source).body))
        except (SyntaxError, ValueError, RecursionError):
            self.whole = False
            return []

    def _statements(self, body: list[ast.stmt]) -> Iterator[Expr]:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.With | ast.ClassDef):
                self.whole = False
                yield from self._statements(node.body)
            elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                yield from self._calls(node.value)
                self._variables.pop(target.id, None)
                if value := self._expr(node.value):
                    self._variables[target.id], self._steps[target.id] = value, []
            elif isinstance(node, ast.Expr | ast.Assert):
                yield from self._calls(node.value if isinstance(node, ast.Expr) else node.test)
            elif not isinstance(node, ast.Import | ast.ImportFrom):
                self.whole = False

    def _calls(self, node: ast.AST) -> Iterator[Expr]:
        expr = self._expr(node) if isinstance(node, ast.expr) else None
        if not expr:
            self.whole = False
        if not expr or expr.form != "call":
            for child in ast.iter_child_nodes(node):
                yield from self._calls(child)
        elif not self._api.entries[expr.value].receiver:
            yield scenario(expr)
        elif expr.args[0].form in ("call", "part"):
            holder = next((name for name, value in self._variables.items() if value is expr.args[0]), None)
            steps = self._steps[holder] if holder else []
            steps.append(expr._replace(args=(SUBJECT, *expr.args[1:])))
            self.whole = self.whole and len(steps) <= 4
            yield scenario(expr.args[0], *steps[-4:])

    def _expr(self, node: ast.expr) -> Expr | None:
        with suppress(ValueError, TypeError):
            return from_value(ast.literal_eval(node))
        if isinstance(node, ast.Name) and node.id in self._variables:
            self.whole = self.whole and (self._variables[node.id].form in ("call", "literal"))
            return self._variables[node.id]
        if isinstance(node, ast.List | ast.Tuple):
            items = [self._expr(item) for item in node.elts]
            return None if None in items else Expr(type(node).__name__.lower(), None, tuple(filter(None, items)))
        if isinstance(node, ast.Call):
            if entry := self._api.entries.get(self._name(node.func) or ""):
                return self._call(entry, node.args, node.keywords)
            if isinstance(node.func, ast.Attribute):
                return self._method(node.func.value, node.func.attr, node.args, node.keywords)
        elif isinstance(node, ast.BinOp | ast.Compare):
            sign, right = (node.op, node.right) if isinstance(node, ast.BinOp) else (node.ops[0], node.comparators[0])
            return self._method(node.left, f"__{_OPERATOR_NAMES.get(type(sign).__name__)}__", [right], [])
        elif name := self._name(node):
            return code(name)
        words = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        words -= {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        is_plain = words <= {"range", "len", "abs", "str", "int", "sum", "max", "min", "set", "dict", "frozenset"}
        return code(ast.unparse(node)) if is_plain and isinstance(node, ast.Lambda | ast.Call) else None

    def _name(self, node: ast.expr) -> str | None:
        """A dotted name as our tests spell it. The package in front, as in `pkg.Class.make`, does not matter."""
        parts = ast.unparse(node).split(".")
        if not all(map(str.isidentifier, parts)) or parts[0] in self._variables:
            return None
        while len(parts) > 1 and parts[0] in self._packages and parts[1] in self._scope:
            parts.pop(0)
        value: Any = self._scope.get(parts.pop(0))
        while parts and issubclass(type(value), ModuleType):
            value = look_up(value, parts.pop(0))
        name = self._api.names.of(value)
        return ".".join([name, *parts]) if name and name not in ("print", "input", "open") else None

    def _method(self, on: ast.expr, name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> Expr | None:
        receiver = self._expr(on)
        if not receiver or receiver.form not in ("call", "part"):
            return None
        fitting = list(self._api.methods_named[name])
        fitting.sort(key=lambda each: each.receiver != receiver.value.partition(".")[0])
        return self._call(fitting[0], args, keywords, receiver) if fitting else None

    def _call(
        self, entry: EntryPoint, args: list[ast.expr], keywords: list[ast.keyword], receiver: Expr | None = None
    ) -> Expr | None:
        if bool(receiver) != bool(entry.receiver) or any(each.arg is None for each in keywords):
            return None
        places = [each for each in entry.parameters if each.name != RECEIVER and each.style not in ("keyword", "**")]
        names = [each.name for each in places if each.style != "*"]
        names = (names + ["*"] * len(args) * (len(names) < len(places)))[: len(args)]
        values = [self._expr(each) for each in (*args, *(keyword.value for keyword in keywords))]
        if None in values or len(names) < len(args):
            return None
        names += [str(each.arg) for each in keywords]
        return Expr(
            "call", entry.key, tuple(filter(None, (receiver, *values))), (*[RECEIVER][: bool(receiver)], *names)
        )
