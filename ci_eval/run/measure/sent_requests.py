"""Finds the first request that an app sends differently on the change than on the base."""

from __future__ import annotations

from ci_eval.masking import Secrets
from ci_eval.results import CaseResult, RequestDiff
from ci_eval.run.plan.diffs import diff_texts


def first_difference(case: str, base: CaseResult, head: CaseResult, secrets: Secrets) -> RequestDiff | None:
    """Not by position, as an app that calls in parallel may ask in any order."""
    old, new = (
        next((text for text in own.requests if text not in other.requests), "")
        for own, other in ((base, head), (head, base))
    )
    if not (old or new):
        return None
    # Masked first, as the diff may be cut in the middle of a secret.
    return RequestDiff(case=case, diff=diff_texts({"request": secrets.mask(old)}, {"request": secrets.mask(new)}))
