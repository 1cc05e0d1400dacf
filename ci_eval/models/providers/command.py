"""`provider: command`: the user's own program answers, in a job of its own for each case."""

from __future__ import annotations

import json
import operator
import re
import shlex
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import urlsplit

from pydantic import Field

from ci_eval.cache import digest
from ci_eval.config.access import Variable
from ci_eval.config.section import Section
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.context import RunContext
from ci_eval.errors import ProviderError, SandboxError
from ci_eval.models.base import Finish, InfillContext, Prompt, Reply, settings_of
from ci_eval.models.http.service import LimitField, RemoteModelOptions, ServedSpec, Service, Url
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.http.wires import OPENAI
from ci_eval.models.metering.apis import ApiRouter, client_env
from ci_eval.models.metering.meter import CallMeter, LimitReached
from ci_eval.models.metering.proxy import FOREVER, WORKERS, Relay
from ci_eval.models.providers.fetches import FETCH_IN_SET_UP, failed_fetch
from ci_eval.models.providers.host_programs import outside_code
from ci_eval.models.providers.hosted import DEFAULT_MAX_TOKENS
from ci_eval.models.providers.openai import DEFAULT_URL
from ci_eval.models.providers.programs import (
    CommandLine,
    in_folder,
    read_files,
    read_program,
    with_own_python,
)
from ci_eval.models.replies.stored import UncacheableReply, cached_reply
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import Part, file_contents, file_facts
from ci_eval.results import PartKind, Spend
from ci_eval.sandbox.base import Completed, Ending, Job, Recipe, WorkerLost
from ci_eval.sandbox.dependency_files import with_dependencies
from ci_eval.sandbox.identity import program_identity
from ci_eval.toolchains.service_options import Script, ServiceEntry, SystemPackageName

MAX_ANSWER_BYTES = 2**20
_ERROR_LINE = re.compile(r"[\w.]*(Error|Exception)\b")
_SCRIPT_WORD = re.compile(r"""[^\s"'<>|&;()=]+""")


class CommandOptions(RemoteModelOptions):
    """Your own program. It reads one JSON object on stdin and prints its answer, of under 1 MiB.

    In a codegen suite the object has the case's prompt variables. In a holes suite it has `prefix`, `suffix`,
    `path`, `language`, `kind`, and `related` as a list of `{path, text}`. It also has `prompt`, `system`, `history`
    and `temperature` where the suite has them. One case may make 200 calls of up to 8 MiB.
    """

    provider: Literal["command"]
    command: CommandLine
    """Runs without a shell, in the config's folder, in a new container for each case."""
    files: tuple[str, ...] = ()
    """Globs of the files that it needs, besides those that its commands and its code import or name. A folder is
    given whole, without any `.env` file that is not committed. The config, cases and files with holes are refused."""
    setup_commands: tuple[CommandLine, ...] = ()
    """Run once, with a network, in a virtual environment that also sees the image's packages."""
    setup_files: tuple[str, ...] | None = None
    """Globs of all that `setup_commands` read. They see no other file, and run again only when one of these changes.
    By default that holds for leading `pip install` and `npm ci` commands that install none of your own code."""
    image: str | None = None
    """The base image, in place of the sandbox's."""
    env: dict[Variable, str] = {}
    """Further variables."""
    system_packages: tuple[SystemPackageName, ...] = Field((), exclude_if=operator.not_)
    """For the image's package manager, such as `libpq-dev`."""
    services: tuple[ServiceEntry, ...] = Field((), exclude_if=operator.not_)
    """Servers that it uses, such as `[postgresql]`. Each case has them as set-up left them."""
    migrate_commands: tuple[Script, ...] = Field((), exclude_if=operator.not_)
    """Lines for `sh` that fill the `services`, once, after set-up and with no network."""
    base_url: Url | None = None
    """Where its calls to a model go. The default is OpenAI if `api_key_env` is given, else nowhere. For Anthropic,
    give `https://api.anthropic.com`."""
    model: str | None = None
    """The model that `price` is for. The program finds it in OPENAI_MODEL and ANTHROPIC_MODEL."""
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, ge=1, le=10**7)
    """The limit on a request that sets none."""
    max_tokens_field: LimitField | None = None
    """The field for that limit in chat. By default it follows the host."""
    timeout: float = Field(300, gt=0, le=86_400)
    """Seconds for one attempt at a call, and for the program's own work on a case."""


