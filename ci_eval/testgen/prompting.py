"""Asks a model for tests of one function, and for repairs of those that fail."""

from __future__ import annotations

import random
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ci_eval.config.prompts import PromptTemplate
from ci_eval.models.base import Model, ModelSpec, Prompt
from ci_eval.models.replies.extract import explain_finish, is_starved
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from ci_eval.testgen.budget import LoopBudget
from ci_eval.testgen.kept import KeptTests
from ci_eval.testgen.strategies.base import Action
from ci_eval.testgen.target import Module, Run, Target, Test

_MAX_SOURCE = 6000
_MAX_LINES_SHOWN = 12
_MAX_TESTS_ASKED = 6
_MAX_DEFINITIONS, _MAX_DEFINITION_LINES = 2500, 25
_MAX_REPAIRS, _MAX_FAILURES_SHOWN = 2, 4
_UNSTEADY = re.compile(r"(?<= at )0x[0-9a-f]{6,}|(?<=\w@)[0-9a-f]{5,8}\b|(?<![\w./-])[\w./-]*/(tmp\w{8}|pytest-\d+)\b")
_REQUEST = re.compile(r"^\W*NEED:\s*(.+)$", re.MULTILINE)


def built_in_templates(style: str, *, searches: bool = False) -> dict[str, PromptTemplate]:
    """If the run `searches` too, the model is needed only for what that cannot reach."""
    names = ("completion",) if style == "completion" else ("gap",) if searches else ("unit", "property", "fuzz")
    return {name: PromptTemplate.built_in(f"tests-{name}.j2") for name in names}


def blank_variables(target: Target, module: str, path: str) -> dict[str, Any]:
    """Every variable that a template may read."""
    text = dict.fromkeys(
        ("function", "source", "uncovered", "mutant", "error", "example", "template", "definitions"), ""
    )
    facts = {"language": target.language, "framework": target.framework, "module": module, "path": path}
    return {**facts, **text, "hints": [], "count": _MAX_TESTS_ASKED}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """A model, with the prompts that a strategy can choose among."""

    spec: ModelSpec
    model: Model
    templates: Mapping[str, PromptTemplate]
    sample: SampleId = USUAL_SAMPLE


@dataclass(frozen=True)
class _Dialogue:
    prompt: Prompt  # the last
    reply: str
    repairs: int = 0
    failures: tuple[str, ...] = ()  # that are left to repair


class ModelGenerator:
    """One run's exchanges with the model."""

    def __init__(
        self, model_config: ModelConfig, target: Target, pool: KeptTests, loop_budget: LoopBudget, seed: int
    ) -> None:
        self.exchanges: list[dict[str, Any]] = []
        self.receipts: dict[str, float] = {}
        self.errors: dict[str, str] = {}  # the last, by function
        self.is_out_of_money = False
        self._dialogues: dict[str, _Dialogue] = {}  # the last, by function
        self._model_config = model_config
        self._target = target
        self._pool = pool
        self._loop_budget = loop_budget
        self._seed = seed

    def ask(self, action: Action, example: Test | None) -> Sequence[Test]:
        module = self._pool.module.home_of(action.focus)
        variables = self._variables(action, example)
        text = self._model_config.templates[variables["template"]].render(variables)
        # A program that stands in for a model is handed the variables, and its replies are kept by them.
        if not variables["definitions"] or variables["definitions"] not in text:
            del variables["definitions"]
        prompt = Prompt(text=text, variables=variables, temperature=action.temperature)
        reply = self._complete(prompt, action.focus)
        if self._model_config.spec.style == "completion":
            reply = text.rpartition("\n\n")[2] + reply  # the prompt's last paragraph began the test
        tests = self._target.syntax.split(reply, module)
        if not tests and (asked := _REQUEST.search(reply)):
            prompt = _continued(prompt, reply, f"{definitions(module, asked[1])}\n\nNow write the tests.")
            reply = self._complete(prompt, action.focus)
            tests = self._target.syntax.split(reply, module)
        self._dialogues[action.focus] = _Dialogue(prompt, reply)
        return tests[: action.batch_size]

    def note_failures(self, focus: str, failed: Sequence[tuple[Test, Run]]) -> None:
        """Of the tests in the last reply."""
        dialogue = self._dialogues[focus]
        failures = (f"{test.name} fails with {_steady(run.error)}\n{run.place}".strip() for test, run in failed)
        if failed and dialogue.repairs < _MAX_REPAIRS and self._model_config.spec.style != "completion":
            self._dialogues[focus] = replace(dialogue, failures=tuple(dict.fromkeys(failures))[:_MAX_FAILURES_SHOWN])

    def can_repair(self, focus: str) -> bool:
        return focus in self._dialogues and bool(self._dialogues[focus].failures)

    def repair(self, action: Action) -> Sequence[Test]:
        """Shows the model how its last tests of the function failed."""
        dialogue = self._dialogues[action.focus]
        text = PromptTemplate.built_in("tests-repair.j2").render({"failures": list(dialogue.failures)})
        prompt = _continued(dialogue.prompt, dialogue.reply, text)
        reply = self._complete(prompt, action.focus)
        self._dialogues[action.focus] = _Dialogue(prompt, reply, dialogue.repairs + 1)
        return self._target.syntax.split(reply, self._pool.module.home_of(action.focus))[: action.batch_size]

    def _complete(self, prompt: Prompt, focus: str) -> str:
        if not self._loop_budget.affords(self._model_config.spec.worst_cost(prompt)):
            self.is_out_of_money = True
            return ""
        reply = self._model_config.model.complete(
            prompt, self._model_config.sample.numbered(self._seed, len(self.exchanges))
        )
        self._loop_budget.spend += reply.cost
        self.receipts.update(reply.receipts)
        self.exchanges.append(
            {"iteration": self._loop_budget.iterations + 1, "prompt": prompt.text, "reply": reply.text}
            | ({"starved": True} if is_starved(reply) else {})
        )
        self.errors[focus] = explain_finish(reply)
        return reply.text

    def _variables(self, action: Action, example: Test | None) -> dict[str, Any]:
        pool, module = self._pool, self._pool.module.home_of(action.focus)
        lines = module.source.split("\n")
        missing = (module.lines - pool.lines) | {line for line, _ in module.branches - pool.branches}
        shown = sorted(line for line in missing if pool.owner(line) == action.focus)[:_MAX_LINES_SHOWN]
        survivors = [each for each in pool.survivors if each.function == action.focus]
        return blank_variables(self._target, module.name, module.path) | {
            "framework": module.framework or self._target.framework,
            "template": action.template or next(iter(self._model_config.templates)),
            "function": action.focus.rpartition(":")[2] if pool.module.members else action.focus,
            "source": _function_source(module, action.focus),
            "definitions": _relied_on(pool.module, action.focus),
            "uncovered": "\n".join(
                f"{line - module.offset}: {lines[line - 1].strip()}" for line in shown if line <= len(lines)
            ),
            "mutant": random.Random(action.seed).choice(survivors).diff if survivors else "",
            "error": _steady(self.errors.get(action.focus, "")),
            "example": example.code if example else "",
            "hints": list(action.hints),
            "count": min(action.batch_size, _MAX_TESTS_ASKED),
        }


