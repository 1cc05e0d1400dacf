"""Java's syntax trees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from tree_sitter import Node

from ci_eval.languages.java import JAVA
from ci_eval.syntax_nodes import node_text, walk
from ci_eval.testgen.target import Function

TYPES = frozenset({"class_declaration", "enum_declaration", "record_declaration", "interface_declaration"})


def parse(source: str) -> Node:
    return JAVA.parse(source.encode(errors="replace"))


def field(node: Node, name: str) -> str:
    return node_text(node.child_by_field_name(name))


def replace(source: str, edits: Iterable[tuple[Node, str]]) -> str:
    data = source.encode(errors="replace")
    for node, new in sorted(edits, key=lambda edit: -edit[0].start_byte):
        data = data[: node.start_byte] + new.encode(errors="replace") + data[node.end_byte :]
    return data.decode(errors="replace")


def package_of(root: Node) -> str:
    declared = [node for node in root.children if node.type == "package_declaration"]
    return node_text(declared[0].named_children[-1]) if declared and declared[0].named_children else ""


def functions_of(declaration: Node) -> tuple[Function, ...]:
    """The methods and constructors with a body, those of nested classes included. Overloads get their types."""
    found = []
    for node in walk(declaration, skip=JAVA.functions):
        if node.type in JAVA.functions and node.child_by_field_name("body"):
            names, outer = [field(node, "name")], node.parent
            while outer and outer != declaration:
                names += [field(outer, "name")] if outer.type in TYPES | {"enum_constant"} else []
                outer = outer.parent
            found.append((".".join(reversed(names)), node))
    counts = Counter(name for name, _ in found)
    names = [name if counts[name] == 1 else f"{name}({_parameter_types(node)})" for name, node in found]
    counts = Counter(names)
    return tuple(
        Function(
            name=name if counts[name] == 1 else f"{name}:{node.start_point[0] + 1}",
            first_line=node.start_point[0] + 1,
            last_line=node.end_point[0] + 1,
            parameters=len(_parameters(node)),
            typed=True,
        )
        for name, (_, node) in zip(names, found, strict=True)
    )


def _parameters(node: Node) -> list[Node]:
    listed = node.child_by_field_name("parameters")
    return listed.named_children if listed else []


def _parameter_types(node: Node) -> str:
    return ", ".join(field(each, "type") or "..." for each in _parameters(node))
