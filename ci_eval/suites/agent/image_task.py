"""A task with an image and a test script of its own, as Harbor defines one."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from ci_eval.cache import digest
from ci_eval.config.schema import Network
from ci_eval.context import RunContext
from ci_eval.errors import SetupError
from ci_eval.sandbox.identity import judging_identity
from ci_eval.suites.agent.counted_edits import is_code, steers_tests
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.images import agent_recipe, verifier_recipe
from ci_eval.suites.agent.scripts import (
    ScriptEnding,
    Verification,
    advice_on_line_ends,
    run_collect_commands,
    run_solution,
    run_tests,
)
from ci_eval.suites.agent.snapshots import TOO_LARGE, Snapshots, places_outside
from ci_eval.suites.agent.task import Assignment, Handover, diff_of
from ci_eval.suites.agent.verifier import JobHandover, SnapshotHandover, Transfer, Verifier
from ci_eval.suites.agent.workspace import Grade, History, Work, WorkspaceClient, decode_edits

R = TypeVar("R", bound=ScriptEnding)
_DEPENDENCY_FOLDERS = (".venv", "site-packages", "node_modules")


class _Solution(ScriptEnding):
    work: Work
    roots: list[str]  # of its snapshot
    paths: frozenset[str]  # those that the workspace had before
    # Tests of such a task may look for harm to the history, and so pass on the solution's edits alone.
    changes_history: bool
    unused_dependencies: list[str]  # names of folders, in which an agent could only rig the tests

    @cached_property
    def changed(self) -> set[str]:
        return {*self.work.edits, *self.work.touched}

    @cached_property
    def adds_data(self) -> bool:
        return any(not is_code(each) and "__pycache__" not in each for each in self.changed - self.paths)


class ImageTask:
    group = ""

    def __init__(self, folder: TaskFolder, network: Network, context: RunContext) -> None:
        """`network` is what the suite asks for."""
        self.id, self.fingerprint, self.labels = folder.path, folder.fingerprint, folder.labels
        self.answers = [file.data for file in (*folder.below("solution"), *folder.below("tests"))]
        self._folder, self._context, self._wanted_network = folder, context, network
        granted = context.trust.network(network)
        agents = agent_recipe(folder, granted)
        self._verifier = Verifier(folder, context, agents, verifier_recipe(folder, granted, agents))
        # Before Python 3.12, a `cached_property` has one lock for all objects, and tasks would take turns.
        self._find_transfer, self._solve = cache(self._first_passing_transfer), cache(self._run_solution)

    @property
    def transfer(self) -> Transfer:
        return self._find_transfer()

    @property
    def _solved(self) -> _Solution:
        return self._solve()

    def _first_passing_transfer(self) -> Transfer:
        """If the solution passes with none, the last that was tried."""
        if self._folder.settings.verifier.is_separate:
            return Transfer.ARTIFACTS
        key = digest(self._identity, "transfer")
        if known := self._context.cache.get("grade", key):
            return Transfer(known)
        work = self._solved.work
        are_edits_enough = not (work.excess or (self._solved.changes_history and work.snapshot))
        is_possible = {Transfer.EDITS: are_edits_enough, Transfer.SNAPSHOT: work.snapshot, Transfer.JOB: True}
        for transfer in filter(is_possible.get, is_possible):
            if self._check(transfer).grade.score >= 1:
                self._context.cache.put("grade", key, transfer)
                break
        return transfer

    @cached_property
    def assignment(self) -> Assignment:
        handover: Handover | None = None
        if self.transfer is Transfer.JOB:
            handover = JobHandover(self._identity, self._grade_in_place)
        elif self.transfer is not Transfer.EDITS:
            handover = SnapshotHandover(self._folder, self._solved.roots, self._solved.unused_dependencies)
        return Assignment(
            instruction=self._folder.instruction,
            recipe=self._verifier.agents,
            seconds=self._folder.settings.agent.timeout_sec,
            history=History.UNTOUCHED if handover else History.KEPT,  # the tests would see a repository of ours
            handover=handover,
        )

    def set_up(self) -> None:
        """Also if that has failed before."""
        for recipe in (self._verifier.agents, self._verifier.tests):
            self._context.pool.prepare(recipe)

    def flaw(self) -> str | None:
        if self._folder.obstacle:
            return self._folder.obstacle
        for rerun in ("", "again"):
            if (found := self._check(self.transfer, rerun)).grade.score < 1:
                how = "passes only at times" if rerun else "does not pass"
                causes = (f"its solution {how}: {found.grade.reason}", self._solved.trouble, self._advice(found))
                return "; ".join(filter(None, causes))
        idle = self._tested(Work(), [], "", self._check(self.transfer).reward_file)
        return "doing nothing passes" if idle.grade.score >= 1 else None

    def grade(self, work: Work, rerun: str = "") -> Grade:
        if work.grade:
            return work.grade
        reward = self._check(self.transfer).reward_file
        dropped = [path for path in (work.touched if work.snapshot else work.edits) if not self._counts(path)]
        grade = self._tested(work, dropped, rerun, reward, is_confirmed=True).grade
        if grade.score and dropped:  # a test may forbid the very edits that were dropped
            whole = self._tested(work, [], rerun, reward, is_confirmed=True).grade
            grade = min(grade, whole, key=lambda each: each.score)
        return grade.model_copy(update={"ignored": tuple(dropped)})

    def grade_solution(self) -> Grade:
        return self._check(self.transfer).grade

    def _counts(self, path: str) -> bool:
        """Data that the solution leaves alone may be what the tests expect, and a new file may be a tool's settings."""
        solved = self._solved
        is_harmless = is_code(path) or (solved.adds_data and path not in solved.paths)
        return path in solved.changed or (is_harmless and not steers_tests(path))

    def _run_solution(self) -> _Solution:
        """The solution takes an agent's way to the tests, so it passes only if an agent could."""

        def solve() -> _Solution:
            with self._verifier.lease(self._verifier.agents) as files:
                snapshots = Snapshots(files.job)
                files.start({}, History.UNTOUCHED)
                snapshots.mark(["/"])
                ending = run_solution(files.job, self._folder)
                work, workspace = files.collect(), os.fsdecode(files.job.run(("pwd", "-P"), timeout=60).stdout[:-1])
                run_collect_commands(files.job, self._folder)
                artifacts = [posixpath.join(workspace, each) for each in self._verifier.artifacts]
                changes = snapshots.changes(["/"])
                if self._folder.settings.verifier.is_separate:
                    roots = artifacts
                else:
                    outside = places_outside(changes, workspace)
                    roots = [] if outside is None else [workspace, *artifacts, *outside]
                work = work.model_copy(update={"snapshot": snapshots.pack(roots) if roots else None})
            names = {name for path in changes for name in path.split("/")}
            return _Solution(
                work=work,
                roots=roots,
                paths=frozenset(files.paths),
                changes_history=".git" in names,
                unused_dependencies=[name for name in _DEPENDENCY_FOLDERS if name not in names],
                **dict(ending),
            )

        return self._kept(_Solution, ("solution",), solve)

    def _check(self, transfer: Transfer, rerun: str = "") -> Verification:
        """The tests on the solution."""
        return self._kept(Verification, (transfer, rerun), partial(self._check_now, transfer), is_audit=True)

    def _check_now(self, transfer: Transfer) -> Verification:
        verifier, work = self._verifier, self._solved.work
        if transfer is Transfer.EDITS:
            work = work.model_copy(update={"snapshot": None})
        elif transfer is Transfer.ARTIFACTS and not work.snapshot:
            return Verification(grade=Grade(score=0, reason=TOO_LARGE))
        if transfer is not Transfer.JOB:
            return verifier.in_fresh_job(work, self._solved.roots, [], None)
        with verifier.lease(verifier.agents) as files:
            run_solution(files.job, self._folder)
            try:
                verifier.connect(files)
            except SetupError as error:
                fix = "name another in `sandbox.setup_network`, or set the suite's `network: all`"
                reason = f"it fails in a fresh job, and for tests in its own job {error}; {fix}"
                return Verification(grade=Grade(score=0, reason=reason, log=""), stalled=True)
            return run_tests(files.job, self._folder, None)

    def _tested(
        self, work: Work, dropped: list[str], rerun: str, reward: str | None, *, is_confirmed: bool = False
    ) -> Verification:
        test = partial(self._verifier.in_fresh_job, work, self._solved.roots, dropped, reward)
        facts = (work.edits, work.snapshot and work.snapshot.model_dump(), dropped, rerun, reward, is_confirmed)
        return self._kept(Verification, facts, partial(self._confirmed, test) if is_confirmed else test)

    def _grade_in_place(self, files: WorkspaceClient, work: Work) -> Grade:
        """The tests can run only once here, so only the files that steer them are put back."""
        steering = [path for path in work.touched if steers_tests(path) and not self._counts(path)]
        with self._context.pool.paused():
            reward = self._check(self.transfer).reward_file
            with self._verifier.lease(self._verifier.agents) as fresh:
                before = fresh.replace({}, [*work.edits, *steering])
        files.replace({path: before[path] for path in steering})
        self._verifier.connect(files)
        found = self._confirmed(partial(run_tests, files.job, self._folder, reward), is_in_job=True)
        diff = diff_of(before, decode_edits(work.edits))
        return found.grade.model_copy(update={"diff": diff, "ignored": tuple(steering), "stalled": found.stalled})

    def _confirmed(self, test: Callable[[], Verification], *, is_in_job: bool = False) -> Verification:
        """Tests that download can fail for an outage, so a failure counts only after the solution has passed again."""
        if (found := test()).grade.score >= 1 or not self._verifier.tests.has_network:
            return found
        with self._context.pool.paused() if is_in_job else nullcontext():
            control = self._check_now(self.transfer).grade
        if control.score < 1:
            cause = f"the tests of `{self.id}` now fail for its solution too: {control.reason}"
            raise SetupError(f"{cause}; check what they download, and run again", control.log)
        return test()

    def _advice(self, found: Verification) -> str:
        settings, agents, tests = self._folder.settings, self._verifier.agents, self._verifier.tests
        if self._solved.missed_network and not agents.has_network:
            script, need, mode = "solve.sh", "all", settings.environment.network_of(settings.agent)
        elif found.missed_network and not tests.has_network:
            script, need, mode = "test.sh", "verifier", settings.verifiers_environment.network_of(settings.verifier)
        else:
            return advice_on_line_ends(self._folder)
        if mode != "public":
            return f"{script} needs a network, and ci-eval gives none for the task's `{mode}`"
        if self._wanted_network in (need, "all"):
            return f"{script} needs a network; first merge a change that adds `- {{network: {need}}}` under `allow`"
        return f"{script} needs a network; set the suite's `network: {need}`"

    @cached_property
    def _identity(self) -> str:
        recipes = (self._verifier.agents, self._verifier.tests)
        return digest(
            self.fingerprint, [(judging_identity(self._context.sandbox, each), each.has_network) for each in recipes]
        )

    def _kept(self, kind: type[R], facts: tuple[Any, ...], compute: Callable[[], R], *, is_audit: bool = False) -> R:
        def lasts(kept: dict[str, Any]) -> bool:
            # A task that an outage made look flawed would otherwise be left out for good.
            is_in_doubt = is_audit and self._verifier.tests.has_network and kept["grade"]["score"] < 1
            return not (kept["stalled"] or is_in_doubt)

        key = digest(self._identity, list(kind.model_fields), *facts)
        return kind.model_validate(
            self._context.cache.fetch("grade", key, lambda: compute().model_dump(mode="json"), lasts)
        )
