"""Makes a test of the steps that reached something new: as few as do so, with the assertions that hold twice."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..failures import examine
from ..search.goals import Goals
from ..search.source_writer import fresh_state_fixtures
from ..search.static_analysis import StaticAnalysis
from .client_setups import CLASS_NAME, ClientSetup
from .django_state import read_django_state
from .episodes import Episode, EpisodeRunner
from .preparations import Call
from .requests import Request
from .steps import Step, uses, write_steps

# Under a clock, shortening a test gets about so long. A set-up that hashes a password allows one or two tries.
_SHORTENING_SECONDS, _MAX_SHORTENINGS = 0.4, 8
_KILLING_SHARE, _MAX_MUTANTS = 0.15, 12
# Where a test takes longer, the time is better spent on another test than on a mutant.
_QUICK_SECONDS = 0.15


class RouteTestBuilder:
    def __init__(self, analysis: StaticAnalysis, runner: EpisodeRunner, goals: Goals, *, is_timed: bool) -> None:
        self.replays = 0
        self.test_seconds = 0.0  # that one run of all the tests takes
        self._replay_seconds = 0.0
        self._resets: set[tuple[str, str]] = set()  # that the test in progress has to end with
        self._analysis, self._runner, self._goals = analysis, runner, goals
        self._is_timed = is_timed
        self._started, self._killing_seconds = time.monotonic(), 0.0

    def test_of(self, setup: ClientSetup, steps: list[Step], wanted: set[int]) -> dict[str, Any] | None:
        """The steps without assertions only prepare for the others."""
        started, best = time.monotonic(), None
        self._resets.clear()
        for shorter in _shortest_first(steps):
            if (best := self._replay(setup, shorter)) and wanted <= best[1]:
                break
        if not best or not (won := wanted & best[1]):
            self._goals.claim(wanted, (), met=False)
            return None
        for spare in [each for each in reversed(best[0]) if not each.assertions][:_MAX_SHORTENINGS]:
            if self._is_timed and time.monotonic() - started > _SHORTENING_SECONDS:
                break
            fewer = [each for each in best[0] if each is not spare]
            if not _is_named(spare, fewer) and (again := self._replay(setup, fewer)) and won <= again[1]:
                best = again if _count_assertions(again[0]) == _count_assertions(best[0]) else best
        steps, reached = best
        self.test_seconds += self._replay_seconds
        self._goals.claim(wanted - won, (), met=False)
        self._goals.claim(won := self._goals.blocks & reached, (), met=True)
        blocks = self._analysis.blocks.all
        function = Counter(blocks[each].function for each in sorted(won)).most_common(1)[0][0]
        test = self._write(setup, steps, function, resets=sorted(self._resets))
        return test | {"kills": self._kills(setup, steps, won)}

    def suspect_of(self, setup: ClientSetup, steps: list[Step], trace: str) -> dict[str, Any] | None:
        """A test whose last request makes the application crash."""
        subject = self._analysis.api.subject

        def crash(some: Sequence[Step]) -> str:
            """The function that it happens in."""
            errors = []

            async def script(episode: Episode) -> None:
                for step, source in zip(some, write_steps(some), strict=True):
                    errors.append(await episode.run(source, step.imports))

            self._runner.play(setup, script)
            failure = examine(errors[-1], subject) if errors and errors[-1] and not any(errors[:-1]) else None
            return failure.functions[-1] if failure and failure.trace == trace else ""

        steps = steps[-1:] if len(steps) > 2 and crash(steps[-1:]) else steps
        for spare in reversed(steps[:-1]):
            steps = fewer if crash(fewer := [each for each in steps if each is not spare]) else steps
        is_made_up = any(isinstance(each.action, Call) and each.action.is_made_up for each in steps)
        function = "" if is_made_up else crash(steps)
        return self._write(setup, steps, function, "does not crash") | {"suspect": trace} if function else None

    def _replay(self, setup: ClientSetup, steps: Sequence[Step]) -> tuple[list[Step], set[int]] | None:
        """Without the assertions that fail this time, and with the blocks that ran. None if a first assertion fails."""
        held, hits = [], self._analysis.blocks.hits

        async def script(episode: Episode) -> None:
            before = read_django_state()
            for step in steps:
                lines = [f"{step.variable or '_'} = {step.source}", *(" = ".join(each) for each in step.bindings)]
                if await episode.run(lines[0], step.imports):
                    return
                holding = tuple([each for each in step.assertions if not await episode.run(each)])
                if holding[:1] != step.assertions[:1]:
                    return
                for line in lines[1:]:
                    await episode.run(line)
                held.append(step._replace(assertions=holding) if holding else step)
            self._resets.update(reset for reset, value in read_django_state().items() if value != before.get(reset))

        hits.clear()
        self.replays += 1
        started = time.monotonic()
        error = self._runner.play(setup, script)
        self._replay_seconds = time.monotonic() - started
        return (held, set(hits)) if not error and len(held) == len(steps) else None

    def _kills(self, setup: ClientSetup, steps: Sequence[Step], won: set[int]) -> list[str]:
        """Each mutant costs a whole test with its fixtures, so only some of those in the new blocks are tried."""
        source, imports = "\n".join(write_steps(steps)), [each for step in steps for each in step.imports]
        guard, killed = self._analysis.api.subject.guard, []

        async def script(episode: Episode) -> None:
            if error := await episode.run(source, imports):
                raise error

        for name in self._goals.mutants_to_try(dict.fromkeys(sorted(won), 1), None)[:_MAX_MUTANTS]:
            started = time.monotonic()
            has_time = self._killing_seconds <= _KILLING_SHARE * (started - self._started)
            if self._is_timed and not (has_time and self._replay_seconds < _QUICK_SECONDS):
                break
            self.replays += 1
            if self._runner.play(setup, script, self._analysis.mutants[name].attempt) and not guard.blocked:
                # It counts only if the test still passes without it, as one may have changed what tests share.
                if self._runner.play(setup, script):
                    break
                killed.append(name)
            self._killing_seconds += time.monotonic() - started
        self._goals.claim((), killed, met=True)
        return killed

    def _write(
        self,
        setup: ClientSetup,
        steps: Sequence[Step],
        function: str,
        outcome: str = "",
        resets: Sequence[tuple[str, str]] = (),
    ) -> dict[str, Any]:
        action = steps[-1].action
        what = f"{action.route.method} {action.route.path}" if isinstance(action, Request) else action.key
        statuses = (re.search(r"status_code == (\d+)", each) for step in steps for each in step.assertions)
        outcome = outcome or " and ".join(dict.fromkeys(found[1] for found in statuses if found))
        words = f"test {re.sub(r'<[^>]*:', '', what)} {'gives ' * outcome[:1].isdigit()}{outcome}"
        name = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")
        changed = () if setup.is_projects else self._runner.changed
        fixtures = fresh_state_fixtures(self._analysis.api.subject.state, changed, autouse=True).values()
        body = "\n".join([*write_steps(steps), *(call for _, call in resets)])
        imports = [each for step in steps for each in step.imports if uses(body, each.rpartition(" ")[2])]
        imports += [statement for statement, _ in resets]
        imports += self._analysis.api.names.imports("\n".join(fixtures))
        return {
            "name": CLASS_NAME if setup.base else name,
            "code": setup.write(name, body),
            "preamble": list(dict.fromkeys([*imports, *setup.preamble, *fixtures])),
            "function": function,
            "needs_one_file": setup.needs_one_file,
        }


def _count_assertions(steps: Sequence[Step]) -> int:
    return sum(len(each.assertions) for each in steps)


def _shortest_first(steps: list[Step]) -> list[list[Step]]:
    """With only the preparations that a later step names; then with all but the rows that none names; then all."""
    ways = [
        _without_unnamed(steps, lambda step: True),
        _without_unnamed(steps, lambda step: isinstance(step.action, Call) and step.action.is_made_up),
        steps,
    ]
    return list({len(each): each for each in ways}.values())


def _without_unnamed(steps: Sequence[Step], is_spare: Callable[[Step], bool]) -> list[Step]:
    kept: list[Step] = []
    for step in reversed(steps):
        if step.assertions or not is_spare(step) or _is_named(step, kept):
            kept.insert(0, step)
    return kept


def _is_named(step: Step, others: Sequence[Step]) -> bool:
    return any(uses(each.source, name) for each in others for name in step.variables)
