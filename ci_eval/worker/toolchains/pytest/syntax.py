"""Finds where two syntax trees differ."""

from __future__ import annotations

import ast
import functools
import sys
from typing import Any

from .probes import FUNCTIONS, blocks, has_docstring, probe_before

_BINDINGS = (*FUNCTIONS, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom, ast.Pass)


def same(old: Any, new: Any, *, ignoring: Any = None) -> bool:
    if old is ignoring and old is not None:
        return True
    if type(old) is not type(new):
        return False
    if isinstance(old, list):
        return len(old) == len(new) and all(same(*pair, ignoring=ignoring) for pair in zip(old, new, strict=True))
    if ignoring is None and isinstance(old, FUNCTIONS):
        return _same_function(old, new)
    return _same_fields(old, new, ignoring) if isinstance(old, ast.AST) else bool(old == new)


def _same_fields(old: ast.AST, new: ast.AST, ignoring: Any = None) -> bool:
    return all(same(getattr(old, name, None), getattr(new, name, None), ignoring=ignoring) for name in old._fields)


# Finding the changed statement of a class passes over each of its methods several times.
_same_function = functools.lru_cache(maxsize=512)(_same_fields)


def _first_difference(old: list[ast.stmt], new: list[ast.stmt]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, pair in pairs if not same(*pair)), min(len(old), len(new)))


def differing(old: list[ast.stmt], new: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    head = _first_difference(old, new)
    tail = _first_difference(old[head:][::-1], new[head:][::-1])
    return old[head : len(old) - tail], new[head : len(new) - tail]


def descend(old: list[ast.stmt], new: list[ast.stmt], path: str) -> tuple[list[Any], Any, str]:
    """The functions around the smallest block that holds every difference, the new form of the last, and a probe."""
    functions: list[Any] = []
    new_function, probe, in_function = None, "", False
    while True:
        if in_function:
            probe = probe_before(path, old, _first_difference(old, new))
        old_part, new_part = differing(old, new)
        if len(old_part) != 1 or len(new_part) != 1:
            return functions, new_function, probe
        before, after = old_part[0], new_part[0]
        inner = [pair for pair in zip(blocks(before), blocks(after), strict=False) if not same(*pair)]
        if len(inner) != 1 or not same(before, after, ignoring=inner[0][0]):
            return functions, new_function, probe
        old, new = inner[0]
        if isinstance(before, FUNCTIONS):
            is_documented = has_docstring(old) or has_docstring(new)
            if (is_documented and not same(old[0], new[0])) or first_line(before) != first_line(after):
                return functions, new_function, probe
            functions.append(before)
            new_function = after
        in_function = isinstance(before, FUNCTIONS) or (in_function and not isinstance(before, ast.ClassDef))


def first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def declarations(function: ast.AST) -> list[str]:
    # Since Python 3.12 a comprehension's variable is listed among the function's, and can hide a new local.
    nodes = list(ast.walk(function))
    declared = [ast.dump(each) for each in nodes if isinstance(each, ast.Global | ast.Nonlocal)]
    return declared + [ast.dump(each.target) for each in nodes if isinstance(each, ast.comprehension)]


def standard_submodules(statements: list[ast.stmt]) -> set[str]:
    """What these statements may import from inside the standard library's packages."""
    names: set[str] = set()
    for node in (node for each in statements for node in ast.walk(each)):
        if isinstance(node, ast.Import):
            names.update(each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.update(f"{node.module}.{each.name}" for each in node.names)
    return {name for name in names if "." in name and name.partition(".")[0] in sys.stdlib_module_names}


def only_binds(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return not any(isinstance(each, ast.Attribute) for target in statement.targets for each in ast.walk(target))
    if isinstance(statement, ast.If | ast.Try):
        return all(only_binds(each) for block in blocks(statement) for each in block)
    return isinstance(statement, _BINDINGS) or has_docstring([statement])
