"""Judges changed files of one repository, through the cache. It starts a job only for what the cache lacks."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.sandbox.base import Job
from ci_eval.sandbox.starter import Starter
from ci_eval.suites.holes.workshop import Station, Workshop
from ci_eval.toolchains.base import JUDGE_VERSION, IntactRun, Judgement, Project, Toolchain

_LOG_CHARACTERS = 4000
_LISTED_TESTS = {"flaky": 50, "failing": 5}


@dataclass(frozen=True)
class TimedJudgement:
    judgement: Judgement
    seconds: float  # of building and testing, when first done; no time spent waiting is in it


class Judge:
    def __init__(self, project: Project, toolchain: Toolchain, context: RunContext, workshop: Workshop) -> None:
        """Raises `SetupError` if the intact project cannot be set up or tested."""
        self._project, self._toolchain, self._context, self._workshop = project, toolchain, context, workshop
        recipe = toolchain.recipe(project)
        self._starter = Starter(context.sandbox, recipe, lambda: context.announce(f"Setting up {project.name}"))
        self._owner = digest(
            JUDGE_VERSION,
            context.sandbox.identify(recipe),
            type(toolchain).__qualname__,
            project.options.model_dump(mode="json"),
            project.src_path,
        )
        self._reference: IntactRun | None = None
        stored = context.cache.fetch("reference", self._owner, self._test_intact)
        self.reference = self._reference or IntactRun.model_validate(stored)
        # All that a judgement depends on, besides the changed file.
        self.key = digest(self._owner, sorted(self.reference.passing))
        self._disagreement: str | None = context.cache.get("disagreement", self.key)

    @property
    def notes(self) -> list[str]:
        name, reference = self._project.name, self.reference
        notes = list(reference.notes)
        for tests, fault in ((reference.flaky, "flaky"), (reference.failing, "failing")):
            if tests:
                limit = _LISTED_TESTS[fault]
                listed, more = ", ".join(tests[:limit]), f" and {len(tests) - limit} more" if tests[limit:] else ""
                notes.append(f"{name}: left out as {fault} on the intact code: {listed}{more}.")
        if self._disagreement:
            notes.append(
                f"{name}: a shortcut disagreed with the whole suite on {self._disagreement}, "
                "so shortcuts are now off for this repository; a rerun judges all its holes without them."
            )
        return notes

    def score(self, path: str, contents: bytes, *, fail_fast: bool, recheck: str | None = None) -> TimedJudgement:
        """Judge an answer. `recheck` is the id of a hole on which the shortcuts are to be checked."""
        exhaustive = self._context.options.exhaustive or bool(self._disagreement)
        fresh = self._context.options.full_logs
        if self._context.options.use_reference and not exhaustive and contents == self._project.contents[path]:
            # A shortcut would pass it unseen, and so check nothing. One real run speaks for every intact file.
            path = min(
                (each for each in self._project.contents if each.endswith(self._toolchain.suffixes)), default=path
            )
            return self._judge(path, self._project.contents[path], fail_fast=fail_fast, exhaustive=True, fresh=fresh)
        finding = self._judge(path, contents, fail_fast=fail_fast, exhaustive=exhaustive, fresh=fresh)
        if exhaustive or not recheck or contents == self._project.contents[path]:
            return finding
        thorough = self._judge(path, contents, fail_fast=fail_fast, exhaustive=True, fresh=False)
        quick, slow = finding.judgement, thorough.judgement
        if (quick.passed, quick.tests_passed) == (slow.passed, slow.tests_passed):
            return finding
        self._disagreement = recheck
        self._context.cache.put("disagreement", self.key, recheck)
        return thorough

    def passes(self, path: str, contents: bytes) -> bool:
        exhaustive = self._context.options.exhaustive or bool(self._disagreement)
        return self._judge(path, contents, fail_fast=True, exhaustive=exhaustive, fresh=False).judgement.passed

    def probe(self, path: str, contents: bytes) -> Judgement:
        """For choosing holes. Always by the shortcuts, so that an exhaustive run has the same holes to compare."""
        return self._judge(path, contents, fail_fast=True, exhaustive=False, fresh=False).judgement

    def _judge(self, path: str, contents: bytes, *, fail_fast: bool, exhaustive: bool, fresh: bool) -> TimedJudgement:
        def key_for(stops_early: bool) -> str:
            return digest(self.key, path, contents, stops_early, exhaustive)

        def compute() -> dict[str, Any]:
            self._context.budget.check()
            # A pass is the same with or without `fail_fast`, and checking a hole may have found one already.
            probed = None if fresh or fail_fast else self._context.cache.get("judgement", key_for(True))
            if probed and probed["judgement"]["passed"]:
                return {**probed, "judgement": probed["judgement"] | {"tests_passed": len(self.reference.passing)}}
            started = time.monotonic()
            judgement = None
            if not exhaustive:
                judgement = self._toolchain.decide(self._project, self.reference, path, contents, fail_fast=fail_fast)
            seconds = time.monotonic() - started
            if judgement is None:
                judgement, seconds = self._workshop.judge(
                    self._owner,
                    self._start,
                    lambda session: session.judge(path, contents, exhaustive=exhaustive, fail_fast=fail_fast),
                )
            stored = judgement.model_dump(mode="json")
            if not fresh:
                stored |= {"log": judgement.log[-_LOG_CHARACTERS:], "failed_tests": judgement.failed_tests[:20]}
            return {"judgement": stored, "seconds": seconds}

        kept = compute() if fresh else self._context.cache.fetch("judgement", key_for(fail_fast), compute)
        return TimedJudgement(Judgement.model_validate(kept["judgement"]), kept["seconds"])

    def _test_intact(self) -> dict[str, Any]:
        with self._context.slots:
            job = self._new_job()
            try:
                self._context.announce(f"Testing {self._project.name} intact")
                self._reference = self._toolchain.reference(job, self._project)
            except BaseException:
                job.close()
                raise
            self._workshop.keep(self._open(job, self._reference))
        return self._reference.model_dump(mode="json")

    def _start(self) -> Station:
        return self._open(self._new_job(), self.reference)

    def _open(self, job: Job, reference: IntactRun) -> Station:
        try:
            return Station(self._owner, job, self._toolchain.open(job, self._project, reference))
        except BaseException:
            job.close()
            raise

    def _new_job(self) -> Job:
        self._context.budget.check()
        return self._starter.start()
