"""Finds the tests that decide a task in their files, so that only those are hidden."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from ci_eval.languages import language_of
from ci_eval.syntax_nodes import node_text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

    from ci_eval.languages.base import Language

_DECLARES = re.compile(rb"(it|test)(\.\w+)*")
_PARAMETERS = re.compile(r"\[.*|\([\w\s,.\[\]]*\)(\[\d+\])?$", re.DOTALL)


def without_tests(path: str, data: bytes, tests: Collection[str]) -> bytes | None:
    """None if the whole file has to go: one of the tests cannot be found in it, or no other is left."""
    language = language_of(path)
    found = [_definitions(data, language, test) for test in tests] if language else []
    if not language or not found or not all(found):
        return None
    nodes = {(node.start_byte, node.end_byte): node for each in found for node in each}
    kept, end = b"", 0
    for (start, stop), node in sorted(nodes.items()):
        if start >= end:
            siblings = [each for each in (node.parent.named_children if node.parent else ()) if not each.is_extra]
            is_last_of_all = node == siblings[-1] and all(
                (each.start_byte, each.end_byte) in nodes for each in siblings
            )
            needs_filler = is_last_of_all and node.parent is not None and node.parent.type in language.blocks
            before = data[end:start]
            kept += before + language.nothing.encode() if needs_filler else before.rstrip()
            end = stop
    kept += data[end:]
    kept = _without_unused_imports(kept, language) if language.family == "go" else kept
    tree = language.parse(kept)
    return kept if not tree.has_error and any(node.type in language.functions for node in walk(tree)) else None


def source_of(path: str, data: bytes, test: str) -> str:
    """Empty if it is not found."""
    language = language_of(path)
    nodes = _definitions(data, language, test) if language else []
    return (
        data[nodes[0].start_byte - nodes[0].start_point.column : nodes[0].end_byte].decode(errors="replace")
        if nodes
        else ""
    )


def _definitions(data: bytes, language: Language, test: str) -> list[Node]:
    """A runner's name for a test ends in that of its function, or in its title."""
    plain = _PARAMETERS.sub("", test)
    words = re.findall(r"\w+", plain)
    functions, titled = [], []
    for node in walk(language.parse(data)):
        name = node.child_by_field_name("name") if node.type in language.functions else None
        if name and words and node_text(name) == (words[-1] if language.family != "go" else _go_name(words)):
            is_decorated = node.parent is not None and node.parent.type == "decorated_definition"
            functions.append(node.parent if is_decorated and node.parent else node)
        elif node.type == "expression_statement" and (title := _title(node)) and test.endswith(title):
            titled.append(node)
    in_its_class = [node for node in functions if _class_of(node) in (words[-2:-1] or [""])]
    return in_its_class or functions or titled


def _without_unused_imports(data: bytes, language: Language) -> bytes:
    """Go refuses to build a file that has one."""
    for node in [each for each in walk(language.parse(data)) if each.type == "import_spec"][::-1]:
        alias, path = node.child_by_field_name("name"), node.child_by_field_name("path")
        name = node_text(alias) if alias else re.sub(r"[./]v\d+$", "", node_text(path)[1:-1]).rpartition("/")[2]
        if path and name.isidentifier() and not re.search(rb"\b%b\." % name.encode(), data[node.end_byte :]):
            data = data[: node.start_byte] + b"_ " + data[path.start_byte :]
    return data


def _go_name(words: list[str]) -> str:
    return next((word for word in words if word.startswith(("Test", "Example"))), "")


def _title(statement: Node) -> str:
    call = statement.named_children[0] if statement.named_children else statement
    function, arguments = call.child_by_field_name("function"), call.child_by_field_name("arguments")
    if not (function and arguments and arguments.named_children and _DECLARES.fullmatch(function.text or b"")):
        return ""
    return node_text(arguments.named_children[0])[1:-1]


def _class_of(node: Node) -> str:
    outer = node.parent
    while outer and not outer.type.startswith("class_d"):
        outer = outer.parent
    name = outer.child_by_field_name("name") if outer else None
    return node_text(name)
