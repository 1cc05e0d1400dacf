"""Mutates and crosses scenarios."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from . import kinds, regexes
from .comparison_probes import Comparison
from .entries import RECEIVER, Parameter
from .expressions import COLLECTIONS, Expr, Path, at, from_value, literal, put, scenario, walk, without
from .input_generator import InputGenerator
from .names import Names
from .search_memory import KeptScenario

_MAX_STEPS = 6
_MAX_HINTS = 24
_SCALARS = (str, int, float, bytes)
# A larger number is no float, and one far larger cannot be written as text.
_MAX_BITS = 1000


class Hint(NamedTuple):
    """The code compared `seen` with something: try `wanted` in its place."""

    seen: Any
    how: str  # "value", "inside" (it looked for `wanted` inside `seen`), "pattern" or "kind"
    wanted: Any


def hints_from(comparisons: Sequence[Comparison], names: Names, offset: int) -> tuple[Hint, ...]:
    found = list(dict.fromkeys(hint for each in comparisons for hint in _hints(each, names, offset)))
    return tuple(found[offset % 3 :: len(found) // _MAX_HINTS + 1] if len(found) > _MAX_HINTS else found)


def _hints(comparison: Comparison, names: Names, offset: int) -> Iterator[Hint]:
    _, kind, left, right = comparison
    if any(type(each) is int and each.bit_length() > _MAX_BITS for each in (left, right)):
        return
    if kind == "lookup" and type(left) is not re.Pattern:
        left, right = right, left
    if type(left) is re.Pattern:
        if type(right) is str and type(left.pattern) is str:
            yield Hint(right, "pattern", (left.pattern, left.flags))
    elif kind == "isinstance":
        for cls in right if type(right) is tuple else [right]:
            yield Hint(left if type(left) in _SCALARS else None, "kind", kinds.from_hint(cls, {}, names))
    elif type(left) in _SCALARS and type(right) in _SCALARS:
        if kind != "compare" and type(right) is str:
            yield Hint(right, "inside", left)
        if left != right:
            yield from (Hint(left, "value", right), Hint(right, "value", left))
    elif type(left) in _SCALARS and type(right) in (dict, set, frozenset, list, tuple) and right:
        start = offset % len(right)
        yield from (Hint(left, "value", x) for x in itertools.islice(right, start, start + 3) if type(x) in _SCALARS)
    elif type(left) is tuple and type(right) is str:
        yield from (Hint(right, "inside", each) for each in left[:4] if type(each) is str)


class ScenarioMutator:
    def __init__(self, generator: InputGenerator) -> None:
        self._generator = generator
        self._api = generator.api
        self._rng = generator.rng

    def mutate(self, member: KeptScenario, times: int) -> Expr:
        result = member.scenario
        for _ in range(times):
            if self._rng.random() < 0.35 and member.subject in self._api.methods:
                result = self._change_steps(result, member.subject)
            else:
                result = self._change_part(result)
        return result

    def cross(self, first: Expr, second: Expr) -> Expr:
        """One's input under the other's steps and assertions, or one of its arguments moved across."""
        if len(second.args) > 1 and self._rng.random() < 0.5:
            return scenario(*first.args[: self._rng.randint(1, len(first.args))], *second.args[1:][:3])
        path, old = self._rng.choice(self._parts(first) or [((0,), first.args[0])])
        donors = [new for _, new in self._parts(second) if new.form == old.form]
        new = self._rng.choice(donors or [old])
        if type(old.value) is type(new.value) is str and old.form == "literal" and self._rng.random() < 0.5:
            new = literal(old.value[: self._rng.randint(0, len(old.value))] + new.value[len(new.value) // 2 :])
        return put(first, path, new)

    def add_step(self, base: Expr, step: Expr) -> Expr:
        """With an operand that often resembles the subject, since comparisons turn on near misses."""
        parameters = self._api.entries[step.value].parameters
        if (
            len(step.args) > 1
            and len(parameters) > 1
            and "instance" in repr(parameters[1].kind)
            and self._rng.random() < 0.5
        ):
            twin = scenario(base.args[0])
            step = put(step, (1,), (self._change_part(twin) if self._rng.random() < 0.8 else twin).args[0])
        return scenario(*base.args[:_MAX_STEPS], step)

    def _change_steps(self, base: Expr, subject: str) -> Expr:
        if len(base.args) > 1 and self._rng.random() < 0.4:
            base = without(base, self._rng.randrange(1, len(base.args)))
        longer = self.add_step(base, self._generator.step(self._rng.choice(self._api.methods[subject])))
        *steps, last = longer.args
        steps.insert(self._rng.randint(1, len(steps)), last)
        return scenario(*steps)

    def _parts(self, base: Expr) -> list[tuple[Path, Expr]]:
        return [(path, expr) for path, expr in walk(base) if len(path) > 1 and expr.form != "subject"]

    def _change_part(self, base: Expr) -> Expr:
        rng = self._rng
        parts = [(path, expr) for path, expr in walk(base) if path and expr.form != "subject"]
        # The way to a part of a result fits only the call that gave it.
        parts = [(path, expr) for path, expr in parts if expr.form != "part" or len(path) > 1]
        path, old = rng.choice(parts)
        holder = at(base, path[:-1])
        roll = rng.random()
        if old.form == "call" and (roll < 0.75 or len(path) == 1 or holder.form == "part"):
            return put(base, path, self._change_arguments(old))
        if old.form in COLLECTIONS and roll < 0.8:
            return put(base, path, self._change_items(old))
        if old.form == "literal" and old.value is not None and roll < 0.65:
            return put(base, path, literal(self._generator.values.mutate(old.value)))
        if roll < 0.78 and len(path) > 1:
            alike = [new for _, new in self._parts(base) if new.form == old.form and type(new.value) is type(old.value)]
            return put(base, path, rng.choice(alike))
        parameter = self._api.entries[holder.value].parameter(holder.names[path[-1]]) if holder.form == "call" else None
        return put(base, path, self._generator.argument(parameter or Parameter("", _kind_of(old)), len(path) - 1))

    def _change_arguments(self, call: Expr) -> Expr:
        entry = self._api.entries[call.value]
        choices = [each for each in entry.parameters if each.name != RECEIVER]
        if not choices:
            return call
        chosen = self._rng.choice(choices)
        if chosen.style == "**":
            chosen = self._generator.option(entry, chosen)
        name = "*" if chosen.style == "*" else chosen.name
        if name in call.names and chosen.optional and self._rng.random() < 0.4:
            return without(call, call.names.index(name))
        return self.with_argument(call, chosen)

    def with_argument(self, call: Expr, chosen: Parameter) -> Expr:
        """With a new value for one parameter."""
        entry, name = self._api.entries[call.value], "*" if chosen.style == "*" else chosen.name
        pairs = [pair for pair in zip(call.names, call.args, strict=True) if pair[0] != name or name == "*"]
        pairs.append((name, self._generator.argument(chosen, 1)))
        order = {each.style if each.style == "*" else each.name: n for n, each in enumerate(entry.parameters)}
        pairs.sort(key=lambda pair: order.get(pair[0], len(order)))
        return Expr("call", call.value, tuple(value for _, value in pairs), tuple(name for name, _ in pairs))

    def _change_items(self, items: Expr) -> Expr:
        rng, width = self._rng, 2 if items.form == "dict" else 1
        if items.args and (rng.random() < 0.4 or len(items.args) > 16):
            return without(items, rng.randrange(len(items.args)))
        start = rng.randrange(0, len(items.args) or 1, width)
        model = items.args[start : start + width] or (literal(0), literal(""))[-width:]
        new = model if rng.random() < 0.25 else tuple(self._generator.draw(_kind_of(each), 2) for each in model)
        place = rng.randrange(0, len(items.args) + 1, width)
        return items._replace(args=items.args[:place] + new + items.args[place:])

    def follow(self, base: Expr, hint: Hint) -> Expr:
        rng, parts, wanted = self._rng, self._parts(base), hint.wanted
        if not parts:
            return base
        leaves = [(path, expr.value) for path, expr in parts if expr.form == "literal"]
        same = [leaf for leaf in leaves if leaf[1] == hint.seen]
        if hint.how == "kind":
            return put(base, rng.choice(same or parts)[0], self._generator.draw(wanted, 2))
        if hint.how == "pattern":
            wanted = regexes.sample(wanted[0], wanted[1], rng) or ""
            if rng.random() < 0.3:
                wanted = rng.choice((hint.seen + wanted, wanted + hint.seen, f"ab{wanted}"))
        elif hint.how == "inside":
            cut = rng.choice((0, len(hint.seen), rng.randint(0, len(hint.seen))))
            wanted = f"{hint.seen[:cut]}{wanted}{hint.seen[cut:]}"
        elif type(wanted) in (int, float):
            wanted += rng.choice((0, 0, 1, -1))
        if same:
            return put(base, rng.choice(same)[0], from_value(wanted) or literal(0))
        seen = str(hint.seen)
        if within := [(path, text) for path, text in leaves if type(text) is str and seen.lower() in text.lower()]:
            path, text = rng.choice(within)
            start = rng.choice((text.lower().find, text.lower().rfind))(seen.lower())
            return put(base, path, literal(f"{text[:start]}{wanted}{text[start + len(seen) :]}"[:200]))
        return self._shift(base, leaves, hint.seen, wanted)

    def _shift(self, base: Expr, leaves: list[tuple[Path, Any]], seen: Any, wanted: Any) -> Expr:
        """The value was worked out from the input: try it as a length, as an offset, or as it is."""
        if not leaves:
            return base
        path, value = self._rng.choice(leaves)
        if type(value) is str and type(wanted) is int and 0 <= wanted <= 200:
            wanted = ((value or "a") * 200)[:wanted]
        elif all(type(each) in (int, float) for each in (value, seen, wanted)):
            scaled = value * wanted // seen if seen and type(value) is type(seen) is type(wanted) is int else wanted
            wanted = self._rng.choice((value + wanted - seen, scaled))
        return put(base, path, from_value(wanted) or literal(0))


def _kind_of(expr: Expr) -> kinds.ValueKind:
    if expr.form == "literal" and expr.value is not None:
        return kinds.ValueKind(type(expr.value).__name__)
    if expr.form == "tuple" and expr.args:
        return kinds.ValueKind("record", tuple(map(_kind_of, expr.args)))
    if expr.form in COLLECTIONS:
        width = 2 if expr.form == "dict" else 1
        return kinds.ValueKind(expr.form, (*map(_kind_of, expr.args[:width]), kinds.ANY, kinds.ANY)[:width])
    return kinds.ValueKind("instance", (expr.value,)) if expr.form == "call" else kinds.ANY
