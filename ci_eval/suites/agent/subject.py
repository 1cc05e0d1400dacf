"""One entry of `agents`, as a subject: its program, its model and each of its instruction files."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ci_eval.cache import digest
from ci_eval.config.section import Section
from ci_eval.config.tree import File, Tree
from ci_eval.context import RunContext
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.models.http.wires import OPENAI
from ci_eval.models.providers.hosted import HostedSpec
from ci_eval.models.providers.program_files import SCRIPT_SUFFIXES
from ci_eval.models.providers.programs import read_files, read_program
from ci_eval.parts import Part
from ci_eval.results import PartKind, Spend
from ci_eval.suites.agent.instructions import Instructions, imported_by, in_workspace
from ci_eval.suites.agent.options import AgentOptions
from ci_eval.suites.agent.presets import PRESETS
from ci_eval.suites.agent.program import APIS, AgentProgram, AgentSetup
from ci_eval.suites.base import Subject
from ci_eval.suites.subjects import choose_model

if TYPE_CHECKING:
    from ci_eval.suites.agent.trial import AgentRunner

_HOW_TO_SPEAK = {
    "chat": "`provider: openai`",
    "responses": "`provider: openai` and `api: responses`",
    "messages": "`provider: anthropic`",
}


@dataclass(frozen=True, kw_only=True)
class InstructionFile:
    place: str  # in the workspace
    file: File
    is_listed: bool = False  # in `instructions`, so the agent is told of it
    repository: str = ""  # the only one whose workspaces have it

    @cached_property
    def part(self) -> Part:
        file = self.file
        return Part(
            kind=PartKind.PROMPT,
            name=f"{self.repository}:{self.place}",
            facts={"contents": digest(file.data), "executable": file.executable, "listed": self.is_listed},
            contents={file.path: file.data},
            path=file.path,
        )


@dataclass(frozen=True)
class AgentResponder(AgentSetup):
    def worst_cost(self, prompt: Prompt) -> Spend:
        """A guess: every call at its limit on output, up to the trial's limits. The cap goes by the real calls."""
        if self.model is None:
            return Spend()
        limits = self.program.options.limits
        step = self.model.service.worst_cost({"prompt": prompt.text, "max_tokens": self.step_tokens}, OPENAI)
        usd, tokens = step.usd * limits.calls, step.tokens * limits.calls
        return Spend(usd=min(usd, limits.usd or usd), tokens=min(tokens, limits.tokens or tokens), calls=limits.calls)

    def open(self, context: RunContext) -> AgentRunner:
        from ci_eval.suites.agent.trial import AgentRunner

        return AgentRunner(self, context)


@dataclass(frozen=True, kw_only=True)
class AgentSubject:
    program: AgentProgram
    model: HostedSpec | None
    instructions: tuple[InstructionFile, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)  # the suite's, as JSON
    tree: Tree = field(repr=False, compare=False)
    cell: tuple[str, str] | None = None

    @cached_property
    def responder(self) -> AgentResponder:
        return AgentResponder(self.program, self.model)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        settings = Part(kind=PartKind.SETTINGS, facts=self.settings)
        return (*(each.part for each in self.instructions), *self.responder.parts, settings)

    def with_part_of(self, other: Subject, part: Part) -> Self | None:
        assert isinstance(other, AgentSubject)
        if part.kind is PartKind.PROMPT:
            kept = [each for each in self.instructions if each.part.key != part.key]
            return self._having([*kept, *(each for each in other.instructions if each.part.key == part.key)])
        if part.kind is PartKind.AGENT:
            return replace(self, program=other.program)
        return replace(self, model=other.model) if part.kind is PartKind.MODEL else None

    def with_model(self, model: ModelSpec) -> Self:
        assert isinstance(model, HostedSpec)
        return replace(self, model=model)

    def with_project(self, repository: str, files: Instructions) -> Self:
        imported = {each.place for each in self.instructions if not each.repository}
        own = (InstructionFile(place=at, file=files[at], repository=repository) for at in files.keys() - imported)
        return self._having([*self.instructions, *own])

    def on_cases_of(self, base: Subject | None) -> Self:
        return self

    def question(self, prompt: Prompt) -> str:
        return prompt.text

    def _having(self, instructions: list[InstructionFile]) -> Self:
        # In an order of their own, so that undoing one gives the very subject that the other side has.
        return replace(self, instructions=tuple(sorted(instructions, key=lambda each: (each.place, each.repository))))


def read_agent(name: str, section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> AgentSubject:
    options = section.parse(AgentOptions)
    listed = read_files(options.instructions, section.at("instructions"), tree)
    places = in_workspace(listed, tree.folder)

    def is_own(path: str) -> bool:
        """It starts in a task's workspace, so the source files and instructions that it names are those."""
        return not path.endswith((*SCRIPT_SUFFIXES, "/task.toml")) and path not in {file.path for file in listed}

    commands = [(*options.command, *options.args), *options.setup_commands] if options.command else []
    given, reached = read_program(options.files, commands, options.env, section, tree, is_own)
    for file in given:
        if file.path == section.file or posixpath.basename(file.path) in ("task.toml", "solve.sh"):
            raise section.at("files").error(f"takes in `{file.path}`; name only the agent's own files, and no task's")
    files = in_workspace(imported_by(listed, tree), tree.folder) | places
    return AgentSubject(
        program=AgentProgram(name=name, options=options, own_files=(*given, *reached), folder=tree.folder),
        model=_hosted(options, section.at("model"), models) if options.model else None,
        instructions=tuple(
            InstructionFile(place=place, file=files[place], is_listed=place in places) for place in sorted(files)
        ),
        tree=tree,
    )


def _hosted(options: AgentOptions, place: Section, models: Mapping[str, ModelSpec]) -> HostedSpec:
    model = choose_model(place, models)
    apis = PRESETS[options.preset].apis if options.preset else tuple(APIS.values())
    if not (isinstance(model, HostedSpec) and model.style == "chat" and APIS[model.wire] in apis):
        ways = ", or ".join(_HOW_TO_SPEAK[api] for api in apis)
        raise place.error(f"{options.preset or 'an agent'} cannot talk to `{model.name}`; choose a model with {ways}")
    return model
