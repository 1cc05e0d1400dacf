"""Values for a field or a part of a path: by its name and kind, and from what the test has at hand."""

from __future__ import annotations

import ast
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..inspecting import is_inspectable
from ..search.expressions import write_literal
from .database_writes import Row
from .fields import Field
from .responses import DRAWN

NAME, PASSWORD = "alice", "correct-Horse-9"
# The first row that matches a field's name and kind. One name throughout lets a request find what another has made.
_USUAL: tuple[tuple[str, tuple[Any, ...]], ...] = (
    (r"bool", (True, False)),
    (r"passw|secret", (PASSWORD, "another-Horse-7")),
    (r"e_?mail", ("alice@example.org", "bob@example.org", "carol@example.org")),
    (r"uuid", ("00000000-0000-4000-8000-000000000001",)),
    (r"\b(array|list)|multiple", ([1], [NAME], [1, 2], [])),
    (r"_id\b", (1, 2, NAME)),
    (r"\bint|integer|\b(page|limit|offset|count|size)\b", (1, 2, 3, 60, 3600)),
    (r"float|decimal|number\b|amount|price|weight", (10, "12.5", 1, 100)),
    (r"date-?time|timestamp|\b(after|before)\b", ("2020-01-15T12:30:00Z", "2020-01-15 12:30:00")),
    (r"\bdate|_date\b", ("2020-01-15", "2020-02-29")),
    (r"\b(tz|time_?zone)\b", ("UTC", "Europe/Paris")),
    (r"url|uri\b|link", ("https://example.org/a", "/a")),
    (r"phone", ("+15555550123",)),
    (r"\b(object|dict)", ({}, {"a": "b"})),
    (r"", (NAME, "bob", 1, "Some longer text", True)),
)
ODD = tuple(map(write_literal, ("", " ", 0, -1, 999_999, "a" * 300, "not valid!", "é", True, False, "1", "0", [])))
_MAX_VALUES = 6
_ACCOUNT_FIELDS = ("username", "email", "password")

# The source of a user's password, and of what else signs them in, by name.
Account = Mapping[str, str]


class AtHand(NamedTuple):
    """A value that a test can name."""

    source: str
    name: str  # of its variable or attribute
    owner: str  # that of the object's class, if it is an attribute
    kind: type


def usual_values(field: Field) -> list[str]:
    words = f"{field.path[-1]} {field.kind}".lower()
    values = next(values for pattern, values in _USUAL if re.search(pattern, words))
    if field.choices:
        values = tuple([each] for each in field.choices) if "multiple" in words else field.choices
    return list(map(write_literal, values))


def objects_in(scope: Mapping[str, Any]) -> dict[str, Any]:
    """By their source: a test's variables and fixtures, and the attributes of its `self`."""
    found = {name: value for name, value in scope.items() if name != "self"}
    if "self" in scope:
        names = (name for name in (*vars(type(scope["self"])), *vars(scope["self"])) if name[0] != "_")
        found |= {f"self.{name}": getattr(scope["self"], name, None) for name in names}
    return {source: value for source, value in found.items() if is_inspectable(value) and not callable(value)}


def values_at_hand(objects: Mapping[str, Any], is_record: Callable[[Any], bool]) -> Iterator[AtHand]:
    for source, value in objects.items():
        pairs = [(source, source.rpartition(".")[2], "", value)]
        if is_record(value):
            owner = type(value).__name__.lower()
            pairs = [(f"{source}.{name}", name, owner, each) for name, each in getattr(value, "__dict__", {}).items()]
        for text, name, owner, each in pairs:
            if type(each) in (str, int, uuid.UUID) and each and name[0] != "_" and name != "password":
                yield AtHand(f"str({text})" if type(each) is uuid.UUID else text, name, owner, type(each))


def values_of_rows(rows: Iterable[Row]) -> Iterator[AtHand]:
    for row in rows:
        for name, value in row.values.items():
            if value and name[0] != "_" and name != "password" and not DRAWN.search(str(value)):
                yield AtHand(write_literal(value), name, row.model.__name__.lower(), type(value))


def fitting_values(field: Field, path: str, at_hand: Iterable[AtHand]) -> list[tuple[str, int]]:
    """With weights. A path mostly names the class of what it takes, as `/checks/<code>` does."""
    wanted, found = re.split(r"[-_]", field.path[-1].lower().replace("pk", "id")), dict[str, int]()
    for each in at_hand:
        words = each.name.lower().split("_")
        is_named = words[-1] == wanted[-1] or (wanted[-1] == each.owner and words[-1] in ("id", "code", "slug"))
        is_typed = each.kind is uuid.UUID and "uuid" in field.kind
        is_mistyped = ("int" in field.kind and each.kind is not int) or ("uuid" in field.kind and each.kind is int)
        if (is_named or is_typed) and not is_mistyped:
            noun = each.owner or words[0]
            closeness = 1 + 8 * (noun in wanted) + 6 * (noun in path) + 3 * ({*words} <= {*wanted})
            found[each.source] = max(closeness, found.get(each.source, 0))
    return list(found.items())


def values_by_keyword(trees: Iterable[ast.AST]) -> dict[str, list[str]]:
    """Such as the password that a fixture gives its user."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for given in _given_together(trees):
        for name, value in given.items():
            found[name][value] = None
    return {name: list(values)[:_MAX_VALUES] for name, values in found.items()}


def accounts_in(trees: Iterable[ast.AST]) -> list[dict[str, str]]:
    """The users that fixtures make or sign in as."""
    found = ({name: given[name] for name in _ACCOUNT_FIELDS if name in given} for given in _given_together(trees))
    return list({str(each): each for each in found if "password" in each and len(each) > 1}.values())[:_MAX_VALUES]


def _given_together(trees: Iterable[ast.AST]) -> Iterator[dict[str, str]]:
    """The literals in each call and dictionary, by name."""
    for node in (each for tree in trees for each in ast.walk(tree)):
        pairs: list[tuple[Any, Any]] = []
        if isinstance(node, ast.Call):
            pairs = [(each.arg, each.value) for each in node.keywords]
            pairs += [(getattr(node.func, "attr", "").removeprefix("set_"), each) for each in node.args[:1]]
        elif isinstance(node, ast.Dict):
            pairs = [(getattr(key, "value", ""), value) for key, value in zip(node.keys, node.values, strict=True)]
        yield {
            name: write_literal(value.value)
            for name, value in pairs
            if isinstance(name, str) and isinstance(value, ast.Constant) and type(value.value) in (str, int)
        }
