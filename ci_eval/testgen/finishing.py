"""Turns the pool into the final suite: drops what is flaky, then what is not needed."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from ci_eval.testgen.filtering import CandidateFilter
from ci_eval.testgen.kept import KeptTest, KeptTests
from ci_eval.testgen.strategies.base import Keep
from ci_eval.testgen.target import Module, Test

# Each has already passed in three set-ups, and costs a hundred times what another test does.
ROUTE_RERUNS = 2
_TOO_MANY_FOR_CHANCE = 3


def finish(candidate_filter: CandidateFilter, reruns: int, seed: int, *, minimises: bool = True) -> KeptTests:
    """Also takes the flaky ones out of `candidate_filter.suspects`, and counts both."""
    existing = [each for each in candidate_filter.pool.members if each.test.origin == "existing"]
    written = [each for each in candidate_filter.pool.members if each.test.origin != "existing"]
    steady = written
    for of_routes, times in ((False, reruns), (True, min(reruns, ROUTE_RERUNS))) if reruns else ():
        flaky = _flaky(candidate_filter, written, times, seed, of_routes=of_routes)
        steady = [each for each in steady if each.test not in flaky]
    if reruns:
        upset = _failing_after_routes(candidate_filter, [each.test for each in steady], seed)
        steady = [each for each in steady if each.test not in upset]
    candidate_filter.flaky = frozenset(each.test for each in written) - {each.test for each in steady}
    minimises = minimises and candidate_filter.keep is Keep.GATED
    is_worth_it = (minimises and not candidate_filter.loop_budget.is_overdue) or len(steady) < len(written)
    if steady and is_worth_it and candidate_filter.scores_fully:
        # So far each mutant is credited to its first killer alone.
        won = frozenset().union(*(each.kills for each in written))
        mutants = [each.id for each in candidate_filter.pool.module.mutants if each.id in won]
        kills = candidate_filter.session.kills(
            [each.test for each in steady], mutants, every=minimises and not candidate_filter.loop_budget.is_overdue
        )
        steady = [replace(each, kills=each.kills | more) for each, more in zip(steady, kills, strict=True)]
    needed = minimise(steady, existing, candidate_filter.pool.module) if minimises else steady
    candidate_filter.counts["not needed"] = len(steady) - len(needed)
    return KeptTests(candidate_filter.pool.module, [*existing, *needed])


def minimise(
    members: Sequence[KeptTest], given: Sequence[KeptTest] = (), module: Module | None = None
) -> list[KeptTest]:
    """A small subset with the same lines, branches and kills. Properties stay, and go in before pinned values."""
    covered = set[Hashable]().union(*map(_wins, given))
    wins = [_wins(each) - covered for each in members]
    if module:
        counted = {*module.lines, *module.branches, *(each.id for each in module.mutants)}
        wins = [each & counted for each in wins]
    chosen = [number for number, each in enumerate(members) if each.test.kind == "property"]
    properties = len(chosen)
    left = set[Hashable]().union(*wins).difference(*(wins[number] for number in chosen))
    # What a test would add only ever shrinks, so one that is still first once it is counted anew is the best.
    ranks = sorted((-len(each), len(members[number].test.code), number) for number, each in enumerate(wins))
    while left:
        _, length, number = heapq.heappop(ranks)
        rank = (-len(wins[number] & left), length, number)
        if ranks and rank > ranks[0]:
            heapq.heappush(ranks, rank)
        else:
            chosen.append(number)
            left -= wins[number]
    # Later picks can make an early one needless.
    holders = Counter(win for number in chosen for win in wins[number])
    for number in chosen[properties:]:
        if all(holders[win] > 1 for win in wins[number]):
            holders.subtract(wins[number])
            chosen.remove(number)
    return [members[number] for number in sorted(chosen)]


def _wins(member: KeptTest) -> set[Hashable]:
    return {*member.run.lines, *member.run.branches, *member.kills}


def _failing_after_routes(candidate_filter: CandidateFilter, tests: Sequence[Test], seed: int) -> set[Test]:
    """What a fixture of the session sets up, such as Flask's context, is there for the tests of other files too."""
    first = next((each for each in tests if each.needs_one_file), None)
    others = [each for each in tests if not each.is_of_routes]
    if not (first and others):
        return set()
    _, *passes = candidate_filter.session.rerun([first, *others], 1, seed)
    failing = {each for each, results in zip(others, passes, strict=True) if not all(results)}
    candidate_filter.counts["flaky"] += len(failing)
    return failing


def _flaky(
    candidate_filter: CandidateFilter, members: list[KeptTest], reruns: int, seed: int, *, of_routes: bool
) -> set[Test]:
    kept = [each.test for each in members if each.test.is_of_routes == of_routes]
    suspects = [each for each in candidate_filter.suspects.values() if each.test.is_of_routes == of_routes]
    tests = kept + [each.test for each in suspects]
    passes = candidate_filter.session.rerun(tests, reruns, seed) if tests else []
    steady = [each for each, results in zip(kept, passes, strict=False) if all(results)]
    if 0 < len(steady) < len(kept):
        # Where one test is flaky, others were often lucky: the order of a set of two holds in every second run.
        again = candidate_filter.session.rerun(steady, 1 if of_routes else 2 * reruns, seed + 1)
        steady = [each for each, results in zip(steady, again, strict=True) if all(results)]
    if len(kept) >= _TOO_MANY_FOR_CHANCE and not steady:
        candidate_filter.notes.append(
            f"{len(kept)} tests passed once, but none passed when run again in a new process, so they were dropped. "
            "If the project needs one value of a variable such as `TZ`, `USER` or `HOSTNAME`, set it in `env`."
        )
    wavering = [each for each, results in zip(suspects, passes[len(kept) :], strict=True) if any(results)]
    for suspect in wavering:
        del candidate_filter.suspects[suspect.run.trace]
    candidate_filter.counts["rerun"] += len(tests)
    candidate_filter.counts["flaky"] += len(kept) - len(steady) + len(wavering)
    return set(kept) - set(steady)
