"""Shows which blocks of the code an input runs, at a small part of a tracer's cost, by recompiling it with marks."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import CodeType

from ..subject import CodeUnderTest, Definition, SourceFile
from .comparison_probes import compile_functions, replace_codes

_NO_PARENT = -1


@dataclass
class Block:
    """Statements that run together."""

    function: str
    parent: int  # the block that decides whether this one runs; negative for a function's first
    guards: tuple[ast.AST, ...]  # the conditions that it lies behind, the innermost first
    # The line that branches, the lines of the body there, and whether this is the way into that body.
    branch: tuple[int, range, bool] | None = None
    lines: list[int] = field(default_factory=list)
    weight: int = 1  # how many blocks lie behind it, itself included
    starts: Definition | None = None  # the function, an inner one too, if this is its first block

    def has_gap(self, lines: Collection[int], branches: Mapping[int, Collection[int]]) -> bool:
        """`branches` has the ends of those that are missing, by their start."""
        if self.branch and any((end in self.branch[1]) == self.branch[2] for end in branches.get(self.branch[0], ())):
            return True
        return any(line in lines for line in self.lines)


class BlockCoverage:
    def __init__(self, subject: CodeUnderTest) -> None:
        self.all: list[Block] = []
        self.hits: list[int] = []  # each time that a block starts, its number is added
        self.at_line: dict[int, int] = {}
        self.mentioning: dict[str, list[int]] = {}  # by each name that they use
        self._subject = subject
        self._codes: dict[tuple[str, int, str], CodeType] = {}
        for file in subject.files:
            tree = ast.parse(file.source)
            self._mark_functions(tree, file)
            self._codes |= compile_functions(tree, file.file)
        for block in reversed(self.all):
            if block.parent != _NO_PARENT:
                self.all[block.parent].weight += block.weight

    def install(self) -> None:
        """For good, so only in a fork."""
        vars(builtins)["__hit__"] = self.hits.append
        replace_codes(self._subject, self._codes)

    def _mark_functions(self, node: ast.AST, file: SourceFile) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Definition):
                self._mark_function(child, file, _NO_PARENT)
            elif not isinstance(child, ast.expr):
                self._mark_functions(child, file)

    def _mark_function(self, node: Definition, file: SourceFile, parent: int) -> None:
        header = range(node.lineno + file.offset, node.body[0].lineno + file.offset)
        self.at_line |= dict.fromkeys(header, len(self.all))
        start = int(ast.get_docstring(node) is not None)
        # The import runs the line of a function that has only one. coverage.py counts its call as a branch.
        call = (node.lineno + file.offset, range(0), False) if node.body[0].lineno == node.lineno else None
        first = len(self.all)
        node.body[start:] = self._marked(node.body[start:], node, file, parent, (), call)
        self.all[first].starts = node

    def _marked(
        self,
        body: list[ast.stmt],
        holder: ast.stmt,
        file: SourceFile,
        parent: int,
        guards: tuple[ast.AST, ...],
        branch: tuple[int, range, bool] | None = None,
    ) -> list[ast.stmt]:
        function = self._subject.function_at(holder.lineno + file.offset)

        def start(block: Block, at: ast.stmt) -> int:
            self.all.append(block)
            call = ast.Call(ast.Name("__hit__", ast.Load()), [ast.Constant(len(self.all) - 1)], [])
            marked.append(ast.Expr(call, lineno=at.lineno, end_lineno=at.lineno, col_offset=0, end_col_offset=0))
            return len(self.all) - 1

        marked: list[ast.stmt] = []
        current = start(Block(function, parent, guards, branch), body[0] if body else holder)
        for position, node in enumerate(body):
            marked.append(node)
            self._note(node, current, file.offset)
            if self._mark_inside(node, file, current, guards) and position + 1 < len(body):
                # It may have left the block, so that getting past it is a step of its own.
                passed = (node.test, *guards) if isinstance(node, ast.If) else guards
                current = start(Block(function, current, passed[:4]), body[position + 1])
        return marked

    def _note(self, node: ast.stmt, block: int, offset: int) -> None:
        """The statement itself, without those inside it."""
        heads = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr | ast.withitem)]
        inner = [each for head in heads for each in ast.walk(head)]
        last = max([node.lineno, *(getattr(each, "end_lineno", 0) for each in inner)])
        self.all[block].lines.append(node.lineno + offset)
        for line in range(node.lineno, last + 1):
            self.at_line.setdefault(line + offset, block)
        for word in dict.fromkeys(getattr(each, "id", None) or getattr(each, "attr", "") for each in inner):
            self.mentioning.setdefault(word, []).append(block)

    def _mark_inside(self, node: ast.stmt, file: SourceFile, parent: int, guards: tuple[ast.AST, ...]) -> bool:
        """Whether it has statements inside it."""
        if isinstance(node, Definition):
            self._mark_function(node, file, parent)
            return False
        if isinstance(node, ast.If | ast.While | ast.For | ast.AsyncFor):
            line = node.lineno + file.offset
            inside = range(node.body[0].lineno + file.offset, (node.body[-1].end_lineno or 0) + file.offset + 1)
            guards = (node.test if isinstance(node, ast.If | ast.While) else node.iter, *guards[:3])
            node.body = self._marked(node.body, node, file, parent, guards, (line, inside, True))
            node.orelse = self._marked(node.orelse, node, file, parent, guards, (line, inside, False))
            return True
        if isinstance(node, ast.ClassDef):
            return False
        clauses = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        bodies = [
            (each, name) for each in clauses for name in ("body", "orelse", "finalbody") if getattr(each, name, ())
        ]
        for clause, name in bodies:
            own = (clause.pattern, *guards) if isinstance(clause, ast.match_case) else guards
            setattr(clause, name, self._marked(getattr(clause, name), node, file, parent, own))
        return bool(bodies)
