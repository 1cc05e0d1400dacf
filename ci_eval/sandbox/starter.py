"""Starts jobs of one recipe, which is set up only if a job is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Environment, Job, Recipe, Sandbox


class Starter:
    """Safe to share between threads."""

    def __init__(self, sandbox: Sandbox, recipe: Recipe, on_set_up: Callable[[], None] = lambda: None) -> None:
        self._sandbox, self._recipe, self._on_set_up = sandbox, recipe, on_set_up
        self._prepared: Environment | SetupError | None = None
        self._preparing = threading.Lock()

    def start(self) -> Job:
        with self._preparing:
            if self._prepared is None:
                self._on_set_up()
                try:
                    self._prepared = self._sandbox.prepare(self._recipe)
                except SetupError as error:
                    self._prepared = error  # or every case would try again
        if isinstance(self._prepared, SetupError):
            raise SetupError(str(self._prepared), self._prepared.log)
        return self._sandbox.start(self._prepared)
