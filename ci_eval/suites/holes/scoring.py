"""From the judged answers to one hole, its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from ci_eval.models.base import Reply
from ci_eval.projects.judge import TimedJudgement
from ci_eval.results import CaseResult
from ci_eval.suites.samples import JudgedSample, combine_samples

_OUTPUT_CHARACTERS = 4000


@dataclass(frozen=True)
class JudgedAnswer:
    answer: str
    finding: TimedJudgement
    reply: Reply
    excuse: str = ""  # what was wrong with the reply itself, such as its being cut short


def score_hole(attempts: Sequence[JudgedAnswer], original: str, tests: int) -> CaseResult:
    findings = [each.finding for each in attempts]
    details = {
        "expected": original[:_OUTPUT_CHARACTERS],
        "judge_seconds": round(sum(each.seconds for each in findings), 4),
        "test_seconds": round(sum(each.judgement.test_seconds for each in findings), 4),
    }

    def sample(attempt: JudgedAnswer) -> JudgedSample:
        judgement, answer, wanted = attempt.finding.judgement, attempt.answer.strip(), original.strip()
        metrics = {
            "exact_match": answer == wanted,
            "edit_similarity": Levenshtein.normalized_similarity(answer, wanted),
        }
        if judgement.tests_passed is not None:
            metrics["tests_passed"] = judgement.tests_passed / tests
        return JudgedSample(
            reply=attempt.reply,
            passed=judgement.passed,
            score=float(judgement.passed),
            output=attempt.answer[:_OUTPUT_CHARACTERS],
            reason="" if judgement.passed else "; ".join(filter(None, (attempt.excuse, judgement.reason))),
            log="" if judgement.passed else judgement.log,
            metrics=metrics,
            details={**details, "route": judgement.route},
        )

    return combine_samples([sample(each) for each in attempts])
