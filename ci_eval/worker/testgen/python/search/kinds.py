"""What kind of value a parameter wants: from its hint if it has one, and else from how it is used."""

from __future__ import annotations

import ast
import contextlib
import datetime
import decimal
import enum
import fractions
import functools
import itertools
import os
import re
import types
import typing
from collections import abc
from typing import Any, NamedTuple

from ..inspecting import is_inspectable
from .expressions import Expr, code, from_value
from .names import Names


class ValueKind(NamedTuple):
    # A plain type's name, a collection's, "any", "callable", "union", "choice" (of expressions), "record" (a tuple
    # of fixed shape), or "instance" (of the class with this name); "keyed" (a dictionary) or "stub" (an object), of
    # pairs of a name and a kind; "syntax" (a node of this class of `ast`) or "python" (the source of one); "class";
    # "command line"; "path", "file name" or "file text".
    name: str
    parts: tuple[Any, ...] = ()


ANY, INT, FLOAT, STR, BOOL, NONE = (ValueKind(name) for name in ("any", "int", "float", "str", "bool", "NoneType"))
CALLABLE = ValueKind("callable")
PATH, FILE_NAME, FILE_TEXT, CLASS = (ValueKind(name) for name in ("path", "file name", "file text", "class"))
_PATH_NAMES = re.compile(r"^(.*_)?(path|file|filename|filepath|fname|dir|dirname|directory|folder)$")
_TAKES_PATH = re.compile(r"^(open|(pathlib\.)?Path|(os|shutil)\.(?!environ|getenv).+|.*(isdir|isfile|exists|File))$")
_MAX_MEMBERS = 30
_SEQUENCES = (list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection, abc.Container, abc.Sized)
_NUMBER_NAMES = re.compile(
    r"^(n|i|j|k|num.*|.*(count|size|len|length|index|width|limit|level|offset|digits|precision))$"
)
_TEXT_NAMES = re.compile(r"^(s|.*(text|str|string|name|word|line|sep|separator|prefix|suffix|format|fmt|pattern|url))$")
_LIST_NAMES = re.compile(r"^(seqs?|iterables?|items|values|args|lst|xs|rows|data|.*(list|seq))$")
_CALLABLE_NAMES = re.compile(r"^(f|fn|.*func|.*function|pred|predicate|callback|op|binop|factory)$")
_DUCKS = (str, list, dict, set, bytes, datetime.datetime, datetime.date, datetime.timedelta, decimal.Decimal, float)


def union(kinds: list[ValueKind]) -> ValueKind:
    return kinds[0] if len(kinds) == 1 else ValueKind("union", tuple(kinds)) if kinds else ANY


