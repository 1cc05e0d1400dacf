"""Prompts with the model or app that answers them, and how a suite's `model` and `prompt` make a grid of those."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Self, cast

from ci_eval.cache import digest
from ci_eval.config.chat_templates import ChatTemplate
from ci_eval.config.prompts import PromptTemplate, Syntax
from ci_eval.config.schema import SuiteOptions
from ci_eval.config.section import Section, suggest
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.parts import Part
from ci_eval.results import PartKind
from ci_eval.suites.base import Subject
from ci_eval.suites.file_settings import with_file_settings
from ci_eval.suites.variables import CaseVariables, on_base_cases


class PromptedOptions(SuiteOptions):
    """The keys of a suite that has a `prompt` and a `system`.

    A prompt can stay where your app keeps it. Only an edit to its text starts a run. It may be:

    - a whole file, as `prompts/sql.md`;
    - a constant in Python, JavaScript or TypeScript, as `app/prompts.py:SYSTEM`. Dots lead into a class, a dict or
      an object;
    - a key in a YAML, JSON or TOML file, as `prompts.yml:sql.system`. A number picks from a list;
    - a `.prompty`, `.prompt.yml` or Dotprompt file, which is sent with its roles and parameters;
    - in a codegen suite, the text itself.
    """

    prompt_format: Syntax | None = None
    """`jinja` has `{{ name }}`, loops, filters and includes. `placeholders` has `{name}`, as in `str.format`. `text`
    is sent as it stands. By default the text decides, and a constant with no variable is `text`."""
    system_format: Syntax | None = None
    """The same, for `system`."""

    NAMING: ClassVar[frozenset[str]] = frozenset({"model", "prompt", "system", "prompt_format", "system_format"})


@dataclass(frozen=True, kw_only=True)
class PromptedSubject:
    model: ModelSpec | None
    prompts: Mapping[str, PromptTemplate] = field(default_factory=dict)  # by role, such as "prompt" or "system"
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON
    variables: CaseVariables = field(default_factory=CaseVariables)
    cell: tuple[str, str] | None = None
    is_numbered: bool = False  # its cell's prompt stands in the config, and has no name
    # What its prompt files set besides their messages, by role and key; and the keys of that which its requests lack.
    file_settings: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    unsent: frozenset[tuple[str, str]] = frozenset()
    unmeasurable: str = ""  # why a comparison with the base would miss an edit

    @property
    def responder(self) -> ModelSpec | None:
        return self.model

    @property
    def matching_keys(self) -> tuple[object, object, object]:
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
        subject = replace(self, variables=on_base_cases(self.variables, theirs))
        return replace(subject, unmeasurable=self._unsent_edit(base)) if isinstance(base, PromptedSubject) else subject

    def with_settings_of_files(self) -> Self:
        model, prompts, unsent = self.model, dict(self.prompts), set[tuple[str, str]]()
        settings: dict[tuple[str, str], Any] = {}
        for role, template in reversed([*self.prompts.items()]):  # the prompt's own come last
            if isinstance(template, ChatTemplate) and model:
                model, applied = with_file_settings(model, template)
                settings |= {(role, key): value for key, value in template.settings.items()}
                if left := [key for key in template.settings if key not in applied]:
                    unsent |= {(role, key) for key in left}
                    keys = ", ".join(f"`{key}`" for key in left)
                    warning = f"What {template.path} sets as {keys} is not sent to `{model.name}`. {template.warning}"
                    prompts[role] = replace(template, warning=warning.strip())
        return replace(self, model=model, prompts=prompts, file_settings=settings, unsent=frozenset(unsent))

    def render(self, variables: Mapping[str, Any]) -> Prompt:
        system = [self.prompts["system"].render(variables)] if "system" in self.prompts else []
        template = self.prompts.get("prompt")
        if not isinstance(template, ChatTemplate):
            return Prompt(text=template.render(variables) if template else "", system=next(iter(system), None))
        *earlier, (role, text) = template.messages(variables)
        while earlier and earlier[0][0] == "system":
            system.append(earlier.pop(0)[1])
        history = [(each, said) for each, said in earlier if each in ("user", "assistant")]
        # A request needs a question, so a file of system messages alone asks its last.
        if role == "assistant" or history != earlier or (role == "system" and history):
            raise ConfigError(
                f"{template.path} must have its system messages first and end with the user's; "
                "or measure your app itself with `provider: command`"
            )
        return Prompt(text=text, system="\n\n".join(system) or None, history=cast(Any, tuple(history)))

    def _unsent_edit(self, base: PromptedSubject) -> str:
        removed = base.unsent - self.file_settings.keys()
        for role, key in sorted(self.unsent | removed):
            is_edited = digest(base.file_settings.get((role, key))) != digest(self.file_settings.get((role, key)))
            if is_edited and all(isinstance(each.prompts.get(role), ChatTemplate) for each in (base, self)):
                fix = (
                    "name the same one under `models`"
                    if key == "model"
                    else "measure your app with `provider: command`"
                )
                return f"the change edits `{key}` in {self.prompts[role].path}, which this suite does not send; {fix}"
        return ""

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
        subjects.append(replace(make(model, prompt).with_settings_of_files(), cell=cell, is_numbered=name != text))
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
