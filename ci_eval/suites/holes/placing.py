"""Finds, from the syntax tree, every place in a file where a hole could go."""

from __future__ import annotations

import itertools
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ci_eval.languages.base import Language
from ci_eval.suites.holes.hole import Kind
from ci_eval.suites.holes.text import Text, indentation

if TYPE_CHECKING:
    from tree_sitter import Node

# How far into a line's code the cursor may stand: testbed's reach, counted after the indentation.
MAX_TYPED = 14
MAX_LINE_CHARACTERS = 200
MAX_LINES = {"block": 15, "function": 30}

Edit = tuple[int, int, str]  # a range of the file, and what replaces it


@dataclass(frozen=True, slots=True)
class HoleCandidate:
    kind: Kind
    cursors: tuple[int, ...]  # offsets on one line, any of which may start the hole
    end: int
    # Wrong programs, best first. If the first one that builds passes the tests, they do not decide this place.
    probes: tuple[Edit, ...]


class Placer:
    """Holes go in the bodies of functions, and never in a comment, a string or a test."""

    def __init__(self, text: Text, language: Language) -> None:
        self._text = text
        self._language = language
        source = text.string.encode()
        self._source = source
        self._root = language.parse(source)
        sizes = () if source.isascii() else (len(character.encode()) for character in text.string)
        self._byte_offsets = array("L", itertools.accumulate(sizes))

    def sites(self) -> list[HoleCandidate]:
        sites: list[HoleCandidate] = []
        lines: dict[int, list[tuple[Node, Node]]] = {}
        for node, statement in self._walk():
            if statement and (not node.child_count or node.type in self._language.strings):
                lines.setdefault(self._text.line_at(self._start(node)), []).append((node, statement))
            elif node.type in self._language.blocks and (site := self._body_site(node, is_nested=bool(statement))):
                sites.append(site)
        sites += filter(None, (self._line_site(line, tokens) for line, tokens in lines.items()))
        return sites

    def end_of_body(self, offset: int) -> int | None:
        """The end of the last line of the innermost body that holds the first code from `offset` on."""
        rest = self._text.string[offset:]
        at = len(self._text.string[: offset + len(rest) - len(rest.lstrip())].encode())
        node = self._root.descendant_for_byte_range(at, at + 1)
        while node and not (node.type in self._language.blocks and self._statements(node)):
            node = node.parent
        return self._text.end(self._text.line_at(self._end(self._statements(node)[-1]))) if node else None

    def _walk(self) -> Iterator[tuple[Node, Node | None]]:
        """Each node outside tests and comments, with the innermost statement of a function that holds it."""
        pending: list[tuple[Node, Node | None, bool]] = [(self._root, None, False)]
        while pending:
            node, statement, in_function = pending.pop()
            yield node, statement
            if node.type in self._language.strings:
                continue
            in_function = in_function or node.type in self._language.functions
            statements = set(self._statements(node)) if in_function and node.type in self._language.blocks else set()
            children = []
            in_test = False
            for child in node.children:
                in_test = in_test or (child.is_named and bool(self._test_item(child)))
                if not (in_test or child.is_extra or child.is_error or self._is_docstring(child)):
                    children.append((child, child if child in statements else statement, in_function))
                in_test = in_test and (child.type == "attribute_item" or child.is_extra)
            pending += reversed(children)

    def _test_item(self, node: Node) -> object:
        # A body starts with its first item, which does not speak for the others.
        return node.type not in self._language.blocks and self._language.test_item.match(self._source, node.start_byte)

    def _is_docstring(self, node: Node) -> bool:
        is_alone = node.type == "expression_statement" and node.named_child_count == 1
        return is_alone and node.named_children[0].type in ("string", "concatenated_string")

    def _statements(self, block: Node) -> list[Node]:
        label = block.child_by_field_name("value")
        return [
            child
            for child in block.named_children
            if not (child.is_extra or child == label or child.type in ("switch_label", "label", "case_clause"))
            and not self._is_docstring(child)
        ]

    def _line_site(self, line: int, tokens: Sequence[tuple[Node, Node]]) -> HoleCandidate | None:
        code = self._text.line(line)
        first, end = self._text.start(line) + len(indentation(code)), self._text.end(line)
        if len(code) > MAX_LINE_CHARACTERS or self._start(tokens[0][0]) != first or self._end(tokens[-1][0]) > end:
            return None
        # A hole must hold a name or a value: `else:` and `});` ask nothing of a model.
        last_named = max((self._start(token) for token, _ in tokens if token.is_named), default=-1)
        cursors = tuple(at for token, _ in tokens if (at := self._start(token)) <= min(first + MAX_TYPED, last_named))
        return HoleCandidate("line", cursors, end, self._line_probes(*tokens[0])) if cursors else None

    def _line_probes(self, token: Node, statement: Node) -> tuple[Edit, ...]:
        arm: Node | None = token
        while arm and arm != statement and arm.type != "match_arm":
            arm = arm.parent
        if arm and arm.type == "match_arm" and (value := arm.child_by_field_name("value")):
            return ((self._start(value), self._end(value), "{ panic!() }"),)
        # A line such as `if x:` is decided once the tests enter what it guards.
        pending = [statement]
        while pending:
            node = pending.pop()
            is_later_body = node.type in self._language.blocks and node.start_byte >= token.start_byte
            if is_later_body and (inside := self._statements(node)):
                return (self._trap(inside[0]),)
            pending += reversed([child for child in node.named_children if child.end_byte > token.start_byte])
        return self._probes([statement])

    def _body_site(self, block: Node, *, is_nested: bool) -> HoleCandidate | None:
        statements = self._statements(block)
        owner = block.parent.parent if block.parent and block.parent.type == self._language.braces else block.parent
        is_function = owner is not None and owner.type in self._language.functions
        if not statements or not (is_function or is_nested) or block.has_error:
            return None
        kind: Kind = "function" if is_function else "block"
        start, stop = self._start(statements[0]), self._end(statements[-1])
        first, last = self._text.line_at(start), self._text.line_at(stop)
        before = self._text.string[self._text.start(first) : start].strip()
        after = self._text.string[stop : self._text.end(last)].strip()
        if before or (after and not after.startswith(self._language.comment)) or last - first >= MAX_LINES[kind]:
            return None
        if kind == "block" and first == last:
            return None  # that is a line
        return HoleCandidate(kind, (start,), self._text.end(last), self._probes(statements))

    def _probes(self, statements: Sequence[Node]) -> tuple[Edit, ...]:
        removal = (self._start(statements[0]), self._end(statements[-1]), self._language.nothing)
        return removal, self._trap(statements[0])

    def _trap(self, statement: Node) -> Edit:
        start = self._start(statement)
        before = self._text.string[self._text.start(self._text.line_at(start)) : start]
        separator = f"\n{before}" if not before.strip() else " " if self._language.trap.endswith(";") else "; "
        return start, start, self._language.trap + separator

    def _start(self, node: Node) -> int:
        return self._offset(node.start_byte)

    def _end(self, node: Node) -> int:
        return self._offset(node.end_byte)

    def _offset(self, byte: int) -> int:
        return bisect_left(self._byte_offsets, byte) + 1 if self._byte_offsets and byte else byte
