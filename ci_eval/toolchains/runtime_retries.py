"""Tries again, in each later run, to install a runtime whose download failed."""

from __future__ import annotations

import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ci_eval.cache import Cache
from ci_eval.errors import SetupError
from ci_eval.sandbox.base import OWN_FOLDER, Environment, Job, Recipe, Sandbox
from ci_eval.sandbox.common import in_layers, recipe_digest
from ci_eval.toolchains.runtimes import installs_runtime
from ci_eval.worker.toolchains.runtimes.install import FAILURE_FILE, RETRY_VARIABLE

_KIND = "runtime-download"


class RetryingSandbox:
    """A set-up goes on without such a runtime, and the sandbox keeps it like any other.

    The retry is a second recipe, which fails in that case. So it leaves nothing behind until it works, and then it
    shares no result with the first.
    """

    def __init__(self, inner: Sandbox, cache: Cache) -> None:
        self._inner, self._cache = inner, cache
        self._lock = threading.Lock()
        self._is_retried: dict[str, bool] = {}  # by `_key`; settled once, so that a run agrees with itself
        self._unchecked: dict[str, Recipe] = {}  # by the location of its environment

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def fingerprint(self, recipe: Recipe) -> tuple[object, ...]:
        return self._inner.fingerprint(self._choose(recipe))

    def prepare(self, recipe: Recipe) -> Environment:
        environment = self._inner.prepare(self._choose(recipe))
        if installs_runtime(recipe):
            self._unchecked[environment.location] = recipe
        return environment

    def start(self, environment: Environment) -> Job:
        job = self._inner.start(environment)
        recipe = self._unchecked.pop(environment.location, None)
        try:
            if recipe and job.get(f"{OWN_FOLDER}/{FAILURE_FILE}"):
                self._cache.put(_KIND, _key(recipe), {"works": False})
        except BaseException:
            job.close()
            raise
        return job

    def _choose(self, recipe: Recipe) -> Recipe:
        if not installs_runtime(recipe):
            return recipe
        key, retry = _key(recipe), replace(recipe, env={**recipe.env, RETRY_VARIABLE: "1"})
        with self._lock:
            if key not in self._is_retried:
                self._is_retried[key] = self._works(retry, key)
        return retry if self._is_retried[key] else recipe

    def _works(self, retry: Recipe, key: str) -> bool:
        known = self._cache.get(_KIND, key)
        if known and not known["works"]:
            with suppress(SetupError):
                self._inner.prepare(retry)
                self._cache.put(_KIND, key, known := {"works": True})
        return bool(known and known["works"])


def _key(recipe: Recipe) -> str:
    """Later commits share the layer of dependencies, and with it the runtime that is missing."""
    return recipe_digest(in_layers(recipe)[0] or recipe)
