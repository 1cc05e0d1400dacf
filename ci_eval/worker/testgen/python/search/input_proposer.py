"""Proposes inputs for one block: variants of those that came nearest, and calls of its function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ..subject import local_name
from .boundary_inputs import solve
from .entries import RECEIVER, EntryPoint
from .expressions import SUBJECT, Expr, Path, at, literal, put, scenario, walk
from .input_generator import InputGenerator, takes_text
from .kinds import ValueKind
from .scenario_mutator import ScenarioMutator, hints_from
from .scenario_runner import ScenarioRunner
from .search_memory import KeptScenario, SearchMemory
from .static_analysis import StaticAnalysis

# An inner function is called directly only once so many inputs through the public API have missed its gap.
_PUBLIC_ATTEMPTS = 3
_MAX_STEPS = 5
_CUTS = 4


class InputProposer:
    """It shares its inputs among its moves by what each has lately found for its cost."""

    def __init__(
        self,
        analysis: StaticAnalysis,
        memory: SearchMemory,
        generator: InputGenerator,
        runner: ScenarioRunner,
        *,
        draws_blindly: bool,
    ) -> None:
        self._analysis, self._memory, self._generator, self._runner = analysis, memory, generator, runner
        self._api, self._rng = analysis.api, generator.rng
        self._draws_blindly = draws_blindly
        self.mutator = ScenarioMutator(generator)
        self._moves: dict[str, Callable[[KeptScenario], Expr | None]] = {
            "vary text": self._vary_text,
            "vary text much": lambda member: self._vary_text(member, self._rng.randint(2, 5)),
            "new text": self._replace_text,
            "option": self._set_option,
            "name": self._add_name,
            "mutate": lambda member: self.mutator.mutate(member, self._rng.choice((1, 1, 2, 3))),
            "compare": self._follow_comparison,
            "call": self._call_directly,
            "step": self._add_step,
            "enter": self._enter,
        }
        self._moves |= {"command": self._run_command} if analysis.commands.entries else {}
        self._block, self._attempts = 0, 0.0

    def propose(self, block: int, attempts: float) -> tuple[str, Expr | None]:
        """The name of the move, and its input."""
        memory, rng = self._memory, self._rng
        self._block, self._attempts = block, attempts
        clues = self._generator.texts.clues = self._analysis.clues(block)
        self._generator.values.near = clues.function
        if not (member := self.nearest(block)):
            return "enter", self._enter(None) if rng.random() < 0.5 else self._call_directly(None)
        usual = (sum(memory.finds.values()) + 1) / (sum(memory.costs.values()) + 1)
        rates = [(memory.finds[name] + 1) / (memory.costs[name] + 1 / usual) + usual / 4 for name in self._moves]
        for name in rng.choices(list(self._moves), None if self._draws_blindly else rates, k=6):
            if proposal := self._moves[name](member):
                return name, proposal
        return "mutate", self._moves["mutate"](member)

    def with_texts(self, base: Expr, subject: str, texts: Sequence[str]) -> list[Expr]:
        """An example from the docs, with each text where it left a blank, or given to the object that it makes."""
        if (found := self._text_in(base)) and not found[1]:
            return [put(base, found[0], literal(text)) for text in texts]
        public_api = self._analysis.public_api
        methods = [
            each
            for each in self._api.methods.get(subject, ())
            if len(needed := [one for one in each.parameters if not one.optional]) == 2 and takes_text(needed[1])
            if public_api.shown[each.key] or each.key.endswith(".__call__")
        ]
        if not methods or len(base.args) > 1:
            return []
        entry = max(methods, key=lambda each: public_api.shown[each.key])
        names = (RECEIVER, entry.parameters[1].name)
        return [scenario(base.args[0], Expr("call", entry.key, (SUBJECT, literal(text)), names)) for text in texts]

    def moved_text(self, base: Expr) -> list[Expr]:
        """A few other calls of the public API, with this one's text."""
        memory, found = self._memory, self._text_in(base)
        doors = [memory.corpus[each].scenario for each in self._rng.sample(memory.doors, min(3, len(memory.doors)))]
        return [put(door, place[0], literal(found[1])) for door in doors if found and (place := self._text_in(door))]

    def cut_short(self, base: Expr) -> list[Expr]:
        """With its text ending early, since code that reads one often expects more than it gets."""
        path, text = self._text_in(base) or ((), "")
        ends = [match.end() for match in re.finditer(r"\w+|[^\w\s]+", text)][:-1]
        return [put(base, path, literal(text[:end])) for end in self._rng.sample(ends, min(len(ends), _CUTS))]

    def nearest(self, number: int) -> KeptScenario | None:
        """An input that ran the block, or its condition, or a call of its function, or code beside it."""
        memory, rng, blocks = self._memory, self._rng, self._analysis.blocks
        block = blocks.all[number]
        if not (members := memory.by_block.get(number) or memory.by_block.get(block.parent)) or rng.random() < 0.05:
            owner, _, word = local_name(block.function).rpartition(".")
            callers = blocks.mentioning.get(owner if word == "__init__" else word, [])
            beside = range(max(0, number - 40), number + 40)
            reached = [each for each in (callers if rng.random() < 0.5 else beside) if each in memory.by_block]
            members = memory.by_block[rng.choice(reached)] if reached and rng.random() < 0.8 else memory.doors
        return memory.corpus[rng.choice(members)] if members else None

    @property
    def _function(self) -> str:
        return self._analysis.blocks.all[self._block].function

    def _text_in(self, base: Expr) -> tuple[Path, str] | None:
        """One of its strings, and seldom that of an option."""
        found, weights = [], []
        for path, expr in walk(base):
            entry = self._api.entries[expr.value] if expr.form == "call" else None
            for index, arg in enumerate(expr.args):
                if arg.form == "literal" and isinstance(arg.value, str):
                    parameter = entry and entry.parameter(expr.names[index])
                    found.append(((*path, index), arg.value))
                    weights.append((10 + len(arg.value)) if parameter and not parameter.optional else 1)
        return self._rng.choices(found, weights)[0] if found else None

    def _vary_text(self, member: KeptScenario, times: int = 1) -> Expr | None:
        if not (found := self._text_in(member.scenario)):
            return None
        path, text = found
        for _ in range(times):
            text = self._generator.texts.vary(text)
        return put(member.scenario, path, literal(text))

    def _replace_text(self, member: KeptScenario) -> Expr | None:
        found = self._text_in(member.scenario)
        return found and put(member.scenario, found[0], literal(self._generator.texts.passage()))

    def _set_option(self, member: KeptScenario) -> Expr | None:
        """By choice one that the block's conditions name, or else its function."""
        rng = self._rng
        options = [
            (path, expr, each)
            for path, expr in walk(member.scenario)
            if expr.form == "call"
            for each in self._api.entries[expr.value].parameters
            if each.optional and each.style in ("either", "keyword")
        ]
        words = self._analysis.clues(self._block).words if rng.random() < 0.6 else self._analysis.words(self._function)
        named = [each for each in options if each[2].name in words]
        if not options:
            return None
        path, call, parameter = rng.choice(named if named and rng.random() < 0.8 else options)
        changed = put(member.scenario, path, self.mutator.with_argument(call, parameter))
        return self._vary_text(member._replace(scenario=changed)) or changed if rng.random() < 0.2 else changed

    def _add_name(self, member: KeptScenario) -> Expr | None:
        """Plug-ins are mostly asked for by the name of their module or function, in a list."""
        lists = [
            (path, expr)
            for path, expr in walk(member.scenario)
            if expr.form == "list" and expr.args and isinstance(expr.args[0].value, str)
        ]
        if not lists:
            return None
        path, items = self._rng.choice(lists)
        module, local = self._api.subject.homes[self._function].name, local_name(self._function)
        holder = at(member.scenario, path[:-1])
        others = self._api.values.get(holder.names[path[-1]]) if holder.form == "call" else None
        known = self._rng.choice(others).args if others else ()
        name = self._rng.choice([*map(literal, (module, module.rpartition(".")[2], local)), *known[:2]])
        changed = put(member.scenario, path, items._replace(args=(*items.args[-4:], name)))
        return self._replace_text(member._replace(scenario=changed)) if self._rng.random() < 0.5 else changed

    def _follow_comparison(self, member: KeptScenario) -> Expr | None:
        probes, memory = self._analysis.probes, self._memory
        with probes.watching(self._function):
            if not self._runner.play(member.scenario, brief=True):
                return None
            hints = hints_from(probes.seen, self._api.names, self._rng.randrange(1000))
            memory.queued += solve(member.scenario, probes, self._runner, memory.solved)
        proposals = [self.mutator.follow(member.scenario, hint) for hint in self._rng.sample(hints, min(3, len(hints)))]
        memory.queued += proposals[1:]
        return proposals[0] if proposals else None

    def _entry(self) -> EntryPoint | None:
        """One that calls the block's function, or now and then a caller of it, if there is a sound way to."""
        api, memory, rng = self._api, self._memory, self._rng
        function = self._function
        if function not in api.direct or rng.random() < 0.1:
            callers = self._analysis.blocks.mentioning.get(local_name(function).rpartition(".")[2]) or [self._block]
            function = self._analysis.blocks.all[rng.choice(callers)].function
        entries = [api.entries[key] for key in api.direct.get(function, ())]
        if not entries:
            return None
        real = [each for each in entries if each.receiver in memory.instances]
        entry = rng.choice(real if real and rng.random() < 0.85 else entries)
        if entry.key in self._analysis.public_api.public:
            return entry
        is_known = function in memory.calls or all(each.declared or each.optional for each in entry.parameters)
        is_due = self._attempts >= _PUBLIC_ATTEMPTS or (entry in real and function not in memory.calls)
        return entry if is_due and (is_known or entry.receiver) else None

    def _call_directly(self, member: KeptScenario | None) -> Expr | None:
        if not (entry := self._entry()):
            return None
        if entry.receiver:
            subject = self._generator.draw(ValueKind("instance", (entry.receiver,)), 0)
            return self.mutator.add_step(scenario(subject), self._generator.step(entry))
        call = self._generator.call(entry, 0)
        objects = [index for index, arg in enumerate(call.args) if arg.form in ("call", "part")]
        # What a procedure does to its argument is its result.
        if entry.is_procedure and objects:
            return scenario(call.args[objects[0]], put(call, (objects[0],), SUBJECT))
        return scenario(call)

    def _run_command(self, member: KeptScenario) -> Expr:
        """With one more argument, if it is a command already."""
        commands = self._analysis.commands
        if arguments := commands.arguments_of(member.scenario):
            return put(member.scenario, (0, 0), self._generator.vary_arguments(arguments))
        return self._generator.scenario(self._rng.choice(commands.entries))

    def _add_step(self, member: KeptScenario) -> Expr | None:
        """Another call on the same object, or a public function that takes it."""
        api, rng, base = self._api, self._rng, member.scenario
        methods = api.methods.get(member.subject)
        if not methods or len(base.args) > _MAX_STEPS:
            return None
        aimed = [each for each in methods if each.function == self._function]
        step = self._generator.step(rng.choice(aimed if aimed and rng.random() < 0.6 else methods))
        longer = self.mutator.add_step(base, step)
        if rng.random() < 0.5:
            return longer
        *steps, _ = longer.args
        steps.insert(rng.randint(1, len(steps)), step)
        return scenario(*steps)

    def _enter(self, member: KeptScenario | None) -> Expr | None:
        """A new call of the public API, by choice of what the docs show most, with a text that came near."""
        entries, weights = self._analysis.entrances
        if not entries:
            return None
        entry = self._rng.choices(entries, weights)[0]
        fresh = self._generator.scenario(entry)
        last = fresh.args[-1]
        places = [
            index
            for index, name in enumerate(last.names)
            if name != RECEIVER and (each := entry.parameter(name)) and not each.optional and takes_text(each)
        ]
        found = member and self._text_in(member.scenario)
        text = found[1] if found and self._rng.random() < 0.6 else self._generator.texts.passage()
        return (
            put(fresh, (len(fresh.args) - 1, places[0]), literal(text))
            if places and self._rng.random() < 0.8
            else fresh
        )
