"""Puts suspected bugs in the order in which a person should read them."""

from __future__ import annotations

from collections.abc import Iterable

from ci_eval.testgen.filtering import Suspect


def rank(suspects: Iterable[Suspect]) -> list[tuple[int, Suspect]]:
    """From 1. One exception in one function that the search names is one cause, shown by its plainest test."""
    causes: dict[object, Suspect] = {}
    for each in sorted(suspects, key=_doubt):
        causes.setdefault(
            (each.function, each.run.error.partition(":")[0]) if each.test.function else each.run.trace, each
        )
    return list(enumerate(causes.values(), 1))


def _doubt(suspect: Suspect) -> tuple[bool, int, int]:
    """An undefined name is wrong whatever the input. Beyond that, each call and argument may be a misuse."""
    code = suspect.test.code.partition("\n")[2]
    is_certain = suspect.run.error.startswith(("NameError", "UnboundLocalError"))
    return not is_certain, code.count("(") + code.count("="), len(code)
