"""The steps of a test of routes, and how they read as its source."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .preparations import Call
from .requests import Request


class Step(NamedTuple):
    action: Request | Call
    source: str  # an expression
    variable: str  # that its result is given
    bindings: tuple[tuple[str, str], ...] = ()  # further variables, each with its source
    assertions: tuple[str, ...] = ()
    writes: bool = False  # it is a request that may have changed something
    binding_imports: tuple[str, ...] = ()

    @property
    def imports(self) -> tuple[str, ...]:
        return self.action.imports if isinstance(self.action, Call) else self.binding_imports

    @property
    def variables(self) -> list[str]:
        """Those that a later step may name."""
        return [name for name in (self.variable, *dict(self.bindings)) if name not in ("", "response", "result")]


def write_steps(steps: Sequence[Step]) -> list[str]:
    """The statements of each, with only the variables that are used."""
    written: list[str] = []
    for step in reversed(steps):
        later = "\n".join(written)
        lines = [*step.assertions, *(f"{name} = {source}" for name, source in step.bindings if uses(later, name))]
        is_needed = step.variable and (lines or (step.variable in step.variables and uses(later, step.variable)))
        written.insert(0, "\n".join([f"{step.variable} = {step.source}" if is_needed else step.source, *lines]))
    return written


def uses(source: str, variable: str) -> bool:
    return bool(re.search(rf"(?<![\w.\"]){variable}\b(?![\"=])", source))
