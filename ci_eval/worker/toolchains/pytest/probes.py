"""Marks the statements of functions, so that one run shows which tests reach which of them.

A probe is one attribute store compiled into the code. Unlike a tracer, it costs little and works in every thread.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from types import CodeType
from typing import Any

HOLDER = "__ci_eval_probes__"
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def entry_probe(path: str, function: ast.stmt) -> str:
    return f"@{path}:{function.lineno}"


def probe_before(path: str, block: list[ast.stmt], index: int) -> str:
    """The probe that fires whenever control gets as far as this statement of the block, or as its end."""
    index = min(index, len(block) - 1)
    while index and not _may_leave(block[index - 1]):
        index -= 1
    return f"@{path}:{block[index].lineno}:{block[index].col_offset}"


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside a statement."""
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for name in ("body", "orelse", "finalbody"):
            if block := getattr(part, name, None):
                yield block


def has_docstring(block: list[ast.stmt]) -> bool:
    value = block[0].value if block and isinstance(block[0], ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)


def install(holder: object) -> dict[str, Any]:
    """Each probe that fires sets the attribute of its own name. Returns the dictionary of those attributes."""
    setattr(builtins, HOLDER, holder)
    return vars(holder)


def compile_with_probes(source: bytes, path: str, filename: str, preamble: str) -> CodeType:
    """`preamble` is code that runs first, in a namespace of its own."""
    tree = ast.parse(source, filename)
    _add_probes(tree, path, in_function=False)
    futures = sum(isinstance(each, ast.ImportFrom) and each.module == "__future__" for each in tree.body)
    tree.body.insert(has_docstring(tree.body) + futures, ast.parse(f"exec({preamble!r}, {{}})").body[0])
    return compile(tree, filename, "exec", dont_inherit=True)


def probes_in(code: CodeType) -> list[str]:
    return [name for name in code.co_names if is_probe(name)]


def is_probe(name: str) -> bool:
    """A probe is an attribute that code sets, with a name that source cannot spell. pytest's such names lack a ":"."""
    return name.startswith("@") and ":" in name


def _may_leave(statement: ast.stmt) -> bool:
    return next(blocks(statement), None) is not None


def _add_probes(node: ast.AST, path: str, in_function: bool) -> None:
    is_function = isinstance(node, FUNCTIONS)
    in_function = is_function or (in_function and not isinstance(node, ast.ClassDef))
    for block in blocks(node):
        is_documented = is_function and has_docstring(block)
        probed: list[ast.stmt] = []
        for index, statement in enumerate(block):
            added = []
            if in_function and (not index or _may_leave(block[index - 1])):
                added.append(_probe(probe_before(path, block, index), statement))
            if isinstance(node, FUNCTIONS) and not index:
                added.append(_probe(entry_probe(path, node), statement))
            probed += [statement, *added] if is_documented and not index else [*added, statement]
            _add_probes(statement, path, in_function)
        block[:] = probed


def _probe(name: str, beside: ast.stmt) -> ast.stmt:
    line, column = beside.lineno, beside.col_offset
    place: dict[str, Any] = {"lineno": line, "end_lineno": line, "col_offset": column, "end_col_offset": column}
    target = ast.Attribute(ast.Name(HOLDER, ast.Load(), **place), name, ast.Store(), **place)
    return ast.Assign([target], ast.Constant(None, **place), **place)
