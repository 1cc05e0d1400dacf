"""`provider: ngram`, the embedded model. It needs no key, yet gets better or worse as a prompt does."""

from __future__ import annotations

import random
import time
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from ci_eval.cache import unordered_digest
from ci_eval.config.section import Options, Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models.base import Finish, PlainSpec, Prompt, Reply, settings_of
from ci_eval.models.replies.stored import cached_reply
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Spend


class NgramParams(Options):
    """How the embedded model draws its reply."""

    temperature: float = Field(0, ge=0)
    """With 0, it takes the best match."""
    seed: int = 0
    """Fixes the draw."""
    stop: tuple[str, ...] | str = ()
    """Texts at which the reply ends."""


class NgramOptions(Options):
    """The embedded model, which continues a prompt from the best matches inside that same prompt.

    It knows nothing else, so its score follows the context that a prompt gives. End the prompt at the cursor, with
    the suffix and related code before it.
    """

    provider: Literal["ngram"]
    model: str = "ngram"
    """Only a label."""
    max_tokens: int = Field(64, ge=1, le=8192)
    """The longest reply."""
    params: NgramParams = NgramParams()
    """How it draws."""
    price: Literal["free"] = "free"


@dataclass(frozen=True, kw_only=True)
class NgramSpec(PlainSpec):
    options: NgramOptions
    style: Literal["completion"] = "completion"
    concurrency: int = 1

    @property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.options)

    def worst_cost(self, prompt: Prompt) -> Spend:
        return Spend(tokens=len(_text(prompt)) + self.options.max_tokens, calls=1)

    def open(self, context: RunContext) -> NgramModel:
        return NgramModel(self, context)


@dataclass(frozen=True)
class NgramModel:
    spec: NgramSpec
    context: RunContext
    description: str = "ngram"

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        from ci_eval.models.providers.continuation import VERSION

        temperature = self.spec.options.params.temperature if prompt.temperature is None else prompt.temperature
        key = unordered_digest(VERSION, self.spec.settings, _text(prompt), float(temperature), sample.unwatched.name)
        return cached_reply(self.context.cache, key, lambda: self._ask(_text(prompt), temperature, key))

    def _ask(self, text: str, temperature: float, seed: str) -> Reply:
        from ci_eval.models.providers.continuation import continue_tokens, tokenize

        started = time.monotonic()
        limit, stop = self.spec.options.max_tokens, self.spec.options.params.stop
        stops = [each for each in ((stop,) if isinstance(stop, str) else stop) if each]
        tokens = tokenize(text)
        answer, count, finish = "", 0, Finish.COMPLETE
        with self.context.budget.reserve(Spend(tokens=len(tokens) + limit, calls=1)) as reservation:
            for piece in continue_tokens(tokens, temperature, random.Random(seed)):
                answer, count = answer + piece, count + 1
                if ends := [answer.index(each) for each in stops if each in answer]:
                    answer = answer[: min(ends)]
                    break
                if count == limit:
                    finish = Finish.TRUNCATED
                    break
            reservation.settle(Spend(tokens=len(tokens) + count, calls=1, seconds=time.monotonic() - started))
        return Reply(text=answer, finish=finish, cost=reservation.charge)

    def close(self) -> None:
        pass


def _text(prompt: Prompt) -> str:
    return "\n".join([*filter(None, [prompt.system]), *(text for _, text in prompt.history), prompt.text])


OPTIONS = NgramOptions


def load(name: str, section: Section, tree: Tree) -> NgramSpec:
    return NgramSpec(name=name, options=section.parse(OPTIONS))
