"""The optimizer as a subject: its strategy's settings and policy, and the model and prompts that it may use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ci_eval.parts import Part
from ci_eval.results import PartKind
from ci_eval.suites.base import Subject
from ci_eval.suites.subjects import PromptedSubject
from ci_eval.testgen.strategies import PLAIN_SEARCH

_SCORED_OTHERWISE = (
    "the base is scored by its model's tests alone, and the change asks no model, so their scores cannot be compared; "
    "first merge `scored_tests: all`"
)


@dataclass(frozen=True, kw_only=True)
class OptimizerSubject(PromptedSubject):
    scores_only_models_tests: bool = False  # where it asks a model

    @property
    def asks_model(self) -> bool:
        is_allowed = "model" in (self.settings["generators"] or ["model"])
        return bool(self.model) and is_allowed and self.settings["strategy"] != PLAIN_SEARCH

    def on_cases_of(self, base: Subject | None) -> Self:
        subject = super().on_cases_of(base)
        is_models_score = isinstance(base, OptimizerSubject) and base.scores_only_models_tests and base.asks_model
        return replace(subject, unmeasurable=_SCORED_OTHERWISE) if is_models_score and not self.asks_model else subject

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """A strategy knows the prompts by their places, so their order is among its settings."""
        settings = Part(kind=PartKind.SETTINGS, facts={**self.settings, "prompts": list(self.prompts)})
        return tuple(settings if part.key == settings.key else part for part in super().parts)
