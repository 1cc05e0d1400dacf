"""Parses source with tree-sitter, loading a grammar only when it is first needed."""

from __future__ import annotations

import functools
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Grammar = tuple[str, str]  # a module, and its function that gives the grammar

GRAMMARS: dict[str, Grammar] = {
    ".py": ("tree_sitter_python", "language"),
    ".rs": ("tree_sitter_rust", "language"),
    ".java": ("tree_sitter_java", "language"),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("tree_sitter_typescript", "language_typescript")),
    **dict.fromkeys((".tsx", ".js", ".jsx", ".mjs", ".cjs"), ("tree_sitter_typescript", "language_tsx")),
}


def parse(grammar: Grammar, source: bytes) -> Node:
    from tree_sitter import Parser

    return Parser(_load(*grammar)).parse(source).root_node


@functools.cache
def _load(module: str, function: str) -> Language:
    from tree_sitter import Language

    return Language(getattr(import_module(module), function)())
