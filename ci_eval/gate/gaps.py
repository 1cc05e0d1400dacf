"""What a run failed to measure, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from ci_eval.gate.signflip import TINY
from ci_eval.results import CaseReport, CaseResult, Outcome

MIN_MEASURED = 0.9
NO_CASES = "There are no cases to measure; add some, or check why all were left out."
_PASSED = CaseResult(outcome=Outcome.PASSED, score=1)


def why_unmeasured(cases: Sequence[CaseReport], would_block: Callable[[Sequence[CaseReport]], bool]) -> str | None:
    """For a comparison in which no regression was found."""
    paired = [case for case in cases if case.pair]
    if cause := too_few(cases, len(paired)) or too_many_starved(cases) or _lost_server(paired):
        return cause
    if not any(any(case.pair) for case in paired if case.pair):
        # The base comes first, as no edit to the change can fix it.
        reason = commonest_reason([case.model_copy(update={"head": None}) for case in paired], Outcome.FAILED)
        return f"Both sides score 0, so no drop could show. The base's commonest failure: {reason}"
    if all(case.head and case.head.is_unanswered for case in paired):
        return "The change's model wrote no test that passes, in any case; read its replies in the report."
    lost = [case for case in cases if case.base and case.base.measured and case.errored]
    at_worst = [_as_failed(case) for case in (*paired, *lost)]
    if lost and would_block(at_worst):
        return (
            f"{len(lost)} of the change's cases could not be measured, and as failures they would make it "
            f"regress: {commonest_reason(lost, Outcome.ERRORED)}"
        )
    unknown = [case for case in cases if case.errored and case.head and case.head.measured and case.head.score < 1]
    if unknown and would_block([*at_worst, *(case.model_copy(update={"base": _PASSED}) for case in unknown)]):
        return (
            f"{len(unknown)} cases that the change fails could not be measured on the base, and as passes there "
            f"they would make it regress: {commonest_reason(unknown, Outcome.ERRORED)}"
        )
    if guarded := [case for case in cases if case.must_pass and case.errored]:
        reason = commonest_reason(guarded, Outcome.ERRORED)
        return f"The case {guarded[0].id} must pass, but could not be measured: {reason}"
    return None


def _lost_server(paired: Sequence[CaseReport]) -> str | None:
    """An agent that works without one of its MCP servers is not the one that the change describes."""
    known = {name for case in paired if case.base for name in case.base.failed_servers}
    failed = (each for case in paired if case.head for each in case.head.failed_servers.items())
    name, why = next(((name, why) for name, why in failed if name not in known), ("", ""))
    fix = "fix it, or have the project's set-up install what it needs"
    return f"The MCP server `{name}` does not start on the change ({why}); {fix}." if name else None


def _as_failed(case: CaseReport) -> CaseReport:
    if case.head is None or case.head.measured:
        return case
    return case.model_copy(update={"head": case.head.model_copy(update={"outcome": Outcome.FAILED, "score": 0.0})})


def too_few(cases: Sequence[CaseReport], measured: int) -> str | None:
    counted = [case for case in cases if not case.skipped]
    if not counted:
        return NO_CASES
    if measured >= MIN_MEASURED * len(counted) - TINY:
        return None
    return f"Only {measured} of {len(counted)} cases were measured: {commonest_reason(counted, Outcome.ERRORED)}"


def too_many_starved(cases: Sequence[CaseReport]) -> str | None:
    """A starved reply fails whatever the prompt says. The base's do not count, or no change could raise the limit."""
    shares = [case.head.starved for case in cases if case.head and case.head.measured]
    count = sum(share > 0 for share in shares)
    if sum(shares) <= (1 - MIN_MEASURED) * len(shares) + TINY or count < min(2, len(shares)):
        return None
    return (
        f"In {count} of {len(shares)} cases the model used up its tokens before it could answer, as a reasoning "
        "model does under a small limit; raise the model's `max_tokens`."
    )


def commonest_reason(cases: Sequence[CaseReport], outcome: Outcome) -> str:
    reasons = (
        result.reason for case in cases for result in (case.head, case.base) if result and result.outcome is outcome
    )
    return (
        next((reason for reason, _ in Counter(reasons).most_common() if reason), "a side has no result").rstrip(".")
        + "."
    )
