"""A scheduled run samples the default branch afresh, to see what no single pull request shows."""

from __future__ import annotations

from ci_eval.action.context import ActionContext
from ci_eval.action.publish import set_status, with_history
from ci_eval.action.record import record
from ci_eval.github.clone import Commits
from ci_eval.results import Verdict

_DRIFT = (
    "Fresh samples of the same commit score lower than the cached ones, so the provider may have changed the model."
)


def handle(action: ActionContext) -> int:
    # Named after the run, so that its shards agree and a rerun cannot fish for other samples.
    result = action.measure(lambda: Commits(action.clone.checked_out()), draw=f"scheduled-{action.settings.run_id}")
    has_fallen = any(suite.blocks and (suite.delta or 0) < 0 for suite in result.report.suites)
    if result.report.verdict is Verdict.REGRESSED and has_fallen:
        result = result.having(cause=_DRIFT)
    result = with_history(action, record(action, result, fresh=True))
    code = action.conclude(result)
    set_status(action, action.settings.sha, result)
    return code
