"""Finds laws that the module keeps on many inputs, and writes them as Hypothesis tests."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..failures import short_hash
from .api import Api
from .assertions import Line
from .domains import Domain, domains_of
from .entries import RECEIVER, EntryPoint
from .expressions import Expr, scenario
from .input_generator import InputGenerator
from .scenario_runner import ScenarioRunner
from .search_memory import SearchMemory
from .shrinking import shrink

_MAX_LAWS = 40
_MIN_INPUTS, _MAX_INPUTS = 150, 400
_WRITTEN_EXAMPLES = 3
_HYPOTHESIS = (
    *(f"from hypothesis import {name}" for name in ("example", "given", "seed", "settings")),
    "from hypothesis import strategies as st",
)
_INVERSES = [("encode", "decode"), ("dumps", "loads"), ("to", "from"), ("format", "parse"), ("serialize", "parse")]
_INVERSES += (("compress", "decompress"), ("serialize", "deserialize"), ("encrypt", "decrypt"))
_INVERSES += tuple((word, f"un{word}") for word in ("escape", "quote", "pack", "wrap", "pad"))


class Law(NamedTuple):
    name: str
    claim: str  # about `value`, and perhaps `other`
    domain: Domain
    # The names promise it, so that an input that breaks it is a suspected bug and not just the end of a guess.
    promised: bool = False
    # Must hold for some input, or the law is empty: a function that changes nothing keeps most of them.
    witness: str = "True"

    @property
    def variables(self) -> list[str]:
        return ["value", "other"] if re.search(r"\bother\b", self.claim) else ["value"]


def find_properties(
    generator: InputGenerator,
    memory: SearchMemory,
    runner: ScenarioRunner,
    request: Mapping[str, Any],
    is_late: Callable[[], bool],
    offered: list[EntryPoint],
) -> list[dict[str, Any]]:
    """Laws of the focus, and in a single module all the round trips that the names promise."""
    api, tests, focus = generator.api, [], request["focus"]
    entries = [each for each in offered if each.function == focus]
    beside = [] if api.subject.is_package else [each for each in offered if each.function != focus]
    every = [law for entry in dict.fromkeys(entries) for law in _laws(api, entry, request["inputs"])]
    paired = [each for each in beside if any(_are_inverses(each.key, other.key) for other in (*entries, *beside))]
    every += [law for entry in paired for law in _laws(api, entry, request["inputs"]) if law.promised]
    every.sort(key=lambda law: not law.promised)
    laws = (law for law in every if memory.reported.isdisjoint((law.name, law.claim)))
    for law in itertools.islice(laws, _MAX_LAWS):
        memory.reported.add(law.name)
        if test := _check(law, generator, runner, min(_MAX_INPUTS, max(_MIN_INPUTS, request["effort"]))):
            tests.append(test)
            # One law of a kind for each function is enough, whatever the domain.
            memory.reported.add(law.claim)
        if len(tests) >= request["size"] or runner.executions >= 3 * request["effort"] or is_late():
            break
    return tests


def _laws(api: Api, entry: EntryPoint, style: str) -> Iterator[Law]:
    required = [each for each in entry.parameters if not each.optional]
    if not required or len(required) > 2 or entry.statement:
        return

    def call(*parts: str, of: EntryPoint = entry) -> str:
        return of.write([each.name for each in of.parameters[: len(parts)]], parts)

    for domain in domains_of(required[0].kind, api, style):
        claims = {}
        witness = f"{call(*('value', 'other')[: len(required)])} not in (value, None, False, 0, '')"
        if len(required) == 2:
            forth, back = call("value", "other"), call("other", "value")
            claims = {"is_symmetric": f"{forth} == {back}", "is_antisymmetric": f"{forth} == -{back}"}
            if entry.key.endswith(("__lt__", "__gt__")):
                claims = {"is_a_total_order": f"{forth} + {back} + (value == other) == 1"}
        else:
            once = call("value")
            for other in api.own:
                unary = sum(not each.optional for each in other.parameters) == 1 and not other.statement
                promised = _are_inverses(entry.key, other.key)
                if (
                    unary
                    and other is not entry
                    and (promised or (entry.receiver and other in api.makers[entry.receiver]))
                ):
                    name = f"{other.label}_undoes_{entry.label}_for_{domain.label}"
                    yield Law(name, f"{call(once, of=other)} == value", domain, promised)
            claims = {"is_idempotent": f"{call(once)} == {once}", "is_its_own_inverse": f"{call(once)} == value"}
            if required[0].name == RECEIVER:
                claims["gives_a_greater_value"] = f"{once} > value"
            elif domain.label in ("text", "lists"):
                claims["keeps_the_length"] = f"len({once}) == len(value)"
                claims["ignores_case" if domain.label == "text" else "ignores_order"] = (
                    f"{call('value.swapcase()' if domain.label == 'text' else 'value[::-1]')} == {once}"
                )
            elif domain.label.endswith("integers"):
                claims["never_decreases"] = f"{once} + 0 <= {call('value + 1')}"
        yield from (
            Law(f"{entry.label}_{name}_for_{domain.label}", claim, domain, witness=witness)
            for name, claim in claims.items()
        )


def _are_inverses(first: str, second: str) -> bool:
    one, two = (re.sub("[^a-z]", "", key.rpartition(".")[2].lower()) for key in (first, second))
    return any(forth in one and one.replace(forth, back, 1) == two for forth, back in _INVERSES)


def _check(law: Law, generator: InputGenerator, runner: ScenarioRunner, count: int) -> dict[str, Any] | None:
    api, held = generator.api, []

    def lines(inputs: Expr) -> list[Line]:
        pairs = zip(law.variables, inputs.args, strict=True)
        return [*(Line(f"{name} = {api.write(arg)}") for name, arg in pairs), Line(f"assert {law.claim}")]

    def breaks(inputs: Expr) -> bool:
        """Only a wrong answer counts: an exception may be how the module refuses an input."""
        if len(inputs.args) != len(law.variables):
            return False
        return runner.passes(runner.runnable([*lines(inputs)[:-1], Line(f"assert not ({law.claim})")]))

    # A law is tried on any input, and its test has no folder or state of its own.
    broken, runner.had_effect = None, False
    for number in range(count):
        if runner.had_effect:
            return None
        inputs = Expr("tuple", None, tuple(law.domain.draw(generator.values) for _ in law.variables))
        runner.executions += 1
        if runner.passes(runner.runnable(lines(inputs))):
            held.append(inputs)
        elif not law.promised or (number >= 20 and len(held) < number // 2):
            return None
        elif not broken or not breaks(broken):
            broken = inputs
    name = f"test_{law.name}"
    if broken:
        if not breaks(broken):
            return None
        broken = shrink(scenario(broken), api, lambda each: breaks(each.args[0]), 200, fully=True).args[0]
        if runner.had_effect:
            return None
        code = "\n    ".join([f"def {name}():", *(line.text for line in lines(broken))])
        return {"name": name, "code": code, "preamble": api.names.imports(code), "suspect": short_hash(law.name)}
    if not any(
        runner.passes(runner.runnable([*lines(each)[:-1], Line(f"assert {law.witness}")])) for each in held[:40]
    ):
        return None
    examples = _telling(held, [runner.arcs(runner.runnable(lines(each))) or set() for each in held[:40]])
    if not examples or not runner.is_steady(runner.runnable(lines(examples[0]))) or runner.had_effect:
        return None
    written = [
        ", ".join(f"{n}={api.write(arg)}" for n, arg in zip(law.variables, each.args, strict=True)) for each in examples
    ]
    drawn = ", ".join(f"{variable}={law.domain.strategy}" for variable in law.variables)
    header = ["@seed(0)", "@settings(max_examples=30, deadline=None, database=None)", f"@given({drawn})"]
    header += [f"@example({each})" for each in written]
    code = "\n".join([*header, f"def {name}({', '.join(law.variables)}):", f"    assert {law.claim}"])
    plain = "\n    ".join([f"def {name}():", *(line.text for each in examples for line in lines(each))])
    imports = api.names.imports(code)
    return {"name": name, "code": code, "preamble": [*imports, *_HYPOTHESIS], "plain": "\n".join([*imports, plain])}


def _telling(inputs: list[Expr], arcs: list[set[Any]]) -> list[Expr]:
    """The few that between them take most steps."""
    chosen = []
    taken: set[Any] = set()
    for _ in range(_WRITTEN_EXAMPLES):
        best = max(range(len(arcs)), key=lambda index: len(arcs[index] - taken))
        if arcs[best] <= taken:
            break
        chosen.append(inputs[best])
        taken |= arcs[best]
    return chosen
