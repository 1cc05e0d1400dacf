"""All that was found out about one suite, for run/verdict.py to judge."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ci_eval.gate.checks import SuiteGate
from ci_eval.results import CaseReport, Change, RequestDiff
from ci_eval.run.plan.planned import Runnable


@dataclass(frozen=True, kw_only=True)
class GatingResults:
    """The cases that gate, with their fresh samples."""

    cases: tuple[CaseReport, ...]
    stopped_early: bool = False
    # The sides whose model is gone for good, with the provider's words.
    retired: Mapping[str, str]
    base_was_remeasured: bool = False
    # Why the base's old replies could not be checked, if they had to be.
    base_is_unchecked: str = ""
    culprit: Change | None = None
    request_diff: RequestDiff | None = None


@dataclass(frozen=True, kw_only=True)
class Measurements:
    planned: Runnable
    gate: SuiteGate
    gating: GatingResults
    proposed: tuple[CaseReport, ...]
    dropped: int  # the base's cases that the change lacks
    edits_all: bool  # the change adds or edits every case that it has
    notes: tuple[str, ...]  # the evaluator's
    revision: int  # the evaluator's
    # Each side's model as it turned out to be. A server is known by its hash only once it has been obtained.
    models: tuple[str, ...]
