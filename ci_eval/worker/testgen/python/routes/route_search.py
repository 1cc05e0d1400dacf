"""One batch of requests. Each episode replays the steps that led somewhere new, and goes on from that state."""

from __future__ import annotations

import ast
import importlib
import random
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..failures import examine
from ..search.assertions import Observer
from ..search.expressions import write_literal
from ..search.goals import Goals
from ..search.search_memory import keep_some
from ..search.static_analysis import StaticAnalysis
from .client_setups import DJANGO_TEST_CASE, ClientSetup
from .episodes import Episode, EpisodeRunner
from .field_values import AtHand, objects_in, values_at_hand, values_by_keyword
from .fields import Field, ValidationWatcher, looked_up_in
from .preparations import Call, django_calls, helper_calls, method_calls
from .request_generator import RequestGenerator, RouteKnowledge
from .requests import Credentials, Request, write_request
from .responses import Response
from .route_table import Route, routes_behind
from .route_test_builder import RouteTestBuilder
from .steps import Step

_STEPS_PER_EPISODE, _STEPS_PER_TARGET = 40, 6
_MAX_HISTORY, _MAX_ERRORS = 14, 3
# The search ends when so many steps in a row, and so many for each route, have found nothing.
_PATIENCE, _PATIENCE_PER_ROUTE = 600, 30
_UNDOES = re.compile(r"delete|remove|log_?out|sign_?out|exit|close|leave|revoke", re.IGNORECASE)
_REFUSALS = (401, 403)


@dataclass
class Start:
    """A state to go on from."""

    setup: ClientSetup
    steps: tuple[Step, ...] = ()
    credentials: Credentials = field(default_factory=Credentials)
    episodes: int = 0
    finds: int = 0


@dataclass
class RouteMemory:
    """What the search has learned in a session. Each batch runs in a fork and hands this back."""

    starts: list[Start] = field(default_factory=list)
    routes: dict[ClientSetup, list[Route]] = field(default_factory=dict)
    knowledge: dict[Route, RouteKnowledge] = field(default_factory=lambda: defaultdict(RouteKnowledge))
    # By route, or by the key of a call.
    blocks: dict[Route | str, set[int]] = field(default_factory=lambda: defaultdict(set))
    attention: Counter[Route | str] = field(default_factory=Counter)
    reported: set[str] = field(default_factory=set)


@dataclass
class _Progress:
    """Of one episode."""

    episode: Episode
    credentials: Credentials
    history: list[Step] = field(default_factory=list)  # the steps that may have changed the state
    finds: list[tuple[list[Step], set[int]]] = field(default_factory=list)
    crashes: list[tuple[list[Step], str]] = field(default_factory=list)
    errors: int = 0


