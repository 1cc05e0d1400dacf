"""One entry of `agents`, as a subject: its program, its model and each of its instruction files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from ci_eval.cache import digest
from ci_eval.config.section import Section
from ci_eval.config.text import decode_leniently
from ci_eval.config.tree import File, Tree
from ci_eval.context import RunContext
from ci_eval.languages.layout import is_under
from ci_eval.models.base import ModelSpec, Prompt
from ci_eval.models.http.wires import OPENAI
from ci_eval.models.providers.hosted import HostedSpec
from ci_eval.models.providers.program_files import SCRIPT_SUFFIXES
from ci_eval.models.providers.programs import read_files, read_given, read_named, read_program
from ci_eval.parts import Part
from ci_eval.results import PartKind, Spend
from ci_eval.suites.agent.instructions import imported_by, in_workspace, is_above, project_instructions
from ci_eval.suites.agent.options import AgentOptions
from ci_eval.suites.agent.presets import PRESETS
from ci_eval.suites.agent.program import APIS, AgentProgram, AgentSetup
from ci_eval.suites.agent.started_files import started_by
from ci_eval.suites.base import Subject
from ci_eval.suites.subjects import choose_model

if TYPE_CHECKING:
    from ci_eval.suites.agent.trial import AgentRunner

_SETTINGS_FILE = re.compile(r"(\.mcp\.json|\.codex/[\w.]+\.(toml|json)|\.claude/[\w.]+\.json)$")
_OWN_FILE = re.compile(r'\$\{?CI_EVAL_AGENT\}?"?/([\w./@+-]+)')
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
            facts={"contents": digest(file.contents), "executable": file.executable, "listed": self.is_listed},
            contents={file.path: file.contents},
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
    # An agent of a grid that does not list one of these is meant to do without it.
    listed_in_grid: tuple[InstructionFile, ...] = ()
    watched: tuple[str, ...] = ()  # the paths that the suite's `watch` matches
    named_scripts: tuple[File, ...] = ()  # they count only where a workspace has them
    projects: Mapping[str, str] = field(default_factory=dict)  # the folder of each `local` source, by its name
    settings: Mapping[str, Any] = field(default_factory=dict)  # the suite's, as JSON
    tree: Tree = field(repr=False, compare=False)
    cell: tuple[str, str] | None = None
    unmeasurable: str = ""

    @property
    def matching_keys(self) -> tuple[object, object, object]:
        return self.cell, self.program.name, [each.file.path for each in self.instructions]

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

    def with_project(self, repository: str, folder: str) -> Self:
        replaced = {each.place for each in self.listed_in_grid if not is_above(each.file, folder)}
        files = project_instructions(folder, self.tree, replaced, self.watched)
        taken = {each.place for each in self.instructions if not (each.repository or is_above(each.file, folder))}
        own = (InstructionFile(place=at, file=files[at], repository=repository) for at in files.keys() - taken)
        scripts = {file.path: file for file in self.named_scripts if is_under(file.path, folder)}
        scripts |= {file.path: file for file in self.program.scripts}
        program = replace(self.program, scripts=tuple(scripts[path] for path in sorted(scripts)))
        subject = replace(self, program=program, projects={**self.projects, repository: folder})
        return subject._having([*(each for each in self.instructions if each.repository != repository), *own])

    @cached_property
    def laid_over(self) -> tuple[InstructionFile, ...]:
        """A `local` source has the base's copy of each file of the subject, which the agent could use by mistake."""
        given = (each.file for each in self.instructions if not each.repository)
        copies = (
            InstructionFile(place=place, file=file, repository=repository)
            for file in (*self.program.own_files, *self.program.scripts, *given)
            for repository, folder in self.projects.items()
            if is_under(file.path, folder)
            for place in in_workspace([file], folder)
        )
        return (*copies, *self.instructions)

    def copy_of(self, path: str) -> File | None:
        """This side's, of a file that only the other side counts as its own."""
        root = Tree(self.tree.store)
        return next(iter(read_named([path], root)), None)

    def on_cases_of(self, base: Subject | None) -> Self:
        """The base's tasks are of its own projects, whatever the change calls those, and wherever it puts them."""
        subject, theirs = self, base.projects if isinstance(base, AgentSubject) else {}
        # An agent that the change adds to the grid takes no file from one that read it unlisted.
        unlisted = (
            {each.place for each in base.instructions if each.repository} if isinstance(base, AgentSubject) else ()
        )
        if (listed := tuple(each for each in self.listed_in_grid if each.place not in unlisted)) != self.listed_in_grid:
            subject = replace(self, listed_in_grid=listed)
            for repository, folder in self.projects.items():
                subject = subject.with_project(repository, folder)
        new_folders = (folder for folder in self.projects.values() if folder not in theirs.values())
        for repository, folder in theirs.items():
            place = (
                folder if self.tree.store.names(folder) else self.projects.get(repository) or next(new_folders, folder)
            )
            if self.projects.get(repository) != place:
                subject = subject.with_project(repository, place)
        return subject

    def question(self, prompt: Prompt) -> str:
        return prompt.text

    def _having(self, instructions: list[InstructionFile]) -> Self:
        # In an order of their own, so that undoing one gives the very subject that the other side has.
        return replace(self, instructions=tuple(sorted(instructions, key=lambda each: (each.place, each.repository))))


