"""One entry of `agents`, as a subject. To the run it is a model, whose endpoint, key and price are its model's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section
from ci_eval.config.tree import File, Tree
from ci_eval.context import RunContext
from ci_eval.models.base import Model, ModelSpec, Prompt
from ci_eval.models.http import wires
from ci_eval.models.http.service import ServedSpec
from ci_eval.models.providers.hosted import HostedSpec
from ci_eval.models.providers.programs import files_digest, in_folder, named_files, read_files, with_own_python
from ci_eval.results import ChangedPart, Spend
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.agent.options import AgentOptions
from ci_eval.suites.agent.presets import PACK_PYTHON, PRESETS, PYTHON_FOLDER, Api, packer
from ci_eval.suites.base import Subject
from ci_eval.suites.subjects import choose_model

_APIS: dict[wires.Wire, Api] = {wires.OPENAI: "chat", wires.RESPONSES: "responses", wires.ANTHROPIC: "messages"}
_HOW_TO_SPEAK = {
    "chat": "`provider: openai`",
    "responses": "`provider: openai` and `api: responses`",
    "messages": "`provider: anthropic`",
}
# For a request that sets no limit. A step may hold a whole file, and the reasoning that led to it.
_STEP_TOKENS = 16_384


@dataclass(frozen=True, kw_only=True)
class AgentProgram:
    name: str
    options: AgentOptions
    own_files: tuple[File, ...] = ()  # by their paths from the repository's root
    folder: str = ""  # the config's

    @property
    def version(self) -> str | None:
        return self.options.version or (PRESETS[self.options.preset].version if self.options.preset else None)

    @cached_property
    def recipe(self) -> Recipe | None:
        """None if there is nothing to install."""
        options, name = self.options, f"the agent `{self.name}`"
        if options.preset and self.version:
            return PRESETS[options.preset].recipe(name, self.version, options.image)
        if not options.setup_commands:
            return None
        # What `pip install` put into the virtual environment goes where the packed Python finds it.
        keep_packages = ("sh", "-c", f'cp -R "$VIRTUAL_ENV/lib" {PYTHON_FOLDER}/')
        recipe = Recipe(
            name=name,
            files=(*self.own_files, packer()),
            commands=(*(in_folder(self.folder, each) for each in options.setup_commands), PACK_PYTHON, keep_packages),
            env=options.env,
            image=options.image,
        )
        return with_own_python(recipe)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """As JSON, all that can alter what it does."""
        given = self.options.model_dump(mode="json", exclude={"model", "instructions"})
        return given | {"version": self.version, "files": {file.path: files_digest([file]) for file in self.own_files}}

    def command(self, top: str) -> tuple[str, ...]:
        """`top` is where a job has the agent's files."""
        options = self.options
        if options.preset:
            return ("sh", "-c", PRESETS[options.preset].script, options.preset, *options.args)
        paths = {file.path for file in self.own_files}

        def placed(word: str, *, is_program: bool = False) -> str:
            path = posixpath.normpath(posixpath.join(self.folder, word))
            return posixpath.join(top, path) if path in paths or (is_program and "/" in word) else word

        program, *arguments = (*(options.command or ()), *options.args)
        if self.recipe and program in ("python", "python3"):
            program = f"{top}/{PYTHON_FOLDER}/python3"
        return (placed(program, is_program=True), *map(placed, arguments))


@dataclass(frozen=True, kw_only=True)
class AgentSpec(ServedSpec):
    program: AgentProgram
    hosted: HostedSpec | None
    style: Literal["program"] = "program"

    @property
    def concurrency(self) -> int:
        return self.hosted.concurrency if self.hosted else 4

    @property
    def settings(self) -> dict[str, Any]:
        return self.hosted.settings | {"max_tokens": self.step_tokens} if self.hosted else {}

    @property
    def parts(self) -> dict[ChangedPart, dict[str, Any]]:
        return {"agent": self.program.facts}

    @property
    def api(self) -> Api | None:
        return _APIS[self.hosted.wire] if self.hosted else None

    @property
    def step_tokens(self) -> int:
        options = self.hosted.options if self.hosted else None
        return (
            (wires.output_limit(options.params) or options.max_tokens)
            if options and options.has_limit
            else _STEP_TOKENS
        )

    def with_parts_of(self, other: ModelSpec) -> ModelSpec:
        return replace(self, program=other.program) if isinstance(other, AgentSpec) else self

    def worst_cost(self, prompt: Prompt) -> Spend:
        """A guess: every call at its limit on output, up to the trial's limits. The cap goes by the real calls."""
        if not (self.service and self.hosted):
            return Spend()
        limits = self.program.options.limits
        step = self.service.worst_cost({"prompt": prompt.text, "max_tokens": self.step_tokens}, wires.OPENAI)
        usd, tokens = step.usd * limits.calls, step.tokens * limits.calls
        return Spend(usd=min(usd, limits.usd or usd), tokens=min(tokens, limits.tokens or tokens), calls=limits.calls)

    def open(self, context: RunContext) -> Model:
        from ci_eval.suites.agent.trial import AgentRunner

        return cast(Model, AgentRunner(self, context))  # it takes tasks, and only this kind of suite ever holds it


def read_agent(name: str, section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> Subject:
    options = section.parse(AgentOptions)
    named = named_files([(*options.command, *options.args), *options.setup_commands], tree) if options.command else []
    files = read_files([*options.files, *named], section.at("files"), tree)
    for file in files:
        if file.path == section.file or posixpath.basename(file.path) in ("task.toml", "solve.sh"):
            raise section.at("files").error(f"takes in `{file.path}`; name only the agent's own files, and no task's")
    hosted = _hosted(options, section.at("model"), models) if options.model else None
    spec = AgentSpec(
        name=options.model or name,
        service=hosted.service if hosted else None,
        hosted=hosted,
        program=AgentProgram(name=name, options=options, own_files=files, folder=tree.folder),
    )
    prompts = {
        _in_workspace(file.path, tree.folder): PromptTemplate(
            file.path, {file.path: file.data.decode(errors="surrogateescape")}, {}
        )
        for file in read_files(options.instructions, section.at("instructions"), tree)
    }
    return Subject(model=spec, prompts=prompts, has_separate_prompts=True)


def instruction_files(subject: Subject) -> dict[str, File]:
    """By their paths in a workspace. They are sent as they stand, and a script can be run."""
    texts = {path: prompt.sources[prompt.path] for path, prompt in subject.prompts.items()}
    return {
        path: File(path, text.encode(errors="surrogateescape"), text.startswith("#!")) for path, text in texts.items()
    }


def _in_workspace(path: str, folder: str) -> str:
    return re.sub(r"^(\.\./)+", "", posixpath.relpath(f"/{path}", f"/{folder}"))


def _hosted(options: AgentOptions, place: Section, models: Mapping[str, ModelSpec]) -> HostedSpec:
    model = choose_model(place, models)
    apis = PRESETS[options.preset].apis if options.preset else tuple(_APIS.values())
    if not (isinstance(model, HostedSpec) and model.style == "chat" and _APIS[model.wire] in apis):
        ways = ", or ".join(_HOW_TO_SPEAK[api] for api in apis)
        raise place.error(f"{options.preset or 'an agent'} cannot talk to `{model.name}`; choose a model with {ways}")
    return model
