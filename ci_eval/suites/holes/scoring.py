"""From the judged answers to one hole, its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from ci_eval.models.base import Reply, receipts_of
from ci_eval.results import CaseResult, Outcome, Spend
from ci_eval.suites.holes.judge import TimedJudgement
from ci_eval.suites.samples import pass_at_k

_OUTPUT_CHARACTERS = 4000


@dataclass(frozen=True)
class JudgedAnswer:
    answer: str
    finding: TimedJudgement
    reply: Reply
    excuse: str = ""  # what was wrong with the reply itself, such as its being cut short


def score_hole(attempts: Sequence[JudgedAnswer], original: str, tests: int) -> CaseResult:
    count = len(attempts)
    judgements = [each.finding.judgement for each in attempts]
    passes = sum(judgement.passed for judgement in judgements)
    answers, wanted = [each.answer.strip() for each in attempts], original.strip()
    shares = {
        "exact_match": answers.count(wanted) / count,
        "edit_similarity": sum(Levenshtein.normalized_similarity(answer, wanted) for answer in answers) / count,
    }
    if all(judgement.tests_passed is not None for judgement in judgements):
        shares["tests_passed"] = sum(judgement.tests_passed or 0 for judgement in judgements) / (count * tests)
    shares |= pass_at_k(count, passes)
    shown = next((each for each in attempts if not each.finding.judgement.passed), attempts[0])
    judgement = shown.finding.judgement
    causes = (f"{count - passes} of {count} samples fail" if count > 1 else "", shown.excuse, judgement.reason)
    return CaseResult(
        outcome=Outcome.PASSED if judgement.passed else Outcome.FAILED,
        score=passes / count,
        output=shown.answer[:_OUTPUT_CHARACTERS],
        reason="" if judgement.passed else "; ".join(filter(None, causes)),
        log="" if judgement.passed else judgement.log,
        cost=sum((each.reply.cost for each in attempts), Spend()),
        receipts=receipts_of(each.reply for each in attempts),
        tallies={name: (share, 1) for name, share in shares.items()},
        details={
            "expected": original[:_OUTPUT_CHARACTERS],
            "route": judgement.route,
            "judge_seconds": round(sum(each.finding.seconds for each in attempts), 4),
            "test_seconds": round(sum(each.test_seconds for each in judgements), 4),
        },
    )
