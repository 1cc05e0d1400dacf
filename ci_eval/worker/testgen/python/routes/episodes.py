"""Runs statements inside a real test, so that the project's own fixtures set each episode up and tear it down."""

from __future__ import annotations

import ast
import glob
import inspect
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pytest

from ..effects import Blocked
from ..harness import run_items
from ..limits import TimedOut, attempt
from ..state import Place
from ..subject import CodeUnderTest
from .client_setups import ClientSetup
from .field_values import objects_in
from .route_table import dialect_of

# The first episode also makes the database.
_SECONDS, _FIRST_SECONDS = 10, 90


class NoClient(Exception):
    """The fixtures work, but none of them is a test client."""


class Episode:
    """One run of a test's body."""

    def __init__(self, subject: CodeUnderTest, setup: ClientSetup, scope: Mapping[str, Any]) -> None:
        self.setup = setup
        self.scope = dict(scope)
        clients = [(source, each) for source, each in _attributes_too(scope).items() if dialect_of(each)]
        if not clients:
            raise NoClient
        self.client_source, self.client = clients[0]
        self.dialect = dialect_of(self.client)
        self._guard = subject.guard
        self._imported: dict[str, Any] = {}

    async def run(self, source: str, imports: Sequence[str] = ()) -> BaseException | None:
        """What it raised, or `Blocked` if it tried to act on the world."""
        guard = self._guard
        guard.blocked, mode = "", guard.mode
        try:
            exec("\n".join(imports), self._imported)
            program = compile(source, "<test>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            guard.mode = "request" if self.setup.is_projects else "request without fixtures"
            if inspect.iscoroutine(pending := eval(program, self._imported, self.scope)):
                await pending
        except (TimedOut, KeyboardInterrupt):
            raise
        except BaseException as error:
            return Blocked(guard.blocked) if guard.blocked else error
        finally:
            guard.mode = mode
        return Blocked(guard.blocked) if guard.blocked else None


Script = Callable[[Episode], Awaitable[None]]


def write_probes(setups: Sequence[ClientSetup], folder: str) -> None:
    """For each, a test whose body `EpisodeRunner` supplies."""
    for number, setup in enumerate(setups):
        test = setup.write("test_probe", "await " * bool(setup.marker) + "play(locals())")
        with open(os.path.join(folder, f"test_probe_{number}.py"), "w", encoding="utf-8") as file:
            file.write("\n".join([*setup.preamble, test, ""]))


class EpisodeRunner:
    def __init__(self, subject: CodeUnderTest, setups: Sequence[ClientSetup], items: Sequence[pytest.Item]) -> None:
        self.changed: set[Place] = set()  # by any episode, if nothing of the project's puts globals back
        self.start_seconds = 0.0  # of the first episode, which makes the database
        self._subject = subject
        self._items: dict[ClientSetup, Any] = {}
        self._started: set[ClientSetup] = set()
        for number, setup in enumerate(setups):
            own = [item for item in items if item.path.name == f"test_probe_{number}.py"]
            if len(own) == 1:  # or its base class has tests, which each written class would run again
                self._items[setup] = own[0]

    @property
    def setups(self) -> list[ClientSetup]:
        return list(self._items)

    def play(
        self,
        setup: ClientSetup,
        script: Script,
        attempt: Callable[[Callable[[], object], float], BaseException | None] = attempt,
    ) -> BaseException | None:
        """What the test raised, in its fixtures too."""
        item, guard = self._items[setup], self._subject.guard

        def play(scope: Mapping[str, Any]) -> Awaitable[None] | None:
            pending: Any = script(Episode(self._subject, setup, scope))
            if setup.marker:
                return pending  # type: ignore[no-any-return]
            with suppress(StopIteration):
                pending.send(None)
            return None

        item.module.play = play
        seconds = _SECONDS if setup in self._started else _FIRST_SECONDS
        self._started.add(setup)
        guard.mode = "" if setup.is_projects else "request without fixtures"
        started = time.monotonic()
        error = attempt(lambda: run_items([item], keeps_session=True), seconds)
        self.start_seconds = self.start_seconds or time.monotonic() - started
        guard.mode = ""
        if setup.is_projects:
            return error
        state = self._subject.state
        # What cannot be copied, such as an object that holds a module, gets no fixture. Reruns show if that matters.
        if new := state.restore() - self.changed:
            for place in new:
                with suppress(Exception):
                    state.copy_deeply([place])
                    self.changed.add(place)
            state.restore()
        return error or (Blocked("opens a database") if _holds_file_in(self._subject.top) else None)


def _holds_file_in(folder: str) -> bool:
    """As a connection to a database does that was made on import, before anything watched."""
    links = glob.glob("/proc/self/fd/*")
    return any(os.path.realpath(each).startswith(os.path.join(folder, "")) for each in links)


def _attributes_too(scope: Mapping[str, Any]) -> dict[str, Any]:
    own = {"self.client": getattr(scope["self"], "client", None)} if "self" in scope else {}
    return own | objects_in(scope)
