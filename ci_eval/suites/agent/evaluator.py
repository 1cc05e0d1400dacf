"""Puts an agent on each task, and has what it leaves judged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SetupError
from ci_eval.models.base import Model, Prompt, Reply
from ci_eval.results import CaseResult, Outcome
from ci_eval.suites.agent.agents import AgentSpec, instruction_files
from ci_eval.suites.agent.making import TaskMaker
from ci_eval.suites.agent.task import Grade, Task
from ci_eval.suites.agent.task_set import CheckedTask, open_folders
from ci_eval.suites.agent.trial import AgentRunner, Trial
from ci_eval.suites.agent.workspace import Work, decode_edits, encode_edits
from ci_eval.suites.base import DEFAULT_DRAW, Case, Subject
from ci_eval.suites.samples import JudgedSample, combine_samples

if TYPE_CHECKING:
    from ci_eval.suites.agent.suite import AgentSuite

_LISTED = 5
_INSTRUCTION_CHARACTERS = 4000


class AgentEvaluator:
    def __init__(self, suite: AgentSuite, context: RunContext) -> None:
        self._samples, self._use_reference = suite.options.samples, context.options.use_reference
        # A repository's tasks hold the base's instructions, of which the change may have removed some.
        self._own_instructions = dict.fromkeys(path for subject in suite.subjects for path in subject.prompts)
        checked, self._projects = open_folders(suite.folders, context)
        self._notes: list[str] = []
        for options, section in suite.repositories:
            maker = TaskMaker(options, section, suite.tree, context)
            checked += map(CheckedTask, maker.make(suite.options.seed))
            self._projects.append(maker.source)
            self._notes += maker.notes
        self._tasks = {each.task.id: each.task for each in checked}
        self.cases = [self._case(each) for each in checked]
        if flawed := [f"`{each.task.id}` ({each.flaw})" for each in checked if each.flaw]:
            listed = "; ".join(flawed[:_LISTED])
            self._notes.append(f"Left out as flawed, {len(flawed)} in all: {listed}. `ci-eval tasks check` lists them.")
        if all(case.settled for case in self.cases):
            error = next((each.error for each in checked if each.error), None)
            raise error or SetupError(f"every task is flawed: {flawed[0]}; see `ci-eval tasks check`")

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *(note for project in self._projects for note in project.judge.notes)]

    @property
    def revision(self) -> int:
        return sum(project.judge.revision for project in self._projects)

    def prompts(self, case: Case, subject: Subject) -> Sequence[Prompt]:
        if self._use_reference:
            return ()
        task, own_files = self._tasks[case.id], cast(AgentSpec, subject.model).program.own_files
        for file in (*instruction_files(subject).values(), *own_files):
            if file.data.strip() and file.data in task.answers:
                cause = f"the agent is given `{file.path}`, which holds the answer or a test of `{task.id}`"
                raise ConfigError(f"{cause}; narrow its `instructions` and `files`")
        return [Prompt(text=task.assignment.instruction)] * self._samples

    def run(self, case: Case, subject: Subject, model: Model | None, draw: str) -> CaseResult:
        task = self._tasks[case.id]
        if self._use_reference:
            trials = [Trial(work=Work(edits=encode_edits(task.solution())))]
        else:
            runner, instructions = cast(AgentRunner, model), self._own_instructions | instruction_files(subject)
            trials = [runner.attempt(task.assignment, instructions, f"{draw}:{n}") for n in range(self._samples)]
        result = combine_samples([_judge(task, trial, "" if draw == DEFAULT_DRAW else draw) for trial in trials])
        seconds = {"seconds": sum(trial.seconds for trial in trials)}
        return result.model_copy(update={"details": result.details | seconds})

    def close(self) -> None:
        """Its jobs belong to the run's pool."""

    def _case(self, checked: CheckedTask) -> Case:
        task, settled = checked.task, None
        if checked.error:
            settled = CaseResult(outcome=Outcome.ERRORED, reason=str(checked.error), log=checked.error.log)
        elif checked.flaw:
            settled = CaseResult(outcome=Outcome.SKIPPED, reason=f"the task is flawed: {checked.flaw}")
        return Case(
            id=task.id,
            fingerprint=task.fingerprint,
            group=task.group,
            labels=task.labels,
            must_pass=self._use_reference,
            settled=settled,
        )


def _judge(task: Task, trial: Trial, rerun: str) -> JudgedSample:
    work = trial.work
    grade = Grade(score=0, reason=work.excess) if work.excess else task.grade(decode_edits(work.edits), rerun)
    remarks = [
        trial.ending and f"the agent {trial.ending}",
        "" if grade.diff or work.excess else "it changed nothing",
        grade.reason,
        _listing("its edits to these files were left out of the judging:", grade.ignored),
        _listing("left out as links that leave the workspace:", work.leaving),
    ]
    logs = (("The agent's output", trial.log), ("The tests' output", grade.log))
    return JudgedSample(
        reply=Reply(text=grade.diff, cost=trial.cost, receipts=trial.receipts),
        passed=grade.score >= 1,
        score=grade.score,
        output=grade.diff,
        reason="; ".join(filter(None, remarks)),
        log="\n\n".join(f"{title}:\n{text.strip()}" for title, text in logs if text.strip()),
        details={
            "instruction": task.assignment.instruction[:_INSTRUCTION_CHARACTERS],
            "steps": [step.model_dump() for step in trial.steps],
        },
    )


def _listing(words: str, paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _LISTED} more" if paths[_LISTED:] else ""
    return f"{words} {', '.join(paths[:_LISTED])}{more}".encode(errors="replace").decode() if paths else ""