def from_hint(hint: Any, scope: dict[str, Any], names: Names, depth: int = 0) -> ValueKind:
    def inner(part: Any) -> ValueKind:
        return from_hint(part, scope, names, depth + 1)

    if depth > 5 or not is_inspectable(hint):
        return ANY
    if isinstance(hint, typing.ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        return inner(_evaluate(hint, scope))
    if hint is None:
        return NONE
    try:
        if isinstance(hint, typing.TypeVar):
            return union([inner(each) for each in hint.__constraints__ or filter(None, [hint.__bound__])])
        for wrapper in ("__supertype__", "__value__"):  # NewType, and the `type` statement
            if not isinstance(hint, type) and hasattr(hint, wrapper):
                return inner(getattr(hint, wrapper))
    except Exception:  # a bound or an alias is worked out only now, and may name what only type checkers import
        return ANY
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return union([inner(part) for part in parts])
    if origin is typing.Literal:
        return ValueKind("choice", tuple(filter(None, map(from_value, parts)))) if from_value(parts[0]) else ANY
    if origin is typing.Annotated:
        return inner(parts[0])
    if origin is type and parts and (classes := _classes_of(inner(parts[0]), names)):
        return ValueKind("choice", tuple(map(code, classes)))
    if origin is tuple and parts and parts[-1] is not ...:
        return ValueKind("record", tuple(map(inner, parts)))
    return _from_class(origin, [inner(part) for part in parts] if origin is not abc.Callable else [], names)


def _classes_of(kind: ValueKind, names: Names) -> list[str]:
    """Those that `type[...]` of the kind stands for."""
    if kind.name == "union":
        return [name for part in kind.parts for name in _classes_of(part, names)]
    if kind.name != "instance":
        return [kind.name] if kind.name in ("int", "float", "str", "bytes", "bool", "list", "dict") else []
    known = ((name, each) for name, each in names.namespace.items() if isinstance(each, type))
    return [name for name, each in known if kind.parts[0] in map(names.of, each.__mro__)] or [kind.parts[0]]


def _from_class(cls: Any, parts: list[ValueKind], names: Names) -> ValueKind:
    first, second = [*parts, ANY, ANY][:2]
    if not isinstance(cls, type):
        return ANY
    if cls in (int, float, str, bytes, bool, type(None)):
        return ValueKind(cls.__name__)
    if cls in _SEQUENCES:
        return ValueKind("list", (first,))
    if cls in (abc.Iterator, abc.Generator):
        return ValueKind("iterator", (first,))
    if cls in (tuple, set, frozenset, abc.Set, abc.MutableSet):
        return ValueKind("tuple" if cls is tuple else "set", (first,))
    if cls in (dict, abc.Mapping, abc.MutableMapping) or typing.is_typeddict(cls):
        return ValueKind("dict", (first, second))
    if cls is abc.Callable or cls is types.FunctionType:
        return CALLABLE
    if cls is type:
        return CLASS
    if cls is os.PathLike:
        return ValueKind("instance", ("pathlib.Path",))
    if issubclass(cls, ast.AST):
        return ValueKind("syntax", (cls.__name__,))
    if cls.__module__ == "numbers" or cls.__name__.startswith("Supports") or cls is fractions.Fraction:
        return union([INT, FLOAT])
    name = names.of(cls)
    if name and issubclass(cls, enum.Enum) and len(cls):
        return ValueKind("choice", tuple(code(f"{name}.{member}") for member in cls.__members__))
    return ValueKind("instance", (name,)) if name and cls is not object and cls is not typing.Any else ANY


def _evaluate(text: str, scope: dict[str, Any]) -> Any:
    """A name that was imported only for type checkers costs its own place in the hint and no more."""
    known = {**vars(typing), **scope}
    for _ in range(5):
        try:
            return eval(text, known)
        except NameError as error:
            known[error.name or ""] = Any
        except Exception:
            break
    return Any


def from_docstring(docstring: str, parameter: str, scope: dict[str, Any], names: Names) -> ValueKind:
    word = re.escape(parameter)
    forms = (rf":type {word}: *(.+)", rf":param (\S+) {word}:", rf"^ *{word} \((.+?)\):", rf"^ *{word} : (.+)")
    for form in forms:
        if match := re.search(form, docstring, re.MULTILINE):
            text = match[1].removesuffix(", optional").replace(" or ", " | ").replace("string", "str").strip("` ")
            if re.fullmatch(r"[\w.,|\[\] ]+", text):
                return from_hint(text, scope, names)
    return ANY


def from_use(nodes: abc.Iterable[ast.AST], parameter: str, scope: dict[str, Any], names: Names) -> list[ValueKind]:
    """`parameter` may also be a part of one, such as `options.width`."""

    def is_it(node: ast.AST) -> bool:
        """The parameter, or the attribute that it is likely kept in."""
        if not parameter.isidentifier():
            return isinstance(node, ast.Attribute | ast.Subscript) and _spelling(node) == parameter
        if isinstance(node, ast.Attribute):
            return node.attr.lstrip("_") == parameter and isinstance(node.value, ast.Name) and node.value.id == "self"
        return isinstance(node, ast.Name) and node.id == parameter

    found: list[ValueKind] = []
    attributes = set()
    for node in nodes:
        if isinstance(node, ast.Attribute) and is_it(node.value):
            attributes.add(node.attr)
        elif isinstance(node, ast.Call) and is_it(node.func):
            found += [CALLABLE] * 3
        elif isinstance(node, ast.Call) and any(map(is_it, node.args)):
            callee = ast.unparse(node.func)
            if callee == "isinstance" and len(node.args) == 2:
                classes = _evaluate(ast.unparse(node.args[1]), scope)
                found += [from_hint(each, scope, names) for each in (classes if type(classes) is tuple else [classes])]
            elif callee in ("int", "float", "abs", "round", "range", "divmod") or callee.startswith("math."):
                found += [INT, INT if callee == "range" else FLOAT]
            elif callee in ("len", "iter", "list", "tuple", "sorted", "sum", "enumerate", "zip", "reversed", "set"):
                found += [ValueKind("list", (ANY,)), STR]
            elif callee.endswith((".match", ".search", ".fullmatch", ".sub", ".findall")):
                found.append(STR)
            elif _TAKES_PATH.match(callee):
                found += [PATH] * 2
            elif callee == "ast.parse" or (scope.get(callee) is ast.parse):
                found += [ValueKind("python", ("Module",))] * 3
        elif isinstance(node, ast.For | ast.comprehension) and is_it(node.iter):
            found += [ValueKind("list", (ANY,))] * 2 + [STR]
        elif isinstance(node, ast.Subscript) and is_it(node.value):
            found += [ValueKind("list", (ANY,)), ValueKind("dict", (ANY, ANY)), STR]
        elif isinstance(node, ast.Compare | ast.BinOp):
            sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node.left, node.right]
            if any(map(is_it, sides)):
                signs = node.ops if isinstance(node, ast.Compare) else [node.op]
                found += [INT] * isinstance(signs[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Sub | ast.Div)
                found += [_from_class(type(side.value), [], names) for side in sides if isinstance(side, ast.Constant)]
        elif isinstance(node, ast.arg) and node.arg == parameter and node.annotation:
            found += [from_hint(ast.unparse(node.annotation), scope, names)] * 2
    if attributes:
        own = [each for each in names.namespace.values() if isinstance(each, type)]
        ducks = [each for each in (*_DUCKS, *own) if attributes <= _attributes_of(each)]
        found += [_from_class(each, [], names) for each in ducks[:3]] * 2
    return [kind for kind in found if kind != ANY]


def looked_up_key(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The holder and the key of `data.get("page")`, `data["name"]` or `"force" in data`."""
    if isinstance(node, ast.Subscript):
        holder, key = node.value, node.slice
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        holder, key = node.comparators[0], node.left
    elif isinstance(node, ast.Call) and node.args and getattr(node.func, "attr", "") in ("get", "getlist", "pop"):
        holder, key = node.func.value, node.args[0]  # type: ignore[attr-defined]
    else:
        return None
    return (holder, key.value) if isinstance(key, ast.Constant) and isinstance(key.value, str) else None


def from_members(
    nodes: abc.Sequence[ast.AST], parameter: str, scope: dict[str, Any], names: Names, depth: int = 0
) -> list[ValueKind]:
    """A dictionary with the keys that are read from the parameter, or an object with the attributes."""
    keys: dict[str, None] = {}
    attributes: dict[str, None] = {}
    for node in nodes:
        if (found_key := looked_up_key(node)) and _spelling(found_key[0]) == parameter:
            keys[found_key[1]] = None
        elif isinstance(node, ast.Attribute) and _spelling(node.value) == parameter and node.attr[0] != "_":
            attributes[node.attr] = None

    def member(name: str, spelling: str) -> tuple[str, ValueKind]:
        inner = from_members(nodes, spelling, scope, names, depth + 1) if depth < 2 else []
        clues = [*inner * 4, *from_use(nodes, spelling, scope, names), *from_name(name)]
        return name, union(clues * 2 + [BOOL, NONE, ANY])

    is_duck = any(attributes.keys() <= _attributes_of(each) for each in _DUCKS)
    found = []
    if keys and attributes.keys() <= _attributes_of(dict):
        found.append(
            ValueKind("keyed", tuple(member(key, f"{parameter}[{key!r}]") for key in list(keys)[:_MAX_MEMBERS]))
        )
    if attributes and not is_duck:
        parts = (member(name, f"{parameter}.{name}") for name in list(attributes)[:_MAX_MEMBERS])
        found.append(ValueKind("stub", tuple(parts)))
    return found


def _spelling(node: Any) -> str:
    """Of a name with its attributes and constant keys, without `self.`; empty for anything else."""
    if isinstance(node, ast.Attribute):
        outer = _spelling(node.value)
        return node.attr if outer == "self" else outer and f"{outer}.{node.attr}"
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return (outer := _spelling(node.value)) and f"{outer}[{node.slice.value!r}]"
    return node.id if isinstance(node, ast.Name) else ""


def from_name(parameter: str) -> list[ValueKind]:
    guesses = (
        (_NUMBER_NAMES, INT),
        (_TEXT_NAMES, STR),
        (_LIST_NAMES, ValueKind("list", (ANY,))),
        (_CALLABLE_NAMES, CALLABLE),
        (_PATH_NAMES, PATH),
        (re.compile(r"^_?(cls|klass|class_|.*_(class|cls))$"), CLASS),
    )
    return [kind for pattern, kind in guesses if pattern.match(parameter.lower())]


@functools.cache
def _attributes_of(cls: type) -> set[str]:
    found = set(dir(cls))
    with contextlib.suppress(NameError):  # of a hint that is evaluated only now
        found.update(getattr(cls, "__annotations__", ()))
    with contextlib.suppress(AttributeError):
        found.update(cls.__init__.__code__.co_names)  # type: ignore[misc]
    return found


def conforms(expr: Expr, kind: ValueKind, *, loosely: bool = False) -> bool:
    """Whether an expression is sure to be of the kind. `loosely` lets a collection of "any" hold anything."""
    if kind.name == "union":
        return any(conforms(expr, part, loosely=loosely) for part in kind.parts)
    if kind.name == "choice":
        return expr in kind.parts
    if kind.name == "instance":
        return expr.form == "call" and expr.value == kind.parts[0]
    if kind == CLASS:
        return expr.form == "code" and expr.value in ("int", "str", "list", "dict")
    if expr.form == "literal":
        return type(expr.value).__name__ == kind.name or (kind == FLOAT and type(expr.value) is int)
    if kind.name == "record":
        return expr.form == "tuple" and len(expr.args) == len(kind.parts) and all(map(conforms, expr.args, kind.parts))
    pairs = zip(expr.args, itertools.cycle(kind.parts))
    return expr.form == kind.name and all((loosely and part == ANY) or conforms(arg, part) for arg, part in pairs)
