"""Runs new tests against the surviving mutants that they reach."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from .harness import Runnable, Spec, with_runnables
from .limits import TimedOut, attempt, from_child
from .mutants import LoadedMutant
from .own_tests import OwnTests
from .running import by_harness
from .subject import CodeUnderTest

# A mutant has timed out when it takes this much longer, in CPU time, than the test took while it was traced.
_GRACE_SECONDS = 0.25
_SLOWDOWN = 10
# Enough choice for a small suite, without running every test against every mutant.
_MAX_KILLERS = 8


class Profile(NamedTuple):
    reach: frozenset[int]
    seconds: float
    timeouts: set[str]  # the mutants that it has timed out, which are not waited for twice


class MutantScorer:
    def __init__(
        self, subject: CodeUnderTest, own: OwnTests, profiles: Mapping[str, Profile], *, every: bool, exhaustive: bool
    ) -> None:
        self._subject = subject
        self._own = own
        self._profiles = profiles
        self._wanted = _MAX_KILLERS if every else 1
        self._exhaustive = exhaustive

    def kills(self, specs: Sequence[Spec], mutants: Sequence[LoadedMutant]) -> dict[str, list[str]]:
        """The ids of the mutants that each test kills, by the test's key."""
        kills: dict[str, list[str]] = {spec["key"]: [] for spec in specs}
        for group in by_harness([spec for spec in specs if spec["key"] in self._profiles]):
            reach = frozenset().union(*(self._profiles[spec["key"]].reach for spec in group))
            reached = [mutant for mutant in mutants if self._exhaustive or not mutant.lines.isdisjoint(reach)]
            for spec in group if not self._exhaustive else ():
                timeouts = self._profiles[spec["key"]].timeouts
                kills[spec["key"]] += [mutant.id for mutant in reached if mutant.id in timeouts]
                reached = [mutant for mutant in reached if mutant.id not in timeouts]
            for mutant in reached:
                mutant.compile()  # here, where it is kept
            load = self._own.with_runnables if "node" in group[0] else with_runnables
            killers = (load(group, partial(self._score, group, reached)) if reached else None) or {}
            for name, verdicts in killers.items():
                for number, verdict in verdicts.items():
                    kills[group[number]["key"]].append(name)
                    if verdict == "timed out":
                        self._profiles[group[number]["key"]].timeouts.add(name)
            if self._wanted == 1:
                mutants = [mutant for mutant in mutants if not killers.get(mutant.id)]
        return kills

    def _score(
        self, specs: list[Spec], mutants: list[LoadedMutant], runnables: list[Runnable]
    ) -> dict[str, dict[int, str]]:
        # The search's tests only call the module, so mutants can share a process while its state stays sound.
        share = specs[0]["searched"] and not self._exhaustive
        killers: dict[str, dict[int, str]] = {}
        while len(killers) < len(mutants):
            some = mutants[len(killers) :] if share else [mutants[len(killers)]]
            running = None
            for event, number in from_child(partial(self._try_each, specs, some, runnables, share)):
                if event == "mutant":
                    current = killers[some[number].id] = {}
                elif event in ("killed", "timed out"):
                    current[number] = event
                running = number if event == "running" else None
            if some[0].id not in killers:
                killers[some[0].id] = {}
            elif running is not None:  # it took the interpreter down
                current[running] = "killed"
            if "node" in specs[0]:
                self._own.clean_up()
                killers[some[0].id] = self._confirmed(specs, some[0], runnables, killers[some[0].id])
        return killers

    def _confirmed(
        self, specs: list[Spec], mutant: LoadedMutant, runnables: list[Runnable], verdicts: dict[int, str]
    ) -> dict[int, str]:
        """A test of the project's that passes alone may fail after another, with or without the mutant."""
        reaching = [n for n, spec in enumerate(specs) if self._reaches(self._profiles[spec["key"]], mutant)]
        if not verdicts or min(verdicts) == reaching[0]:
            return verdicts
        for number in reaching[reaching.index(min(verdicts)) :]:
            events = list(from_child(partial(self._try_each, [specs[number]], [mutant], [runnables[number]], False)))
            self._own.clean_up()
            if events and (last := [event for event, _ in events if event != "done"][-1]) != "running":
                return {number: last}
            if events and events[-1][0] == "running":  # it took the interpreter down
                return {number: "killed"}
        return {}

    def _reaches(self, profile: Profile, mutant: LoadedMutant) -> bool:
        return self._exhaustive or not mutant.lines.isdisjoint(profile.reach)

    def _try_each(
        self, specs: list[Spec], mutants: list[LoadedMutant], runnables: list[Runnable], share: bool
    ) -> Iterator[tuple[str, int]]:
        state = self._subject.state
        profiles = [self._profiles[spec["key"]] for spec in specs]
        guard = self._subject.guard
        if specs[0]["searched"]:
            guard.confine_to(tempfile.mkdtemp(dir=os.curdir))
        state.restore()
        for position, mutant in enumerate(mutants):
            yield "mutant", position
            found = []
            for number, (runnable, profile) in enumerate(zip(runnables, profiles, strict=True)):
                if not self._reaches(profile, mutant):
                    continue
                yield "running", number
                seconds = _GRACE_SECONDS + _SLOWDOWN * profile.seconds
                guard.blocked = ""
                error = mutant.attempt(runnable, seconds)
                guard.tidy()
                if "node" not in specs[number]:
                    state.restore()
                if error and not guard.blocked:  # what the guard stopped might have gone well
                    found.append(number)
                    yield "timed out" if isinstance(error, TimedOut) else "killed", number
                    if len(found) == self._wanted or isinstance(error, TimedOut | MemoryError):
                        break
            yield "done", position
            if share and found and attempt(runnables[found[0]], seconds):
                return  # the mutant left something behind, so the rest get a new fork
            state.restore()
