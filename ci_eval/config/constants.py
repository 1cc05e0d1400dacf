"""Reads the text that `app/prompts.py:SYSTEM` or `prompts.yml:sql.system` names, without running anything."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
import tomllib
from collections.abc import Callable
from typing import Any

from ci_eval.config.document import read_yaml
from ci_eval.config.json_files import read_json
from ci_eval.config.section import Section, suggest
from ci_eval.errors import ConfigError

NAMED_TEXT = re.compile(r"(?P<file>[^\n{}]+\.(?:py|ya?ml|json|toml)):(?P<name>[\w.-]+)")
_MAX_CHARACTERS = 1_000_000
_FUNCTIONS: dict[str, Callable[[str], str]] = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}


def read_constant(text: str, file: str, name: str) -> tuple[str, int]:
    """And the line where it is. Dots in the name lead into classes, mappings and lists."""
    if file.endswith(".py"):
        place = Section.from_value(_constants(text, file), file)
    elif file.endswith(".toml"):
        try:
            place = Section.from_value(tomllib.loads(text), file)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ConfigError(f"{file}: not valid TOML ({error}); mend it") from error
    else:
        place = Section(
            file, read_json(text, file, "mend it") if file.endswith(".json") else read_yaml(text.encode(), file)
        )
    keys = [name] if isinstance(place.value, dict) and name in place.value else name.split(".")
    for key in keys:
        known = (
            list(range(len(place.value)))
            if isinstance(place.value, list)
            else place.value
            if isinstance(place.value, dict)
            else []
        )
        if not (found := [each for each in known if str(each) == key]):
            if isinstance(place.value, _Computed):
                break
            raise ConfigError(f"{file} has no `{name}`; {suggest(key, map(str, known))}")
        place = place.at(found[0])
    if isinstance(place.value, _Computed):
        raise ConfigError(
            f"{file}:{place.value.line}: `{name}` cannot be known without running the file; make it a plain string, "
            "or measure the program itself with `provider: command`"
        )
    if not isinstance(place.value, str):
        raise ConfigError(f"{file}: `{name}` is not text; name the part of it that is, as in `{name}.key`")
    written = re.search(rf"(?m)^\W*{re.escape(keys[-1])}\W*[=:]", text)
    return place.value, place.node.line or (text.count("\n", 0, written.end()) + 1 if written else 1)


class _Computed(Exception):
    """Stands for a value that only running the file would give."""

    def __init__(self, node: ast.AST) -> None:
        self.line = getattr(node, "lineno", 1)


def _constants(source: str, file: str) -> dict[str, Any]:
    try:
        return _bindings(ast.parse(source).body, {})
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ConfigError(f"{file}:{getattr(error, 'lineno', 1)}: not valid Python ({error}); mend it") from error


def _bindings(statements: list[ast.stmt], outer: dict[str, Any]) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            names[statement.name] = _bindings(statement.body, outer | names)
            continue
        changed = _changed_by(statement)
        value: Any = _Computed(statement)
        try:
            match statement:
                case ast.Assign(targets, given) if all(isinstance(each, ast.Name) for each in targets):
                    value = _value(given, outer | names)
                case ast.AnnAssign(ast.Name(), _, ast.expr() as given):
                    value = _value(given, outer | names)
                case ast.AugAssign(ast.Name() as target, operator, given):
                    value = _value(ast.copy_location(ast.BinOp(target, operator, given), statement), outer | names)
        except _Computed as unknown:
            value = unknown
        names |= dict.fromkeys(changed, value)
    return names


def _changed_by(statement: ast.stmt) -> set[str]:
    """The names that it may bind, or whose contents it may alter."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        declared = (each.names for each in ast.walk(statement) if isinstance(each, ast.Global))
        return {statement.name}.union(*declared)
    changed = set()
    for node in ast.walk(statement):
        is_update = isinstance(node, ast.Attribute) and node.attr in ("update", "append", "extend", "insert")
        if isinstance(node, ast.alias):
            changed.add(node.asname or node.name)
        elif is_update or isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Attribute | ast.Subscript):
                node = node.value
            changed |= {node.id} if isinstance(node, ast.Name) else set()
    return changed


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    def text(inner: ast.expr) -> str:
        if not isinstance(value := _value(inner, names), str):
            raise _Computed(node)
        return value

    def entry(inner: ast.expr) -> Any:
        try:
            return _value(inner, names)
        except _Computed as unknown:
            return unknown

    def joined(separator: str, parts: Any) -> str:
        if not isinstance(parts, list) or not all(isinstance(each, str) for each in parts):
            raise _Computed(node)
        if sum(len(each) + len(separator) for each in parts) > _MAX_CHARACTERS:
            raise _Computed(node)
        return separator.join(parts)

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in names and not isinstance(names[name], _Computed):
            return names[name]
        case ast.BinOp(left, ast.Add(), right):
            return joined("", [text(left), text(right)])
        case ast.JoinedStr(parts):
            return joined("", list(map(text, parts)))
        case ast.FormattedValue(inner, -1, None) if isinstance(value := _value(inner, names), str | int | float):
            return str(value)
        case ast.List(items) | ast.Tuple(items):
            return list(map(entry, items))
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return {str(_value(key, names)): entry(each) for key, each in zip(keys, values, strict=True) if key}
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("textwrap" | "inspect"), name), [given], []) if (
            name in _FUNCTIONS
        ):
            return _FUNCTIONS[name](text(given))
        case ast.Call(ast.Attribute(owner, "join"), [parts], []):
            return joined(text(owner), _value(parts, names))
        case ast.Call(ast.Attribute(owner, "strip" | "lstrip" | "rstrip" as method), [] | [_] as given, []):
            return getattr(text(owner), method)(*map(text, given))
    raise _Computed(node)
