"""The optimizer as a subject: its strategy's settings and policy, and the model and prompts that it may use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ci_eval.parts import Part
from ci_eval.results import PartKind
from ci_eval.suites.subjects import PromptedSubject


@dataclass(frozen=True, kw_only=True)
class OptimizerSubject(PromptedSubject):
    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """A strategy knows the prompts by their places, so their order is among its settings."""
        settings = Part(kind=PartKind.SETTINGS, facts={**self.settings, "prompts": list(self.prompts)})
        return tuple(settings if part.key == settings.key else part for part in super().parts)
