"""An agent's own program: how it is installed and started, and the model that it talks to."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from functools import cached_property

from ci_eval.config.tree import File
from ci_eval.models.http import wires
from ci_eval.models.http.service import Service
from ci_eval.models.providers.hosted import HostedSpec
from ci_eval.models.providers.programs import in_folder, with_own_python
from ci_eval.parts import Part, file_contents, file_facts
from ci_eval.results import PartKind
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.dependency_files import with_dependencies
from ci_eval.suites.agent.options import AgentOptions
from ci_eval.suites.agent.presets import PACK_PYTHON, PRESETS, PYTHON_FOLDER, Api, packer

APIS: dict[wires.Wire, Api] = {wires.OPENAI: "chat", wires.RESPONSES: "responses", wires.ANTHROPIC: "messages"}
# For a request that sets no limit. A step may hold a whole file, and the reasoning that led to it.
_STEP_TOKENS = 16_384


@dataclass(frozen=True, kw_only=True)
class AgentProgram:
    name: str
    options: AgentOptions
    own_files: tuple[File, ...] = ()  # by their paths from the repository's root
    scripts: tuple[File, ...] = ()  # those of a `local` source that it names, and so may start in the workspace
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
        return with_own_python(with_dependencies(recipe, options.setup_commands, options.setup_files, self.folder))

    @cached_property
    def part(self) -> Part:
        given = self.options.model_dump(mode="json", exclude={"model", "instructions"})  # each has parts of its own
        files = (*self.own_files, *self.scripts)
        facts = given | {"version": self.version, "files": file_facts(files)}
        return Part(kind=PartKind.AGENT, facts=facts, contents=file_contents(files))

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


@dataclass(frozen=True)
class AgentSetup:
    program: AgentProgram
    model: HostedSpec | None

    @property
    def name(self) -> str:
        return self.model.name if self.model else self.program.name

    @property
    def parts(self) -> tuple[Part, ...]:
        return (*(self.model.parts if self.model else ()), self.program.part)

    @property
    def service(self) -> Service | None:
        return self.model.service if self.model else None

    @property
    def concurrency(self) -> int:
        return self.model.concurrency if self.model else 4

    @property
    def api(self) -> Api | None:
        return APIS[self.model.wire] if self.model else None

    @property
    def step_tokens(self) -> int:
        if self.model and (options := self.model.options).has_limit:
            return wires.output_limit(options.params) or options.max_tokens
        return _STEP_TOKENS