@dataclass(frozen=True, kw_only=True)
class CommandSpec(ServedSpec):
    options: CommandOptions
    recipe: Recipe
    listed: frozenset[str]  # of its files, those that its entry names
    folder: str
    checkout: Path
    style: Literal["program"] = "program"

    @property
    def concurrency(self) -> int:
        return self.options.concurrency

    @cached_property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.options) | {"files": file_facts(self.recipe.files)}

    @property
    def parts(self) -> tuple[Part, ...]:
        return (Part(kind=PartKind.MODEL, facts=self.settings, contents=file_contents(self.recipe.files)),)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(file.path for file in self.recipe.files)

    @property
    def job_recipe(self) -> Recipe:
        """With what ci-eval puts around the program."""
        options, recipe = self.options, with_own_python(self.recipe)
        if not (options.system_packages or options.services or options.migrate_commands):
            return recipe
        from ci_eval.toolchains.base import SetupOptions
        from ci_eval.toolchains.services import equip

        around = SetupOptions.model_construct(
            workdir=self.folder,
            env=tuple(f"{name}={value}" for name, value in options.env.items()),
            system_packages=options.system_packages,
            services=options.services,
            migrate_commands=options.migrate_commands,
        )
        return equip(recipe, around)

    def keeping_from(self, paths: Collection[str]) -> CommandSpec:
        kept = tuple(file for file in self.recipe.files if file.path in self.listed or file.path not in paths)
        return self if len(kept) == len(self.recipe.files) else replace(self, recipe=replace(self.recipe, files=kept))

    def worst_cost(self, prompt: Prompt) -> Spend:
        """A guess of one call that holds the whole case. The cap goes by the calls that are really made."""
        body = {"prompt": _stdin(prompt).decode(), "max_tokens": self.options.max_tokens}
        return self.service.worst_cost(body, OPENAI) if self.service else Spend()

    def open(self, context: RunContext) -> CommandModel:
        return CommandModel(self, context)


class CommandModel:
    def __init__(self, spec: CommandSpec, context: RunContext) -> None:
        self.description = shlex.join(spec.options.command)
        self._spec, self._context = spec, context
        self._upstream = Upstream(spec.name, spec.service, context) if spec.service else None
        self._places = threading.Semaphore(spec.concurrency)
        self._runs_own_code = context.sandbox.isolates
        self._recipe = spec.job_recipe
        self._identity = digest(
            program_identity(context.sandbox, self._recipe), spec.settings, spec.folder, spec.prices
        )
        # A set-up that fails must do so before the other side spends; one known to work waits until it is needed.
        if not context.cache.get("set-up", self._identity):
            context.pool.prepare(self._recipe)
            context.cache.put("set-up", self._identity, True)

    def complete(self, prompt: Prompt, sample: SampleId) -> Reply:
        if prompt.gap:
            self._refuse_intact_file(prompt.gap)
        stdin = _stdin(prompt)

        def ask() -> Reply:
            with suppress(UncacheableReply):  # one stall is not the program's fault
                return self._run(stdin, sample)
            return self._run(stdin, sample)

        return cached_reply(self._context.cache, digest(self._identity, stdin, sample.name), ask)

    def close(self) -> None:
        if self._upstream:
            self._upstream.close()

    def _run(self, stdin: bytes, sample: SampleId) -> Reply:
        options, budget = self._spec.options, self._context.budget
        meter = CallMeter(self._upstream, sample)
        router = ApiRouter(self._spec.service, meter, options.max_tokens, options.max_tokens_field)
        command = in_folder(self._spec.folder, options.command)
        if options.services:
            from ci_eval.sandbox.services import beside_services

            command = beside_services(command, keep=False)
        with self._places:
            budget.check()
            if self._upstream:
                self._upstream.check()
            # A new job each time, as the text around one hole holds the answer to another.
            with self._context.pool.lease(self._recipe, partial(Relay, budget=budget), reuse=False) as relay:
                self._refuse_outside_code(relay.job)
                env = relay.env | client_env(relay.origin, options.model)
                run = partial(
                    relay.job.run, command, timeout=FOREVER, stdin=stdin, env=env, max_output=MAX_ANSWER_BYTES
                )
                relay.in_background(run)
                try:
                    done: Completed | None = next(relay.events(router, options.timeout), None)
                except LimitReached as limit:
                    return meter.reply("", Finish.CRASHED, f"`{self.description}` {limit}")
                except WorkerLost as lost:
                    if not lost.was_killed:
                        raise
                    raise UncacheableReply(meter.reply("", Finish.CRASHED, f"its relay {lost.ending}")) from lost
        if done is None or done.ending is not Ending.EXITED:
            how = f"ran {done.ending}" if done else f"timed out after {options.timeout:g} seconds"
            raise UncacheableReply(meter.reply("", Finish.CRASHED, f"`{self.description}` {how}"))
        meter.disown(relay.unreceived, done.status != 0)
        if done.was_stopped:
            raise SandboxError(f"`{self.description}` was killed, as when the machine runs short of memory; run again")
        if done.status != 0 and (cause := failed_fetch(done.stderr.decode(errors="replace"))):
            message = f"`{self.description}` tried to reach the network ({cause}); {FETCH_IN_SET_UP}"
            raise ProviderError(message, lasting=True)
        # Its replies replay, so to try it again in the next run costs little.
        if relay.unreceived or done.status != 0:
            raise UncacheableReply(self._read(done, meter))
        return self._read(done, meter)

    def _read(self, done: Completed, meter: CallMeter) -> Reply:
        if done.status != 0:
            last_words = _error_first(done.stderr.decode(errors="replace").strip()[-1000:])
            return meter.reply(
                "", Finish.CRASHED, f"`{self.description}` exited with status {done.status}: {last_words}"
            )
        if len(done.stdout) >= MAX_ANSWER_BYTES:
            return meter.reply("", Finish.CRASHED, f"`{self.description}` printed over 1 MiB")
        return meter.reply(done.stdout.decode(errors="replace"))

    def _refuse_outside_code(self, job: Job) -> None:
        spec = self._spec
        if self._runs_own_code:
            return
        if found := outside_code(job, spec.options.command, spec.folder, spec.recipe.files, spec.checkout):
            raise ProviderError(
                f"`{self.description}` would run {found}, which is installed on this machine and so is the same for "
                "the base and the change; install it in `setup_commands`, or start the program from its own files",
                lasting=True,
            )
        self._runs_own_code = True

    def _refuse_intact_file(self, gap: InfillContext) -> None:
        for file in self._spec.recipe.files:
            is_named_so = file.path.rpartition("/")[2] == gap.path.rpartition("/")[2]
            text = file.data.decode("utf-8-sig", errors="replace") if is_named_so else None
            if text is not None and text.startswith(gap.prefix) and text.endswith(gap.suffix):
                message = f"the model `{self._spec.name}` is given `{file.path}`, which holds the answer to a hole"
                raise ProviderError(f"{message}; narrow its `files`", lasting=True)


