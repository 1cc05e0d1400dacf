"""Switches a mutant on by giving the live function other code, which takes a microsecond."""

from __future__ import annotations
import __future__

import ast
import difflib
import functools
import marshal
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from .limits import attempt
from .subject import CodeUnderTest, Definition, SourceFile, first_line

_MAX_DIFF_CHARACTERS = 600


class LoadedMutant:
    def __init__(self, subject: CodeUnderTest, file: SourceFile, edit: Mapping[str, Any], node: Definition) -> None:
        self.id: str = edit["id"]
        self.line: int = (edit["line"] or node.lineno) + file.offset
        name = f"{edit['owner']}.{node.name}" if edit["owner"] else node.name
        self.function = subject.function_at(self.line) or subject.qualified(file, name)
        # A test that runs none of these lines cannot tell the mutant from the original.
        self.lines = frozenset(line + file.offset for line in _deciding_lines(node, edit))
        self._file = file
        self._edit = edit
        self._node = node
        self._subject = subject
        # The inner functions that hold the edit. They may have been made already, as a decorator's wrapper is.
        self._closures = [
            each for each in _inner_functions(node) if each.body[0].lineno <= edit["line"] <= (each.end_lineno or 0)
        ]
        self._compiled: tuple[CodeType, dict[int | str, Any]] | None = None

    @property
    def diff(self) -> str:
        old, new = self._edit["old"], self._edit["new"]
        if (at := self._edit["at"]) is not None:
            source = self._file.source
            before = source[source.rfind("\n", 0, at) + 1 : at]
            after = source[at + len(old) : at + len(old) + 200].partition("\n")[0]
            old, new = before + old + after, before + new + after
        lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=0))[3:]
        return "\n".join(lines)[:_MAX_DIFF_CHARACTERS]

    def attempt(self, action: Callable[[], object], seconds: float) -> BaseException | None:
        """What `action` raises while the mutant is on."""
        code, defaults = self.compile()
        saved = [(each, each.__code__, each.__defaults__, each.__kwdefaults__) for each in self._live(self._node)]
        for function in self._live(self._node):
            function.__code__ = code
            for key, value in defaults.items():
                if isinstance(key, str):
                    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), key: value}
                else:
                    old = function.__defaults__ or ()
                    function.__defaults__ = (*old[:key], value, *old[key + 1 :])
        for node in self._closures:
            for function in self._live(node):
                if (inner := self._code_of(node, code)) and inner.co_freevars == function.__code__.co_freevars:
                    saved.append((function, function.__code__, function.__defaults__, function.__kwdefaults__))
                    function.__code__ = inner
        try:
            return attempt(action, seconds)
        finally:
            for function, *parts in saved:
                function.__code__, function.__defaults__, function.__kwdefaults__ = parts  # type: ignore[assignment]

    def compile(self) -> tuple[CodeType, dict[int | str, Any]]:
        if self._compiled is None:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._compiled = self._compile()
        return self._compiled

    def export(self) -> bytes | None:
        """What a fork compiled, for `adopt` in the process that outlives it."""
        return marshal.dumps(self._compiled[0]) if self._compiled and not self._compiled[1] else None

    def adopt(self, code: bytes) -> None:
        self._compiled = marshal.loads(code), {}

    def _live(self, node: Definition) -> Sequence[FunctionType]:
        return self._subject.live.get((self._file.file, first_line(node), node.name), ())

    def _code_of(self, inner: Definition, outer: CodeType) -> CodeType | None:
        """By its place among those of its name, as an edit may move its line."""
        place = [each for each in _inner_functions(self._node) if each.name == inner.name].index(inner)
        pending = [outer]
        for code in pending:
            pending += [each for each in code.co_consts if isinstance(each, CodeType)]
        codes = sorted((each for each in pending[1:] if each.co_name == inner.name), key=lambda c: c.co_firstlineno)
        return codes[place] if place < len(codes) else None

    def _compile(self) -> tuple[CodeType, dict[int | str, Any]]:
        edit, owner, source = self._edit, self._edit["owner"], self._file.source
        if edit["at"] is None:
            text = edit["whole"]
        else:
            lines = (source[: edit["at"]] + edit["new"] + source[edit["at"] + len(edit["old"]) :]).split("\n")
            end = (self._node.end_lineno or 0) + edit["new"].count("\n") - edit["old"].count("\n")
            text = "\n".join(lines[first_line(self._node) - 1 : end])
        is_indented = edit["at"] is not None and self._node.col_offset > 0
        original = next((each.__code__ for each in self._live(self._node)), None)
        free = original.co_freevars if original else ()
        flags = original.co_flags & __future__.annotations.compiler_flag if original else 0
        has_cells = free or self._closures
        if edit["at"] is not None and not has_cells and edit["line"] >= self._node.body[0].lineno > self._node.lineno:
            # Most edits need no syntax tree, whose objects take longer to build than the code does.
            text = f"class {owner}:\n{text}" if owner else f"if 1:\n{text}" if is_indented else text
            return _find(compile(text, self._file.file, "exec", flags, dont_inherit=True), self._node.name, owner), {}
        parsed: Any = ast.parse(f"if 1:\n{text}" if is_indented else text).body[0]
        node: Definition = parsed.body[0] if is_indented else parsed
        node.decorator_list = []
        # The new code must close over the same cells, even if the edit removed the only `super()`.
        _mention(node, free)
        for before, after in zip(_inner_functions(self._node), _inner_functions.__wrapped__(node), strict=False):
            if original and before in self._closures and (inner := self._code_of(before, original)):
                _mention(after, inner.co_freevars)
        module: Any = ast.parse(f"class {owner}: pass" if owner else "pass")
        (module.body[0] if owner else module).body = [node]
        code = _find(compile(module, self._file.file, "exec", flags, dont_inherit=True), node.name, owner)
        originals = _defaults(self._node)
        defaults = {
            key: eval(ast.unparse(value), vars(self._file.module))
            for key, value in _defaults(node).items()
            if ast.dump(value) != ast.dump(originals[key])
        }
        return code, defaults


