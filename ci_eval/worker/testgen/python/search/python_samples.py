"""Python source and syntax trees, for code that reads them. The samples are pieces of the project's own source."""

from __future__ import annotations

import ast
import random
from collections import defaultdict
from functools import cached_property

from ..subject import CodeUnderTest
from .expressions import Expr, literal
from .kinds import ValueKind

_MAX_LINES, _MAX_EACH = 12, 25
# For what a project may have none of.
_RARE = """\
import a.b as c
from . import d
from typing import Optional, Union, List
E: Optional[int] = 1
F = G = (1, "a", [2.0], {"b": None}, {3})
del F
async def h(a, /, b: "int" = 1, *c, d: Union[int, str] = 2, **e) -> List[int]:
    '''Text.'''
class I(J, metaclass=K):
    '''Text.'''
    l: int = 1
    @staticmethod
    def m(a): ...
    def _n(self): pass
try:
    o = int("1")
except ValueError:
    pass
"""


class PythonSamples:
    def __init__(self, subject: CodeUnderTest) -> None:
        self._subject = subject

    def draw(self, kind: ValueKind, rng: random.Random) -> Expr:
        """The source of a node of the kind's class, or for "syntax" the expression that parses it."""
        cls = getattr(ast, kind.parts[0], ast.AST)
        fitting = [each for each in self._by_class if issubclass(each, cls)]
        if fitting:
            chosen = rng.choice(fitting)
            parser, source = f"ast.{chosen.__base__.__name__}", rng.choice(self._by_class[chosen])  # type: ignore[union-attr]
        else:
            statements = [each for each in self._by_class if issubclass(each, ast.stmt)]
            drawn = [rng.choice(self._by_class[each]) for each in rng.choices(statements, k=rng.randint(1, 4))]
            parser, source = "ast.parse", "\n".join(drawn)
        return literal(source) if kind.name == "python" else Expr("call", parser, (literal(source),), ("source",))

    @cached_property
    def _by_class(self) -> dict[type, list[str]]:
        found: dict[type, list[str]] = defaultdict(list)
        for node in (
            each for tree in (ast.parse(_RARE), *(file.tree for file in self._subject.files)) for each in ast.walk(tree)
        ):
            is_short = isinstance(node, ast.stmt | ast.expr) and (node.end_lineno or 0) - node.lineno < _MAX_LINES
            if is_short and len(known := found[type(node)]) < _MAX_EACH and (text := ast.unparse(node)) not in known:
                known.append(text)
        return found
