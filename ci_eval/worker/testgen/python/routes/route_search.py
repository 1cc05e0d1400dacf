"""One batch of requests. Each episode replays the steps that led somewhere new, and goes on from that state."""

from __future__ import annotations

import ast
import importlib
import random
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..effects import Blocked
from ..failures import describe, examine
from ..harness import collection_errors
from ..search.assertions import Observer
from ..search.expressions import write_literal
from ..search.goals import Goals
from ..search.names import snake_case
from ..search.search_memory import keep_some
from ..search.static_analysis import StaticAnalysis
from .client_setups import DJANGO_TEST_CASE, ClientSetup
from .database_writes import WriteWatcher
from .episodes import Episode, EpisodeRunner, NoClient
from .field_values import AtHand, accounts_in, objects_in, values_at_hand, values_by_keyword, values_of_rows
from .fields import Field, ValidationWatcher, looked_up_in
from .finds import Finds
from .preparations import FIRST_CALLS, SIGNS_IN, Call, django_calls, helper_calls, method_calls
from .request_generator import RequestGenerator
from .requests import Credentials, Request, write_request
from .responses import DJANGO_DIALECTS, Response
from .route_memory import RouteMemory, Start, Target, undoes
from .route_table import Route, routes_behind
from .route_test_builder import RouteTestBuilder
from .steps import Step

_STEPS_PER_EPISODE, _STEPS_PER_TARGET = 80, 6
_MAX_HISTORY, _MAX_ERRORS = 14, 3
# The search ends when so many steps in a row, and so many for each route, have found nothing.
_PATIENCE, _PATIENCE_PER_ROUTE = 600, 30


