"""Saves what is sound in a failing test: puts observed values for guessed ones, and cuts off what cannot run."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from .harness import Spec, load
from .limits import attempt, in_child

_SECONDS = 2
_MAX_LITERAL = 300
_MAX_CUTS = 12


def repair(spec: Spec) -> str | None:
    """The longest start of the test's function that can be made to pass; None if none asserts anything."""
    for cut in range(_MAX_CUTS):
        tree = ast.parse(spec["source"])
        function = next((node for node in tree.body if getattr(node, "name", None) == spec["name"]), None)
        if not isinstance(function, ast.FunctionDef) or function.decorator_list or cut >= len(function.body):
            break
        function.body = function.body[: len(function.body) - cut]
        if isinstance(function.body[-1], ast.Assert | ast.With) and (
            code := in_child(partial(_observed, tree, function))
        ):
            return code
    return None


def _observed(tree: ast.Module, function: ast.FunctionDef) -> str | None:
    guesses = [node for node in ast.walk(function) if isinstance(node, ast.Assert) and _is_guess(node.test)]
    comparisons: list[Any] = [node.test for node in guesses]
    seen: list[set[str]] = [set() for _ in guesses]
    for number, node in enumerate(guesses):
        node.test = ast.parse(f"_observe({number}, {ast.unparse(comparisons[number].left)})", mode="eval").body
    runnable = load(ast.unparse(tree), function.name)

    def observe(number: int, value: object) -> bool:
        seen[number].add(repr(value))
        return True

    runnable.__globals__["_observe"] = observe
    if attempt(runnable, _SECONDS):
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
