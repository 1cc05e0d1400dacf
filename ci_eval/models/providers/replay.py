"""`provider: replay`: recorded replies from a JSON Lines file, at their recorded cost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from ci_eval.cache import digest, unordered_digest
from ci_eval.config.json_files import read_json_lines
from ci_eval.config.section import Options, Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, ProviderError
from ci_eval.models.base import Finish, PlainSpec, Prompt, Reply, settings_of
from ci_eval.models.replies.stored import cached_reply
from ci_eval.models.sample_id import SampleId
from ci_eval.results import Spend

FORMAT_VERSION = 1


class ReplayOptions(Options):
    """Recorded replies, served at their recorded cost."""

    provider: Literal["replay"]
    file: str
    """JSON Lines. Each has a `reply`, and says by `prompt`, `match` or `variables` what it answers."""
    api: Literal["chat", "completions"] = "chat"
    """The kind of model that was recorded."""
    seed: int = 0
    """Changes which line is drawn where several fit."""


class RecordedCost(Options):
    """What a recorded reply charges to the cap."""

    usd: float = Field(0, ge=0)
    """US dollars."""
    tokens: int = Field(0, ge=0)
    """Input and output together."""
    calls: int = Field(1, ge=1)
    """Calls to the model."""
    seconds: float = Field(0, ge=0)
    """Its latency."""


class Recording(Options):
    """One line of a replay file.

    A line fits if all that it gives agrees, and lines with a `prompt` come first. If none fits, the case is
    `errored`.
    """

    version: Literal[1] = 1
    """The line's format."""
    reply: str
    """What the model said."""
    prompt: str | None = None
    """The exact prompt."""
    match: str = ""
    """Text that the prompt holds."""
    variables: dict[str, Any] = {}
    """Variables of the case."""
    temperature: float | None = None
    """The one that was asked for."""
    finish: Finish = Finish.COMPLETE
    """How the reply ended."""
    cost: RecordedCost = RecordedCost()
    """What it cost."""

    def fits(self, prompt: Prompt) -> bool:
        return (
            (self.temperature is None or prompt.temperature in (None, self.temperature))
            and all(
                name in prompt.variables and prompt.variables[name] == want for name, want in self.variables.items()
            )
            and self.match in prompt.text
        )


@dataclass(frozen=True, kw_only=True)
class ReplaySpec(PlainSpec):
    options: ReplayOptions
    recordings: tuple[Recording, ...]
    concurrency: int = 1

    @property
    def style(self) -> Literal["chat", "completion"]:
        return "chat" if self.options.api == "chat" else "completion"

    @cached_property
    def settings(self) -> dict[str, Any]:
        replies = unordered_digest([each.model_dump(mode="json") for each in self.recordings])
        return settings_of(self.options, "file") | {"replies": replies}

    @cached_property
    def _by_prompt(self) -> dict[str | None, list[Recording]]:
        groups: dict[str | None, list[Recording]] = {}
        for recording in self.recordings:
            groups.setdefault(recording.prompt, []).append(recording)
        return groups

    def pool(self, prompt: Prompt) -> Sequence[Recording]:
        """Recordings of this very prompt, else those that name no prompt and fit it."""
        exact, loose = (self._by_prompt.get(text, ()) for text in (prompt.text, None))
        return [each for each in exact if each.fits(prompt)] or [each for each in loose if each.fits(prompt)]

    def worst_cost(self, prompt: Prompt) -> Spend:
        costs = [each.cost for each in self.pool(prompt)] or [RecordedCost()]
        return Spend(**{unit: max(getattr(cost, unit) for cost in costs) for unit in ("usd", "tokens", "calls")})

    def open(self, context: RunContext) -> ReplayModel:
        return ReplayModel(self, context)


@dataclass(frozen=True)
class ReplayModel:
    spec: ReplaySpec
    context: RunContext

    @property
    def description(self) -> str:
        return f"replay of {self.spec.options.file}"

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        pool = self.spec.pool(prompt)
        if not pool:
            raise ProviderError(
                f"`{self.spec.options.file}` has no reply for the prompt that ends {prompt.text[-80:]!r}; record one"
            )
        draw = digest(
            self.spec.options.seed,
            prompt.text,
            prompt.system,
            prompt.history,
            prompt.temperature,
            sample.unwatched.name,
        )
        chosen = pool[int(draw, 16) % len(pool)]
        return cached_reply(
            self.context.cache, unordered_digest(draw, chosen.model_dump(mode="json")), lambda: self._pay(chosen)
        )

    def _pay(self, recording: Recording) -> Reply:
        cost = Spend(**recording.cost.model_dump())
        with self.context.budget.reserve(cost):
            return Reply(text=recording.reply, finish=recording.finish, cost=cost)

    def close(self) -> None:
        pass


def _read(text: str, file: str) -> Iterator[Recording]:
    for entry in read_json_lines(text, file):
        entry.check_version(FORMAT_VERSION)
        yield entry.parse(Recording)


OPTIONS = ReplayOptions


def load(name: str, section: Section, tree: Tree) -> ReplaySpec:
    options = section.parse(OPTIONS)
    try:
        text = tree.text(options.file)
    except ConfigError as error:
        raise section.at("file").error(str(error)) from error
    recordings = tuple(_read(text, tree.locate(options.file)))
    if not recordings:
        raise section.at("file").error(f"`{options.file}` has no replies; add one JSON object for each")
    return ReplaySpec(name=name, options=options, recordings=recordings)
