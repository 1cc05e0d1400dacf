"""One trial: the agent works on one task in a job of its own, and reaches its model through the metering proxy."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.context import RunContext
from ci_eval.errors import SandboxError, SetupError
from ci_eval.models.base import receipts_of
from ci_eval.models.http import wires
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering import proxy
from ci_eval.models.metering.apis import ApiRouter, client_env
from ci_eval.models.metering.meter import CallMeter, LimitReached
from ci_eval.models.metering.proxy import FOREVER, ProxyRequest, ProxyResponse, Relay
from ci_eval.models.metering.transcript import read_requests
from ci_eval.models.sample_id import SampleId
from ci_eval.parts import fingerprint
from ci_eval.results import Cap, Conduct, Record, Spend, TrialStep
from ci_eval.sandbox.base import Completed, Ending, Job, Recipe, WorkerLost
from ci_eval.sandbox.common import job_facts, recipe_digest
from ci_eval.sandbox.dockerfile import context_digest
from ci_eval.sandbox.pool import JobPool
from ci_eval.suites.agent import workspace
from ci_eval.suites.agent.earlier_replies import EarlierReplies, incidental_texts
from ci_eval.suites.agent.instructions import refusal_of_generated, uncommitted_among
from ci_eval.suites.agent.mcp_servers import settings_among, try_servers
from ci_eval.suites.agent.program import AgentSetup
from ci_eval.suites.agent.task import Assignment
from ci_eval.suites.agent.workspace import Edits, Work, WorkspaceClient, encode_edits
from ci_eval.suites.conduct import read_conduct

_OUTPUT_BYTES = 8000
_STOP_SECONDS = 60
# The agent's own program is found first, so that the project's Python is only for the commands that it runs.
_START = """
echo $$ > "$CI_EVAL_SCRATCH/agent.pid"
program=$(command -v "$1" || echo "$1"); shift
venv="$PWD/${CI_EVAL_INSTALLED:+$CI_EVAL_INSTALLED/}.ci-eval/venv/bin"
if [ -d "$venv" ]; then PATH="$venv:$PATH"; fi
if [ -n "$CI_EVAL_SERVICES" ]; then exec python3 -I .ci-eval/services.py serve "$program" "$@"; fi
exec "$program" "$@"
"""
_STOP = 'until [ -s "$CI_EVAL_SCRATCH/agent.pid" ]; do sleep 0.1; done; kill -9 "$(cat "$CI_EVAL_SCRATCH/agent.pid")"'


class Trial(Record):
    work: Work
    ending: str = ""  # what the agent did, if it did not end by itself with status 0
    log: str = ""
    cost: Spend = Spend()
    receipts: dict[str, float] = {}
    served: tuple[str, ...] = ()
    unpriced: tuple[str, ...] = ()
    seconds: float = 0  # its own work and its model's latency, without any wait for a turn
    steps: tuple[TrialStep, ...] = ()
    conduct: Conduct = Conduct()
    lasts: bool = True  # False if a busy machine could have caused its ending


class _Outcome(NamedTuple):
    ending: str
    lasts: bool
    has_crashed: bool


class AgentRunner:
    """Safe to share between threads."""

    def __init__(self, spec: AgentSetup, context: RunContext) -> None:
        self.description = spec.program.name
        self._spec, self._context = spec, context
        self._upstream = Upstream(spec.name, spec.service, context) if spec.service else None
        self._places = threading.Semaphore(spec.concurrency)
        self._recipes: dict[tuple[Recipe, bool], tuple[Recipe, str]] = {}
        self._incidental_texts = cache(lambda recipe: incidental_texts(recipe.files))
        tools = spec.program.recipe
        installed = _as_written(tools, context) if tools and not spec.program.options.preset else ""
        self._identity = digest(
            installed, fingerprint(spec.parts), spec.program.folder, spec.model and spec.model.prices
        )
        # A set-up that fails must do so before the other side spends; one known to work waits until it is needed.
        if tools and not context.cache.get("set-up", self._identity):
            context.pool.prepare(tools)
            context.cache.put("set-up", self._identity, True)

    def attempt(self, assignment: Assignment, instructions: Edits, listed: Sequence[str], sample: SampleId) -> Trial:
        """Through the cache. None among `instructions` takes a file out, and the agent is told of those `listed`."""
        if (given := (assignment.recipe, assignment.has_network)) not in self._recipes:
            workers, tools = (*proxy.WORKERS, *workspace.WORKERS), self._spec.program.recipe
            own = replace(assignment.recipe, workers=workers, tools=tools, has_network=assignment.has_network)
            self._recipes.setdefault(given, (own, _as_written(own, self._context)))
        recipe, place = self._recipes[given]
        edits = {**assignment.edits, **instructions}
        terms = assignment.seconds, assignment.history, assignment.handover and assignment.handover.identity
        key = digest(self._identity, place, assignment.instruction, terms, encode_edits(edits), listed, sample.name)

        def run() -> dict[str, Any]:
            with self._places:
                return self._run(recipe, assignment, instructions, listed, sample).model_dump()

        trial = Trial.model_validate(self._context.cache.fetch("trial", key, run, lambda kept: kept["lasts"]))
        paths = (*trial.conduct.paths, *_given_paths(recipe, edits))
        return trial.model_copy(update={"conduct": trial.conduct.model_copy(update={"paths": paths})})

    def close(self) -> None:
        if self._upstream:
            self._upstream.close()

    def _run(
        self, recipe: Recipe, assignment: Assignment, instructions: Edits, listed: Sequence[str], sample: SampleId
    ) -> Trial:
        limits, pool = self._spec.program.options.limits, self._context.pool
        cap, earlier = Cap(usd=limits.usd, tokens=limits.tokens, calls=limits.calls), None
        if self._upstream and assignment.is_local:
            trial = digest(self._identity, assignment.instruction, encode_edits(instructions), listed, sample.name)
            earlier = EarlierReplies(self._upstream, self._context.cache, trial, self._incidental_texts(recipe))
        meter = CallMeter(self._upstream, sample, cap, earlier.exchange if earlier else None)
        if self._upstream:
            self._upstream.check()
        with pool.lease(recipe, partial(Relay, budget=self._context.budget), reuse=False) as relay:
            files = WorkspaceClient(relay.job, assignment.own_folders)
            top = relay.job.tools if self._spec.program.recipe else _put_files(relay.job, self._spec.program.own_files)
            if assignment.own_folders is not None and (copies := files.remove_answers(assignment.edits, top)):
                raise SetupError(
                    f"the agent's own installation has the answer, in `{copies[0]}`; take tasks from code that the "
                    "agent does not install, or keep that file out of its `files` and `setup_commands`"
                )
            servers, handover, edits = {}, assignment.handover, {**assignment.edits, **instructions}
            own_files = files.replace({}, list(instructions)) if handover else {}
            if settings := settings_among(instructions, self._spec.program.options.preset):
                # Before the start, so that what a server writes is not taken for the agent's work.
                files.replace(edits)
                servers = try_servers(relay.job, settings, has_network=recipe.has_network)
            files.start(edits, assignment.history)
            paths, known = files.paths, {*instructions, *(file.path for file in recipe.files)}
            if assignment.is_local and (generated := uncommitted_among(paths, known, assignment.own_folders or ())):
                raise SetupError(refusal_of_generated(generated))
            if handover:
                handover.begin(files)
            router, started = _TrialRouter(self._spec, meter, pool), time.monotonic()
            ended = self._start(relay, top, assignment.instruction, listed)
            seconds = min(limits.minutes * 60, assignment.seconds or FOREVER)
            ending, lasts, has_crashed = _follow(relay, router, seconds)
            own_seconds = time.monotonic() - started - router.waited
            if not ended.done():
                relay.job.run(("sh", "-c", _STOP), timeout=_STOP_SECONDS)
            try:
                done = ended.result(_STOP_SECONDS)
            except TimeoutError:
                raise SandboxError(f"the agent {ending}, and could not be stopped; look at what it runs") from None
            # Agents leave calls of their own behind as they finish, so only one that fails is held to this.
            if lasts and done.status and done.status > 0:
                meter.disown(relay.unreceived, has_failed=True)
            is_full = done.ending is Ending.OUT_OF_DISK
            work = Work(excess="it filled the job's disk") if is_full else files.collect()
            if handover and not is_full:
                # The tests may object to files that are no part of the task.
                files.replace({path: file for path, file in own_files.items() if path not in work.touched})
                work = handover.end(files, work)
        requests = read_requests(meter.answered)
        given = [replace(file, path=path) for path, file in instructions.items() if file]
        is_silent = self._upstream and not requests
        observed = {
            "fault": f"the agent {ending}" if has_crashed else "the agent never asked its model" if is_silent else "",
            "touched": work.touched,
            # The others would take more room in the cache than all the rest of a trial.
            "paths": tuple(sorted(set(paths) - _given_paths(recipe, edits))),
            "failed_servers": {name: why for name, why in servers.items() if why},
            "running_servers": tuple(name for name, why in servers.items() if not why),
        }
        return Trial(
            work=work,
            ending=ending,
            log=(done.stdout + done.stderr).decode(errors="replace"),
            cost=meter.spent,
            receipts=receipts_of(exchange.reply for _, exchange in meter.answered),
            served=meter.served,
            unpriced=meter.unpriced,
            seconds=max(0, own_seconds) + meter.spent.seconds,
            steps=tuple(request.step for request in requests),
            conduct=read_conduct(requests, given, paths).model_copy(update=observed),
            lasts=lasts and not (work.grade and work.grade.stalled),
        )

    def _start(self, relay: Relay, top: str, instruction: str, listed: Sequence[str]) -> Future[Completed]:
        spec, job = self._spec, relay.job
        env = {
            **spec.program.options.env,
            **relay.env,
            **client_env(relay.origin, spec.service.model if spec.service else None),
        }
        env["CI_EVAL_MAX_TOKENS"] = str(spec.step_tokens)
        env |= {"CI_EVAL_AGENT": top, "CI_EVAL_API": spec.api or "", "CI_EVAL_INSTRUCTIONS": "\n".join(listed)}
        command, stdin = ("sh", "-c", _START, "sh", *spec.program.command(top)), instruction.encode(errors="replace")
        ended: Future[Completed] = Future()

        def run() -> Completed:
            try:
                ended.set_result(job.run(command, timeout=FOREVER, stdin=stdin, env=env, max_output=_OUTPUT_BYTES))
            except SandboxError as error:
                ended.set_exception(error)
            return ended.result()

        relay.in_background(run)
        return ended


def _given_paths(recipe: Recipe, edits: Edits) -> set[str]:
    return {path for path, file in ({each.path: each for each in recipe.files} | dict(edits)).items() if file}


def _as_written(recipe: Recipe, context: RunContext) -> str:
    """An image counts by its name. Tags are published anew every few weeks, and a trial costs too much to redo then."""
    options = context.trust.sandbox
    image = recipe.image or options.image or context.environ.get("CI_EVAL_IMAGE") or recipe.default_image
    build = recipe.build and context_digest(recipe.build)
    return digest(job_facts(recipe_digest(recipe, options.kind, image, build), options), recipe.has_network)


def _put_files(job: Job, files: tuple[File, ...]) -> str:
    top = f"{job.scratch}/agent"
    for executable in (False, True):
        job.put(
            {f"{top}/{file.path}": file.data for file in files if file.executable == executable}, executable=executable
        )
    return top


def _follow(relay: Relay, router: _TrialRouter, seconds: float) -> _Outcome:
    try:
        done: Completed | None = next(relay.events(router, seconds), None)
    except LimitReached as limit:
        return _Outcome(str(limit), lasts=True, has_crashed=False)
    except WorkerLost as lost:
        if not lost.was_killed or router.is_waiting:
            raise
        ending = "killed its link to the model" if lost.ending is Ending.EXITED else f"ran {lost.ending}"
        return _Outcome(ending, lasts=False, has_crashed=True)
    if done is None:
        return _Outcome(f"reached its limit of {seconds:g} seconds", lasts=False, has_crashed=False)
    if done.ending is not Ending.EXITED:
        return _Outcome(f"ran {done.ending}", lasts=False, has_crashed=True)
    last_words = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
    ending = f"exited with status {done.status}: {last_words:.200}".rstrip(": ") if done.status else ""
    return _Outcome(ending, lasts=(done.status or 0) >= 0 and not done.was_stopped, has_crashed=bool(ending))


class _TrialRouter:
    """Adds the model's `params` to a request, and lets another job have the cores while the agent waits for a reply."""

    def __init__(self, spec: AgentSetup, meter: CallMeter, pool: JobPool) -> None:
        self.waited = 0.0
        self._hosted, self._pool = spec.model, pool
        field = getattr(spec.model and spec.model.options, "max_tokens_field", None)
        self._router = ApiRouter(spec.service, meter, spec.step_tokens, field)
        self._lock, self._pause = threading.Lock(), ExitStack()
        self._in_flight, self._since = 0, 0.0

    @property
    def is_waiting(self) -> bool:
        return bool(self._in_flight)

    def __call__(self, request: ProxyRequest) -> ProxyResponse:
        if self._hosted is None and request.body is not None:
            raise wires.Unmeterable("the agent has no `model`; give it a name from `models`")
        if self._hosted and request.body and urlsplit(self._hosted.url).path.endswith(request.path.removeprefix("/v1")):
            request = replace(request, body=request.body | self._hosted.options.params)
        with self._waiting():
            return self._router(request)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        with self._lock:
            if not self._in_flight:
                self._pause.enter_context(self._pool.waiting())
                self._since = time.monotonic()
            self._in_flight += 1
        try:
            yield
        finally:
            with self._lock:
                self._in_flight -= 1
                if not self._in_flight:
                    self._pause.close()
                    self.waited += time.monotonic() - self._since
