"""All that ci-eval knows of one programming language."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter


@dataclass(frozen=True, kw_only=True)
class Language:
    name: str
    suffixes: tuple[str, ...]
    family: str  # the `language` of the toolchains that test it
    grammar: tuple[str, str]  # a module, and its function that gives the tree-sitter grammar
    comment: str
    # Node types.
    functions: frozenset[str]
    blocks: frozenset[str]
    braces: str = ""  # where the grammar has a node for them between a function and its block
    strings: frozenset[str]
    # Matches the whole name of a file of tests.
    test_file: re.Pattern[str]
    # Matches the start of an item, or of an attribute before it, that belongs to the tests.
    test_item: re.Pattern[bytes]
    # A statement that does nothing, and one that fails when reached yet leaves the code after it compiling.
    nothing: str
    trap: str
    # Stands for a function's whole body, whatever the function returns.
    stub: str = 'throw new Error("not implemented");'
    # The module whose `open_target` lets the optimizer write tests in it.
    target_module: str | None = None

    def parse(self, source: bytes) -> tree_sitter.Node:
        from tree_sitter import Parser

        return Parser(_load(*self.grammar)).parse(source).root_node


@functools.cache
def _load(module: str, function: str) -> tree_sitter.Language:
    import tree_sitter

    return tree_sitter.Language(getattr(import_module(module), function)())
