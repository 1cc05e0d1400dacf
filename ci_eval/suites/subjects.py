"""From a suite's `model` and `prompt`, each one or a list, to its subjects."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

from ci_eval.config.prompts import Syntax
from ci_eval.config.schema import SuiteOptions
from ci_eval.config.section import Section, suggest
from ci_eval.models.base import ModelSpec
from ci_eval.suites.base import Subject


class PromptedOptions(SuiteOptions):
    """The keys of a suite that has a `prompt` and a `system`."""

    prompt_format: Syntax | None = None
    """`jinja`, `placeholders` such as {name}, or `text` that is sent as it stands. Found from the text if left out."""
    system_format: Syntax | None = None


def make_grid(
    suite: Section, make: Callable[[Section, Section], Subject], name_prompt: Callable[[str, int], str] | None = None
) -> tuple[Subject, ...]:
    """`make` gets the places of one model and one prompt. `name_prompt` gets a prompt and its number, from 1."""
    cells = list(product(each_listed(suite.at("model")), enumerate(each_listed(suite.at("prompt")), 1)))
    subjects = []
    for model, (number, prompt) in cells:
        text = "default" if prompt.value is None else str(prompt.value)
        name = name_prompt(text, number) if name_prompt and prompt.value is not None else text
        subjects.append(replace(make(model, prompt), cell=(_name(model), name) if len(cells) > 1 else None))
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