def _steady(error: str) -> str:
    """Without addresses and temporary folders. They differ in each run, so its reply would be paid for again."""
    return _UNSTEADY.sub("…", error)


def _continued(prompt: Prompt, reply: str, text: str) -> Prompt:
    return replace(prompt, text=text, history=(*prompt.history, ("user", prompt.text), ("assistant", reply)))


def _relied_on(package: Module, function: str) -> str:
    """The imports and constants that a function names, its class's constructor, and the starts of what it calls."""
    words = set(re.findall(r"\w+", _function_source(package, function)))
    prefix, _, local = function.rpartition(":")
    owner = local.rpartition(".")[0]
    heads = re.findall(r"^(?:(?:from \S+ )?import .*|\w+ = .*|class .*)", package.home_of(function).source, re.M)
    found = [line for line in heads if (words | {owner}) & {*re.findall(r"\w+", line.partition("=")[0])} - {"import"}]

    def closeness(name: str) -> int:
        """0 if the function does not call it."""
        home, _, other = name.rpartition(":")
        cls, _, method = other.rpartition(".")
        if method == "__init__":
            return 3 if (home, cls) == (prefix, owner) else int(cls in words)
        return (method in words and cls in ("", owner)) * (1 + (home == prefix))

    called = [each.name for each in package.functions if each.name != function and closeness(each.name)]
    for name in sorted(called, key=closeness, reverse=True):
        text = "\n".join([f"# {name}", *_function_source(package, name).split("\n")[:_MAX_DEFINITION_LINES]])
        found += [f"\n{text}"] * (sum(map(len, found)) + len(text) <= _MAX_DEFINITIONS)
    return "\n".join(found)[:_MAX_DEFINITIONS]


def definitions(module: Module, asked: str) -> str:
    """The source of the functions, classes and constants that a model asked to see."""
    found = []
    for name in re.findall(r"[\w.]+", asked)[:4]:
        matching = [each.name for each in module.functions if f".{name}." in f".{each.name}.".replace(":", ".")][:3]
        assigned = re.search(rf"^.*\b{re.escape(name)}\b[^=\n]*=[^=].*(?:\n[ \t].*){{0,20}}", module.source, re.M)
        texts = [_function_source(module, each) for each in matching] or ([assigned[0]] if assigned else [])
        found.append("```\n" + "\n\n".join(texts) + "\n```" if texts else f"`{name}` is not defined in {module.path}.")
    return "\n\n".join(found)[:_MAX_SOURCE]


def _function_source(module: Module, name: str) -> str:
    lines = module.source.split("\n")
    spans = (lines[each.first_line - 1 : each.last_line] for each in module.functions if each.name == name)
    return textwrap.dedent("\n".join(line for span in spans for line in span))[:_MAX_SOURCE]
