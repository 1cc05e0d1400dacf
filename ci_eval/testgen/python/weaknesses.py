"""Finds assertions that say nothing, or that pin what is no part of a module's behaviour."""

from __future__ import annotations

import ast
import re

_ADDRESS = re.compile(r"\bat 0x[0-9a-fA-F]{6,}")
_CLOCK = re.compile(r"(^|\.)(time\.(time|time_ns|monotonic|perf_counter)|datetime\.(now|utcnow|today)|date\.today)$")
_CHECKERS = re.compile(r"(^|\.)(raises|warns|deprecated_call|assert\w+)$")
# Public in spite of the underscore.
_NAMED_TUPLE = frozenset(("_asdict", "_replace", "_fields", "_make"))


def find_weaknesses(tree: ast.AST) -> list[str]:
    nodes = list(ast.walk(tree))
    claims = [node.test for node in nodes if isinstance(node, ast.Assert)]
    calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
    checks = any(map(_CHECKERS.search, calls))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}  # a private method is no state
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and id(node) not in called]
    found = {
        "no assertion": not claims and not checks,
        "tautology": bool(claims) and not checks and all(map(_is_tautology, claims)),
        "address": any(map(_ADDRESS.search, texts)) or any(map(_pins_identity, claims)),
        "clock": any(map(_CLOCK.search, calls)),
        "private state": any(map(_is_private, attributes)),
    }
    return [name for name, holds in found.items() if holds]


def _is_tautology(claim: ast.expr) -> bool:
    if isinstance(claim, ast.BoolOp):
        return (any if isinstance(claim.op, ast.Or) else all)(map(_is_tautology, claim.values))
    if isinstance(claim, ast.Compare) and len(claim.ops) == 1:
        left, right = ast.unparse(claim.left), ast.unparse(claim.comparators[0])
        # Two objects built alike are a test of `__eq__` or `__hash__`.
        builds = re.match(r"(hash\(|[A-Z]\w*[.(])", left)
        if (left == right and not builds) or (left.startswith("len(") and ast.unparse(claim).endswith(">= 0")):
            return True
    if isinstance(claim, ast.Call) and ast.unparse(claim).endswith(", object)"):
        return True
    return isinstance(claim, ast.Tuple) or not any(isinstance(node, ast.Name) for node in ast.walk(claim))


def _pins_identity(claim: ast.expr) -> bool:
    return bool(re.fullmatch(r"(id|hash)\(.*\) == -?\d{6,}", ast.unparse(claim)))


def _is_private(node: ast.Attribute) -> bool:
    is_own = isinstance(node.value, ast.Name) and node.value.id == "self"
    hidden = node.attr.startswith("_") and not node.attr.endswith("__") and node.attr not in _NAMED_TUPLE
    return (hidden or node.attr == "__dict__") and not is_own
