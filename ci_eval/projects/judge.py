"""Judges changed files of one repository, through the cache. It starts a job only for what the cache lacks."""

from __future__ import annotations

import posixpath
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.languages import suffixes_of
from ci_eval.listing import first_few
from ci_eval.sandbox.identity import judging_identity
from ci_eval.sandbox.worker_client import CodeFault
from ci_eval.toolchains.advice.left_out import left_out_notes
from ci_eval.toolchains.base import (
    JUDGE_VERSION,
    IntactRun,
    Judgement,
    Project,
    Session,
    Toolchain,
    judge_broken,
    judge_tests,
)
from ci_eval.worker.core.changes import FileChanges

_LOG_CHARACTERS = 4000
_LISTED_FLAKY = 50
_LISTED_REASONS = 4


@dataclass(frozen=True)
class TimedJudgement:
    judgement: Judgement
    seconds: float  # of building and testing, when first done; no time spent waiting is in it


class Judge:
    def __init__(self, project: Project, toolchain: Toolchain, context: RunContext) -> None:
        """Raises `SetupError` if the intact project cannot be set up or tested."""
        self._project, self._toolchain, self._context = project, toolchain, context
        self._recipe = toolchain.recipe(project)
        self._identity = digest(
            JUDGE_VERSION,
            judging_identity(context.sandbox, self._recipe),
            type(toolchain).__qualname__,
            project.options.model_dump(mode="json"),
            project.src_path,
        )
        # How often the cached run of the intact code turned out not to hold here.
        self._moves = 0
        self._is_checked_here = False
        self._checking = threading.Lock()
        self._moved: Sequence[str] = ()
        self._own_disagreement: str | None = None
        self._open = partial(toolchain.open, project=project)
        self._adopt(context.cache.fetch("reference", self._identity, self._run_intact))

    @property
    def revision(self) -> int:
        """Rises when earlier judgements are void: the intact code has moved, or a shortcut was caught being wrong."""
        return self._moves + bool(self._disagreement)

    @property
    def _disagreement(self) -> str | None:
        """The case on which a shortcut was wrong. Another suite or another run may have found it."""
        return self._own_disagreement or self._context.cache.get("disagreement", self.key)

    @property
    def _is_exhaustive(self) -> bool:
        return self._context.options.exhaustive or bool(self._disagreement)

    @property
    def notes(self) -> list[str]:
        return self.describe(most_reasons=_LISTED_REASONS)

    def describe(self, *, most_reasons: int | None) -> list[str]:
        name, intact = self._project.name, self.intact
        notes = [*self._project.notes, *intact.notes]
        if tests := intact.flaky:
            notes.append(f"{name}: left out as flaky on the intact code: {first_few(tests, _LISTED_FLAKY)}.")
        notes += left_out_notes(self._project.in_workdir, intact, most=most_reasons)
        if self._moved:
            notes.append(
                f"{name}: {', '.join(self._moved[:5])} passed on the intact code in an earlier run and fails here, as "
                "when a dependency has a new release. Both sides were judged again here."
            )
        if self._disagreement:
            notes.append(
                f"{name}: a shortcut disagreed with the whole suite on {self._disagreement}, "
                "so all its answers were judged without shortcuts."
            )
        return notes

    def score(
        self, changes: FileChanges, *, fail_fast: bool, recheck: str | None = None, rerun: str = ""
    ) -> TimedJudgement:
        """Judge an answer. `recheck` is the id of a case on which the shortcuts are to be checked.

        Each `rerun` names a further run of the tests, which shares nothing with the others.
        """
        options, changes = self._context.options, self._real(changes)
        exhaustive = self._is_exhaustive
        finding = self._judge(changes, fail_fast=fail_fast, exhaustive=exhaustive, fresh=options.full_logs, rerun=rerun)
        if rerun or exhaustive or not recheck or not changes:
            return finding
        thorough = self._judge(changes, fail_fast=fail_fast, exhaustive=True)
        quick, slow = finding.judgement, thorough.judgement
        if (quick.passed, quick.tests_passed) == (slow.passed, slow.tests_passed) or quick.stalled or slow.stalled:
            return finding
        self._own_disagreement = recheck
        self._context.cache.put("disagreement", self.key, recheck)
        return thorough

    def score_known_good(self, changes: FileChanges, *, fail_fast: bool) -> TimedJudgement:
        """A shortcut would pass the intact code unseen, and so check nothing. One real run speaks for all such."""
        if self._real(changes):
            return self.score(changes, fail_fast=fail_fast)
        contents, suffixes = self._project.contents, suffixes_of(self._toolchain.language)
        first = min((path for path in contents if path.endswith(suffixes)), default=None)
        rewritten = {first: contents[first]} if first else {}
        return self._judge(rewritten, fail_fast=fail_fast, exhaustive=True, fresh=self._context.options.full_logs)

    def passes(self, changes: FileChanges) -> bool:
        return self._judge(self._real(changes), fail_fast=True, exhaustive=self._is_exhaustive).judgement.passed

    def probe(self, changes: FileChanges) -> Judgement:
        """For choosing cases. Always by the shortcuts, so that an exhaustive run has the same cases to compare."""
        return self._judge(self._real(changes), fail_fast=True, exhaustive=False).judgement

    def seek_failure(self, changes: FileChanges) -> Judgement:
        """As `probe`, for a case that is dropped if this passes. So a pass needs no proof, and has none."""
        return self._judge(self._real(changes), fail_fast=True, exhaustive=False, seeks_failure=True).judgement

    def failures(self, changes: FileChanges) -> Judgement:
        """As `probe`, but run anew and to the end, so that it names every test that fails."""
        return self._judge(self._real(changes), fail_fast=False, exhaustive=False, fresh=True).judgement

    def _real(self, changes: FileChanges) -> FileChanges:
        """Without those that alter nothing. Raises `ConfigError` for a path that no file of the project can have."""
        contents = self._project.contents
        real = {path: data for path, data in changes.items() if data is None or data != contents.get(path)}
        for path in real.keys() - contents.keys():
            leaves = path != posixpath.normpath(path) or path.split("/")[0] in ("", ".", "..") or "\0" in path
            kept = (file.path for file in self._project.files if changes.get(file.path, b"") is not None)
            if leaves or any(path.startswith(f"{other}/") for other in kept):
                raise ConfigError(f"{path!r} is outside {self._project.name}, or behind a link or a file; leave it out")
        return real

    def _judge(
        self,
        changes: FileChanges,
        *,
        fail_fast: bool,
        exhaustive: bool,
        fresh: bool = False,
        rerun: str = "",
        seeks_failure: bool = False,
    ) -> TimedJudgement:
        manner = {"fail_fast": fail_fast, "exhaustive": exhaustive, "seeks_failure": seeks_failure}
        key, moves = self.key, self._moves

        def key_for(stops_early: bool) -> str:
            return digest(key, changes, stops_early, exhaustive, rerun, seeks_failure)

        def compute() -> dict[str, Any]:
            self._context.budget.check()
            # A pass is the same with or without `fail_fast`, and checking a hole may have found one already.
            probed = None if fresh or fail_fast else self._context.cache.get("judgement", key_for(True))
            if probed and probed["judgement"]["passed"]:
                return {**probed, "judgement": probed["judgement"] | {"tests_passed": len(self.intact.passing)}}
            found = None if exhaustive else self._decide(changes, fail_fast)
            found = found or self._test(changes, **manner)
            stored = found.judgement.model_dump(mode="json")
            if not fresh:
                stored |= {"log": stored["log"][-_LOG_CHARACTERS:], "failed_tests": stored["failed_tests"][:20]}
            return {"judgement": stored, "seconds": found.seconds}

        def lasts(found: dict[str, Any]) -> bool:
            return self._moves == moves and not found["judgement"]["stalled"]

        kept = compute() if fresh else self._context.cache.fetch("judgement", key_for(fail_fast), compute, lasts)
        if self._moves != moves:
            return self._judge(changes, fresh=fresh, rerun=rerun, **manner)
        return TimedJudgement(Judgement.model_validate(kept["judgement"]), kept["seconds"])

    def _decide(self, changes: FileChanges, fail_fast: bool) -> TimedJudgement | None:
        started = time.monotonic()
        if not changes:
            return TimedJudgement(judge_tests(self.intact, (), fail_fast=fail_fast, route="same text"), 0.0)
        edit = self._project.single_edit(changes)
        judgement = self._toolchain.decide(self._project, self.intact, edit, fail_fast=fail_fast) if edit else None
        return TimedJudgement(judgement, time.monotonic() - started) if judgement else None

    def _test(self, changes: FileChanges, *, fail_fast: bool, **manner: bool) -> TimedJudgement:
        def test(session: Session) -> TimedJudgement:
            started = time.monotonic()
            judgement = session.judge(self.intact, changes, fail_fast=fail_fast, **manner)
            return TimedJudgement(judgement, time.monotonic() - started)

        try:
            found = self._context.pool.run(self._recipe, self._open, test)
        except CodeFault as fault:
            return TimedJudgement(judge_broken(str(fault), fail_fast=fail_fast, route="crash", log=fault.log), 0.0)
        if not found.judgement.passed and not found.judgement.is_confirmed:
            self._check_intact_here()
        return found

    def _check_intact_here(self) -> None:
        """Before an answer is blamed: the cached run may be from another machine, with other releases installed."""
        with self._checking:
            if self._is_checked_here:
                return
            before = self.intact
            with self._context.pool.lease(self._recipe, self._open) as session:
                holds = session.judge(before, {}, exhaustive=self._is_exhaustive, fail_fast=True).passed
            if not holds:
                stored = self._run_intact()
                self._moved = sorted(before.required - IntactRun.model_validate(stored).required)
                if self._moved:
                    self._context.cache.put("reference", self._identity, stored)
                    self._open = partial(
                        self._toolchain.open, project=self._project
                    )  # so that no old session is reused
                    self._adopt(stored)
                    self._moves += 1
            self._is_checked_here = True

    def _adopt(self, stored: dict[str, Any]) -> None:
        self.intact = IntactRun.model_validate(stored)
        # All that a judgement depends on, besides the changes.
        self.key = digest(self._identity, sorted(self.intact.required))

    def _run_intact(self) -> dict[str, Any]:
        with self._context.pool.lease(self._recipe, self._open) as session:
            step, count = f"Testing {self._project.name} intact", self._context.counting()
            self._context.announce(step)
            intact = session.run_intact(lambda done: count(f"{step}: {done}"))
        self._is_checked_here = True
        remarks = self._context.pool.remarks(self._recipe)
        told = {"warnings": remarks.warnings, "notes": (*remarks.notes, *intact.notes)}
        return intact.model_copy(update=told).model_dump(mode="json")
