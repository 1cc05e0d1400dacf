"""What the handlers of all events share: measuring, and leaving the result on the runner."""

from __future__ import annotations

import os
import re
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ci_eval.action.settings import ActionSettings
from ci_eval.action.workflow_log import WorkflowLog
from ci_eval.config.git import WORKFLOW_TOKEN
from ci_eval.errors import EXIT_UNMEASURED, EXIT_USAGE, CiEvalError, ConfigError, SetupError
from ci_eval.github.client import GitHubClient
from ci_eval.github.clone import Clone, Commits
from ci_eval.github.history import read_history
from ci_eval.github.pulls import Pull
from ci_eval.github.statuses import Statuses
from ci_eval.report.comment import render_comment
from ci_eval.report.escape import clip
from ci_eval.report.summary import headline
from ci_eval.results import Report, Verdict, read_report
from ci_eval.run.outputs import REPORT_FILE, SHARD_CACHE_FILE, write_outputs
from ci_eval.run.request import RunRequest

M = TypeVar("M", bound=BaseModel)

_MAX_ANNOTATIONS = 9  # the runner keeps ten, and the verdict takes one
_MAX_BRANCH = 80
_PLACE = re.compile(r"([^\s:]+):(\d{1,9}): ")


@dataclass(frozen=True)
class ActionResult:
    report: Report
    is_bad_input: bool = False

    @property
    def exit_code(self) -> int:
        return EXIT_USAGE if self.is_bad_input and not self.report.waiver else self.report.exit_code

    def having(self, **fields: Any) -> ActionResult:
        return replace(self, report=self.report.model_copy(update=fields))


class ActionContext:
    def __init__(self, settings: ActionSettings, log: WorkflowLog) -> None:
        self.settings = settings
        self.log = log
        self.started = time.time_ns() // 10**6
        self.client = GitHubClient(settings.api_url, settings.repository, settings.token)
        self.statuses = Statuses(self.client, settings.config)
        self.clone = Clone(settings.workspace, settings.server_url, settings.token)

    def event(self, shape: type[M]) -> M:
        try:
            return shape.model_validate(self.settings.event)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise ConfigError(
                f"this is no `{self.settings.event_name}` event: `{place}` is missing or wrong"
            ) from error

    def target(self, pull: Pull) -> str:
        """For a status, which belongs to a commit and so outlives its base. Empty for the default branch."""
        is_default = pull.base.ref == self.settings.event.get("repository", {}).get("default_branch")
        return "" if is_default else f" into {clip(pull.base.ref, _MAX_BRANCH)}"

    def request(self, commits: Commits, **options: Any) -> RunRequest:
        settings = self.settings
        return RunRequest(
            config=settings.workspace / settings.config,
            environ={**settings.environ, WORKFLOW_TOKEN: settings.token},
            base=commits.base,
            head=commits.head,
            sandbox=settings.sandbox,
            jobs=settings.jobs,
            cache=settings.cache,
            shard=settings.shard,
            shard_cache=settings.out / SHARD_CACHE_FILE,
            max_usd=settings.max_usd,
            history=lambda: read_history(self.clone, settings.config),
            **options,
        )

    def measure(self, find_commits: Callable[[], Commits], **options: Any) -> ActionResult:
        """Whatever goes wrong ends as an `unmeasured` report, so that the pull request hears of it."""
        try:
            if self.settings.reports:
                return ActionResult(self._merge_shards(lambda _: self.request(find_commits(), **options)))
            from ci_eval.run.engine import run

            self.clone.checked_out()
            return ActionResult(run(self.request(find_commits(), **options), self.log))
        except CiEvalError as error:
            if isinstance(error, SetupError) and error.log:
                self.log.announce(error.log[-4000:])
            return ActionResult(self.without_run(Verdict.UNMEASURED, str(error)), error.exit_code != EXIT_UNMEASURED)
        except KeyboardInterrupt:
            return ActionResult(self.without_run(Verdict.UNMEASURED, "The run was interrupted; run it again."))
        except Exception as error:
            self.log.announce(traceback.format_exc())
            cause = f"ci-eval stopped with {type(error).__name__}; the job's log has the details."
            return ActionResult(self.without_run(Verdict.UNMEASURED, cause))

    def without_run(self, verdict: Verdict, cause: str) -> Report:
        settings = self.settings
        return Report(verdict=verdict, cause=cause, head=settings.sha, config=settings.config, shard=settings.shard)

    def conclude(self, result: ActionResult) -> int:
        """Leaves the files, outputs, summary and annotations, none of which needs GitHub to answer."""
        report, out = result.report, self.settings.out
        with self.log.trying(f"write the results to {out}"):
            write_outputs(report, out)
        # Later steps see the workspace under another path than we do.
        shown = os.path.relpath(out, self.settings.workspace) if out.is_relative_to(self.settings.workspace) else out
        spent = f"{report.spend.usd:.6f}".rstrip("0").removesuffix(".")
        self.log.set_outputs({"verdict": report.verdict, "report": f"{shown}/{REPORT_FILE}", "spend-usd": spent})
        self.log.summarise(render_comment(report))
        self._annotate(result)
        return result.exit_code

    def decline(self, cause: str) -> int:
        """Ends an event that asks nothing of us."""
        return self.conclude(ActionResult(self.without_run(Verdict.SKIPPED, cause)))

    def _merge_shards(self, make_request: Callable[[Report], RunRequest]) -> Report:
        from ci_eval.run.joining import join_shards

        assert self.settings.reports
        found = [(path.parent, read_report(path)) for path in sorted(self.settings.reports.rglob(REPORT_FILE))]
        shards = [(folder, report) for folder, report in found if report.config == self.settings.config]
        if unstarted := [report for _, report in shards if report.cause and not report.suites]:
            return unstarted[0].model_copy(update={"shard": None})
        return join_shards(shards, make_request, self.log).model_copy(update={"config": self.settings.config})

    def _annotate(self, result: ActionResult) -> None:
        report = result.report
        if not result.exit_code:
            self.log.announce(headline(report))
        elif result.is_bad_input and (place := _PLACE.match(report.cause)):
            self.log.annotate("error", report.cause[place.end() :], place[1], int(place[2]))
        else:
            self.log.annotate("error", headline(report))
        marks = [
            ("error" if suite.blocks and result.exit_code else "warning", suite, change)
            for suite in report.suites
            if suite.verdict is Verdict.REGRESSED and not report.shard
            for change in suite.changes
            if change.path and (not suite.culprit or change.what == suite.culprit.what)
        ]
        for level, suite, change in marks[:_MAX_ANNOTATIONS]:
            self.log.annotate(level, f"{suite.name} regressed. {suite.cause}", change.path, change.line)
