"""What the sandboxes share: what a set-up depends on, and keeping track of jobs."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import astuple, replace
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.layout import Layout
from ci_eval.sandbox.link import Transport
from ci_eval.sandbox.pool import Closable, T
from ci_eval.threads import in_order

# Raise this when a prepared environment's layout changes, or what its set-up is given.
ENVIRONMENT_FORMAT = 2
_STARTING_SECONDS = 4


def recipe_digest(recipe: Recipe, *base: Any) -> str:
    """What set-up depends on."""
    files = [(file.path, file.contents, file.executable, file.is_link) for file in recipe.files]
    packages = map(astuple, recipe.system_packages)
    lower = recipe.dependencies and (sorted(recipe.dependencies.paths), recipe.dependencies.last_command)
    more = filter(None, (recipe.offline_commands, recipe.hosts, lower))
    return digest(ENVIRONMENT_FORMAT, base, files, recipe.commands, dict(recipe.env), *packages, *more)


def in_layers(recipe: Recipe) -> tuple[Recipe | None, Recipe]:
    """That of its dependencies, if it tells them apart, and the one to lay over it."""
    if recipe.dependencies is None:
        return None, recipe
    paths, count = recipe.dependencies.paths, recipe.commands.index(recipe.dependencies.last_command) + 1
    plain = replace(recipe, dependencies=None)
    lower = replace(plain, commands=recipe.commands[:count], offline_commands=(), tools=None)
    return (
        replace(lower, files=tuple(file for file in recipe.files if file.path in paths)),
        replace(
            plain,
            commands=recipe.commands[count:],
            files=tuple(file for file in recipe.files if file.path not in paths),
        ),
    )


def setup_stages(recipe: Recipe) -> list[tuple[Recipe, bool]]:
    """What is set up, one over the other, and whether each has a network."""
    stages = [
        (replace(layer, offline_commands=()), bool(layer.commands))
        for layer in in_layers(recipe)
        if layer and (layer.files or layer.commands)
    ]
    if recipe.offline_commands:
        offline = replace(recipe, files=(), commands=recipe.offline_commands, offline_commands=(), dependencies=None)
        stages.append((offline, False))
    return stages


def job_facts(set_up: str, options: SandboxOptions) -> tuple[object, ...]:
    """What jobs depend on."""
    return set_up, options.memory, options.disk, options.cpus, options.processes


def setup_limits(options: SandboxOptions) -> SandboxOptions:
    """A compiler needs more than the tests that it builds."""
    floors = {"memory": 4 * 2**30, "disk": 16 * 2**30, "processes": 2048}
    return options.model_copy(update={key: max(getattr(options, key), floor) for key, floor in floors.items()})


class Jobs:
    """All that one sandbox has running."""

    def __init__(self) -> None:
        self._live: set[Closable] = set()
        self._starting = 0
        self._closed = False
        self._changed = threading.Condition()
        self._builds: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def check_open(self) -> None:
        if self._closed:
            raise SandboxError("the run is ending, so no job can start")

    def building(self, key: str) -> threading.Lock:
        with self._changed:
            self.check_open()
            return self._builds[key]

    def start(self, launch: Callable[[], Transport], layout: Layout, env: Mapping[str, str]) -> LinkedJob:
        job = self.track(lambda: LinkedJob(launch(), layout, self.forget))
        try:
            job.greet(env)
        except BaseException:
            job.close()
            raise
        return job

    def track(self, make: Callable[[], T]) -> T:
        """What is still being made when the sandbox closes is closed as well."""
        with self._changed:
            self.check_open()
            self._starting += 1
        try:
            thing = make()
            with self._changed:
                if not self._closed:
                    self._live.add(thing)
                    return thing
            thing.close()
            raise SandboxError("the run is ending, so no job can start")
        finally:
            with self._changed:
                self._starting -= 1
                self._changed.notify_all()

    def close_later(self, thing: Closable) -> None:
        """For what `track` made. Removing a container with many files can take as long as installing them did."""

        def close() -> None:
            thing.close()
            self.forget(thing)

        threading.Thread(target=close, daemon=True).start()

    def forget(self, thing: Closable) -> None:
        with self._changed:
            self._live.discard(thing)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            live = list(self._live)
        deadline = time.monotonic() + _STARTING_SECONDS
        list(in_order(lambda thing: thing.close(), live, 64))  # removing a container is mostly waiting
        with self._changed:
            self._changed.wait_for(lambda: not self._starting, deadline - time.monotonic())
