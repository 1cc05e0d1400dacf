"""Gives each of the base's cases the change's prompt variables, whatever the change calls that case."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

Variables = Mapping[str, Any]

_NAMES = ("id", "name")


@dataclass(frozen=True)
class CaseVariables:
    # By case id, as JSON. A case that is not here keeps the evaluator's.
    values: Mapping[str, Variables] = field(default_factory=dict)
    # What measures each of those cases, by which a case is still known after it is renamed.
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    # A hash of each one's inputs and tests alone, as an edit to the suite's keys alters every fingerprint at once.
    hidden: Mapping[str, str] = field(default_factory=dict)


def on_base_cases(head: CaseVariables, base: CaseVariables) -> CaseVariables:
    """The change's variables under the base's ids, in the base's order."""
    variables = {old: head.values[new] for old, new in _successors(base, head).items()}
    # A case with no successor still gets an edit that was made to all the cases.
    if len(base.values) > 1 and (len(head.values) > 1 or variables):
        before, after = (_shared(list(side.values.values())) for side in (base, head))
        present = [{name for each in side.values.values() for name in each} for side in (base, head)]
        edited = {name: value for name, value in after.items() if name in before or name not in present[0]}
        removed = before.keys() - present[1]
        for case in base.values.keys() - variables.keys():
            variables[case] = {
                name: value for name, value in {**base.values[case], **edited}.items() if name not in removed
            }
    return replace(base, values={case: variables.get(case, own) for case, own in base.values.items()})


def _successors(base: CaseVariables, head: CaseVariables) -> dict[str, str]:
    def unnamed(side: CaseVariables, case: str) -> str:
        return repr([each for each in side.values[case].items() if each[0] not in _NAMES])

    # The id comes last, as numbered cases all move when one is put in before them.
    matching_keys: tuple[Callable[[CaseVariables, str], object], ...] = (
        lambda side, case: (case, side.fingerprints.get(case)),
        lambda side, case: (unnamed(side, case), side.fingerprints.get(case)),
        lambda side, case: side.fingerprints.get(case),
        lambda side, case: (case, side.hidden.get(case)),
        lambda side, case: (unnamed(side, case), side.hidden.get(case)),
        lambda side, case: side.hidden.get(case),
        lambda side, case: case,
    )
    found: dict[str, str] = {}
    for matching_key in matching_keys:
        taken = set(found.values())
        spare: defaultdict[object, deque[str]] = defaultdict(deque)
        for case in (case for case in head.values if case not in taken):
            spare[matching_key(head, case)].append(case)
        for case in base.values:
            if case not in found and (alike := spare[matching_key(base, case)]):
                found[case] = alike.popleft()
    return found


def _shared(cases: Sequence[Variables]) -> dict[str, Any]:
    return {
        name: value
        for name, value in cases[0].items()
        if name not in _NAMES and all(name in each and repr(each[name]) == repr(value) for each in cases)
    }
