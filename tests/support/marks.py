"""Rewrites Python source so that it marks each step from one statement to the next, as coverage.py's arcs.

A mark is one store into a buffer called `_marks`. It calls nothing and needs no tracer, so it works beside the code's
own tracers, audit hooks and timers. If the buffer is a shared mapping, it also outlasts forks, `os._exit` and SIGKILL.
"""

import ast
from dataclasses import dataclass

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


@dataclass(frozen=True)
class _Scope:
    """A function or a module. It has a square of the buffer, with a row and a column for each of its lines."""

    path: str
    start: int
    lines: tuple[int, ...]  # the first is negative, and stands for its entry and exit

    def step(self, line):
        index = self.lines.index(line)
        return ast.parse(f"_marks[_row + {index}] = 1; _row = {self.start + index * len(self.lines)}").body


class Marker:
    def __init__(self):
        self.size = 0
        self._scopes = []

    def rewrite(self, path, source, preamble=""):
        """`preamble` is run first, to define `_marks`."""
        module = ast.parse(source)
        self._mark_scope(path, module, 1, ast.parse(preamble).body)
        return ast.unparse(ast.fix_missing_locations(module))

    def arcs(self, marks):
        """By path."""
        found = {}
        for scope in self._scopes:
            width = len(scope.lines)
            for index, mark in enumerate(marks[scope.start : scope.start + width * width]):
                row, column = divmod(index, width)
                if mark and row != column:
                    found.setdefault(scope.path, set()).add((scope.lines[row], scope.lines[column]))
        return found

    def _mark_scope(self, path, node, first_line, preamble=()):
        scope = _Scope(path, self.size, (-first_line, *sorted(set(_own_lines(node)))))
        self._scopes.append(scope)
        self.size += len(scope.lines) ** 2
        head, body = _split(node)
        entry = ast.parse(f"_row = {scope.start}").body
        futures = [step for each in head if isinstance(each, ast.ImportFrom) for step in scope.step(each.lineno)]
        node.body = [*head, *preamble, *entry, *futures, *self._mark_block(scope, body), *scope.step(-first_line)]

    def _mark_block(self, scope, block):
        marked = []
        for statement in block:
            marked += [step for line in _lines(statement) for step in scope.step(line)]
            self._mark_inside(scope, statement)
            marked.append(statement)
        return marked

    def _mark_inside(self, scope, node):
        if isinstance(node, _FUNCTIONS):
            self._mark_scope(scope.path, node, _lines(node)[0])
        elif isinstance(node, ast.ClassDef):
            # A name bound here would become a member or a field, so its statements are marked as entered from outside.
            head, body = _split(node)
            node.body = head
            for statement in body:
                if not isinstance(statement, (*_FUNCTIONS, ast.ClassDef)) and hasattr(statement, "body"):
                    raise NotImplementedError(f"{scope.path}:{statement.lineno}: a block in the body of a class")
                for line in _lines(statement):
                    node.body += ast.parse(f"_marks[{scope.start + scope.lines.index(line)}] = 1").body
                self._mark_inside(scope, statement)
                node.body.append(statement)
        elif isinstance(node, ast.Match):
            raise NotImplementedError(f"{scope.path}:{node.lineno}: `match`")
        else:
            for field in ("body", "orelse", "finalbody"):
                if hasattr(node, field):
                    setattr(node, field, self._mark_block(scope, getattr(node, field)))
            for handler in getattr(node, "handlers", ()):
                handler.body = [*scope.step(handler.lineno), *self._mark_block(scope, handler.body)]
            if isinstance(node, _LOOPS):  # its header runs again before each round, and before it ends
                header = scope.step(node.lineno)
                node.body, node.orelse = [*header, *node.body, *header], [*header, *node.orelse]


def _lines(statement):
    return [each.lineno for each in (*getattr(statement, "decorator_list", ()), statement)]


def _own_lines(node):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler):
            yield from _lines(child)
            if not isinstance(child, _FUNCTIONS):
                yield from _own_lines(child)


def _split(node):
    """What has to stay at the top, and the rest."""
    count = int(ast.get_docstring(node) is not None)
    count += sum(isinstance(each, ast.ImportFrom) and each.module == "__future__" for each in node.body)
    return node.body[:count], node.body[count:]
