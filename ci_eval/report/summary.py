"""A report in plain sentences, shared by the comment, the page, the status and the terminal.

Nothing here is escaped. Names stand between backticks.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ci_eval.report.conduct import conduct_remarks
from ci_eval.report.explaining import first_line
from ci_eval.report.numbers import dollars, duration, percent, plural, points, signed
from ci_eval.report.tables import first_cost
from ci_eval.results import CaseReport, Change, PartKind, Report, SuiteReport, Verdict, Waiver

_TREND_POINTS = 12
_LARGE_DROP = 0.3
_BARS = "▁▂▃▄▅▆▇█"


def headline(report: Report) -> str:
    """The verdict as one sentence."""
    if report.shard and report.verdict is not Verdict.UNMEASURED:
        return f"Shard {report.shard.index} of {report.shard.count} ran; `ci-eval merge` judges the whole."
    deciding = _deciding(report)
    cause = first_line(report.cause or next((suite.cause for suite in deciding if suite.cause), ""))
    match report.verdict:
        case Verdict.REGRESSED:
            return _sentence(f"{_names(deciding) or 'This change'} regressed", cause)
        case Verdict.UNMEASURED:
            return _sentence(f"{_names(deciding) or 'This change'} is unmeasured", cause)
        case Verdict.SKIPPED:
            return _sentence("Skipped", cause or "nothing that a suite depends on has changed")
        case Verdict.NO_BASELINE:
            scores = ", ".join(f"`{suite.name}` scores {percent(suite.head)}" for suite in deciding[:3])
            return _sentence(f"{scores or 'Measured'}, with no baseline", cause if report.base else "")
        case Verdict.PASSED:
            margin = max((suite.gate.margin for suite in deciding), default=0)
            return _sentence(
                "Passed", f"{_gain(report)}a drop{f' of over {points(margin)}' if margin else ''} is ruled out"
            )
    return _inconclusive(report, deciding)


def split_headline(report: Report) -> tuple[str, str]:
    """For a heading: the first sentence, and whatever advice a long cause goes on to give."""
    first, *rest = re.split(r"(?<=[a-z`]\.) (?=[A-Z])", headline(report), maxsplit=1)
    return first, "".join(rest)


def _deciding(report: Report) -> list[SuiteReport]:
    matching = [suite for suite in report.suites if suite.verdict is report.verdict]
    return [suite for suite in matching if not suite.gate.advisory] or matching


def _inconclusive(report: Report, deciding: Sequence[SuiteReport]) -> str:
    worse = (Verdict.REGRESSED, Verdict.UNMEASURED)
    candidates = [suite for suite in report.suites if suite.cell and suite.cell.is_candidate]
    if blocking := [suite for suite in deciding if suite.blocks]:
        margin = points(blocking[0].gate.margin)
        return f"Blocked as inconclusive: in {_names(blocking)} a drop of over {margin} is not ruled out."
    if warned := [suite for suite in report.suites if suite.verdict in worse and suite not in candidates]:
        state = "regressed" if warned[0].verdict is Verdict.REGRESSED else "is unmeasured"
        return f"Nothing blocks, but the advisory suite `{warned[0].name}` {state}."
    if candidates:
        ruled_out = sum(suite.verdict is Verdict.REGRESSED for suite in candidates)
        return f"Nothing blocks; {ruled_out or 'none'} of {plural(len(candidates), 'candidate')} ruled out."
    if blind := cannot_block(report):
        return f"No regression found, but in {_names(blind)} there are too few cases ever to block."
    drops = [suite.detectable_drop or 0 for suite in deciding]
    if any(suite.checks for suite in deciding) and not any(drops):
        return "No regression found, and no check is broken."
    return f"No regression found; drops under {points(max(drops, default=0))} may go unseen."


def cannot_block(report: Report) -> list[SuiteReport]:
    """The suites that keep a green result from meaning much: they would have ended green whatever the change scored."""
    if report.verdict is not Verdict.INCONCLUSIVE or report.shard:
        return []
    return [
        suite
        for suite in _deciding(report)
        if suite.delta is not None and suite.detectable_drop is None and not suite.checks
    ]


def _gain(report: Report) -> str:
    risen = [suite for suite in report.suites if suite.delta and suite.interval and suite.interval[0] > 0]
    return f"`{risen[0].name}` rose by {points(risen[0].delta or 0)}, and " if risen else ""


def _names(suites: Sequence[SuiteReport]) -> str:
    if len(suites) > 1:
        return f"`{suites[0].name}` (and {plural(len(suites) - 1, 'other suite')})"
    return "".join(f"`{suite.name}`" for suite in suites)


def _sentence(start: str, cause: str) -> str:
    first, space, rest = cause.strip().partition(" ")
    is_plain_word = first.isalpha() and first.istitle()
    ending = f"{first.lower() if is_plain_word else first}{space}{rest}".removesuffix(".")
    return f"{start}: {ending}." if ending else f"{start}."


def waiver_sentence(waiver: Waiver) -> str:
    return f"Accepted by `{waiver.by}` for commit `{waiver.head[:7]}`, until the next push: {waiver.reason}"


def remarks(report: Report, suite: SuiteReport) -> list[str]:
    """What to know about a suite, beyond its row in the table and the headline."""
    found = []
    is_plain = suite.verdict is Verdict.NO_BASELINE and not report.base
    if suite.cause and not is_plain and first_line(suite.cause)[1:].removesuffix(".") not in headline(report):
        found.append(suite.cause)
    found += conduct_remarks(suite)
    if suite.culprit:
        found.append(f"Undoing this part of the change fixes the broken cases: {describe(suite.culprit)}.")
    if suite.stopped_early:
        found.append(f"Stopped early after {plural(suite.measured, 'case')}, as the verdict was certain.")
        if suite.verdict is Verdict.REGRESSED and suite.interval and suite.interval[1] >= 0:
            found.append("The drop is proven, but an early stop leaves its size unsure, so the interval is wide.")
    if suite.delta is not None and suite.verdict is not Verdict.UNMEASURED and not report.shard:
        if suite.detectable_drop is not None:
            drop = points(suite.detectable_drop)
            action = "reported" if suite.gate.advisory else "blocked"
            found.append(f"A real drop of {drop} would be {action} four times in five, and a smaller one less often.")
            if suite.detectable_drop >= _LARGE_DROP and suite.verdict is not Verdict.REGRESSED:
                found.append("Add cases to see smaller drops; `ci-eval calibrate` says how many.")
        elif suite.verdict is not Verdict.REGRESSED and not suite.checks:
            found.append(
                f"With {plural(suite.measured, 'case')} and a base at {percent(suite.base)}, "
                "this suite can never block; add cases or seeds."
            )
    if trend_line := trend(report, suite):
        found.append(trend_line)
    return [*found, *_notes(suite)]


def _notes(suite: SuiteReport) -> list[str]:
    """A suite's only repository needs no naming, and its name may be no more than a dot."""
    names = {case.group for case in suite.cases}
    prefix = f"{names.pop()}: " if len(names) == 1 else None
    return [
        re.sub(r"^[a-z]+\b(?= )", lambda word: word[0].title(), note.removeprefix(prefix))
        if prefix and note.startswith(prefix)
        else note
        for note in suite.notes
    ]


