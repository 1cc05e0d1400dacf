"""Works out the constants of a Python file without running it. What other code may have altered is not known."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

MAX_CHARACTERS = 1_000_000
_FUNCTIONS: dict[str, Callable[[str], str]] = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}
_TEXT_METHODS = frozenset({"join", "strip", "lstrip", "rstrip"})
# These only read what they are given, and give back at most its members.
_READING_FUNCTIONS = frozenset({"len", "list", "tuple", "set", "sorted", "dict", "enumerate", "str", "repr", "print"})
_READING_METHODS = frozenset({"get", "keys", "values", "items", "copy", "index", "count"})
# Bases and decorators that leave a class's attributes as they are written.
_PLAIN_CLASSES = frozenset(
    {"object", "str", "Enum", "StrEnum", "NamedTuple", "BaseModel", "BaseSettings", "dataclass", "final", "unique"}
)
# With these, code can bind a name of the module that it does not spell. The second kind does so only at the top.
_REFLECTION = frozenset({"globals", "modules", "__globals__", "f_globals", "getmodule"})
_TOP_REFLECTION = frozenset({"locals", "vars", "exec", "eval", "setattr", "delattr", "__dict__"})
_SETS_ATTRIBUTES = frozenset({"setattr", "delattr", "__setattr__", "__delattr__", "__dict__", "vars"})
# A library's base calls other methods than these unasked, as pydantic does its validators.
_PLAIN_METHODS = frozenset({"classmethod", "staticmethod", "property", "cached_property"})
_READS_ATTRIBUTES = frozenset({"__new__", "__getattribute__"})
_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Computed(Exception):
    """Stands for a value that only running the file would give."""

    def __init__(self, place: ast.AST | int) -> None:
        self.line = place if isinstance(place, int) else getattr(place, "lineno", 1)


class _Class(dict[str, Any]):
    pass


@dataclass(frozen=True)
class _Imported:
    name: str  # with its module


def read_constants(source: str) -> dict[str, Any]:
    """As they stand once the file has run, and any of its functions after that."""
    module = _Module(ast.parse(source))
    names: dict[str, Any] = {}
    module.run(module.body, names, names)
    module.call_any_function(names)
    return dict(module.as_json(names))


class _Module:
    def __init__(self, tree: ast.Module) -> None:
        self.body = tree.body
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._functions: list[ast.AST] = []  # the nodes in the bodies of those defined so far
        self._classes: list[_Class] = []
        # By id, the lists and mappings that unknown code could have altered. Holding each keeps its id its own.
        self._altered: dict[int, tuple[object, Computed]] = {}

    def run(self, statements: list[ast.stmt], names: dict[str, Any], top: dict[str, Any]) -> None:
        for statement in statements:
            now = list(self._run_at_once(statement))
            self._apply(now, top | names, top, _REFLECTION | _TOP_REFLECTION)
            if any(_may_call(node) for node in now):
                self.call_any_function(top)
            value = self._bound_value(statement, top | names, top)
            for node in now:
                top |= dict.fromkeys(node.names if isinstance(node, ast.Global) else (), Computed(node))
                names |= {name: _imported(node, statement) or value for name in _bound_by(node)}
                if isinstance(node, ast.alias) and node.name == "*":
                    names |= dict.fromkeys(names, Computed(statement))

    def call_any_function(self, top: dict[str, Any]) -> None:
        self._apply(self._functions, top, top, _REFLECTION)
        for node in self._functions:
            top |= dict.fromkeys(node.names if isinstance(node, ast.Global) else (), Computed(node))

    def as_json(self, value: Any) -> Any:
        if id(value) in self._altered:
            return self._altered[id(value)][1]
        if isinstance(value, dict):
            return {key: self.as_json(each) for key, each in value.items()}
        return list(map(self.as_json, value)) if isinstance(value, list | tuple) else value

    def _run_at_once(self, node: ast.AST) -> Iterator[ast.AST]:
        """Its nodes but for the bodies of functions, which are kept for later, and of classes that are followed."""
        yield node
        is_followed = isinstance(node, ast.ClassDef) and isinstance(self._parents[node], ast.Module | ast.ClassDef)
        for child in ast.iter_child_nodes(node):
            if isinstance(node, _FUNCTION_NODES) and (child is node.body or isinstance(child, ast.stmt)):
                self._functions += ast.walk(child)
            elif not (is_followed and isinstance(child, ast.stmt)):
                yield from self._run_at_once(child)

    def _apply(
        self, nodes: list[ast.AST], seen: dict[str, Any], top: dict[str, Any], reflection: frozenset[str]
    ) -> None:
        """Forgets whatever running these nodes could alter."""
        for node in nodes:
            word = _last_word(node)
            if word in reflection and (isinstance(node, ast.Name) or word not in ("eval", "exec")):
                self._alter(list(top.values()), node)
                top |= dict.fromkeys(top, Computed(node))
            elif word in _SETS_ATTRIBUTES:
                self._alter([*self._classes], node)
            elif isinstance(node, ast.Name) and word in seen:
                self._follow_use(node, [seen[word]])
            elif isinstance(node, ast.Attribute):  # as `self.RULES` or `cls.SYSTEM`, whichever class that is
                for members in (each for each in self._classes if word in each):
                    self._follow_use(node, [members[word]])
                    members |= {} if isinstance(node.ctx, ast.Load) else {word: Computed(node)}

    def _follow_use(self, node: ast.AST, values: list[Any]) -> None:
        """`node` gives one of these values. Unless it is known to be only read, it may be altered."""
        values = [each for each in values if isinstance(each, list | tuple | dict)]
        parent = self._parents[node]
        if not values or (isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(parent, ast.AugAssign)):
            return
        members = [member for each in values for member in (each.values() if isinstance(each, dict) else each)]
        are_classes = all(isinstance(each, _Class) for each in values)
        match parent:
            case ast.Subscript(owner, ast.Constant(key), ast.Load()) if owner is node and isinstance(key, str):
                self._follow_use(parent, [each.get(key) for each in values if isinstance(each, dict)])
            case ast.Subscript(owner, index, ast.Load()) if owner is node:
                self._follow_use(parent, values if isinstance(index, ast.Slice) else members)
            case ast.Attribute(_, name) if are_classes and not name.startswith("__"):
                pass  # `_apply` sees to the attribute
            case ast.Call(function) if are_classes and function is node:
                pass
            case ast.Attribute(_, name) if name in _READING_METHODS:
                self._alter(members, node)
            case ast.Call(ast.Name(name)) if name in _READING_FUNCTIONS:
                self._alter(members, node)
            case ast.For() | ast.comprehension() | ast.Starred() | ast.BinOp() | ast.keyword(None):
                self._alter(members, node)
            case ast.Call(ast.Attribute(_, "join" | "format" | "dumps")) | ast.FormattedValue() | ast.Compare():
                pass
            case ast.arg() | ast.ClassDef() | ast.If() | ast.FunctionDef() | ast.AsyncFunctionDef():
                pass  # an annotation, a base or a condition
            case _ if not self._is_followed(node):
                self._alter(values, node)

    def _is_followed(self, node: ast.AST) -> bool:
        """Whether it is put, as it is, into a value that this module keeps track of."""
        while isinstance(parent := self._parents[node], ast.List | ast.Tuple | ast.Dict):
            if isinstance(parent, ast.Dict) and not all(isinstance(key, ast.Constant) for key in parent.keys):
                return False
            node = parent
        is_plain = not any(isinstance(each, ast.Starred | ast.NamedExpr) for each in ast.walk(node))
        is_assigned = _assigned(parent) is node and is_plain and not isinstance(parent, ast.AugAssign)
        while isinstance(parent := self._parents[parent], ast.ClassDef):
            pass
        return is_assigned and isinstance(parent, ast.Module)

    def _alter(self, values: list[Any], node: ast.AST) -> None:
        for value in values:
            if isinstance(value, list | tuple | dict) and id(value) not in self._altered:
                if not isinstance(value, tuple):
                    self._altered[id(value)] = value, Computed(node)
                self._alter(list(value.values() if isinstance(value, dict) else value), node)

    def _bound_value(self, statement: ast.stmt, seen: dict[str, Any], top: dict[str, Any]) -> Any:
        if isinstance(statement, ast.ClassDef):
            self._classes.append(members := _Class())
            self.run(statement.body, members, top)
            given = (each.func if isinstance(each, ast.Call) else each for each in statement.decorator_list)
            words = {_last_word(each) for each in (*given, *statement.bases)} - _PLAIN_CLASSES
            is_plain = all(
                isinstance(seen.get(each), _Class) and "__init_subclass__" not in seen[each] for each in words
            )
            marks = {_last_word(mark) for each in statement.body for mark in getattr(each, "decorator_list", ())}
            has_hooks = (statement.bases and marks - _PLAIN_METHODS) or members.keys() & _READS_ATTRIBUTES
            if statement.keywords or not is_plain or has_hooks:
                self._alter([members], statement)
            return members
        given_value = _assigned(statement)
        if isinstance(statement, ast.AugAssign) and given_value:
            given_value = ast.copy_location(ast.BinOp(statement.target, statement.op, given_value), statement)
        has_walrus = given_value and any(isinstance(each, ast.NamedExpr) for each in ast.walk(given_value))
        return self._entry(given_value, seen) if given_value and not has_walrus else Computed(statement)

    def _entry(self, node: ast.expr, names: dict[str, Any]) -> Any:
        try:
            return self._value(node, names)
        except Computed as unknown:
            return unknown

    def _value(self, node: ast.expr, names: dict[str, Any]) -> Any:
        def text(inner: ast.expr) -> str:
            if not isinstance(value := self._value(inner, names), str):
                raise Computed(node)
            return value

        def joined(separator: str, parts: Any) -> str:
            if isinstance(parts := self.as_json(parts), Computed):
                raise parts
            if not isinstance(parts, list) or not all(isinstance(each, str) for each in parts):
                raise Computed(node)
            if sum(len(each) + len(separator) for each in parts) > MAX_CHARACTERS:
                raise Computed(node)
            return separator.join(parts)

        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if isinstance(names.get(name), Computed):
                raise names[name]
            case ast.Name(name) if name in names and not isinstance(names[name], _Imported):
                return names[name]
            case ast.BinOp(left, ast.Add(), right):
                return joined("", [text(left), text(right)])
            case ast.JoinedStr(parts):
                return joined("", list(map(text, parts)))
            case ast.FormattedValue(inner, -1, None) if isinstance(
                value := self._value(inner, names), str | int | float
            ):
                return str(value)
            case ast.List(items) | ast.Tuple(items) if not any(isinstance(each, ast.Starred) for each in items):
                entries = [self._entry(each, names) for each in items]
                return entries if isinstance(node, ast.List) else tuple(entries)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                pairs = zip(keys, values, strict=True)
                return {str(self._value(key, names)): self._entry(each, names) for key, each in pairs if key}
            case ast.Call(function, [given], []) if _is_known_function(function, names):
                return _FUNCTIONS[_last_word(function)](text(given))
            case ast.Call(ast.Attribute(owner, "join"), [parts], []):
                return joined(text(owner), self._value(parts, names))
            case ast.Call(ast.Attribute(owner, method), [] | [_] as given, []) if method in _TEXT_METHODS - {"join"}:
                return getattr(text(owner), method)(*map(text, given))
        raise Computed(node)


def _is_known_function(node: ast.expr, names: dict[str, Any]) -> bool:
    """Whether it is the standard library's, and not one of the same name."""
    owner, word = node.value if isinstance(node, ast.Attribute) else node, _last_word(node)
    if word not in _FUNCTIONS or not isinstance(owner, ast.Name):
        return False
    module = _FUNCTIONS[word].__module__
    return names.get(owner.id) == _Imported(f"{module}.{word}" if owner is node else module)


def _assigned(statement: ast.AST) -> ast.expr | None:
    """What it gives to plain names."""
    match statement:
        case ast.Assign(targets, value) if all(isinstance(each, ast.Name) for each in targets):
            return value
        case ast.AnnAssign(ast.Name(), _, value) | ast.AugAssign(ast.Name(), _, value):
            return value
    return None


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return [name]
        case ast.alias(name, other):
            return [other or name.partition(".")[0]]
    named = getattr(node, "name", None) or getattr(node, "rest", None)  # a definition, an `except` or a pattern
    return [named] if isinstance(named, str) else []


def _imported(node: ast.AST, statement: ast.stmt) -> _Imported | None:
    if isinstance(node, ast.alias) and isinstance(statement, ast.Import | ast.ImportFrom):
        module = f"{'.' * statement.level}{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        return _Imported(module + node.name)
    return None


def _may_call(node: ast.AST) -> bool:
    """Whether it could run one of the file's functions."""
    if isinstance(node, ast.Call):
        return not (isinstance(node.func, ast.Attribute) and node.func.attr in _TEXT_METHODS)
    return bool(getattr(node, "decorator_list", None) or getattr(node, "bases", None))


def _last_word(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
