"""A prompt file that holds several messages, and settings of the request beside them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError

Message = tuple[str, str]  # a role, and text
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "model": "assistant"}


@dataclass(frozen=True, kw_only=True)
class ChatTemplate(PromptTemplate):
    """Its `sources` are whole files, for people to compare. Only what `fill` gives is ever sent."""

    fill: Callable[[dict[str, Any]], Sequence[Message]] = field(compare=False)
    facts: Any  # as JSON, all that `fill` depends on
    words: frozenset[str]  # every name that `fill` may read is among them
    # All else in the file that may alter a request. Parameters have the names of OpenAI's chat API.
    settings: Mapping[str, Any]
    tree: Tree = field(compare=False, repr=False)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.facts, dict(self.settings))

    @cached_property
    def variables(self) -> frozenset[str]:
        return self.words

    def messages(self, variables: Mapping[str, Any]) -> list[Message]:
        plain = json.loads(json.dumps(dict(variables), default=str))  # which print as their own tools print them
        messages = [(role.lower(), text) for role, text in self.fill(plain) if text.strip()]
        if other := [role for role, _ in messages if role not in _ROLES]:
            raise ConfigError(f"{self.path} has a `{other[0]}` message; measure such a prompt with `provider: command`")
        if not messages:
            raise ConfigError(f"{self.path} gives no message; check its variables")
        return [(_ROLES[role], text) for role, text in messages]

    def render(self, variables: Mapping[str, Any]) -> str:
        """For a place that takes one text, as `system` does."""
        messages = self.messages(variables)
        if len({role for role, _ in messages}) > 1:
            raise ConfigError(f"{self.path} has messages of several roles; name it under `prompt`")
        return "\n\n".join(text for _, text in messages)
