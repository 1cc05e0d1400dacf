"""Prompts with the model or app that answers them, and how a suite's `model` and `prompt` make a grid of those."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Self

from ci_eval.config.prompts import PromptTemplate, Syntax
from ci_eval.config.schema import SuiteOptions
from ci_eval.config.section import Section, suggest
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.parts import Part
from ci_eval.results import PartKind
from ci_eval.suites.base import Subject
from ci_eval.suites.variables import CaseVariables, on_base_cases


class PromptedOptions(SuiteOptions):
    """The keys of a suite that has a `prompt` and a `system`."""

    prompt_format: Syntax | None = None
    """`jinja`, `placeholders` such as {name}, or `text` that is sent as it stands. Found from the text if left out."""
    system_format: Syntax | None = None

    NAMING: ClassVar[frozenset[str]] = frozenset({"model", "prompt", "system", "prompt_format", "system_format"})


@dataclass(frozen=True, kw_only=True)
class PromptedSubject:
    model: ModelSpec | None
    prompts: Mapping[str, PromptTemplate] = field(default_factory=dict)  # by role, such as "prompt" or "system"
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON
    variables: CaseVariables = field(default_factory=CaseVariables)
    cell: tuple[str, str] | None = None
    is_numbered: bool = False  # its cell's prompt stands in the config, and has no name

    @property
    def responder(self) -> ModelSpec | None:
        return self.model

    @property
    def likenesses(self) -> tuple[object, object, object]:
        name = self.model and self.model.name
        # A number goes to another prompt when one is put in before it.
        cell = (name, self.prompts["prompt"].fingerprint) if self.is_numbered else self.cell
        return cell, (name, [template.path for template in self.prompts.values()]), name

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return (
            *(Part.of_prompt(role, template) for role, template in self.prompts.items()),
            *(self.model.parts if self.model else ()),
            Part(kind=PartKind.SETTINGS, facts=self.settings),
            Part(kind=PartKind.VARIABLES, facts=self.variables.values),
        )

    def with_part_of(self, other: Subject, part: Part) -> Self | None:
        assert isinstance(other, PromptedSubject)
        match part.kind:
            case PartKind.PROMPT:
                prompts = {**self.prompts, part.name: other.prompts.get(part.name)}
                return replace(self, prompts={role: template for role, template in prompts.items() if template})
            case PartKind.MODEL if self.model and other.model:
                return replace(self, model=other.model.with_server_of(self.model))
            case PartKind.SERVER if self.model and other.model:
                return replace(self, model=self.model.with_server_of(other.model))
            case PartKind.SETTINGS:
                return replace(self, settings=other.settings)
            case PartKind.VARIABLES:
                return replace(self, variables=other.variables)
        return None

    def with_model(self, model: ModelSpec) -> Self:
        return replace(self, model=model)

    def on_cases_of(self, base: Subject | None) -> Self:
        theirs = base.variables if isinstance(base, PromptedSubject) else CaseVariables()
        return replace(self, variables=on_base_cases(self.variables, theirs))

    def render(self, variables: Mapping[str, Any]) -> Prompt:
        system = self.prompts["system"].render(variables) if "system" in self.prompts else None
        return Prompt(text=self.prompts["prompt"].render(variables), system=system)

    def question(self, prompt: Prompt) -> str:
        """A program whose suite gives no prompt builds its own, from the case's variables."""
        is_program = self.model is not None and self.model.style == "program"
        if is_program and prompt.variables and "prompt" in self.prompts and self.prompts["prompt"].is_built_in:
            given = {name: value for name, value in prompt.variables.items() if value not in ("", [], ())}
            return json.dumps(given, indent=1, ensure_ascii=False, default=str)
        return prompt.text


def make_grid(
    suite: Section,
    make: Callable[[Section, Section], PromptedSubject],
    name_prompt: Callable[[str, int], str] | None = None,
) -> tuple[PromptedSubject, ...]:
    """`make` gets the places of one model and one prompt. `name_prompt` gets a prompt and its number, from 1."""
    cells = list(product(each_listed(suite.at("model")), enumerate(each_listed(suite.at("prompt")), 1)))
    subjects = []
    for model, (number, prompt) in cells:
        text = "default" if prompt.value is None else str(prompt.value)
        name = name_prompt(text, number) if name_prompt and prompt.value is not None else text
        cell = (_name(model), name) if len(cells) > 1 else None
        subjects.append(replace(make(model, prompt), cell=cell, is_numbered=name != text))
    return tuple(subjects)


def choose_model(place: Section, models: Mapping[str, ModelSpec], *, for_holes: bool = False) -> ModelSpec:
    if (name := _name(place)) not in models:
        raise place.error(f"`{name}` is not among `models`; {suggest(name, models)}")
    if models[name].style == "gap" and not for_holes:
        raise place.error(f"`{name}` only fills holes in files; choose a chat or completions model")
    return models[name]


def _name(place: Section) -> str:
    return place.value if isinstance(place.value, str) else place.node.spelling or str(place.value)


def each_listed(place: Section) -> list[Section]:
    if not isinstance(place.value, list):
        return [place]
    if len(set(place.value)) < len(place.value):
        raise place.error("lists the same one twice; keep one")
    return [place.at(index) for index in range(len(place.value))]
