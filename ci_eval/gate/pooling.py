"""Suites and cells that share an edit are also judged together, as each alone may be too small to show its harm."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

from ci_eval.gate.decision import Decision, Gate
from ci_eval.results import CaseReport, CaseResult, Change, GateRules, Outcome, Redraw

# A suite's number, and the position of a case in it.
Place = tuple[int, int]


def find_pools(changes: Mapping[int, Sequence[Change]]) -> list[tuple[int, ...]]:
    """From the edits of each suite that can block, by its number. Suites with no known edit share the unknown one."""
    sharing: defaultdict[object, dict[int, None]] = defaultdict(dict)
    for number, edits in changes.items():
        known: list[object] = [(each.what, each.summary, each.diff) for each in edits]
        for edit in known or [None]:
            sharing[edit][number] = None
    return list(dict.fromkeys(tuple(numbers) for numbers in sharing.values() if len(numbers) > 1))


def _pool_rules(members: Sequence[GateRules]) -> GateRules:
    """The mildest of the members' tests. The rules that a team turns on are each suite's own."""
    return GateRules(
        margin=max(each.margin for each in members),
        confidence=max(each.confidence for each in members),
        rule="paired" if any(each.rule == "paired" for each in members) else "auto",
        early_stop=False,
        resample=all(each.resample for each in members),
    )


@dataclass(frozen=True)
class Pool:
    """A case that several members run counts once, by its mean, since it tends to flip in all of them together."""

    gate: Gate
    cases: tuple[CaseReport, ...]
    places: tuple[tuple[Place, ...], ...]  # for each of `cases`

    @classmethod
    def of(cls, members: Mapping[int, Sequence[CaseReport]], gates: Sequence[Gate]) -> Pool:
        alike: defaultdict[object, list[Place]] = defaultdict(list)
        for number, cases in members.items():
            seen: Counter[object] = Counter()
            for position, case in enumerate(cases):
                if case.pair:
                    seen[name := (case.id, case.fingerprint)] += 1
                    alike[name, seen[name]].append((number, position))
        places = tuple(map(tuple, alike.values()))
        means = tuple(_mean_case([members[number][position] for number, position in each]) for each in places)
        rules, allowance = _pool_rules([gate.rules for gate in gates]), min(gate.allowance for gate in gates)
        return cls(Gate(rules, allowance, len(means)), means, places)

    def wants_redraw(self) -> list[Place]:
        wanted = set(map(id, self.gate.wants_redraw(self.cases)))
        return [
            place for case, each in zip(self.cases, self.places, strict=True) if id(case) in wanted for place in each
        ]

    def decide(self) -> Decision:
        return self.gate.decide(self.cases)


def _mean_case(cases: Sequence[CaseReport]) -> CaseReport:
    if len(cases) == 1:
        return cases[0].model_copy(update={"group": "", "must_pass": False})
    base, head = (fmean(side) for side in zip(*filter(None, (case.pair for case in cases)), strict=True))
    redraws = tuple(
        Redraw(base=fmean(each.base for each in round_), head=fmean(each.head for each in round_))
        for round_ in zip(*(case.redraws for case in cases), strict=False)
    )
    return CaseReport(id=cases[0].id, base=result_of(base), head=result_of(head), redraws=redraws)


@lru_cache(maxsize=1024)
def result_of(score: float) -> CaseResult:
    """For a score whose answer is not at hand."""
    return CaseResult(outcome=Outcome.PASSED if score else Outcome.FAILED, score=score, output="(not kept)")
