"""Asks a model for tests of one function."""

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
from ci_eval.testgen.target import Module, Target, Test

_MAX_SOURCE = 6000
_MAX_LINES_SHOWN = 12
_MAX_TESTS_ASKED = 6
_REQUEST = re.compile(r"^\W*NEED:\s*(.+)$", re.MULTILINE)


def built_in_templates(style: str) -> dict[str, PromptTemplate]:
    names = ("completion",) if style == "completion" else ("unit", "property", "fuzz")
    return {name: PromptTemplate.built_in(f"tests-{name}.j2") for name in names}


def blank_variables(target: Target, module: str, path: str) -> dict[str, Any]:
    """Every variable that a template may read."""
    text = dict.fromkeys(("function", "source", "uncovered", "mutant", "error", "example", "template"), "")
    facts = {"language": target.language, "framework": target.framework, "module": module, "path": path}
    return {**facts, **text, "hints": [], "count": _MAX_TESTS_ASKED}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """A model, with the prompts that a strategy can choose among."""

    spec: ModelSpec
    model: Model
    templates: Mapping[str, PromptTemplate]
    sample: SampleId = USUAL_SAMPLE


class ModelGenerator:
    """One run's exchanges with the model."""

    def __init__(
        self, model_config: ModelConfig, target: Target, pool: KeptTests, loop_budget: LoopBudget, seed: int
    ) -> None:
        self.exchanges: list[dict[str, Any]] = []
        self.receipts: dict[str, float] = {}
        self.errors: dict[str, str] = {}  # the last, by function
        self.is_out_of_money = False
        self._model_config = model_config
        self._target = target
        self._pool = pool
        self._loop_budget = loop_budget
        self._seed = seed

    def ask(self, action: Action, example: Test | None) -> Sequence[Test]:
        module = self._pool.module.home_of(action.focus)
        variables = self._variables(action, example)
        text = self._model_config.templates[variables["template"]].render(variables)
        prompt = Prompt(text=text, variables=variables, temperature=action.temperature)
        reply = self._complete(prompt, action.focus)
        if self._model_config.spec.style == "completion":
            reply = text.rpartition("\n\n")[2] + reply  # the prompt's last paragraph began the test
        tests = self._target.syntax.split(reply, module)
        if not tests and (asked := _REQUEST.search(reply)):
            answer = f"{definitions(module, asked[1])}\n\nNow write the tests."
            history = (("user", text), ("assistant", reply))
            reply = self._complete(replace(prompt, text=answer, history=history), action.focus)  # type: ignore[arg-type]
            tests = self._target.syntax.split(reply, module)
        return tests[: action.batch_size]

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
            "uncovered": "\n".join(
                f"{line - module.offset}: {lines[line - 1].strip()}" for line in shown if line <= len(lines)
            ),
            "mutant": random.Random(action.seed).choice(survivors).diff if survivors else "",
            "error": self.errors.get(action.focus, ""),
            "example": example.code if example else "",
            "hints": list(action.hints),
            "count": min(action.batch_size, _MAX_TESTS_ASKED),
        }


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
