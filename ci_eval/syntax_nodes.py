"""Reads the nodes of tree-sitter's syntax trees, in any language."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node


def node_text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def walk(root: Node, *, skip: frozenset[str] = frozenset()) -> Iterator[Node]:
    """In the order of the source, and not below the types in `skip`."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if node.type not in skip:
            pending.extend(reversed(node.children))
