"""What several samples of one case say together."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ci_eval.models.base import Reply, receipts_of
from ci_eval.models.replies.extract import is_starved
from ci_eval.results import CaseResult, Conduct, Outcome, Spend
from ci_eval.suites.conduct import read_conduct

_USUAL_K = (1, 5, 10, 100)


@dataclass(frozen=True, kw_only=True)
class JudgedSample:
    reply: Reply
    passed: bool
    score: float
    output: str
    reason: str = ""
    log: str = ""
    # Each is from 0 to 1, and is averaged if every sample has it.
    metrics: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    conduct: Conduct | None = None  # if more is known of it than the reply's requests tell


def combine_samples(samples: Sequence[JudgedSample]) -> CaseResult:
    """The case passes if all do. Its text and details are the worst sample's."""
    count, passed = len(samples), sum(sample.passed for sample in samples)
    worst = min(samples, key=lambda sample: sample.score)
    names = [name for name in worst.metrics if all(name in sample.metrics for sample in samples)]
    shares = {name: math.fsum(sample.metrics[name] for sample in samples) / count for name in names}
    failures = f"{count - passed} of {count} samples fail" if 1 < count != passed else ""
    steps = [request.step.model_dump() for request in worst.reply.requests]
    return CaseResult(
        outcome=Outcome.PASSED if passed == count else Outcome.FAILED,
        score=math.fsum(sample.score for sample in samples) / count,
        output=worst.output,
        reason="; ".join(filter(None, (failures, worst.reason))),
        log=worst.log,
        starved=sum(not sample.passed and is_starved(sample.reply) for sample in samples) / count,
        cost=sum((sample.reply.cost for sample in samples), Spend()),
        receipts=receipts_of(sample.reply for sample in samples),
        served=tuple(sorted({name for sample in samples for name in sample.reply.served})),
        unpriced=tuple(sorted({name for sample in samples for name in sample.reply.unpriced})),
        requests=tuple(request.text for request in worst.reply.requests),
        conduct=tuple(sample.conduct or read_conduct(sample.reply.requests) for sample in samples),
        tallies={name: (share, 1) for name, share in (shares | pass_at_k(count, passed)).items()},
        details=({"steps": steps} if steps else {}) | dict(worst.details),
    )


def pass_at_k(samples: int, passed: int) -> dict[str, float]:
    """By metric, the chance that k of the samples, drawn without replacement, include one that passes."""
    sizes = sorted({samples, *(k for k in _USUAL_K if k < samples)})
    return {f"pass_at_{k}": 1 - math.comb(samples - passed, k) / math.comb(samples, k) for k in sizes}
