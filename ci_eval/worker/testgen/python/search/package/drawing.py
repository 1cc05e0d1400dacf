"""Builds calls from what the docs show and from what the package was seen to pass itself."""

from __future__ import annotations

from ..drawing import Drawer
from ..entries import RECEIVER, EntryPoint, Parameter
from ..expressions import Expr, literal
from ..kinds import STR, ValueKind, conforms
from ..values import Values
from .knowledge import PackageKnowledge
from .memory import PackageMemory
from .texts import TextVarier

_MAX_OPTIONS = 3


class PackageDrawer(Drawer):
    memory: PackageMemory

    def __init__(self, knowledge: PackageKnowledge, memory: PackageMemory, values: Values) -> None:
        super().__init__(knowledge.api, memory, values)
        self.texts = TextVarier(knowledge, memory.texts, values)
        self._known = knowledge.api.values
        self._public = knowledge.surface.public

    def call(self, entry: EntryPoint, depth: int, receiver: Expr | None = None) -> Expr:
        rng, seen = self.rng, self.memory.calls.get(entry.function)
        like = rng.choice(seen) if seen and rng.random() < (0.5 if entry.key in self._public else 0.95) else None
        optional = [each for each in entry.parameters if each.optional and each.style in ("either", "keyword")]
        if like is None and len(optional) <= _MAX_OPTIONS:
            return super().call(entry, depth, receiver)
        extra = rng.sample(optional, min(len(optional), rng.choice((0, 0, 1) if like else (0, 1, 1, 2, _MAX_OPTIONS))))
        pairs = []
        for each in entry.parameters:
            given = (like or {}).get(each.name)
            if each.name == RECEIVER and receiver:
                pairs.append((RECEIVER, receiver))
            elif given and each not in extra and not (each.optional and rng.random() < 0.4):
                pairs.append((each.name, given if isinstance(given, Expr) else self.draw(given, depth + 1)))
            elif not each.optional or each in extra:
                pairs.append((each.name, self.argument(each, depth + 1)))
        return Expr("call", entry.key, tuple(value for _, value in pairs), tuple(name for name, _ in pairs))

    def argument(self, parameter: Parameter, depth: int) -> Expr:
        rng, kind = self.rng, parameter.kind
        if parameter.name == RECEIVER:
            return self.draw(kind, depth)
        known = self._known.get(parameter.name)
        if known and rng.random() < (0.6 if parameter.optional else 0.25):
            value = rng.choice(known)
            if value.form == "list" and rng.random() < 0.5:
                return value._replace(args=(*value.args, *rng.choice(known).args)[:8])
            if not parameter.declared or value.form != "literal" or conforms(value, parameter.declared):
                return value
        if not parameter.optional and takes_text(parameter) and rng.random() < 0.4:
            return literal(self.texts.passage())
        return super().argument(parameter, depth)

    def draw(self, kind: ValueKind, depth: int) -> Expr:
        drawn = super().draw(kind, depth)
        # The order of a set of strings changes from run to run, and so may all that comes of it.
        return drawn._replace(args=drawn.args[:1]) if drawn.form == "set" and kind.parts == (STR,) else drawn

    def _instance(self, name: str, depth: int) -> Expr:
        known = self.memory.instances.get(name)
        return self.rng.choice(known) if known and self.rng.random() < 0.5 else super()._instance(name, depth)


def takes_text(parameter: Parameter) -> bool:
    return _has_text(parameter.declared or parameter.kind)


def _has_text(kind: ValueKind) -> bool:
    return kind == STR or kind.name == "any" or (kind.name == "union" and any(map(_has_text, kind.parts)))