def read_agent(name: str, section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> AgentSubject:
    options = section.parse(AgentOptions)
    listed = read_files(options.instructions, section.at("instructions"), tree)
    places = in_workspace(listed, tree.folder)

    if lost := [file.path for file in listed if file not in places.values()]:
        raise section.at("instructions").error(f"`{lost[0]}` and another file would lie at one path; list only one")

    def may_use(path: str) -> bool:
        return not path.endswith("/task.toml") and path not in {file.path for file in listed}

    def is_own(path: str) -> bool:
        """It starts in a task's workspace, so the source files that it names are those, and may hold an answer."""
        return may_use(path) and not path.endswith(SCRIPT_SUFFIXES)

    commands = [(*options.command, *options.args), *options.setup_commands] if options.command else []
    read_files(options.setup_files or (), section.at("setup_files"), tree)  # to name the key, if one matches nothing
    own_patterns = [*options.files, *(options.setup_files or ())]
    given = read_given(own_patterns, commands, section, tree)
    texts = chain(map(" ".join, commands), (decode_leniently(file.data) for file in given))
    outside = (posixpath.relpath(f"/{path}", f"/{tree.folder}") for text in texts for path in _OWN_FILE.findall(text))
    patterns = [*own_patterns, *filter(tree.exists, outside)]
    given, reached = read_program(patterns, commands, options.env, section, tree, is_own)
    _, named = read_program(patterns, commands, options.env, section, tree, may_use)
    for file in given:
        located = Tree(tree.store).locate(file.path)
        if located == section.file or posixpath.basename(located) in ("task.toml", "solve.sh"):
            raise section.at("files").error(f"takes in `{file.path}`; name only the agent's own files, and no task's")
    settings = [file for file in listed if _SETTINGS_FILE.search(file.path)]
    started = started_by(settings, tree) if settings else []
    files = in_workspace([*imported_by(listed, tree), *started], tree.folder) | places
    return AgentSubject(
        program=AgentProgram(name=name, options=options, own_files=(*given, *reached), folder=tree.folder),
        model=_hosted(options, section.at("model"), models) if options.model else None,
        instructions=tuple(
            InstructionFile(place=place, file=files[place], is_listed=place in places) for place in sorted(files)
        ),
        named_scripts=tuple(file for file in named if file not in reached),
        tree=tree,
    )


def _hosted(options: AgentOptions, place: Section, models: Mapping[str, ModelSpec]) -> HostedSpec:
    model = choose_model(place, models)
    apis = PRESETS[options.preset].apis if options.preset else tuple(APIS.values())
    if not (isinstance(model, HostedSpec) and model.style == "chat" and APIS[model.wire] in apis):
        ways = ", or ".join(_HOW_TO_SPEAK[api] for api in apis)
        raise place.error(f"{options.preset or 'an agent'} cannot talk to `{model.name}`; choose a model with {ways}")
    return model
