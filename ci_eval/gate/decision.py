"""Turns one suite's results into a verdict, and says when to stop early and what to sample again.

A suite has an allowance: the chance with which it may block a harmless change. Every sign test that could block is
charged its exact chance of a false alarm, and the last gets what is left. The flip test is not charged, as on
flips it is the sign test made wider. Only the rules that a team turns on block outside the allowance.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from ci_eval.gate import estimate, limits, power, second_stage
from ci_eval.gate.breaks import BreakRules
from ci_eval.gate.flips import Flips
from ci_eval.gate.gaps import MIN_MEASURED, too_few, too_many_starved, why_unmeasured
from ci_eval.gate.signflip import TINY, sign_flip
from ci_eval.results import CaseReport, CaseResult, GateRules, Outcome, Verdict

SMALL_SUITE = 50

# The most of the allowance that each may take.
_LOOKS_SHARE = 0.15
_GROUPS_SHARE = 0.4
_BREAKS_SHARE = 0.2
_FIRST_DRAW_SHARE = 0.2
# Tests of pass/fail scores use about half of their level, and those of graded ones all of it. This is left unused.
_GRADED_SHARE = 0.35
# Of the last level. The rest covers what the sign test blocks on fresh samples and the flip test does not.
_FLIPS_SHARE = 0.8
_NOTHING = CaseResult(outcome=Outcome.FAILED)


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    cause: str = ""
    p_value: float | None = None
    fallen_groups: frozenset[str] = field(default_factory=frozenset)


@dataclass(frozen=True)
class Gate:
    """Its methods take the cases in the order in which they were run."""

    rules: GateRules
    allowance: float
    planned: int  # the cases that would run if nothing stopped them
    left_out: int = 0  # those of them that turned out to be flawed, and so can never be measured

    @property
    def looks(self) -> list[int]:
        """The numbers of measured pairs after which the suite may stop."""
        if not self.rules.early_stop or self.planned < SMALL_SUITE:
            return []
        points = (25, 40, 60, 90, *(150 * 2**power for power in range(12)))
        return [point for point in points if point <= 0.8 * self.planned]

    def is_certain(self, so_far: Sequence[CaseReport], everything: Sequence[CaseReport]) -> bool:
        """Whether to stop at this look. `everything` also holds the cases yet to run, with no results."""
        differences = _differences(so_far)
        if self._looks_back(differences)[0]:
            return True
        # Passing early is safe only where no single case, repository or limit could still block.
        rules = self.rules
        has_other_grounds = (
            rules.rule == "strict"
            or any(limit is not None for limit in (rules.floor, rules.max_cost_growth, rules.max_latency_growth))
            or len({case.group for case in everything}) > 1
            or any(case.must_pass or case.errored for case in (*so_far, *everything))
        )
        if has_other_grounds or not any(case.pair and any(case.pair) for case in so_far):
            return False
        level = self.allowance * _LOOKS_SHARE / len(self.looks)
        return estimate.interval(differences, 1 - level, is_partial=True)[0] >= -rules.margin

    def wants_redraw(self, cases: Sequence[CaseReport]) -> list[CaseReport]:
        """The cases to sample once more on both sides; none when more samples could not alter the verdict."""
        paired = [case for case in cases if case.pair]
        if not self.rules.resample or not paired or self._regression(paired):
            return []
        short = second_stage.short_of_samples(paired) if self._exceeds_margin(_differences(paired)) else []
        flipped = [] if short else [case for flips in self._proven_flips(paired).values() for case in flips.unconfirmed]
        return list({id(case): case for case in (*short, *flipped, *self._breaks.unconfirmed(paired))}.values())

    def decide(self, cases: Sequence[CaseReport]) -> Decision:
        paired = [case for case in cases if case.pair]
        if paired and (regression := self._regression(paired, is_final=True)):
            return regression
        if cause := why_unmeasured(cases, self._would_block) or limits.unknown_cost(paired, self.rules):
            return Decision(Verdict.UNMEASURED, cause)
        if self._breaks.would_block(paired):
            cause = (
                "Cases broke, and the fresh samples to confirm it could not be drawn; raise the budget or run again."
            )
            return Decision(Verdict.UNMEASURED, cause)
        differences = _differences(paired)
        is_ruled_out = estimate.interval(differences, self.rules.confidence)[0] >= -self.rules.margin
        return Decision(Verdict.PASSED if is_ruled_out else Verdict.INCONCLUSIVE, "", sign_flip(differences).p_value)

    def decide_alone(self, cases: Sequence[CaseReport]) -> Decision:
        """For a change with no base to compare with."""
        scores = [case.head.score for case in cases if case.head and case.head.measured]
        if cause := too_few(cases, len(scores)) or too_many_starved(cases):
            return Decision(Verdict.UNMEASURED, cause)
        if cause := limits.under_floor(None, fmean(scores), self.rules):
            return Decision(Verdict.REGRESSED, cause)
        return Decision(Verdict.NO_BASELINE)

    def detectable_drop(self, cases: Sequence[CaseReport], *, count: int = 0, samples: int = 1) -> float | None:
        """A drop that this suite catches four times in five. None if even the loss of every point would not block.

        `count` and `samples` ask it of a suite that had so many cases like these, and so many times their samples.
        """
        paired = [case for case in cases if case.pair]
        scores = [case.pair[0] for case in paired if case.pair]
        if not any(scores):
            return None
        # A suite that stopped at a look would have gone on for a smaller drop.
        count = count or (self.planned - self.left_out if len(paired) in self.looks else len(paired))
        fall = fmean(score for score in scores if score)
        if self.rules.rule == "strict":
            return min(fmean(scores), fall * -math.log(1 - power.POWER) / count)
        level, tests_flips = self.allowance * _FLIPS_SHARE, self.rules.rule != "paired"
        variance = power.chance_variance(paired, fall) / samples
        drop = power.detectable_drop(count, variance, fall, level, self.rules.margin, tests_flips=tests_flips)
        solved = sum(map(bool, scores)) * count // len(scores)
        least = fmean(scores) * power.share_to_break(solved, count, level, tests_flips=tests_flips)
        lost = [case.model_copy(update={"head": _NOTHING, "redraws": ()}) for case in paired]
        can_block = self._would_block(lost) or count > len(paired)
        return min(max(drop or 1, least), fmean(scores)) if can_block else None

    def interval(self, cases: Sequence[CaseReport], *, stopped_early: bool) -> tuple[float, float] | None:
        """For the mean difference over these cases.

        A run stops early because its cases so far were extreme. To hold among such runs too, the interval may miss
        only in that share of them, which makes it far wider.
        """
        differences, miss = _differences(cases), 1 - self.rules.confidence
        if not differences:
            return None
        return estimate.interval(differences, 1 - (miss * self._rarest_stop if stopped_early else miss))

    @property
    def _rarest_stop(self) -> float:
        return self.allowance * _LOOKS_SHARE / max(3, len(self.looks))

    def _regression(self, paired: Sequence[CaseReport], *, is_final: bool = False) -> Decision | None:
        differences = _differences(paired)
        first = sign_flip(differences)
        stopped_at, fallen, left = self._spend(paired)

        def blocked(cause: str, p_value: float = first.p_value) -> Decision:
            return Decision(Verdict.REGRESSED, cause, p_value, frozenset(fallen))

        is_redrawn = any(case.redraws for case in paired)
        # While a second draw is possible the first gets a small share, as the two are judged together afterwards.
        has_second = is_redrawn or (self.rules.resample and not is_final)
        first_level = min(left, self.allowance * _FIRST_DRAW_SHARE) if has_second else left
        if stopped_at or (self._exceeds_margin(differences) and first.rejects(first_level)):
            return blocked(f"The score fell by {_drop(differences)}, more than chance explains.")
        # Judged once, when the samples are all in: a look after each round would be a further chance to err.
        if is_redrawn and self._exceeds_margin(differences) and (is_final or not second_stage.short_of_samples(paired)):
            means = second_stage.mean_differences(paired)
            both = sign_flip(map(second_stage.weigh, means))
            if self._exceeds_margin(means) and both.rejects(left - first.size(first_level)):
                return blocked(
                    f"With fresh samples the score fell by {_drop(means)}, more than chance explains.", both.p_value
                )
        if fallen:
            name, moves = next(iter(fallen.items()))
            return blocked(f"In {name} the score fell by {_drop(moves)}, more than chance explains.")
        for group, flips in self._proven_flips(paired).items():
            # Flips whose fresh samples could not be drawn stand as they are.
            if is_final or not (self.rules.resample and (flips.unconfirmed or second_stage.short_of_samples(paired))):
                return Decision(Verdict.REGRESSED, _flipped(group, flips), flips.p_value, frozenset({group}))
        if cause := self._breaks.cause(paired):
            return blocked(cause)
        base, head = (fmean(scores) for scores in zip(*(case.pair for case in paired if case.pair), strict=True))
        cause = limits.under_floor(base, head, self.rules) or limits.over_growth(paired, self.rules, self.allowance)
        return blocked(cause) if cause and self._is_whole(paired) else None

    def _spend(self, paired: Sequence[CaseReport]) -> tuple[int | None, dict[str, list[float]], float]:
        """The look and the repositories that prove a regression, and the level that is left for the whole suite."""
        differences = _differences(paired)
        stopped_at, left = self._looks_back(differences)
        fallen, charged = self._fallen_groups(paired)
        kept_back = _unused_share(differences) + _BREAKS_SHARE * self._breaks.counts_breaks
        return stopped_at, fallen, left - charged - self.allowance * kept_back

    def _looks_back(self, differences: Sequence[float]) -> tuple[int | None, float]:
        """The look that proved a regression, if one did, and the allowance that the looks leave."""
        pot = self.allowance * _LOOKS_SHARE
        left = self.allowance
        for point in (point for point in self.looks if point <= len(differences)):
            test = sign_flip(differences[:point])
            level = pot / 3
            if test.rejects(level) and self._exceeds_margin(differences[:point]):
                return point, left
            pot, left = pot - test.size(level), left - test.size(level)
        return None, left

    def _fallen_groups(self, paired: Sequence[CaseReport]) -> tuple[dict[str, list[float]], float]:
        groups = {name: _differences(cases) for name, cases in _groups(paired).items()}
        if not groups:
            return {}, 0.0
        tests = {name: sign_flip(moves) for name, moves in groups.items()}
        # Tarone's rule: a group with too few moves ever to be significant takes no part of the share.
        levels = (self.allowance * _GROUPS_SHARE / parts for parts in range(1, len(tests) + 1))
        level = next(
            level
            for parts, level in enumerate(levels, start=1)
            if sum(test.size(level) > 0 for test in tests.values()) <= parts
        )
        fallen = [name for name, test in tests.items() if test.rejects(level) and self._exceeds_margin(groups[name])]
        return {name: groups[name] for name in sorted(fallen)}, sum(test.size(level) for test in tests.values())

    def _proven_flips(self, paired: Sequence[CaseReport]) -> dict[str, Flips]:
        """Those that chance does not explain: of the whole suite under an empty name, and of each repository."""
        # The first few cases of a run that was cut short are not the suite.
        if self.rules.rule == "paired" or not self._is_whole(paired):
            return {}
        groups = _groups(paired)
        parts = [("", paired, self._spend(paired)[2] * _FLIPS_SHARE)]
        parts += [(name, cases, self.allowance * _GROUPS_SHARE / len(groups)) for name, cases in groups.items()]
        return {
            name: flips
            for name, cases, level in parts
            if self._exceeds_margin(_differences(cases))
            and (len(cases) > 1 or not name)
            and (flips := Flips.among(cases)).rejects(level)
        }

    def _is_whole(self, paired: Sequence[CaseReport]) -> bool:
        return len(paired) >= MIN_MEASURED * (self.planned - self.left_out) - TINY

    @property
    def _breaks(self) -> BreakRules:
        counts_breaks = self.rules.rule == "breaks" and self.rules.resample and self.planned < SMALL_SUITE
        return BreakRules(self.rules, self.allowance * _BREAKS_SHARE, counts_breaks)

    def _would_block(self, paired: Sequence[CaseReport]) -> bool:
        """If these results stood as they are."""
        as_they_stand = replace(self, rules=self.rules.model_copy(update={"resample": False}))
        return bool(as_they_stand._regression(paired)) or self._breaks.would_block(paired)

    def _exceeds_margin(self, differences: Sequence[float]) -> bool:
        return -fmean(differences) > self.rules.margin + TINY


def _differences(cases: Sequence[CaseReport]) -> list[float]:
    return [pair[1] - pair[0] for case in cases if (pair := case.pair)]


def _unused_share(differences: Sequence[float]) -> float:
    return _GRADED_SHARE if any(TINY < abs(each) < 1 - TINY for each in differences) else 0.0


def _groups(paired: Sequence[CaseReport]) -> dict[str, list[CaseReport]]:
    """By repository, if there are several."""
    groups = defaultdict(list)
    for case in paired:
        groups[case.group].append(case)
    return dict(sorted(groups.items())) if len(groups) > 1 else {}


def _flipped(group: str, flips: Flips) -> str:
    fixed = f" and {len(flips.fixes)} improved" if flips.fixes else ""
    confirmed = "" if flips.unconfirmed else ", and fresh samples confirm it"
    start = f"In {group} " if group else ""
    return f"{start}{len(flips.breaks)} of {flips.count} cases broke{fixed}, more than chance explains{confirmed}."


def _drop(differences: Sequence[float]) -> str:
    return f"{-100 * fmean(differences):.1f} points"
