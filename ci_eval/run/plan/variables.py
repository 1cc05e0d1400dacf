"""Gives each of the base's cases the change's prompt variables, whatever the change calls that case."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ci_eval.suites.base import Subject

Variables = Mapping[str, Any]

_NAMES = ("id", "name")


def on_base_cases(head: Subject, base: Subject) -> Subject:
    """The change's subject, with its variables under the base's ids."""
    variables = {old: head.variables[new] for old, new in _successors(base, head).items()}
    # A case with no successor still gets an edit that was made to all the cases.
    if len(base.variables) > 1 and (len(head.variables) > 1 or variables):
        before, after = (_shared(list(side.variables.values())) for side in (base, head))
        present = [{name for each in side.variables.values() for name in each} for side in (base, head)]
        edited = {name: value for name, value in after.items() if name in before or name not in present[0]}
        removed = before.keys() - present[1]
        for case in base.variables.keys() - variables.keys():
            variables[case] = {
                name: value for name, value in {**base.variables[case], **edited}.items() if name not in removed
            }
    return replace(head, variables={case: variables[case] for case in base.variables if case in variables})


def _successors(base: Subject, head: Subject) -> dict[str, str]:
    def unnamed(side: Subject, case: str) -> str:
        return repr([each for each in side.variables[case].items() if each[0] not in _NAMES])

    # The id comes last, as numbered cases all move when one is put in before them.
    likenesses: tuple[Callable[[Subject, str], object], ...] = (
        lambda side, case: (case, side.case_fingerprints.get(case)),
        lambda side, case: (unnamed(side, case), side.case_fingerprints.get(case)),
        lambda side, case: side.case_fingerprints.get(case),
        lambda side, case: case,
    )
    found: dict[str, str] = {}
    for likeness in likenesses:
        taken = set(found.values())
        spare: defaultdict[object, deque[str]] = defaultdict(deque)
        for case in (case for case in head.variables if case not in taken):
            spare[likeness(head, case)].append(case)
        for case in base.variables:
            if case not in found and (alike := spare[likeness(base, case)]):
                found[case] = alike.popleft()
    return found


def _shared(cases: Sequence[Variables]) -> dict[str, Any]:
    return {
        name: value
        for name, value in cases[0].items()
        if name not in _NAMES and all(name in each and repr(each[name]) == repr(value) for each in cases)
    }
