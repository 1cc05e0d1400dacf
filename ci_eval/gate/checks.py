"""Gates each of a suite's `checks` by itself, beside the score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ci_eval.gate.decision import Decision, Gate
from ci_eval.gate.pooling import result_of
from ci_eval.listing import first_few
from ci_eval.results import CaseReport, CaseResult, CheckReport, Outcome, Redraw, Verdict

_NAMED = 5


@dataclass(frozen=True)
class SuiteGate(Gate):
    """The checks, if there are any, divide half of the allowance."""

    def wants_redraw(self, cases: Sequence[CaseReport]) -> list[CaseReport]:
        wanted = set(map(id, self._of_score(cases).wants_redraw(cases)))
        for gate, found in self._of_checks(cases).values():
            again = set(map(id, gate.wants_redraw(list(found.values()))))
            wanted |= {id(cases[place]) for place, case in found.items() if id(case) in again}
        return [case for case in cases if id(case) in wanted]

    def decide(self, cases: Sequence[CaseReport]) -> Decision:
        decision = self._of_score(cases).decide(cases)
        checks = self.check_reports(cases)
        if broken := [f"`{check.name}`" for check in checks if check.verdict is Verdict.REGRESSED]:
            names = first_few(broken, _NAMED)
            start = f"The checks {names} are" if broken[1:] else f"The check {names} is"
            also = f" {decision.cause}" if decision.verdict is Verdict.REGRESSED else ""
            return replace(decision, verdict=Verdict.REGRESSED, cause=f"{start} no longer kept.{also}")
        unmeasured = [check for check in checks if check.verdict is Verdict.UNMEASURED]
        if unmeasured and decision.verdict in (Verdict.PASSED, Verdict.INCONCLUSIVE):
            return Decision(Verdict.UNMEASURED, f"The check `{unmeasured[0].name}`: {unmeasured[0].cause}")
        return decision

    def detectable_drop(self, cases: Sequence[CaseReport], *, count: int = 0, samples: int = 1) -> float | None:
        return self._of_score(cases).detectable_drop(cases, count=count, samples=samples)

    def check_reports(self, cases: Sequence[CaseReport]) -> tuple[CheckReport, ...]:
        reports = []
        for name, (gate, found) in self._of_checks(cases).items():
            is_compared = any(case.base for case in found.values())
            measured = [
                case for case in found.values() if (case.pair if is_compared else case.head and case.head.measured)
            ]
            decision = gate.decide(list(found.values())) if is_compared else Decision(Verdict.NO_BASELINE)
            if decision.verdict in (Verdict.PASSED, Verdict.INCONCLUSIVE) and (
                absent := _never_offered(name, [cases[place] for place in found])
            ):
                cause = f"Neither side has {absent}, so the check cannot fail; fix that name, or remove the check."
                decision = Decision(Verdict.UNMEASURED, cause)
            worst = min(measured, key=lambda case: (not case.broke, case.head and case.head.score), default=None)
            breach = worst.head.reason if worst and worst.head else ""
            reports.append(
                CheckReport(
                    name=name,
                    verdict=decision.verdict,
                    cause=decision.cause,
                    base=_mean([case.base for case in measured]),
                    head=_mean([case.head for case in measured]),
                    measured=len(measured),
                    example=f"`{worst.id}`: {breach}" if worst and breach else "",
                )
            )
        return tuple(reports)

    def _of_score(self, cases: Sequence[CaseReport]) -> Gate:
        return Gate(self.rules, self.allowance / (2 if _names(cases) else 1), self.planned, self.left_out)

    def _of_checks(self, cases: Sequence[CaseReport]) -> dict[str, tuple[Gate, dict[int, CaseReport]]]:
        """For each check its gate, and by their positions its cases, with the check as their score."""
        names, found = _names(cases), {}
        limits = dict.fromkeys(("floor", "max_cost_growth", "max_latency_growth"))
        rules = self.rules.model_copy(update=limits | {"early_stop": False})
        for name in names:
            own = {place: case for place, case in enumerate(cases) if _has(case, name)}
            # A rule that the base keeps everywhere is no matter of averages: one confirmed breach blocks.
            is_firm = all(
                case.base.checks[name].score == 1 for case in own.values() if case.base and name in case.base.checks
            )
            scored = {place: _scored_by(name, case, is_firm and rules.rule != "paired") for place, case in own.items()}
            found[name] = Gate(rules, self.allowance / 2 / len(names), len(own)), scored
        return found


def _names(cases: Sequence[CaseReport]) -> list[str]:
    results = (result for case in cases for result in (case.base, case.head) if result)
    return list(dict.fromkeys(name for result in results for name in result.checks))


def _never_offered(name: str, cases: Sequence[CaseReport]) -> str:
    """What the check forbids, if no case had it on either side. Tasks may each have their own check of one name."""
    results = [each.checks[name] for case in cases for each in (case.base, case.head) if each and name in each.checks]
    offered = {what for each in results for what, was_offered in each.forbidden.items() if was_offered}
    return next((what for each in results for what in each.forbidden if what not in offered), "")


def _has(case: CaseReport, name: str) -> bool:
    """A base that was measured without this check, as in a stored report, says nothing of it."""
    results = [result for result in (case.base, case.head) if result and result.measured]
    return bool(results) and name in results[0].checks


def _scored_by(name: str, case: CaseReport, must_pass: bool) -> CaseReport:
    def scored(result: CaseResult | None) -> CaseResult | None:
        if result is None or not result.measured:
            return result
        if name not in result.checks:
            return CaseResult(outcome=Outcome.ERRORED, reason="the change was not held to this check")
        return result_of(result.checks[name].score).model_copy(update={"reason": result.checks[name].breach})

    redraws = [
        Redraw(base=each.checks[name][0], head=each.checks[name][1]) for each in case.redraws if name in each.checks
    ]
    sides = {"base": scored(case.base), "head": scored(case.head)}
    return case.model_copy(update=sides | {"redraws": tuple(redraws), "must_pass": must_pass})


def _mean(results: Sequence[CaseResult | None]) -> float | None:
    scores = [result.score for result in results if result]
    return fmean(scores) if scores else None
