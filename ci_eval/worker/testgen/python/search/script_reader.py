"""Reads calls out of the docs' scripts, which import things, define classes and leave arguments to the imagination."""

from __future__ import annotations

import ast
import copy
import sys
from collections.abc import Iterator
from dataclasses import replace

from ..inspecting import look_up
from ..subject import SourceFile
from .api import Api
from .entries import EntryPoint, Parameter
from .examples import Reader
from .expressions import Expr, part
from .kinds import ANY
from .names import snake_case

_ANY_ARGUMENTS = (Parameter("args", ANY, True, "*"), Parameter("kwargs", ANY, True, "**"))
_MAX_DEFINITION_LINES = 30


class _Unknown(Exception):
    """A definition uses a name that a test could not."""


class ScriptReader(Reader):
    def __init__(self, api: Api, file: SourceFile | None = None, *, defines: bool = False) -> None:
        """With `defines`, it adds the scripts' classes and functions to `api`. None of their code is run here."""
        super().__init__(api, file)
        subject = api.subject
        modules = {each.__name__.rpartition(".")[2]: each for each in subject.project}
        tops = {name: value for top in subject.tops for name, value in subject.exports(top).items()}
        self._scope = {**modules, **self._scope, **api.names.namespace, **tops, **(vars(file.module) if file else {})}
        self._scope |= {top.__name__: top for top in subject.tops}
        self._packages = []
        self._defines = defines
        self._defined: dict[str, str] = {}  # what the script calls it -> what tests do
        self.strings: list[str] = []

    def _statements(self, body: list[ast.stmt]) -> Iterator[Expr]:
        for node in body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node)
            elif isinstance(node, ast.ClassDef | ast.FunctionDef):
                if self._defines and not node.name.lower().startswith("test"):
                    self._define(node)
                yield from self._statements(node.body)
            elif isinstance(node, ast.For | ast.If | ast.Try | ast.With):
                if isinstance(node, ast.For) and isinstance(node.target, ast.Name):
                    yield from self._calls(node.iter)
                    if (items := self._expr(node.iter)) and items.form in ("call", "part"):
                        self._variables[node.target.id], self._steps[node.target.id] = part(items, "[0]"), []
                yield from self._statements(node.body)
            else:
                constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
                if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                    self.strings += [each for each in constants if isinstance(each, str)]
                yield from super()._statements([_as_call(node)])

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                value = look_up(sys.modules.get(node.module or ""), alias.name)
            else:
                value = sys.modules.get(alias.name if alias.asname else alias.name.partition(".")[0])
            self._scope[alias.asname or alias.name.partition(".")[0]] = value

    def _name(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name) and node.id in self._defined:
            return self._defined[node.id]
        return super()._name(node) if isinstance(node, ast.Name | ast.Attribute) else None

    def _expr(self, node: ast.expr) -> Expr | None:
        if isinstance(node, ast.Attribute | ast.Subscript) and not self._name(node):
            whole = self._expr(node.value)
            path = f".{node.attr}" if isinstance(node, ast.Attribute) else f"[{ast.unparse(node.slice)}]"
            is_plain = isinstance(node, ast.Attribute) or isinstance(node.slice, ast.Constant)
            return part(whole, path) if whole and whole.form in ("call", "part") and is_plain else None
        if isinstance(node, ast.Dict):
            items = [
                self._expr(each) if each else None for pair in zip(node.keys, node.values, strict=True) for each in pair
            ]
            return None if None in items else Expr("dict", None, tuple(filter(None, items)))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in self._variables:
            return self._method(node.func, "__call__", node.args, node.keywords)
        return super()._expr(node)

    def _call(
        self, entry: EntryPoint, args: list[ast.expr], keywords: list[ast.keyword], receiver: Expr | None = None
    ) -> Expr | None:
        """As in `render(your_text)`: the search finds something to put there."""
        known = [each if self._expr(each) else ast.Constant("") for each in args]
        return super()._call(entry, known, [each for each in keywords if each.arg and self._expr(each.value)], receiver)

    def _define(self, node: ast.ClassDef | ast.FunctionDef) -> None:
        api, names = self._api, self._api.names
        self._defined.pop(node.name, None)
        try:
            node = self._respelt(node)
        except _Unknown:
            return
        wanted = node.name
        node.name = next(
            name
            for number in range(1, len(names.definitions) + 3)
            if (name := wanted + str(number) * (number > 1)) not in names.definitions and name not in names.namespace
        )
        if (text := ast.unparse(node)).count("\n") > _MAX_DEFINITION_LINES:
            return
        names.definitions[node.name] = (*names.defined_for(text), text)
        self._defined[wanted] = node.name
        if isinstance(node, ast.ClassDef):
            bases = [name for name in map(ast.unparse, node.bases) if name in api.entries]
            model = api.entries[bases[0]] if bases else EntryPoint("", "", _ANY_ARGUMENTS)
            entry = replace(model, key=node.name, template=f"{node.name}(", label=snake_case(wanted))
            api.entries[node.name] = entry
            for base in bases:
                api.makers[base].append(entry)

    def _respelt(self, node: ast.ClassDef | ast.FunctionDef) -> ast.ClassDef | ast.FunctionDef:
        """With each name from outside it as our tests spell it."""
        inner = list(ast.walk(node))
        bound = {each.id for each in inner if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load)}
        bound |= {
            getattr(each, "arg", None) or getattr(each, "name", "")
            for each in inner[1:]
            if type(each) is not ast.keyword
        }
        spell = self._name

        class Respelling(ast.NodeTransformer):
            def visit(self, each: ast.AST) -> ast.AST:
                root = each
                while isinstance(root, ast.Attribute):
                    root = root.value
                if not isinstance(root, ast.Name) or root.id in bound:
                    return self.generic_visit(each)
                assert isinstance(each, ast.expr)
                if not (name := spell(each)):
                    raise _Unknown
                return ast.Name(name)

        twin = copy.deepcopy(node)
        Respelling().generic_visit(twin)
        return twin


def _as_call(node: ast.stmt) -> ast.stmt:
    """`table[key] = value` as the call that it is."""
    if not isinstance(node, ast.Assign) or not isinstance(target := node.targets[0], ast.Subscript):
        return node
    return ast.Expr(ast.Call(ast.Attribute(target.value, "__setitem__"), [target.slice, node.value], []))
