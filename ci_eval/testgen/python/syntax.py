"""What can be done to Python tests without running them."""

from __future__ import annotations

import ast
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ci_eval.testgen.python.files import lay_out
from ci_eval.testgen.python.parametrising import join_classes, parametrise
from ci_eval.testgen.python.replies import split_reply
from ci_eval.testgen.python.trees import Definition, parse
from ci_eval.testgen.python.weaknesses import find_weaknesses
from ci_eval.testgen.target import Module, Test

_MAX_CHILDREN = 8


class PythonSyntax:
    def split(self, reply: str, module: Module) -> Sequence[Test]:
        return split_reply(reply, module)

    def normalise(self, test: Test) -> str:
        if not (tree := parse(test.code)):
            return test.code
        nodes = list(ast.walk(tree))
        stored = (node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        aliases = {name: f"_{number}" for number, name in enumerate(dict.fromkeys(stored))}
        for node in nodes:
            if isinstance(node, ast.Name):
                node.id = aliases.get(node.id, node.id)
            elif isinstance(node, ast.Assert):
                node.msg = None
            elif isinstance(node, Definition) and node.name.lower().startswith("test"):
                node.name = "test"
                node.body = node.body[ast.get_docstring(node) is not None :]
        helpers = sorted(each for each in test.preamble if not each.startswith(("import ", "from ")))
        return "\n".join([*helpers, ast.dump(tree, annotate_fields=False)])

    def weaknesses(self, test: Test) -> Sequence[str]:
        tree = parse(test.code)
        return find_weaknesses(tree) if tree else ["no assertion"]

    def breed(self, parents: Sequence[Test], seed: int, size: int) -> Sequence[Test]:
        """The children's expected values are mostly wrong; running them repairs those.

        The search breeds its own tests in the worker, where a child costs a hundredth as much.
        """
        rng = random.Random(seed)
        if parents[0].origin == "search" or any(each.kind == "property" for each in parents):
            return []
        children = (_child(parents, rng) for _ in range(min(size, _MAX_CHILDREN)))
        preamble = tuple(dict.fromkeys(line for parent in parents for line in parent.preamble))
        return [replace(parents[0], code=code, preamble=preamble, origin="bred") for code in children if code]

    def render(self, module: Module, tests: Sequence[Test]) -> Mapping[str, str]:
        return {f"tests/{name}": text for name, text in lay_out(module, join_classes(parametrise(tests)))[0].items()}


def _child(parents: Sequence[Test], rng: random.Random) -> str | None:
    first, second = parse(parents[0].code), parse(parents[-1].code)
    if not first or not second or not (inputs := _inputs(first)):
        return None
    chosen = rng.choice(inputs)
    if len(parents) == 1:
        chosen.value = _twist(chosen.value, rng)
        return ast.unparse(first)
    chosen.value = rng.choice(
        [each for each in _inputs(second) if type(each.value) is type(chosen.value)] or inputs
    ).value
    mother, father = first.body[0], second.body[0]
    if isinstance(mother, ast.FunctionDef) and isinstance(father, ast.FunctionDef) and rng.random() < 0.5:
        mother.body += father.body[rng.randrange(len(father.body)) :]
    return ast.unparse(first)


def _inputs(tree: ast.AST) -> list[ast.Constant]:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    given = [each for call in calls for each in (*call.args, *call.keywords)]
    return [node for each in given for node in ast.walk(each) if isinstance(node, ast.Constant)]


def _twist(value: Any, rng: random.Random) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return rng.choice((value + 1, value - 1, -value, type(value)(0), value * 2))
    if isinstance(value, str | bytes):
        return rng.choice((value[:0], value[:-1], value[1:], value * 2, value.swapcase()))
    return value
