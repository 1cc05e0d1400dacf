"""Shows what `run` would do."""

from __future__ import annotations

from ci_eval.cli.progress import show_progress
from ci_eval.cli.terminal import say, show_json
from ci_eval.report.numbers import dollars, plural
from ci_eval.results import Spend
from ci_eval.run.preview import preview
from ci_eval.run.request import RunRequest


def show_dry_run(request: RunRequest, *, as_json: bool) -> int:
    with show_progress() as progress:
        plan = preview(request, progress)
    if as_json:
        show_json(plan.model_dump_json(indent=1))
        return 0
    if plan.obstacle:
        say(plan.obstacle)
    for suite in plan.suites:
        say(f"{suite.name}: would {'run ' + plural(suite.cases, 'case') if suite.runs else 'not run'}. {suite.why}")
        for change in suite.changes:
            say(f"  changed {change.what}: {change.summary}")
        for prompt in suite.prompts:
            say(f"-- the prompt for {prompt.case} ({prompt.side})")
            say(f"[system]\n{prompt.system}\n[user]\n{prompt.text}" if prompt.system else prompt.text)
            say("--")
        if suite.runs:
            say(f"  worst case: {_cost(suite.worst)}\n")
    bounds = [suite.worst for suite in plan.suites if suite.worst is not None]
    worst = sum(bounds, Spend()) if len(bounds) == len(plan.suites) else None
    say(f"Worst case in all, before failed calls and fresh samples: {_cost(worst)}")
    limits = ", ".join(
        dollars(limit) if unit == "usd" else plural(limit, unit.removesuffix("s"))
        for unit, limit in plan.cap.model_dump(exclude_none=True).items()
    )
    say(f"The cap: {limits or 'none'}. No model was called.")
    return 0


def _cost(spend: Spend | None) -> str:
    if spend is None:
        return "all that the cap allows, as a suite with `minutes` and no `iterations` makes any number of calls"
    return f"{dollars(spend.usd)}, {plural(spend.tokens, 'token')}, {plural(spend.calls, 'call')}"
