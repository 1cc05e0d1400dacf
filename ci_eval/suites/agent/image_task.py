"""A task with an image and a test script of its own, as Harbor defines one."""

from __future__ import annotations

import json
import math
import posixpath
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from statistics import fmean
from typing import Any

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.sandbox.base import Completed, Ending, ImageBuild, Job, Recipe
from ci_eval.sandbox.identity import judging_identity
from ci_eval.suites.agent.counted_edits import is_code, steers_tests
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.task import Assignment, Grade, diff_of
from ci_eval.suites.agent.workspace import WORKERS, Edits, Work, WorkspaceClient, decode_edits, encode_edits

_LOGS = "/logs/verifier"
_FOLDERS = ("/tests", "/solution", _LOGS, "/logs/agent", "/logs/artifacts")
_LOG_BYTES = 4000
_SOLUTION_SECONDS = 1800
# A reward that cannot be overwritten was put there by the code under test, ahead of the script.
_READ_REWARD = f'cd {_LOGS} && [ -w . ] && [ -f "$0" ] && [ ! -L "$0" ] && [ -w "$0" ] && head -c 65536 "$0"'
# Only to quote it. The score never comes from the log.
_FAILING_LINE = re.compile(r"^(?:FAILED|FAIL:?|ERROR:?|--- FAIL:|not ok) .*|^test .* FAILED$", re.MULTILINE)


