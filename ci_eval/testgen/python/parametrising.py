"""Folds the search's tests that differ only in their data into one parametrised test."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci_eval.naming import unused_name
from ci_eval.testgen.python.trees import parse
from ci_eval.testgen.target import Test

# With more, a row is harder to read than the test that it stands for.
_MAX_COLUMNS = 5
_NOUNS = {ast.List: "items", ast.Tuple: "items", ast.Set: "items", ast.Dict: "mapping"}


@dataclass(frozen=True)
class _Shaped:
    test: Test
    shape: str  # its body, with a numbered blank for each literal
    names: tuple[str, ...]  # what each blank would be called
    data: tuple[str, ...]
    marks: tuple[str, ...]


class _Blanking(ast.NodeTransformer):
    def __init__(self) -> None:
        self.names: list[str] = []
        self.data: list[str] = []
        self._role = ""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Lambda | ast.ClassDef | ast.FunctionDef | ast.JoinedStr):
            return node
        if _is_literal(node):
            is_text = isinstance(getattr(node, "value", None), str)
            self.names.append(self._role or _NOUNS.get(type(node), "text" if is_text else "value"))
            self.data.append(ast.unparse(node))
            return ast.Name(f"__{len(self.data) - 1}__")
        outer = self._role
        if isinstance(node, ast.Subscript):
            node.value = self.visit(node.value)  # type: ignore[assignment]
        elif isinstance(node, ast.Assert) and isinstance(claim := node.test, ast.Compare):
            claim.left = self.visit(claim.left)  # type: ignore[assignment]
            is_message = ast.unparse(claim.left) == "str(caught.value)"
            self._role = "message" if is_message else getattr(claim.left, "attr", "expected")
            claim.comparators = [self.visit(each) for each in claim.comparators]  # type: ignore[misc]
        else:
            self._role = node.arg or outer if isinstance(node, ast.keyword) else outer
            self.generic_visit(node)
        self._role = outer
        return node


def parametrise(tests: Sequence[Test]) -> list[Test]:
    groups: dict[tuple[object, ...], list[_Shaped]] = defaultdict(list)
    others = []
    for test in tests:
        if shaped := _shaped(test):
            groups[shaped.shape, shaped.marks, test.preamble].append(shaped)
        else:
            others.append(test)
    return others + [test for group in groups.values() for test in _folded(group)]


def join_classes(tests: Sequence[Test]) -> list[Test]:
    """Tests of routes that are methods of the same base class, as one class."""
    groups: dict[str, list[Test]] = defaultdict(list)
    for test in tests:
        groups[test.code.partition("\n")[0] if test.is_of_routes and test.code.startswith("class ") else ""].append(
            test
        )
    joined = groups.pop("", [])
    for header, group in groups.items():
        methods: dict[str, str] = {}
        for method in sorted(test.code.partition("\n")[2] for test in group):
            name = re.findall(r"def (\w+)", method)[0]
            unused = unused_name(name, methods, "_")
            methods[unused] = method.replace(name, unused, 1)
        preamble = tuple(dict.fromkeys(each for test in group for each in test.preamble))
        joined.append(replace(group[0], code=header + "\n" + "\n\n".join(methods.values()), preamble=preamble))
    return joined


def _shaped(test: Test) -> _Shaped | None:
    tree = parse(test.code) if test.origin == "search" and "behaviour" in (test.recipe or {}) else None
    if not tree or "suspect" in test.recipe or not isinstance(function := tree.body[0], ast.FunctionDef):
        return None
    marks = tuple(f"@{ast.unparse(each)}" for each in function.decorator_list)
    if not all(each.startswith("@pytest.mark.") for each in marks):  # another is for a test without arguments
        return None
    blanking = _Blanking()
    body = ast.Module([blanking.visit(node) for node in function.body], [])  # type: ignore[misc]
    return _Shaped(
        test,
        ast.unparse(ast.If(ast.Name("_"), body.body, [])).partition("\n")[2],
        (*blanking.names,),
        (*blanking.data,),
        marks,
    )


def _folded(group: list[_Shaped]) -> list[Test]:
    first = group[0]
    columns = [tuple(each.data[index] for each in group) for index in range(len(first.data))]
    varying = list(dict.fromkeys(column for column in columns if len(set(column)) > 1))
    if not 0 < len(varying) <= _MAX_COLUMNS:
        return [each.test for each in group]
    taken = {*re.findall(r"(?<![\w.])\w+\b(?!=)", first.shape), "request"}
    names: dict[tuple[str, ...], str] = {}
    for column in varying:
        wanted = first.names[columns.index(column)]
        names[column] = unused_name(wanted, taken, "_")
        taken.add(names[column])
    body = re.sub(r"\b__(\d+)__\b", lambda blank: names.get(column := columns[int(blank[1])], column[0]), first.shape)
    rows: dict[str, str] = {}
    for number, each in enumerate(group):
        case = unused_name(each.test.recipe["case"] or "case", rows, "_")
        values = ", ".join(column[number] for column in varying)
        rows[case] = f'        pytest.param({values}, id="{case}"),'
    name, listed = first.test.recipe["behaviour"], ", ".join(names.values())
    header = ["@pytest.mark.parametrize(", f'    "{listed}",', "    [", *rows.values(), "    ],", ")"]
    header += [f"def {name}({listed}):"]
    preamble = tuple(dict.fromkeys((*first.test.preamble, "import pytest")))
    return [replace(first.test, name=name, code="\n".join([*first.marks, *header, body]), preamble=preamble)]


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.operand, ast.Constant)
    if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        return all(_is_literal(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
    return isinstance(node, ast.Constant)
