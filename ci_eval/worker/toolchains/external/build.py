"""One build and test of the project, and the seam between the worker and each runner."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from ...core.command import Tail, execute
from ...core.supervise import run_child
from ...services.running import ProjectServiceError, Services

# For a stage that the intact run has not timed, and for the intact run itself.
DEFAULT_LIMIT = 1800.0
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TELLING = re.compile(r"(?i)\berror\b.{4}|\wError:|process\.exit called|\.go:\d+:\d+: ")
_MAX_DETAILS = 20
_LOG_BYTES = 2**15


class BuildBroken(Exception):
    """No test can be said to pass."""


@dataclass
class Build:
    folder: str  # empty, and removed afterwards
    build_command: Sequence[str] | None
    limits: Mapping[str, float]  # by stage
    changed: Sequence[str]
    shortcuts: Mapping[str, Any]  # empty for an exhaustive build
    learn: bool  # whether to fill in `learned`, which later builds get as the shortcut "learned"
    checks: Collection[str] | None  # the project's own that must pass; None on the intact code, to find those out
    decisive: Collection[str]  # once one of these tests has failed, no check need run
    services: Services
    passed_checks: list[str] = field(default_factory=list)
    learned: Any = None
    originals: dict[str, bytes] = field(default_factory=dict)  # of the files that an answer has changed
    route: str = "whole suite"
    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # with the first line of why
    unloaded: list[str] = field(default_factory=list)
    costs: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    log: str = ""
    stalled: bool = False
    _seen: Counter[str] = field(default_factory=Counter)

    def run(
        self,
        stage: str,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        on_line: Callable[[bytes], bool] = lambda line: False,
        streams: bool = False,
        spare: Collection[int] = (),
    ) -> int:
        """Returns the exit status. `on_line` says whether a line of output is a result, which the log leaves out.

        A command that `streams` its results is also stopped when they cease.
        """
        limit = self.limits.get(stage, DEFAULT_LIMIT)
        silence = self.limits.get(f"{stage} silence", limit) if streams else limit
        log, heard_at, longest_silence = Tail(_LOG_BYTES), 0.0, 0.0
        try:
            self.services.start(is_built=stage.endswith("tests"))
        except ProjectServiceError as error:
            raise BuildBroken(str(error)) from error
        act = partial(_execute, command, env or {}, cwd)
        with run_child(act, min(limit, silence), spare, self.services.pids) as child:
            for line in child.lines():
                if not on_line(line):
                    log.add(line + b"\n")
                    continue
                now = child.clock.read()
                heard_at, longest_silence = now, max(longest_silence, now - heard_at)
                child.allow(min(limit - now, silence))
            seconds = child.clock.read()
        log.add(bytes(child.unfinished_line))
        self.costs[stage] = self.costs.get(stage, 0.0) + seconds
        if streams:
            self.costs[f"{stage} silence"] = max(longest_silence, seconds - heard_at)
        self.log = plain(log.data.decode(errors="replace"))
        self.stalled = child.stalled
        if child.status is None:
            how = "flooded the log" if child.flooded else "timed out"
            raise BuildBroken(f"the {'build' if stage.endswith('build') else 'tests'} {how}")
        return child.status

    def run_build_command(self, spare: Collection[int] = ()) -> None:
        if self.build_command and self.run("build", self.build_command, spare=spare):
            raise self.unbuilt()

    def wants(self, check: str) -> bool:
        return self.checks is None or check in self.checks

    def record_check(self, name: str, passed: bool) -> None:
        if passed:
            self.passed_checks.append(name)
        elif self.checks is None:
            self.notes.append(f"{name} fails on the intact code, so it judges no answer ({self.first_error()}).")
        elif name in self.checks:
            self.route = "build"
            raise BuildBroken(f"{name} fails: {self.first_error()}")

    def unbuilt(self) -> BuildBroken:
        self.route = "build"
        return BuildBroken(f"the build fails: {self.first_error()}")

    def first_error(self) -> str:
        """Only for people to read: no verdict depends on it."""
        lines = [line.strip() for line in self.log.splitlines() if line.strip()]
        telling = (line for line in lines if _TELLING.search(line) and "COMPILATION ERROR" not in line)
        return next(telling, lines[-1] if lines else "no output").replace(f"{os.getcwd()}/", "")[:200]

    def record(self, test: str, outcome: str, why: str = "") -> None:
        """`outcome` is "passed", "failed", or anything else for a test that did not run."""
        self._seen[test] += 1
        if self._seen[test] > 1:
            test = f"{test} #{self._seen[test]}"
        if outcome == "passed":
            self.passed.add(test)
        elif outcome == "failed":
            why = " ".join(plain(why[:2000]).replace(f"{os.getcwd()}/", "").split())
            is_intact = self.checks is None  # each test that is left out is given its reason
            self.failed[test] = why[:600] if is_intact or len(self.failed) < _MAX_DETAILS else ""

    def record_unloaded(self, file: str, why: str) -> None:
        if file not in self.unloaded:
            self.unloaded.append(file)
            self.record(file, "failed", why)

    def forget(self) -> None:
        self.unloaded.clear()
        self.passed.clear()
        self.failed.clear()
        self._seen.clear()


class Driver(Protocol):
    """Made from the host's settings, in the project's root."""

    def kept_folders(self) -> list[str]:
        """Build output that stays from one build to the next."""

    def warm_processes(self) -> list[int]: ...

    def test(self, build: Build) -> None:
        """Build, test and record. Raises `BuildBroken`, or `ShortcutFailed` to be called again with no shortcuts."""


class ShortcutFailed(Exception):
    """The quick way cannot tell."""


def _execute(command: Sequence[str], env: Mapping[str, str], cwd: str | None, output: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(cwd or ".")
    execute(command, {**os.environ, **env})


def plain(text: str) -> str:
    return _COLOUR.sub("", text)


def write_script(path: str, body: str) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write(f"#!/bin/sh\n{body}\n")
    os.chmod(path, 0o755)
    return path