def trend(report: Report, suite: SuiteReport) -> str | None:
    scores = [point.scores[suite.name] for point in report.history if suite.name in point.scores][-_TREND_POINTS:]
    if len(scores) < 2:
        return None
    # The bars span at least ten points, so that noise does not look like a cliff.
    middle, span = (min(scores) + max(scores)) / 2, max(max(scores) - min(scores), 0.1)
    bars = "".join(_BARS[round(((score - middle) / span + 0.5) * (len(_BARS) - 1))] for score in scores)
    return f"Its last {len(scores)} runs on the default branch: {bars} {percent(scores[0])} → {percent(scores[-1])}."


def diffs(report: Report) -> dict[str, str]:
    """By the same words as `changes`."""
    return {describe(change): change.diff for suite in report.suites for change in suite.changes if change.diff}


def request_diffs(report: Report) -> dict[str, str]:
    """Each distinct one, under a title."""
    firsts = {
        suite.request_diff.diff: (suite, suite.request_diff) for suite in report.suites[::-1] if suite.request_diff
    }
    return {
        f"The first request that differs, in `{found.case}` of `{suite.name}`": found.diff
        for suite, found in reversed(firsts.values())
    }


def changes(report: Report) -> dict[str, list[str]]:
    """Each thing that changed, and the suites that it touches."""
    found: dict[str, list[str]] = {}
    for suite in report.suites:
        for change in suite.changes:
            found.setdefault(describe(change), []).append(suite.name)
    return found


def describe(change: Change) -> str:
    what = {PartKind.VARIABLES: "prompt variables of", PartKind.WATCH: "watched files"}.get(change.what, change.what)
    return f"{what} `{change.summary}`" if "`" not in change.summary else f"{what} {change.summary}"


def spend_sentence(report: Report) -> str:
    spend, cap = report.spend, report.cap
    parts = [
        dollars(spend.usd) + ("" if cap.usd is None else f" of {dollars(cap.usd)}"),
        plural(spend.calls, "call") + ("" if cap.calls is None else f" of {cap.calls:,}"),
        plural(spend.tokens, "token") + ("" if cap.tokens is None else f" of {cap.tokens:,}"),
        duration(spend.seconds) + ("" if cap.minutes is None else f" of {cap.minutes:g} min"),
    ]
    sentence = f"Spent {' · '.join(parts)}"
    cost = first_cost(report)
    if dollars(cost) == dollars(spend.usd) or not any(suite.cases for suite in report.suites):
        return sentence
    if cost > spend.usd:
        return f"{sentence}. The cost in the table is higher, as it includes replies that came from the cache."
    return (
        f"{sentence}. That is more than the cost in the table, which leaves out fresh samples, retries and new cases."
    )


def case_scores(case: CaseReport) -> str:
    """Such as `passed → failed`, or `80.0% → 65.0% (−15.0)` where a score is not all or nothing."""
    results = [result for result in (case.base, case.head) if result]
    is_graded = any(0 < result.score < 1 for result in results)
    shown = " → ".join(percent(each.score) if is_graded and each.measured else each.outcome for each in results)
    return f"{shown} ({signed(case.pair[1] - case.pair[0])})" if is_graded and case.pair else shown or "not run"


def rerun_command(report: Report, suite: SuiteReport, case: CaseReport) -> str | None:
    """Only `ci-eval run` can pick out one case."""
    if not report.command.startswith("ci-eval run"):
        return None
    return f"{report.command} --suite {shlex.quote(suite.name)} --case {shlex.quote(case.id)}"
