"""The part of `ci-eval doctor` that shows what each repository's own files say that its tests need."""

from __future__ import annotations

from collections.abc import Iterator

from ci_eval.cli.check import Check
from ci_eval.config.tree import Tree
from ci_eval.errors import CiEvalError
from ci_eval.projects.options import RepositoryOptions
from ci_eval.results import Cap
from ci_eval.run.context import open_context
from ci_eval.run.plan.configs import SideConfig
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sources import fetch_source
from ci_eval.suites.agent.suite import AgentSuite
from ci_eval.suites.holes.suite import HolesSuite
from ci_eval.suites.optimizer.suite import OptimizerSuite


def check_repositories(side: SideConfig, request: RunRequest) -> Iterator[Check]:
    """It sets nothing up, so it needs no engine."""
    for options, tree, is_set_up_later in _repositories(side):
        subject = f"repository {options.label}"
        try:
            with open_context(Cap(), trust_own(side.config.options.sandbox, request), request, Progress()) as context:
                snapshot = fetch_source(options.source, tree, context.cache, context.environ, context.trust)
                notes = options.project(snapshot).notes
        except CiEvalError as error:
            if not is_set_up_later:  # which says the same, with its line in the config
                yield Check(subject=subject, state="problem", message=str(error))
        else:
            messages = (each.removeprefix(f"{options.label}: ") for each in notes)
            yield from (Check(subject=subject, state="note", message=each) for each in messages)


def _repositories(side: SideConfig) -> Iterator[tuple[RepositoryOptions, Tree, bool]]:
    for suite in side.suites.values():
        if isinstance(suite, HolesSuite):
            yield from ((entry.options, suite.tree, True) for entry in suite.entries)
        elif isinstance(suite, AgentSuite):
            yield from ((options, suite.tree, False) for options, _ in suite.repositories)
        elif isinstance(suite, OptimizerSuite):
            yield suite.options.repository, suite.tree, False
