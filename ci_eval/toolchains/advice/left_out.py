"""Says why tests are left out, in one sentence for each reason."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ci_eval.listing import first_few
from ci_eval.toolchains.advice import known_fix
from ci_eval.toolchains.base import IntactRun, Project

_NAMED_TESTS = 5
_REASON_CHARACTERS = 300
# What differs between two tests that fail for one reason.
_PARTICULARS = re.compile(r"""0x[0-9a-f]+|\d+""")


@dataclass
class _Group:
    reason: str  # that of its first test
    fix: str | None
    tests: list[str] = field(default_factory=list)


def left_out_notes(project: Project, intact: IntactRun, *, most: int | None) -> list[str]:
    """`most` limits the reasons of each kind. Without it, every test is named."""
    notes = []
    for tests, fault in ((intact.unloaded, "as they do not load even"), (intact.failing, "as failing")):
        groups = _by_reason(project, tests, intact.reasons)
        for group in groups[:most]:
            named = first_few(group.tests, _NAMED_TESTS if most else len(group.tests))
            notes.append(
                f"{project.name}: left out {fault} on the intact code: {named} "
                f"({group.reason:.{_REASON_CHARACTERS}}){f'; {group.fix}' if group.fix else ''}."
            )
        if rest := sum(len(group.tests) for group in groups[len(groups[:most]) :]):
            notes.append(f"{project.name}: {rest} more are left out {fault}, for reasons that `ci-eval doctor` lists.")
    return notes


def _by_reason(project: Project, tests: Iterable[str], reasons: Mapping[str, str]) -> list[_Group]:
    """The largest first."""
    fixes: dict[str, str | None] = {}
    groups: dict[str, _Group] = {}
    for test in tests:
        reason = reasons.get(test) or "its runner gave no reason"
        if (kind := _PARTICULARS.sub("", reason)) not in fixes:
            fixes[kind] = known_fix(project, reason)
        groups.setdefault(fixes[kind] or kind, _Group(reason, fixes[kind])).tests.append(test)
    return sorted(groups.values(), key=lambda group: -len(group.tests))