@dataclass
class _Progress:
    """Of one episode."""

    start: Start
    episode: Episode
    credentials: Credentials
    history: list[Step] = field(default_factory=list)  # the steps that may have changed the state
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
        deadline: float | None,
    ) -> None:
        self.tests: list[dict[str, Any]] = []
        self.why_no_client = ""
        self._analysis, self._memory, self._runner, self._goals = analysis, memory, runner, goals
        self._subject, self._request = analysis.api.subject, request
        self._rng = random.Random(request["seed"])
        self._builder = RouteTestBuilder(analysis, runner, goals, is_timed=deadline is not None)
        self._finds = Finds(self._builder, runner, goals, deadline)
        self._is_timed = deadline is not None
        self._observer = Observer(self._subject, analysis.api.names)
        self._steps = self._last_find = 0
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
        read = (test_modules if request["reads_tests"] else support).values()
        self._accounts = accounts_in(read)
        self._generator = RequestGenerator(by_name | values_by_keyword(read), self._accounts, self._rng)
        self._watcher = ValidationWatcher()
        self._writes = WriteWatcher()

    @property
    def executions(self) -> int:
        return self._steps + self._builder.replays

    def run(self) -> None:
        memory = self._memory
        if not memory.routes:
            self._try_setups()
        starts = memory.starts
        patience = _PATIENCE + _PATIENCE_PER_ROUTE * max(map(len, memory.routes.values()), default=0)
        finds = self._finds
        while starts and self._goals.blocks and self._steps - self._last_find < patience:
            if finds.is_late() if self._is_timed else self.executions >= self._request["effort"]:
                break
            weights = [(1 + each.finds) * (1 + len(each.steps)) ** 0.5 / (1 + each.episodes) ** 2 for each in starts]
            self._explore(self._rng.choices(starts, weights)[0])
            if finds.are_due():
                self.tests += finds.write_tests()
        self.tests += finds.write_tests()

    def _try_setups(self) -> None:
        """Ours are used only if none of the project's gives a client."""
        memory = self._memory

        async def list_routes(episode: Episode) -> None:
            memory.routes[episode.setup] = routes_behind(episode.client)

        faults = list(collection_errors.values())
        for setup in self._runner.setups:
            if memory.starts and (not setup.is_projects or setup == DJANGO_TEST_CASE):
                continue
            error = self._runner.play(setup, list_routes)
            if not error and memory.routes[setup]:
                memory.starts.append(Start(setup))
            elif error and not isinstance(error, NoClient):
                faults.append(f"the application {error}" if isinstance(error, Blocked) else describe(error))
        self.why_no_client = faults[0] if faults and not memory.starts else ""

    def _explore(self, start: Start) -> None:
        async def script(episode: Episode) -> None:
            progress = _Progress(start, episode, start.credentials)
            for step in start.steps:
                await self._take(step.action, progress)
            counts = (0, 0, 1, 3) if start.steps else (0, 2, 8, 8) if start.episodes > 1 else (8,)
            await self._prepare(progress, self._rng.choice(counts))
            await self._wander(progress)

        start.episodes += 1
        self._steps += 1
        self._writes.rows.clear()
        self._runner.play(start.setup, script)

    def _keep_start(self, setup: ClientSetup, steps: Sequence[Step]) -> None:
        lasting = tuple(
            each._replace(assertions=()) for each in steps if _changes_state(each) and not undoes(_target(each.action))
        )
        credentials = [each.action.credentials for each in steps if isinstance(each.action, Request)]
        start = Start(setup, lasting, credentials[-1] if credentials else Credentials())

        def outline(each: Start) -> object:
            done = {step.source if _target(step.action) == SIGNS_IN else _target(step.action) for step in each.steps}
            return each.setup, done, each.credentials

        if len(lasting) < _MAX_HISTORY and outline(start) not in map(outline, self._memory.starts):
            self._memory.starts.append(start)

    async def _prepare(self, progress: _Progress, count: int) -> None:
        for _ in range(count):
            done = {_target(each.action) for each in progress.history}
            calls = [each for each in self._calls(progress.episode) if each.prepares and each.key not in done]
            calls = [each for each in calls if not undoes(each.key)]
            weights = [
                (20 if each.key in FIRST_CALLS else 1) / (1 + self._memory.attention[each.key]) for each in calls
            ]
            if calls and progress.errors < _MAX_ERRORS - 1:
                await self._take(self._rng.choices(calls, weights)[0], progress)

    async def _wander(self, progress: _Progress) -> None:
        memory, rng, episode = self._memory, self._rng, progress.episode
        promises = memory.promises(self._analysis.blocks.all, self._goals.blocks - self._finds.blocks)
        last = self._steps + _STEPS_PER_EPISODE
        calls = {each.key: each for each in self._calls(episode) if not each.prepares}
        targets: list[Target] = [*memory.routes[episode.setup], *calls]
        while self._steps < last and progress.errors < _MAX_ERRORS and len(progress.history) <= _MAX_HISTORY:
            has_rows = bool(self._at_hand(episode))
            weights = [memory.weight(each, promises, progress.start, has_rows=has_rows) for each in targets]
            target = rng.choices(targets, weights)[0]
            progress.start.attention[target] += 1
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
                    wanted |= self._goals.blocks.intersection(self._analysis.blocks.hits)
                    self._finds.blocks |= new
                elif step and _changes_state(step):
                    found.append(step._replace(assertions=()))
                if step and _changes_state(step) and undoes(target):
                    progress.errors = _MAX_ERRORS  # little is left to reach from here
                if progress.errors >= _MAX_ERRORS or target in memory.pointless or (step and step.writes and not new):
                    break
            while found and not found[-1].assertions:
                found.pop()
            if found:
                self._finds.add(episode.setup, before + found, wanted)
                self._keep_start(episode.setup, before + found)
                self._last_find = self._steps
                progress.start.finds += 1

    def _calls(self, episode: Episode) -> list[Call]:
        objects, rng = objects_in(episode.scope), self._rng
        calls = [
            *helper_calls(episode.scope, objects, self._helpers, self._accounts, rng),
            *method_calls(objects, self._is_ours, rng),
        ]
        if episode.dialect in DJANGO_DIALECTS:
            calls += django_calls(episode.client_source, objects, self._is_ours, rng)
        return calls

    def _is_ours(self, cls: type) -> bool:
        return cls.__module__ in self._homes

    def _at_hand(self, episode: Episode) -> list[AtHand]:
        def is_record(value: Any) -> bool:
            return self._is_ours(type(value)) or hasattr(type(value), "_meta")

        rows = (each for each in self._writes.rows if self._is_ours(each.model))
        return [*values_at_hand(objects_in(episode.scope), is_record), *dict.fromkeys(values_of_rows(rows))]

    def _draw(self, route: Route, progress: _Progress) -> Request:
        known, episode = self._memory.knowledge[route], progress.episode
        at_hand, credentials = self._at_hand(episode), progress.credentials
        is_barred = known.was_refused and (credentials not in self._memory.credentials or self._rng.random() < 0.3)
        if is_barred or self._rng.random() < 0.02:
            credentials = self._generator.credentials(objects_in(episode.scope), at_hand, self._memory.credentials)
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
        self._writes.start()
        rows_before = len(self._writes.rows)
        hits.clear()
        error = await episode.run(f"{step.variable or '_'} = {step.source}", step.imports)
        run = set(hits)
        unseen = run - self._memory.blocks[target]
        self._memory.blocks[target] |= run
        has_fields = isinstance(action, Request) and self._read_source(action.route, unseen)
        if error:
            self._note_error(error, step, progress)
            return None, set(), has_fields
        new = (run & self._goals.blocks) - self._finds.blocks
        if isinstance(action, Request):
            response = Response(episode.scope["response"], episode.dialect)
            step = await self._with_bindings(step, action.route, response, episode, rows_before)
            step = step._replace(assertions=self._assertions(response, new))
            has_fields = self._learn(action, response, step.writes, bool(unseen), progress) or has_fields
        elif not action.prepares and new:
            lines = self._observer.lines("result", episode.scope["result"])
            facts = [each.text for each in lines if not self._analysis.api.names.imports(each.text)]
            step = step._replace(assertions=tuple(facts[:3]))
        if _changes_state(step):
            progress.history.append(step._replace(assertions=()))
        return step, new, bool(unseen) or has_fields

    async def _with_bindings(
        self, step: Step, route: Route, response: Response, episode: Episode, rows_before: int
    ) -> Step:
        """If the request has changed something: with variables for its new rows, and for the ids and tokens it gave."""
        handles, writes = response.handles(), self._writes
        is_unseen = route.method != "get" and (response.sets_cookie or handles or not writes.sees_database)
        is_refused = response.status >= 400 or (response.is_refusal and not writes.has_written(route.method))
        if is_refused or not (writes.has_written(route.method) or (is_unseen and self._watcher.is_valid)):
            return step
        noun = re.findall(r"[a-z]+", re.sub("<.*?>", "", route.path.lower()))[-1:] or ["made"]
        bindings = {f"{noun[0].removesuffix('s')}_{key}": text for key, text in handles.items()}
        models = [row.model for row in writes.rows[rows_before:] if self._is_ours(row.model)]
        models = [each for each in dict.fromkeys(models) if hasattr(each, "objects")]  # Django's
        bindings |= {f"new_{snake_case(each.__name__)}": f"{each.__name__}.objects.last()" for each in models}
        imports = tuple(f"from {each.__module__} import {each.__name__}" for each in models)
        for name, text in bindings.items():
            await episode.run(f"{name} = {text}", imports)
        return step._replace(bindings=tuple(bindings.items()), binding_imports=imports, writes=True)

    def _assertions(self, response: Response, new: set[int]) -> tuple[str, ...]:
        if not new or response.status >= 500:
            return ()
        functions = dict.fromkeys(self._analysis.blocks.all[each].function for each in sorted(new))
        phrases = [each for name in functions for each in sorted(self._analysis.words(name)) if each.count(" ") > 1]
        return tuple(response.assertions(phrases, self._observer.is_stable))

    def _learn(
        self, request: Request, response: Response, has_written: bool, is_new: bool, progress: _Progress
    ) -> bool:
        """Whether the response says how to do better."""
        memory, known = self._memory, self._memory.knowledge[request.route]
        has_fields = known.add(self._watcher.fields)
        known.learn(request, response, self._watcher, self._rng)
        is_let_in = response.status < 400 and not response.is_refusal
        if known.was_refused and is_let_in and request.credentials != Credentials():
            progress.credentials = request.credentials
            memory.credentials[request.credentials] = None
        known.was_refused = response.is_refusal
        is_valid = self._watcher.is_valid
        # As the pages of a library's documentation are.
        is_idle = response.status < 300 and not has_written and not memory.blocks[request.route]
        if response.status == 405 or is_idle:
            memory.pointless.add(request.route)
        if is_valid and (response.status < 300 or (response.status < 400 and has_written)):
            if is_new or not known.has_succeeded:
                keep_some(known.kept, request, self._rng, 8)
            known.has_succeeded = True
        is_objection = known.was_refused or response.status in (400, 422) or not is_valid
        return has_fields or (is_objection and self._rng.random() < 0.5)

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
        # An attribute that a class lacks is one fault wherever it is used. `None` may come from anywhere.
        cause = str(error) if isinstance(error, AttributeError) and "NoneType" not in str(error) else failure.trace
        if isinstance(step.action, Request) and failure.is_suspect(typed=True) and cause not in self._memory.reported:
            self._memory.reported.add(cause)
            self._finds.add_crash(progress.episode.setup, [*progress.history, step], failure.trace)


def _target(action: Request | Call) -> Target:
    return action.route if isinstance(action, Request) else action.key


def _changes_state(step: Step) -> bool:
    return step.writes or (isinstance(step.action, Call) and step.action.prepares)


def _has_tests(tree: ast.Module) -> bool:
    return any(
        isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.name.startswith("test_")
        for each in ast.walk(tree)
    )
