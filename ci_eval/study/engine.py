"""Runs a study: the pilot, then everything else with the weights that it chose."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_eval.cache import Cache, digest, unordered_digest
from ci_eval.config.section import suggest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import BudgetExhausted, ConfigError, SetupError
from ci_eval.models.base import ModelSpec
from ci_eval.models.providers.hosted import HostedSpec
from ci_eval.report.numbers import dollars
from ci_eval.results import Shard
from ci_eval.run.context import open_cache, open_context
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sources import Snapshot, fetch_source
from ci_eval.sources.local import LocalSource
from ci_eval.study.analysis import BASELINES
from ci_eval.study.design import Design
from ci_eval.study.journal import Journal
from ci_eval.study.paying import SpendRecorder, cap_left
from ci_eval.study.plan import StudyTask, later_tasks, pilot_tasks, tuned_weights
from ci_eval.study.records import RepositoryRecord, Study
from ci_eval.study.runner import StudyRunner
from ci_eval.threads import in_order
from ci_eval.trust import Trust

_WHOLE = Shard(index=1, count=1)


@dataclass(frozen=True)
class StudyOutcome:
    study: Study
    stopped: str  # why, if it did not get through its runs

    @property
    def went_well(self) -> bool:
        return not self.stopped and all(run.status != "failed" for run in self.study.runs)


def run_study(
    design: Design,
    request: RunRequest,
    out: Path,
    progress: Progress,
    *,
    phases: Collection[str] = (),
    copies: Mapping[str, Path] | None = None,
) -> StudyOutcome:
    """Goes on from what `out` holds. The pilot comes first whatever `phases` names, as all else needs its weights."""
    options, shard = design.options, request.shard or _WHOLE
    snapshots = _fetch(design, copies or {}, open_cache(request), request.environ)
    identity = _identify(design, snapshots)
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(out, identity)))
        cap = cap_left(options.cap.cap(), journal.paid, shard.count)
        context = stack.enter_context(open_context(cap, trust_own(options.sandbox, request), request, progress))
        context.sandbox.check()
        recorder = SpendRecorder(context.budget, journal)
        runner = StudyRunner(design, snapshots, context, recorder, stack)

        pilot = pilot_tasks(options)
        stopped = _work(pilot, runner, journal, recorder, context)
        weights = tuned_weights(options, list(journal.runs.values()))
        later = later_tasks(options, weights)
        own = [
            task
            for task in later
            if _shard_of(task, shard.count) == shard.index and task.phase in (phases or [task.phase])
        ]
        stopped = stopped or _work(own, runner, journal, recorder, context)
        recorder.settle()

        keys = dict.fromkeys(run.key for task in (*pilot, *later) for run in task.blanks)
        runs = [journal.runs[key] for key in keys if key in journal.runs]
        study = Study(
            design=identity,
            strategies=options.strategies,
            budgets=tuple(each.label for each in options.budgets),
            repositories=tuple(
                RepositoryRecord(name=each.label, size=each.size, language=runner.language(each.label))
                for each in options.repositories
            ),
            planned=len(keys),
            similarity=runner.embedder.name,
            spend=journal.paid,
            spend_by_start=journal.paid_by_start,
            notes=(*_notes(design, weights), *runner.notes),
            runs=tuple(runs),
        )
        return StudyOutcome(study, stopped)


def describe_cost(design: Design) -> str:
    """The most that the whole study can use, before anything is run."""
    options = design.options
    tasks = pilot_tasks(options) + later_tasks(options, tuned_weights(options, []))
    prompted = {each.label for each in options.repositories if each.model}
    runs = [(task, name) for task in tasks for name in (*task.learn_on, *task.repositories)]
    seconds = [task.budgets[-1].cpu_seconds for task, _ in runs]
    dollars = [task.budgets[-1].usd for task, name in runs if name in prompted and task.strategy != "b2"]
    cpu = "no limit in time" if None in seconds else f"at most {sum(filter(None, seconds)) / 60:,.1f} CPU minutes"
    money = "no limit in money" if None in dollars else f"at most ${sum(filter(None, dollars)):,.4f}"
    cap = options.cap.usd
    if dollars and cap is not None:
        may_stop = None in dollars or sum(filter(None, dollars)) > cap
        money += f"; the cap of ${cap:g} {'may stop it early' if may_stop else 'covers that'}"
    money = money if dollars else "no model"
    return f"{len(runs):,} runs of the optimizer: {cpu} besides set-up and reruns, and {money}."


def _work(
    tasks: Sequence[StudyTask], runner: StudyRunner, journal: Journal, recorder: SpendRecorder, context: RunContext
) -> str:
    def is_done(task: StudyTask) -> bool:
        """The pilot may choose other weights once its failed runs are done. Only a baseline ignores them."""
        runs = [journal.runs.get(blank.key) for blank in task.blanks]
        return all(
            run and run.status != "failed" and (task.strategy in BASELINES or run.weights == task.weights)
            for run in runs
        )

    def carry_out(task: StudyTask) -> str:
        try:
            context.budget.check()
            journal.add(runner.carry_out(task))
        except BudgetExhausted as error:
            context.budget.stop(str(error))  # or runs that happen to need no model would go on, and skew the rest
            return str(error).replace("`budget.", "`cap.")
        finally:
            recorder.settle()
        return ""

    left = [task for task in tasks if not is_done(task)]
    stopped, count = "", context.counting()
    for done, reason in enumerate(in_order(carry_out, left, context.options.jobs), len(tasks) - len(left) + 1):
        stopped = stopped or reason
        if not stopped:
            tell = context.announce if done == len(tasks) else count
            tell(f"{done:,} of {len(tasks):,} runs done, {dollars(journal.paid.usd)} spent")
    return stopped


def _shard_of(task: StudyTask, count: int) -> int:
    """By what it is, not by its place in a list, which depends on the pilot."""
    return int(digest(task.phase, task.variant, task.strategy, task.repositories, task.seed), 16) % count + 1


def _fetch(
    design: Design, copies: Mapping[str, Path], cache: Cache, environ: Mapping[str, str]
) -> dict[str, Snapshot | SetupError]:
    repositories = {each.label: each.source for each in design.options.repositories}
    for name in copies.keys() - repositories.keys():
        raise ConfigError(f"--source names `{name}`, which the study does not have; {suggest(name, repositories)}")
    snapshots: dict[str, Snapshot | SetupError] = {}
    for name, source in repositories.items():
        tree = design.tree
        if name in copies:
            folder = copies[name].resolve()
            tree = Tree.of_folder(folder.parent)
            source = LocalSource(
                type="local", path=folder.name, src_path=source.src_path, exclude_paths=source.exclude_paths
            )
        try:
            snapshots[name] = fetch_source(source, tree, cache, environ, Trust())
        except SetupError as error:
            snapshots[name] = error
    return snapshots


def _identify(design: Design, snapshots: Mapping[str, Snapshot | SetupError]) -> str:
    """More seeds or a higher cap leave it the same study, so that one can be extended."""
    local = [snapshots[each.label] for each in design.options.repositories if each.source.type == "local"]
    options = design.options.model_dump(mode="json", exclude={"cap", "sandbox", "seeds", "models"})
    for repository in options["repositories"]:
        if repository["scope"] == "module":  # journals from before there was a choice stay theirs
            del repository["scope"]
    return unordered_digest(
        options,
        {name: _as_journals_know(spec) for name, spec in design.models.items()},
        {name: template.fingerprint for name, template in design.prompts.items()},
        [each.digest for each in local if isinstance(each, Snapshot)],
    )[:16]


def _as_journals_know(spec: ModelSpec) -> dict[str, Any]:
    """A study may go on with another key or more patience."""
    settings = {key: value for key, value in spec.settings.items() if key not in ("api_key_env", "timeout")}
    return settings | ({"max_tokens": spec.options.max_tokens} if isinstance(spec, HostedSpec) else {})


def _notes(design: Design, weights: Mapping[str, Mapping[str, float]]) -> list[str]:
    options = design.options
    unprompted = [each.label for each in options.repositories if not each.model]
    replayed = [name for name, spec in design.models.items() if options.models[name].get("provider") == "replay"]
    notes = [f"No model was used on {', '.join(unprompted)}."] if unprompted else []
    notes += [f"The replies of {name} are drawn from a recorded pool, at their recorded cost." for name in replayed]
    if options.share_runs and len(options.budgets) > 1:
        notes.append("Where their weights agree, smaller budgets are read from the beginning of a larger one's run.")
    for budget, chosen in weights.items() if options.pilot else ():
        listed = ", ".join(f"{letter}={value:g}" for letter, value in zip("αβγλμ", chosen.values(), strict=True))
        notes.append(f"After the pilot, the weights at {budget} are {listed}.")
    return notes
