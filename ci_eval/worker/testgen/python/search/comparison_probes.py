"""Shows the search what the code compares its input with, by recompiling the project with its operands reported."""

from __future__ import annotations

import ast
import builtins
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

from ..subject import CodeUnderTest, first_line

# Where, what kind of comparison, and the two sides.
Comparison = tuple[int, str, Any, Any]

_MAX_REPORTS = 300
_LOOKUPS = frozenset(("get", "pop", "startswith", "endswith", "split", "rsplit", "partition", "rpartition", "find"))
_LOOKUPS |= {"index", "count", "replace", "strip", "lstrip", "rstrip", "removeprefix", "removesuffix"}
_MATCHES = frozenset(("match", "search", "fullmatch", "findall", "finditer", "sub", "subn"))
_NUMBERS = (int, float)


class ComparisonProbes:
    def __init__(self, subject: CodeUnderTest) -> None:
        self.seen: list[Comparison] = []
        self.room = 0  # how many more reports are wanted
        self._subject = subject
        self._left: dict[int, Any] = {}
        self._kinds: list[str] = []
        self._codes: dict[tuple[str, int, str], CodeType] = {}
        for file in subject.files:
            self._compile(file.source, file.file)

    @contextmanager
    def watching(self, function: str) -> Iterator[None]:
        """In one function alone, since the comparisons of a whole package would drown its own."""
        vars(builtins).update(__left__=self._note_left, __right__=self._note_right)
        node = self._subject.definitions[function]
        key = (self._subject.homes[function].file, first_line(node), node.name)
        before = [(each, each.__code__) for each in self._subject.live.get(key, ())]
        replace_codes(self._subject, {key: self._codes[key]} if key in self._codes else {})
        try:
            yield
        finally:
            for each, code in before:
                each.__code__ = code

    def start(self) -> None:
        self.seen, self.room = [], _MAX_REPORTS

    def gaps(self) -> dict[int, float]:
        """By how much the left side exceeded the right, the first time that each comparison of numbers ran."""
        found: dict[int, float] = {}
        for site, kind, left, right in self.seen:
            if kind == "compare" and type(left) in _NUMBERS and type(right) in _NUMBERS:
                with suppress(OverflowError):
                    found.setdefault(site, left - right)
        return found

    def _note_left(self, site: int, value: Any) -> Any:
        if self.room:
            self._left[site] = value
        return value

    def _note_right(self, site: int, value: Any) -> Any:
        if self.room:
            self.room -= 1
            left, kind = self._left.get(site), self._kinds[site]
            if kind == "re" and type(left) is str:
                try:
                    left = re.compile(left)
                except re.error:
                    return value
            self.seen.append((site, kind, left, value))
        return value

    def _compile(self, source: str, file: str) -> None:
        tree = ast.parse(source)
        for node in list(_outside_annotations(tree)):
            self._probe(node)
        self._codes |= compile_functions(tree, file)

    def _probe(self, node: ast.AST) -> None:
        if isinstance(node, ast.Compare):
            kind = "in" if isinstance(node.ops[0], ast.In | ast.NotIn) else "compare"
            node.left, node.comparators[0] = self._wrap(kind, node.left, node.comparators[0])
            for index in range(1, len(node.comparators)):
                first, second = self._wrap("compare", node.comparators[index - 1], node.comparators[index])
                node.comparators[index - 1 : index + 1] = first, second
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Name | ast.Call | ast.Attribute):
            node.value, node.slice = self._wrap("lookup", node.value, node.slice)
        elif isinstance(node, ast.Call) and node.args and not any(isinstance(arg, ast.Starred) for arg in node.args):
            callee, args = node.func, node.args
            if isinstance(callee, ast.Name) and callee.id == "isinstance" and len(args) == 2:
                args[0], args[1] = self._wrap("isinstance", args[0], args[1])
            elif isinstance(callee, ast.Attribute) and callee.attr in _MATCHES | _LOOKUPS:
                is_module = isinstance(callee.value, ast.Name) and callee.value.id == "re"
                index = is_module + callee.attr.startswith("sub")
                if index < len(args) and is_module:
                    args[0], args[index] = self._wrap("re", args[0], args[index])
                elif index < len(args):
                    callee.value, args[index] = self._wrap("lookup", callee.value, args[index])

    def _wrap(self, kind: str, left: ast.expr, right: ast.expr) -> tuple[ast.expr, ast.expr]:
        site = len(self._kinds)
        self._kinds.append(kind)

        def report(name: str, side: ast.expr) -> ast.expr:
            return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [ast.Constant(site), side], []), side)

        return report("__left__", left), report("__right__", right)


def compile_functions(tree: ast.Module, file: str) -> dict[tuple[str, int, str], CodeType]:
    """By the keys of `CodeUnderTest.live`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pending = [compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)]
    for each in pending:
        pending += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
    # Two lambdas on one line could not be told apart.
    return {(file, each.co_firstlineno, each.co_name): each for each in pending if each.co_name != "<lambda>"}


def replace_codes(subject: CodeUnderTest, codes: Mapping[tuple[str, int, str], CodeType]) -> None:
    for key, code in codes.items():
        for function in subject.live.get(key, ()):
            if function.__code__.co_freevars == code.co_freevars:
                function.__code__ = code


def _outside_annotations(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns", "pattern"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _outside_annotations(child)