class RouteSearch:
    def __init__(
        self,
        analysis: StaticAnalysis,
        memory: RouteMemory,
        runner: EpisodeRunner,
        goals: Goals,
        test_modules: Mapping[str, ast.Module],
        request: Mapping[str, Any],
    ) -> None:
        self.tests: list[dict[str, Any]] = []
        self._analysis, self._memory, self._runner, self._goals = analysis, memory, runner, goals
        self._subject, self._request = analysis.api.subject, request
        self._rng = random.Random(request["seed"])
        self._builder = RouteTestBuilder(analysis, runner, goals, is_timed=request["seconds"] is not None)
        self._observer = Observer(self._subject, analysis.api.names)
        self._steps = self._last_find = 0
        self._claimed: set[int] = set()  # by the episode in progress
        support = {name: tree for name, tree in test_modules.items() if not _has_tests(tree)}
        for name in (name for name in support if "factor" in name):
            with suppress(Exception):
                importlib.import_module(name)
        self._helpers = [sys.modules[name] for name in support if name in sys.modules]
        self._homes = {each.__name__ for each in self._subject.project} - test_modules.keys()
        by_name = {
            name: [write_literal(each.value) for each in values if type(each.value) in (str, int)]
            for name, values in analysis.api.values.items()
        }
        given = values_by_keyword((test_modules if request["reads_tests"] else support).values())
        self._generator = RequestGenerator(by_name | given, self._rng)
        self._watcher = ValidationWatcher()

    @property
    def executions(self) -> int:
        return self._steps + self._builder.replays

    def run(self, deadline: float | None) -> None:
        memory = self._memory
        if not memory.routes:
            self._try_setups()
        starts = memory.starts
        patience = _PATIENCE + _PATIENCE_PER_ROUTE * max(map(len, memory.routes.values()), default=0)
        while starts and self._goals.blocks and self._steps - self._last_find < patience:
            if time.monotonic() > deadline if deadline else self.executions >= self._request["effort"]:
                return
            weights = [(1 + each.finds) * (1 + len(each.steps)) ** 0.5 / (1 + each.episodes) ** 2 for each in starts]
            self._explore(self._rng.choices(starts, weights)[0], deadline)

    def _try_setups(self) -> None:
        """Ours are used only if none of the project's gives a client."""
        memory = self._memory

        async def list_routes(episode: Episode) -> None:
            memory.routes[episode.setup] = routes_behind(episode.client)

        for setup in self._runner.setups:
            is_ours = not setup.is_projects or setup == DJANGO_TEST_CASE
            if not (is_ours and memory.starts) and not self._runner.play(setup, list_routes) and memory.routes[setup]:
                memory.starts.append(Start(setup))

    def _explore(self, start: Start, deadline: float | None) -> None:
        progresses = []

        async def script(episode: Episode) -> None:
            progresses.append(progress := _Progress(episode, start.credentials))
            for step in start.steps:
                await self._take(step.action, progress)
            await self._prepare(progress, self._rng.choice((0, 0, 1, 3) if start.steps else (0, 2, 8, 8)))
            await self._wander(progress)

        start.episodes += 1
        self._steps += 1
        self._claimed.clear()
        self._runner.play(start.setup, script)
        for progress in progresses:
            for steps, wanted in progress.finds:
                is_late = deadline and time.monotonic() > deadline
                wanted &= self._goals.blocks
                if wanted and not is_late and (built := self._builder.test_of(start.setup, steps, wanted)):
                    self.tests.append(built[0])
                    self._last_find = self._steps
                    start.finds += 1
                    self._keep_start(start.setup, steps)
            for steps, trace in progress.crashes:
                self.tests += filter(None, [self._builder.suspect_of(start.setup, steps, trace)])

    def _keep_start(self, setup: ClientSetup, steps: Sequence[Step]) -> None:
        lasting = tuple(each._replace(assertions=()) for each in steps if _changes_state(each) and not _undoes(each))
        credentials = [each.action.credentials for each in steps if isinstance(each.action, Request)]
        start = Start(setup, lasting, credentials[-1] if credentials else Credentials())

        def outline(each: Start) -> object:
            return each.setup, {_target(step.action) for step in each.steps}, each.credentials

        if len(lasting) < _MAX_HISTORY and outline(start) not in map(outline, self._memory.starts):
            self._memory.starts.append(start)

    async def _prepare(self, progress: _Progress, count: int) -> None:
        for _ in range(count):
            done = {_target(each.action) for each in progress.history}
            calls = [each for each in self._calls(progress.episode) if each.prepares and each.key not in done]
            weights = [
                (20 if each.key in ("sign in", "user") else 1) / (1 + self._memory.attention[each.key])
                for each in calls
            ]
            if calls and not progress.errors:
                await self._take(self._rng.choices(calls, weights)[0], progress)

    async def _wander(self, progress: _Progress) -> None:
        memory, rng, episode = self._memory, self._rng, progress.episode
        promise, last = self._promises(), self._steps + _STEPS_PER_EPISODE
        calls = {each.key: each for each in self._calls(episode) if not each.prepares}
        targets: list[Route | str] = [*memory.routes[episode.setup], *calls]
        while self._steps < last and progress.errors < _MAX_ERRORS and len(progress.history) <= _MAX_HISTORY:
            weights = [promise.get(each, 30) / (1 + memory.attention[each]) ** 1.5 for each in targets]
            target = rng.choices(targets, weights)[0]
            tries, found = 1 if isinstance(target, str) or target.method == "get" else 2, list[Step]()
            before, wanted = list(progress.history), set[int]()
            for number in range(_STEPS_PER_TARGET):
                if number >= tries:
                    break
                memory.attention[target] += 1
                action = calls[target] if isinstance(target, str) else self._draw(target, progress)
                step, new, has_learned = await self._take(action, progress)
                tries += has_learned and isinstance(target, Route)
                if step and new and step.assertions:
                    found.append(step)
                    wanted |= new
                    self._claimed |= new
                elif step and _changes_state(step):
                    found.append(step._replace(assertions=()))
                if step and _changes_state(step) and _undoes(step):
                    progress.errors = _MAX_ERRORS  # little is left to reach from here
                    break
            while found and not found[-1].assertions:
                found.pop()
            if found:
                progress.finds.append((before + found, wanted))

    def _promises(self) -> dict[Route | str, float]:
        """How much lies just behind the blocks that each target has run. What many of them run counts for little."""
        blocks, behind = self._analysis.blocks.all, Counter[int]()
        for number in self._goals.blocks:
            behind[blocks[number].parent] += blocks[number].weight
        sharers = Counter(each for run in self._memory.blocks.values() for each in run & behind.keys())
        return {
            target: 0.3 + sum(behind[each] / sharers[each] ** 0.7 for each in run & behind.keys())
            for target, run in self._memory.blocks.items()
        }

    def _calls(self, episode: Episode) -> list[Call]:
        objects, rng = objects_in(episode.scope), self._rng
        calls = [*helper_calls(episode.scope, objects, self._helpers, rng), *method_calls(objects, self._is_ours, rng)]
        if episode.dialect in ("django", "rest_framework"):
            calls += django_calls(episode.client_source, objects, self._is_ours, rng)
        return calls

    def _is_ours(self, cls: type) -> bool:
        return cls.__module__ in self._homes

    def _at_hand(self, episode: Episode) -> list[AtHand]:
        def is_record(value: Any) -> bool:
            return self._is_ours(type(value)) or hasattr(type(value), "_meta")

        return list(values_at_hand(objects_in(episode.scope), is_record))

    def _draw(self, route: Route, progress: _Progress) -> Request:
        known, episode = self._memory.knowledge[route], progress.episode
        at_hand, credentials = self._at_hand(episode), progress.credentials
        if known.was_refused or self._rng.random() < 0.02:
            credentials = self._generator.credentials(objects_in(episode.scope), at_hand)
        return self._generator.draw(route, known, at_hand, credentials)

    async def _take(self, action: Request | Call, progress: _Progress) -> tuple[Step | None, set[int], bool]:
        """The step unless it failed, the wanted blocks that it ran, and whether another try at once may do better."""
        episode, hits, target = progress.episode, self._analysis.blocks.hits, _target(action)
        if isinstance(action, Request):
            source = "await " * bool(episode.setup.marker) + write_request(
                action, episode.client_source, episode.dialect
            )
            step = Step(action, source, "response")
        else:
            step = Step(action, action.source, action.variable)
        self._steps += 1
        self._watcher.start()
        hits.clear()
        error = await episode.run(f"{step.variable or '_'} = {step.source}", step.imports)
        run = set(hits)
        unseen = run - self._memory.blocks[target]
        self._memory.blocks[target] |= run
        has_fields = isinstance(action, Request) and self._read_source(action.route, unseen)
        if error:
            self._note_error(error, step, progress)
            return None, set(), has_fields
        new = (run & self._goals.blocks) - self._claimed
        if isinstance(action, Request):
            step, is_refused = await self._read_response(step, action, progress, new)
            has_fields = has_fields or is_refused
            if unseen and step.assertions:
                keep_some(self._memory.knowledge[action.route].kept, action, self._rng, 8)
        elif not action.prepares and new:
            lines = self._observer.lines("result", episode.scope["result"])
            facts = [each.text for each in lines if not self._analysis.api.names.imports(each.text)]
            step = step._replace(assertions=tuple(facts[:3]))
        if _changes_state(step):
            progress.history.append(step._replace(assertions=()))
        return step, new, bool(unseen) or has_fields

    async def _read_response(
        self, step: Step, request: Request, progress: _Progress, new: set[int]
    ) -> tuple[Step, bool]:
        """With whether it says how to do better."""
        episode, known = progress.episode, self._memory.knowledge[request.route]
        response = Response(episode.scope["response"], episode.dialect)
        has_fields = known.add(self._watcher.fields)
        known.learn(request, response, self._watcher, self._rng)
        if known.was_refused and response.status < 400:
            progress.credentials = request.credentials
        known.was_refused = response.status in _REFUSALS
        self._memory.attention[request.route] += 20 * (response.status == 405)
        is_write = request.route.method != "get" and response.status < 400 and not self._watcher.complaints.strip(" []")
        noun = re.findall(r"[a-z]+", re.sub("<.*?>", "", request.route.path.lower()))[-1:] or ["made"]
        bindings = [
            (f"{noun[0].removesuffix('s')}_{key}", text) for key, text in response.handles().items() if is_write
        ]
        for name, text in bindings:
            await episode.run(f"{name} = {text}")
        blocks = self._analysis.blocks.all
        functions = dict.fromkeys(blocks[each].function for each in sorted(new))
        phrases = [each for name in functions for each in sorted(self._analysis.words(name)) if each.count(" ") > 1]
        assertions = response.assertions(phrases, self._observer.is_stable) if response.status < 500 else []
        step = step._replace(bindings=tuple(bindings), assertions=tuple(assertions), writes=is_write)
        return step, has_fields or (self._rng.random() < 0.5 and (known.was_refused or response.status in (400, 422)))

    def _read_source(self, route: Route, unseen: set[int]) -> bool:
        """Whether the functions that it has newly run look up a field that was not known."""
        known, blocks, found = self._memory.knowledge[route], self._analysis.blocks.all, list[Field]()
        for number in sorted(unseen):
            if node := blocks[number].starts:
                found += looked_up_in(node)
                compared = (each for test in ast.walk(node) if isinstance(test, ast.Compare) for each in ast.walk(test))
                values = (each.value for each in compared if isinstance(each, ast.Constant))
                known.constants += [write_literal(each) for each in values if type(each) in (str, int)]
        return known.add(found)

    def _note_error(self, error: BaseException, step: Step, progress: _Progress) -> None:
        failure = examine(error, self._subject)
        if isinstance(error, NameError) and not failure.inside:
            return  # it names what this episode has not made
        self._memory.attention[_target(step.action)] += 3
        # A database refuses all else in a transaction that has failed.
        progress.errors += _MAX_ERRORS if re.search("db|sql", type(error).__module__) else 1
        if (
            isinstance(step.action, Request)
            and failure.is_suspect(typed=True)
            and failure.trace not in self._memory.reported
        ):
            self._memory.reported.add(failure.trace)
            progress.crashes.append(([*progress.history, step], failure.trace))


def _target(action: Request | Call) -> Route | str:
    return action.route if isinstance(action, Request) else action.key


def _changes_state(step: Step) -> bool:
    return step.writes or (isinstance(step.action, Call) and step.action.prepares)


def _undoes(step: Step) -> bool:
    target = _target(step.action)
    return bool(_UNDOES.search(target if isinstance(target, str) else f"{target.method} {target.path}"))


def _has_tests(tree: ast.Module) -> bool:
    return any(
        isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.name.startswith("test_")
        for each in ast.walk(tree)
    )