def load_mutants(
    subject: CodeUnderTest, file: SourceFile, edits: Sequence[Mapping[str, Any]]
) -> dict[str, LoadedMutant]:
    outermost_last = reversed(_inner_functions(file.tree))
    nodes = {line: node for node in outermost_last for line in range(first_line(node), (node.end_lineno or 0) + 1)}
    return {edit["id"]: LoadedMutant(subject, file, edit, nodes[edit["inside"]]) for edit in edits}


@functools.cache
def _inner_functions(node: ast.AST) -> list[Definition]:
    """At any depth, in the order of the source."""
    return sorted(
        (each for each in ast.walk(node) if isinstance(each, Definition) and each is not node), key=first_line
    )


def _mention(function: Definition, names: Sequence[str]) -> None:
    function.body += [ast.parse(f"if 0: {name}").body[0] for name in names]


def _find(code: CodeType, name: str, owner: str | None) -> CodeType:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    for each in inner:
        if each.co_name == (owner or name):
            return _find(each, name, None) if owner else each
    # A generic function or class lies inside the scope of its type parameters.
    return _find(inner[-1], name, owner)


def _defaults(node: Definition) -> dict[int | str, ast.expr]:
    named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    return {**dict(enumerate(node.args.defaults)), **{each.arg: value for each, value in named if value}}


def _deciding_lines(function: Definition, edit: Mapping[str, Any]) -> frozenset[int]:
    line = edit["line"]
    holder: ast.AST = function
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt):
            if not node.lineno <= line <= (node.end_lineno or 0):
                continue
            holder = node
        pending += [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
    assert isinstance(holder, ast.stmt)
    # These edits change the function as a whole: its defaults, its scopes, or whether it is a generator.
    if holder is function or "yield" in edit["old"] or ":=" in edit["old"]:
        holder = function
    elif isinstance(holder, ast.If | ast.While):
        return frozenset(range(holder.lineno, (holder.test.end_lineno or 0) + 1))
    return frozenset(range(holder.lineno, (holder.end_lineno or 0) + 1))