def _error_first(stderr: str) -> str:
    """A headline shows one line, and a traceback has the error somewhere below its start."""
    first, *_ = lines = stderr.splitlines() or [""]
    error = next((line for line in reversed(lines) if _ERROR_LINE.match(line)), lines[-1])
    return stderr if error == first else f"{error}\n{stderr}"


def _stdin(prompt: Prompt) -> bytes:
    case: dict[str, Any] = {}
    if gap := prompt.gap:
        case = {"prefix": gap.prefix, "suffix": gap.suffix, "path": gap.path, "language": gap.language}
        case["related"] = [{"path": path, "text": text} for path, text in gap.related]
    asked: dict[str, Any] = {"prompt": prompt.text, "system": prompt.system, "temperature": prompt.temperature}
    asked["history"] = [{"role": role, "content": text} for role, text in prompt.history]
    given = {key: value for key, value in asked.items() if value or value == 0}
    return json.dumps(dict(prompt.variables) | case | given, default=str).encode() + b"\n"


OPTIONS = CommandOptions


def load(name: str, section: Section, tree: Tree) -> CommandSpec:
    options = section.parse(OPTIONS)
    read_files(options.setup_files or (), section.at("setup_files"), tree)  # to name the key, if one matches nothing
    patterns = [*options.files, *(options.setup_files or ())]
    scripts = [*options.migrate_commands, *(each.command or "" for each in options.services)]
    lines = [options.command, *options.setup_commands, *(tuple(_SCRIPT_WORD.findall(each)) for each in scripts if each)]
    files, reached = read_program(patterns, lines, options.env, section, tree)
    if any(Tree(tree.store).locate(file.path) == section.file for file in files):
        raise section.at("files").error(
            "takes in the config, and with it perhaps the cases' answers; name only the program's own files"
        )
    url = options.base_url or (DEFAULT_URL if options.api_key_env else None)
    if url is None and (options.sign_in or options.headers):
        raise section.error("has `sign_in` or `headers`, but no server to send them to; give `base_url`")
    client: Literal["anthropic", "openai"] = (
        "anthropic" if urlsplit(url or "").hostname == "api.anthropic.com" else "openai"
    )
    service = Service(url=url, model=options.model, options=options, client=client).checked(section) if url else None
    commands = tuple(in_folder(tree.folder, command) for command in options.setup_commands)
    recipe = Recipe(
        name=f"the model `{name}`",
        files=(*files, *reached),
        commands=commands,
        env=options.env,
        image=options.image,
        workers=WORKERS,
        advice="check that `files` lists all that it needs, since it sees no others, or fix its `setup_commands`",
    )
    return CommandSpec(
        name=name,
        service=service,
        options=options,
        recipe=with_dependencies(recipe, options.setup_commands, options.setup_files, tree.folder),
        listed=frozenset(file.path for file in files),
        folder=tree.folder,
        checkout=cast(FolderStore, tree.store).root,  # every store has one
    )
