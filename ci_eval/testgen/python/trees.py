"""Small facts about syntax trees. Their text may come from a model, so it is parsed within limits and never run."""

from __future__ import annotations

import ast
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress

MAX_CHARACTERS = 200_000
# Our own passes over a tree recurse.
_MAX_DEPTH = 80
_FILE = "<generated test>"
_PARSING = threading.Lock()

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def parse(text: str, limit: int = MAX_CHARACTERS) -> ast.Module | None:
    # `catch_warnings` is not safe among threads.
    warnings.filterwarnings("ignore", module=_FILE)
    try:
        tree = _parse_among_threads(text) if len(text) <= limit else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    level: list[ast.AST] = [tree] if tree else []
    for _ in range(_MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return None if level else tree


def _parse_among_threads(text: str) -> ast.Module:
    # Python 3.11 counts the depth of all threads' trees in one place, and raises if two are built at once.
    with _PARSING:
        for _ in range(10):
            with suppress(SystemError):  # code elsewhere parses without our lock
                return ast.parse(text, _FILE)
        return ast.parse(text, _FILE)


def statement(text: str) -> ast.stmt:
    """One that we wrote ourselves."""
    return _parse_among_threads(text).body[0]


def bound_by(node: ast.stmt) -> Iterator[str]:
    """The names that a top-level statement gives a meaning."""
    if isinstance(node, Definition):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield from (each.id for each in ast.walk(target) if isinstance(each, ast.Name))


def used_by(node: ast.AST) -> list[str]:
    """With parameters, since a test's name its fixtures."""
    names = (each.id if isinstance(each, ast.Name) else getattr(each, "arg", None) for each in ast.walk(node))
    return list(dict.fromkeys(filter(None, names)))


def applies_itself(statement: str) -> bool:
    """Whether pytest runs it around each test in its file."""
    return bool(re.search(r"autouse=True|^def (setup|teardown)_(module|function)\(", statement))
