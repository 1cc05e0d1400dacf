"""The faults that could be put into a file's functions: a body removed, or one token altered."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ci_eval.cache import digest
from ci_eval.languages.base import Language
from ci_eval.suites.agent.options import TaskKind
from ci_eval.worker.core.changes import FileChanges

if TYPE_CHECKING:
    from tree_sitter import Node

_BODY_LINES = range(3, 61)
_PAIRS = "< <=, > >=, == !=, === !==, + -, += -=, and or, && ||, True False, true false"
_SWAPS = {
    one.encode(): other.encode() for pair in _PAIRS.split(", ") for one, other in (pair.split(), pair.split()[::-1])
}
_OPERATIONS = re.compile("binary|comparison|boolean|assignment")
_LITERALS = re.compile("true|false|integer|number|int_literal")


@dataclass(frozen=True, kw_only=True)
class Fault:
    kind: TaskKind
    name: str  # the same for as long as the place exists
    changes: FileChanges
    request: str = ""  # what the agent is asked; empty if it is told the symptom alone


def removed_bodies(path: str, data: bytes, language: Language) -> Iterator[Fault]:
    for name, label, body in _functions(data, language):
        statements = [each for each in body.named_children if not each.is_extra and not _is_docstring(each)]
        if statements and statements[-1].end_point.row - statements[0].start_point.row + 1 in _BODY_LINES:
            end = statements[0].start_byte + len(data[statements[0].start_byte : statements[-1].end_byte].rstrip())
            changed = data[: statements[0].start_byte] + language.stub.encode() + data[end:]
            request = (
                f"The body of `{name}` in `{path}` is missing: `{language.stub}` stands in its place, on line "
                f"{statements[0].start_point.row + 1}. Write it, so that the project works again."
            )
            yield Fault(kind="function", name=f"{path}:{label}", changes={path: changed}, request=request)


def planted_bugs(path: str, data: bytes, language: Language, seed: int) -> Iterator[Fault]:
    """One for each function, since tasks that share a function would succeed and fail together."""
    for _, label, body in _functions(data, language):
        swaps = [(node, other) for node in _nodes(body, language) if (other := _swapped(node))]
        if swaps:
            node, other = swaps[int(digest(seed, path, label), 16) % len(swaps)]
            changed = data[: node.start_byte] + other + data[node.end_byte :]
            yield Fault(kind="bug", name=f"{path}:{label}", changes={path: changed})


def _swapped(node: Node) -> bytes | None:
    text = node.text or b""
    if node.child_count or not node.parent:
        return None
    if _LITERALS.search(node.type):
        return str(int(text) + 1).encode() if re.fullmatch(rb"\d", text) else _SWAPS.get(text)
    return _SWAPS.get(text) if _OPERATIONS.search(node.parent.type) else None


def _functions(data: bytes, language: Language) -> Iterator[tuple[str, str, Node]]:
    """The name, a label that no other in the file has, and the body of each outermost one that is not a test."""
    seen: Counter[str] = Counter()
    pending = [language.parse(data)]
    while pending:
        node = pending.pop()
        if node.type in language.functions:
            body = node.child_by_field_name("body")
            if body and body.type == language.braces:
                body = next((each for each in body.named_children if each.type in language.blocks), None)
            named = node.child_by_field_name("name") or (node.parent and node.parent.child_by_field_name("name"))
            if named and body and body.type in language.blocks and not node.has_error:
                seen[name := (named.text or b"").decode(errors="replace")] += 1
                yield name, name if seen[name] == 1 else f"{name}-{seen[name]}", body
                continue
        children, in_test = [], False
        for child in node.named_children:
            in_test = in_test or (
                child.type not in language.blocks and bool(language.test_item.match(data, child.start_byte))
            )
            children += [] if in_test else [child]
            in_test = in_test and (child.type == "attribute_item" or child.is_extra)
        pending += reversed(children)


def _nodes(top: Node, language: Language) -> Iterator[Node]:
    pending = [top]
    while pending:
        node = pending.pop()
        if node.type not in language.strings and not node.is_extra:
            yield node
            pending += reversed(node.children)


def _is_docstring(node: Node) -> bool:
    inner = node.named_children[0] if node.type == "expression_statement" and node.named_child_count == 1 else node
    return inner.type in ("string", "concatenated_string")