class ImageTask:
    group = ""

    def __init__(self, folder: TaskFolder, context: RunContext) -> None:
        self.id, self.fingerprint = folder.path, folder.fingerprint
        self._folder, self._context = folder, context
        settings = folder.settings
        self.labels = folder.labels
        self.answers = [file.data for file in (*folder.below("solution"), *folder.below("tests"))]
        recipe = image_recipe(folder)
        self.assignment = Assignment(instruction=folder.instruction, recipe=recipe, seconds=settings.agent.timeout_sec)

    def flaw(self) -> str | None:
        if excess := self._solved["work"]["excess"]:
            return f"its solution is too large: {excess}"
        for rerun in ("", "again"):
            if (grade := self.grade(self.solution(), rerun)).score < 1:
                how = f"{'passes only at times' if rerun else 'does not pass'}: {grade.reason}"
                return f"its solution {how}{self._solved['trouble']}"
        return "doing nothing passes" if self.grade({}).score >= 1 else None

    def solution(self) -> Edits:
        return decode_edits(self._solved["work"]["edits"])

    def grade(self, edits: Edits, rerun: str = "") -> Grade:
        solution = self.solution()
        # The code under test may write the other file, which the script would never replace.
        name = None if edits == solution else self._tested(solution, solution, "", None)["reward_file"]
        counted = {path: file for path, file in edits.items() if path in solution or self._counts(path)}
        grade = Grade(**self._tested(edits, counted, rerun, name)["grade"])
        if grade.score and counted != edits:  # a test may forbid the very edits that were dropped
            whole = Grade(**self._tested(edits, edits, rerun, name)["grade"])
            grade = min(grade, whole, key=lambda each: each.score)
        return grade.model_copy(update={"ignored": tuple(path for path in edits if path not in counted)})

    def grade_solution(self) -> Grade:
        return self.grade(self.solution())

    def _counts(self, path: str) -> bool:
        """For a path that the solution leaves alone. Data that the task came with may be what the tests expect."""
        return not steers_tests(path) and (is_code(path) or path not in self._solved["paths"])

    @cached_property
    def _solved(self) -> dict[str, Any]:
        """The solution takes an agent's way to the tests, so it passes only if an agent could."""

        def solve() -> dict[str, Any]:
            settings = self._folder.settings
            with self._job() as files:
                files.start({})
                seconds = settings.agent.timeout_sec or _SOLUTION_SECONDS
                done = self._run_script(files.job, "solution/solve.sh", seconds, settings.solution.variables)
                work: Work = files.collect()
            last_words = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
            trouble = f"; solve.sh {_ending(done)}: {last_words:.200}" if done.status != 0 else ""
            found = {"work": work.model_dump(), "trouble": trouble, "paths": dict.fromkeys(files.paths)}
            return found | {"stalled": done.ending is not Ending.EXITED}

        return self._kept("solution", (), solve)

    def _tested(self, edits: Edits, counted: Edits, rerun: str, reward_file: str | None) -> dict[str, Any]:
        def test() -> dict[str, Any]:
            verifier = self._folder.settings.verifier
            with self._job() as files:
                before = files.replace(counted, list(edits))
                done = self._run_script(files.job, "tests/test.sh", verifier.timeout_sec, verifier.variables)
                name, reward = _read_reward(files.job, [reward_file] if reward_file else ["reward.json", "reward.txt"])
            log = (done.stdout + done.stderr).decode(errors="replace")
            has_ended = done.ending is Ending.EXITED and (done.status or 0) >= 0
            score = min(1.0, max(0.0, reward)) if has_ended and reward is not None else 0.0
            if not has_ended or reward is None:
                reason = f"test.sh {_ending(done)}" + (f" and left no reward in {_LOGS}" if has_ended else "")
            else:
                lines = _FAILING_LINE.findall(log)[:1] or log.strip().splitlines()[-1:]
                reason = "" if score == 1 else ": ".join([f"the reward is {reward:g}", *lines])[:300]
            grade = {"score": score, "reason": reason, "log": log, "diff": diff_of(before, edits)}
            return {"grade": grade, "reward_file": name, "stalled": done.ending is not Ending.EXITED}

        return self._kept("grade", (encode_edits(edits), list(counted), rerun, reward_file), test)

    def _kept(self, kind: str, facts: tuple[Any, ...], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        identity = judging_identity(self._context.sandbox, self.assignment.recipe)
        key = digest(identity, self.fingerprint, *facts)
        found: dict[str, Any] = self._context.cache.fetch(kind, key, compute, lambda kept: not kept["stalled"])
        return found

    def _job(self) -> AbstractContextManager[WorkspaceClient]:
        return self._context.pool.lease(self.assignment.recipe, WorkspaceClient, reuse=False)

    def _run_script(self, job: Job, path: str, seconds: float, env: dict[str, str]) -> Completed:
        folder = posixpath.dirname(path)
        job.put({f"/{folder}/{file.path}": file.data for file in self._folder.below(folder)}, executable=True)
        shell = () if self._folder.files[path].data.startswith(b"#!") else ("bash",)
        return job.run((*shell, f"/{path}"), timeout=seconds, env=env, max_output=_LOG_BYTES)


def image_recipe(folder: TaskFolder) -> Recipe:
    env = folder.settings.environment.variables
    return Recipe(name=f"the task `{folder.path}`", build=_build(folder), env=env, workers=WORKERS)


def _build(folder: TaskFolder) -> ImageBuild:
    environment = folder.settings.environment
    workdir = f"\nWORKDIR {environment.workdir}" if environment.workdir else ""
    files = folder.below("environment")
    if "environment/Dockerfile" in folder.files:
        text = folder.text("environment/Dockerfile") + workdir
    else:
        text = f"FROM {environment.docker_image}{workdir}" + "\nCOPY . ." * bool(files)
    return ImageBuild(dockerfile=text, files=files, folders=_FOLDERS, timeout=environment.build_timeout_sec)


def _ending(done: Completed) -> str:
    if done.ending is Ending.EXITED:
        return f"exited with status {done.status}"
    return "timed out" if done.ending is Ending.TIMED_OUT else f"ran {done.ending}"


def _read_reward(job: Job, names: list[str]) -> tuple[str | None, float | None]:
    """Of several rewards, the one called `reward`, or else their mean."""
    for name in names:
        if (done := job.run(("sh", "-c", _READ_REWARD, name), timeout=60)).status != 0:
            continue
        try:
            found: Any = json.loads(done.stdout) if name.endswith(".json") else {"reward": done.stdout}
            reward = float(found["reward"]) if "reward" in found else fmean(found.values())
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            return name, None
        return name, reward if math.isfinite(reward) else None
    return None, None
