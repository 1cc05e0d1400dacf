"""Puts an agent on each task, and has what it leaves judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError, SetupError
from ci_eval.listing import first_few
from ci_eval.models.base import Prompt, Reply
from ci_eval.models.sample_id import SampleId
from ci_eval.results import CaseResult, Outcome
from ci_eval.suites.agent.counted_edits import steers_tests
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.instructions import joined
from ci_eval.suites.agent.making import TaskMaker
from ci_eval.suites.agent.options import AgentSuiteOptions, TaskRepositoryOptions
from ci_eval.suites.agent.subject import AgentSubject, InstructionFile
from ci_eval.suites.agent.task import Task
from ci_eval.suites.agent.task_set import CheckedTask, judged_in_place, open_folders, without_unbuildable
from ci_eval.suites.agent.trial import AgentRunner, Trial
from ci_eval.suites.agent.workspace import Edits, Grade, Work
from ci_eval.suites.base import Case
from ci_eval.suites.samples import JudgedSample, combine_samples

_LISTED = 5
_MOST_DROPPED = 20
_INSTRUCTION_CHARACTERS = 4000


class AgentEvaluator:
    def __init__(
        self,
        options: AgentSuiteOptions,
        folders: Sequence[TaskFolder],
        repositories: Sequence[tuple[TaskRepositoryOptions, Section]],
        subjects: Sequence[AgentSubject],
        tree: Tree,
        context: RunContext,
    ) -> None:
        self._samples, self._network = options.samples, context.trust.network(options.network)
        self._own_instructions = [each for subject in subjects for each in subject.laid_over]
        checked, self._projects = open_folders(folders, options.network, context)
        checked = without_unbuildable(checked)
        self._notes = judged_in_place(checked)
        for repository, section in repositories:
            maker = TaskMaker(repository, section, tree, context)
            checked += map(CheckedTask, maker.make(options.seed))
            self._projects.append(maker.source)
            self._notes += maker.notes
        self._tasks = {each.task.id: each.task for each in checked}
        self._folders = {folder.path: folder for folder in folders}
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

    def prompts(self, case: Case, subject: AgentSubject) -> Sequence[Prompt]:
        task = self._tasks[case.id]
        for file in filter(None, (*self._instructions(task, subject).values(), *subject.program.own_files)):
            if file.data.strip() and file.data in task.answers:
                cause = f"the agent is given `{file.path}`, which holds the answer or a test of `{task.id}`"
                raise ConfigError(f"{cause}; narrow its `instructions` and `files`")
        return [Prompt(text=task.assignment.instruction)] * self._samples

    def run(self, case: Case, subject: AgentSubject, runner: AgentRunner, sample: SampleId) -> CaseResult:
        task = self._tasks[case.id]
        files, listed = (
            self._instructions(task, subject),
            [each.place for each in subject.instructions if each.is_listed],
        )
        assignment = task.assignment
        # A task with an image of its own may ask for less than the suite gives.
        has_network = assignment.recipe.has_network if assignment.recipe.build else self._network == "all"
        assignment = replace(assignment, has_network=has_network, is_local=task.group in subject.projects)
        trials = [runner.attempt(assignment, files, listed, sample.numbered(n)) for n in range(self._samples)]
        return _result(task, [(trial, _grade(task, trial.work, sample.rerun)) for trial in trials])

    def judge_reference(self, case: Case) -> CaseResult:
        task = self._tasks[case.id]
        if case.has_only_checks:
            return CaseResult(outcome=Outcome.SKIPPED, reason="the task has no solution")
        return _result(task, [(Trial(work=Work()), task.grade_solution())])

    def close(self) -> None:
        """Its jobs belong to the run's pool."""

    def _instructions(self, task: Task, subject: AgentSubject) -> Edits:
        """A repository's tasks hold the base's instructions, so each is replaced by this side's, or taken out."""

        def applies(each: InstructionFile) -> bool:
            # An import may be of the very code that the task is about.
            return each.repository in ("", task.group) and (each.is_listed or each.place not in task.assignment.edits)

        own = {each.place: each.file for each in filter(applies, subject.laid_over)}
        others = (each for each in filter(applies, self._own_instructions) if each.place not in own)
        files = {each.place: None if each.is_listed else subject.copy_of(each.file.path) for each in others}
        listed = {each.place: each.file for each in subject.instructions if each.is_listed}
        nested = (each for each in filter(applies, subject.instructions) if each.repository and each.place in listed)
        return files | own | {each.place: joined(listed[each.place], each.file) for each in nested}

    def _case(self, checked: CheckedTask) -> Case:
        task, folder, settled = checked.task, self._folders.get(checked.task.id), None
        if checked.error:
            settled = CaseResult(outcome=Outcome.ERRORED, reason=str(checked.error), log=checked.error.log)
        elif checked.flaw:
            settled = CaseResult(outcome=Outcome.SKIPPED, reason=f"the task is flawed: {checked.flaw}")
        return Case(
            id=task.id,
            fingerprint=task.fingerprint,
            group=task.group,
            labels=task.labels,
            checks=folder.settings.checks if folder else (),
            has_only_checks=bool(folder and folder.has_only_checks),
            settled=settled,
        )


def _grade(task: Task, work: Work, rerun: str) -> Grade:
    return Grade(score=0, reason=work.excess) if work.excess else task.grade(work, rerun)


def _result(task: Task, graded: Sequence[tuple[Trial, Grade]]) -> CaseResult:
    result = combine_samples([_as_sample(task, trial, grade) for trial, grade in graded])
    seconds = sum(trial.seconds for trial, _ in graded)
    dropped = tuple(dict.fromkeys(path for _, grade in graded for path in grade.ignored if steers_tests(path)))
    details = result.details | {"seconds": seconds}
    return result.model_copy(
        update={"trial_seconds": seconds, "details": details, "dropped_edits": dropped[:_MOST_DROPPED]}
    )


def _as_sample(task: Task, trial: Trial, grade: Grade) -> JudgedSample:
    work = trial.work
    remarks = [
        trial.ending and f"the agent {trial.ending}",
        "" if grade.diff or work.excess else "it changed nothing",
        grade.reason,
        _listing("its edits to these files were left out of the judging:", grade.ignored),
        _listing("left out as links that leave the workspace:", work.leaving),
    ]
    logs = (("The agent's output", trial.log), ("The tests' output", grade.log))
    return JudgedSample(
        reply=Reply(
            text=grade.diff, cost=trial.cost, receipts=trial.receipts, served=trial.served, unpriced=trial.unpriced
        ),
        conduct=trial.conduct,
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
    return f"{words} {first_few(paths, _LISTED)}" if paths else ""
