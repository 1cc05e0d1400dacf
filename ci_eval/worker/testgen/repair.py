"""Replaces the expected values that a test guessed wrongly with those that the module gives."""

from __future__ import annotations

import ast
from typing import Any

from .harness import Spec, load
from .limits import attempt

_SECONDS = 2
_MAX_LITERAL = 300


def repair(spec: Spec) -> str | None:
    """The test's function with observed values; None if it has no guess that can be replaced."""
    tree = ast.parse(spec["source"])
    function = next((node for node in tree.body if getattr(node, "name", None) == spec["name"]), None)
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return None
    guesses = [node for node in ast.walk(function) if isinstance(node, ast.Assert) and _is_guess(node.test)]
    comparisons: list[Any] = [node.test for node in guesses]
    seen: list[set[str]] = [set() for _ in guesses]
    for number, node in enumerate(guesses):
        node.test = ast.parse(f"_observe({number}, {ast.unparse(comparisons[number].left)})", mode="eval").body
    runnable = load(ast.unparse(tree), spec["name"])

    def observe(number: int, value: object) -> bool:
        seen[number].add(repr(value))
        return True

    runnable.__globals__["_observe"] = observe
    if not guesses or attempt(runnable, _SECONDS):
        return None
    for node, comparison, texts in zip(guesses, comparisons, seen, strict=True):
        if len(texts) != 1 or len(text := texts.pop()) > _MAX_LITERAL or not _is_literal(text):
            return None
        comparison.ops = [ast.Is() if text in ("None", "True", "False") else ast.Eq()]
        comparison.comparators = [ast.parse(text, mode="eval").body]
        node.test, node.msg = comparison, None
    return ast.unparse(function)


def _is_guess(test: ast.expr) -> bool:
    if not isinstance(test, ast.Compare) or len(test.ops) != 1:
        return False
    return isinstance(test.ops[0], ast.Eq | ast.Is) and _is_literal(test.comparators[0])


def _is_literal(text: str | ast.expr) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return False
    return "..." not in text if isinstance(text, str) else True
