"""Splits a model's reply into tests that each stand alone, so that one bad test costs no other."""

from __future__ import annotations

import ast
import builtins
import copy
import re
import textwrap
from collections.abc import Iterator
from typing import cast

from ci_eval.models.replies.fences import before_first_fence, code_blocks
from ci_eval.models.replies.marks import answer_text
from ci_eval.testgen.python.trees import MAX_CHARACTERS, Definition, applies_itself, bound_by, parse, statement, used_by
from ci_eval.testgen.target import Kind, Module, Test

_MAX_STATEMENTS = 400
_MAX_TRIMS = 6
_STARTS = re.compile(r"(?:@|def |async def |class |import |from |assert |[A-Za-z_]\w* = )")
# What models use and forget to import.
_USUAL = {name: f"import {name}" for name in ("pytest", "unittest", "math", "re", "datetime", "decimal", "string")}
_USUAL |= {name: f"from hypothesis import {name}" for name in ("given", "settings", "seed", "assume", "example")}
_USUAL |= {"st": "from hypothesis import strategies as st", "strategies": "from hypothesis import strategies"}


def split_reply(reply: str, module: Module) -> list[Test]:
    text = answer_text(reply)[:MAX_CHARACTERS]
    pieces = [text] if parse(text) else [before_first_fence(text), *(block.code for block in code_blocks(text))]
    statements = [node for piece in pieces for node in _statements(textwrap.dedent(piece))][:_MAX_STATEMENTS]
    tree = parse(module.source, len(module.source))
    defined = [node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)] if tree else []
    own = {name: f"from {module.name} import {name}" for node in defined for name in bound_by(node)}
    package = module.name.partition(".")[0]
    # The module's own names come last: a model may guess their home wrongly, or write the function out again.
    meanings = {package: f"import {module.name}"} | _USUAL | dict(_helpers(statements)) | own
    tests = [test for node in statements for test in _tests_in(node)]
    if loose := [node for node in statements if isinstance(node, ast.Assert)]:
        shell = statement("def test_examples(): pass")
        tests += [_with_body(shell, [node]) for node in loose]
    return [_standalone(node, meanings) for node in tests]


def _statements(code: str) -> Iterator[ast.stmt]:
    if tree := parse(code):
        yield from tree.body
        return
    chunks: list[list[str]] = [[]]
    for line in code.split("\n"):
        if line[:1].strip() and line[0] not in ")]}#" and not (chunks[-1] and chunks[-1][-1].startswith("@")):
            chunks.append([])
        chunks[-1].append(line)
    for chunk in [each for each in chunks if each and _STARTS.match(each[0])][:_MAX_STATEMENTS]:
        # A reply that was cut off ends in half a line.
        ends = range(len(chunk), max(0, len(chunk) - _MAX_TRIMS), -1)
        if tree := next(filter(None, (parse("\n".join(chunk[:end])) for end in ends)), None):
            yield from tree.body


def _helpers(statements: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield from ((name, ast.unparse(single)) for name in bound_by(single))
        elif not _tests_in(node):
            yield from ((name, ast.unparse(node)) for name in bound_by(node))


def _tests_in(node: ast.stmt) -> list[ast.stmt]:
    if not isinstance(node, ast.ClassDef):
        return [node] if isinstance(node, Definition) and node.name.startswith("test") else []
    methods = [each for each in node.body if not isinstance(each, ast.ClassDef) and _tests_in(each)]
    shared = [each for each in node.body if each not in methods]
    return [_with_body(node, [*shared, method]) for method in methods]


def _with_body(node: ast.stmt, body: list[ast.stmt]) -> ast.stmt:
    twin = copy.copy(node)
    assert isinstance(twin, Definition)
    twin.body = body
    return twin


def _standalone(node: ast.stmt, meanings: dict[str, str]) -> Test:
    assert isinstance(node, Definition)
    decorators = [ast.unparse(each).partition("(")[0].rpartition(".")[2] for each in node.decorator_list]
    is_property = "given" in decorators
    if is_property:
        # So that it gives the same verdict each time, and costs little against each mutant.
        fixed = ("seed(0)", "settings(max_examples=30, deadline=None, database=None)")
        kept = [
            each for each, name in zip(node.decorator_list, decorators, strict=True) if name not in ("seed", "settings")
        ]
        node.decorator_list = [*(cast(ast.Expr, statement(each)).value for each in fixed), *kept]
    needed: dict[str, None] = {}
    seen = set(dir(builtins)) - meanings.keys()

    def need(user: ast.AST, depth: int) -> None:
        for name in used_by(user):
            if name in meanings and name not in seen and depth < 20:
                seen.add(name)
                if tree := parse(meanings[name]):
                    need(tree, depth + 1)
                    needed[meanings[name]] = None

    need(node, 0)
    for name in [name for name, text in meanings.items() if applies_itself(text)]:
        need(ast.Name(name), 0)
    kind: Kind = "property" if is_property else "unit"
    return Test(name=node.name, code=ast.unparse(node), preamble=tuple(needed), kind=kind, origin="model")
