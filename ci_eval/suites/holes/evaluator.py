"""The holes of a suite, ready to be asked and judged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ci_eval.cache import digest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.models.base import Finish, Model, Prompt, Reply
from ci_eval.models.replies.extract import explain_finish
from ci_eval.models.sample_id import SampleId
from ci_eval.projects.judge import TimedJudgement
from ci_eval.results import CaseResult, Outcome, SourceLine
from ci_eval.suites.base import Case
from ci_eval.suites.holes.answers import cut_answer, past_the_cursor
from ci_eval.suites.holes.asking import build_prompt, manner_of
from ci_eval.suites.holes.hole import Kind
from ci_eval.suites.holes.options import ConfiguredRepository, HolesOptions
from ci_eval.suites.holes.repository import Flaw, ResolvedHole
from ci_eval.suites.holes.scoring import JudgedAnswer, score_hole
from ci_eval.suites.holes.survey import BrokenRepository, ReadyRepository, survey
from ci_eval.suites.holes.text import HoleSpan
from ci_eval.suites.subjects import PromptedSubject
from ci_eval.toolchains.base import judge_broken

_SOURCE_CHARACTERS = 300
_LOG_CHARACTERS = 4000
_CASES_WITH_LOG = 100


class HolesEvaluator:
    def __init__(
        self, options: HolesOptions, entries: Sequence[ConfiguredRepository], tree: Tree, context: RunContext
    ) -> None:
        self._options, self._context, self._tree = options, context, tree
        self._holes: dict[str, tuple[ReadyRepository, HoleSpan, Kind]] = {}
        self._uses: Counter[str] = Counter()
        self._repositories = survey(entries, tree, options.seed, context, as_testbed=options.score_all)
        broken = [each for each in self._repositories if isinstance(each, BrokenRepository)]
        if len(broken) == len(entries):
            raise broken[0].error
        self.cases = [
            case
            for each in self._repositories
            for case in (self._errored_cases(each) if isinstance(each, BrokenRepository) else self._cases(each))
        ]

    @property
    def notes(self) -> list[str]:
        return [note for each in self._repositories for note in self._notes(each)]

    @property
    def revision(self) -> int:
        return sum(each.judge.revision for each in self._repositories if isinstance(each, ReadyRepository))

    def prompts(self, case: Case, subject: PromptedSubject) -> Sequence[Prompt]:
        if case.id not in self._holes:
            return ()
        ready, cut, kind = self._holes[case.id]
        return [build_prompt(ready.repository, cut, kind, subject)] * self._options.samples

    def run(self, case: Case, subject: PromptedSubject, model: Model, sample: SampleId) -> CaseResult:
        if case.settled:
            return case.settled
        attempts = [
            self._attempt(case, prompt, model.complete(prompt, sample.numbered(index)), subject, sample.rerun)
            for index, prompt in enumerate(self.prompts(case, subject))
        ]
        return self._result(case, attempts)

    def judge_reference(self, case: Case) -> CaseResult:
        ready, cut, _ = self._holes[case.id]
        finding = ready.judge.score_known_good(
            {cut.text.path: cut.filled(cut.original)}, fail_fast=self._options.fail_fast
        )
        return self._result(
            case, [JudgedAnswer(cut.original, finding, Reply(text=cut.original))] * self._options.samples
        )

    def cut(self, case: Case) -> HoleSpan:
        return self._holes[case.id][1]

    def judge_answers(self, case: Case, answers: Sequence[str]) -> CaseResult:
        """The result of answers that are already cut."""
        return self._result(case, [JudgedAnswer(each, self._judge(case, each), Reply(text=each)) for each in answers])

    def close(self) -> None:
        """Its jobs belong to the run's pool."""

    def _attempt(self, case: Case, prompt: Prompt, reply: Reply, subject: PromptedSubject, rerun: str) -> JudgedAnswer:
        _, cut, kind = self._holes[case.id]
        excuse = explain_finish(reply)
        if reply.finish not in (Finish.COMPLETE, Finish.TRUNCATED):
            nothing = judge_broken("", fail_fast=self._options.fail_fast, route="no answer")
            return JudgedAnswer(reply.text, TimedJudgement(nothing, 0), reply, excuse)
        answer = cut_answer(past_the_cursor(reply.text, cut, prompt.text), cut, kind, manner_of(subject))
        if reply.finish is Finish.TRUNCATED and answer.strip() and not reply.text.rstrip(" ").endswith(answer.strip()):
            excuse = ""  # the limit fell after the hole's end
        if not answer.strip():
            excuse = excuse or "the reply has no code for the hole"
        return JudgedAnswer(answer, self._judge(case, answer, rerun), reply, excuse)

    def _judge(self, case: Case, answer: str, rerun: str = "") -> TimedJudgement:
        ready, cut, _ = self._holes[case.id]
        is_rechecked = int(digest("recheck", self._options.seed, case.id)[:8], 16) < self._options.recheck * 16**8
        return ready.judge.score(
            {cut.text.path: cut.filled(answer if answer.strip() else "")},
            fail_fast=self._options.fail_fast,
            rerun=rerun,
            recheck=case.id if is_rechecked else None,
        )

    def _result(self, case: Case, attempts: Sequence[JudgedAnswer]) -> CaseResult:
        ready, cut, _ = self._holes[case.id]
        return score_hole(attempts, cut.original, len(ready.judge.intact.passing))

    def _cases(self, ready: ReadyRepository) -> Iterator[Case]:
        repository = ready.repository
        measure = self._measure(repository.entry)
        for each in ready.holes:
            if each.flaw is Flaw.DUPLICATE and not self._options.score_all:
                continue
            case = Case(
                id=self._unique(f"{repository.name}:{each.place}"),
                fingerprint=digest(measure, each.hole.kind, each.cut and each.cut.original),
                group=repository.name,
                labels={"language": repository.language(each.hole.file), "kind": each.hole.kind},
                settled=self._settled(each),
                source=self._source(repository.entry, each.cut) if each.cut else None,
            )
            if each.cut and not case.settled:
                self._holes[case.id] = ready, each.cut, each.hole.kind
            yield case

    def _source(self, entry: ConfiguredRepository, cut: HoleSpan) -> SourceLine:
        link = entry.options.source.link(cut.text.path, self._tree, self._context.environ)
        text = (cut.head + cut.original).strip()[:_SOURCE_CHARACTERS]
        return SourceLine(path=cut.text.path, line=cut.line + 1, text=text, link=link and f"{link}#L{cut.line + 1}")

    def _settled(self, each: ResolvedHole) -> CaseResult | None:
        if each.cut is None:
            reason = f"the hole is {each.flaw}: {each.why}; write the file again with `ci-eval holes generate`"
            return CaseResult(outcome=Outcome.ERRORED, reason=reason)
        if each.flaw is Flaw.ANSWER_FREE and not self._options.score_all:
            return CaseResult(outcome=Outcome.SKIPPED, reason=f"the hole needs no answer: {each.why}")
        return None

    def _errored_cases(self, broken: BrokenRepository) -> Iterator[Case]:
        """As many as it would have had, so that the run knows how much went unmeasured."""
        options, measure = broken.entry.options, self._measure(broken.entry)
        places = [hole.place for hole in broken.entry.listed or ()] or [f"hole-{n + 1}" for n in range(options.holes)]
        log = broken.error.log[-_LOG_CHARACTERS:]
        for number, place in enumerate(places):
            shown = log if number < _CASES_WITH_LOG else ""
            settled = CaseResult(outcome=Outcome.ERRORED, reason=str(broken.error), log=shown)
            name = self._unique(f"{options.label}:{place}")
            yield Case(id=name, fingerprint=measure, group=options.label, settled=settled)

    def _measure(self, entry: ConfiguredRepository) -> str:
        how = entry.options.model_dump(mode="json", exclude={"holes", "kinds", "holes_file"})
        return digest(how, self._options.samples)

    def _unique(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"

    def _notes(self, each: ReadyRepository | BrokenRepository) -> Iterator[str]:
        if isinstance(each, BrokenRepository):
            yield f"{each.entry.options.label} could not be measured: {each.error}"
            return
        name, entry, total = each.repository.name, each.repository.entry, len(each.holes)
        yield from each.notes
        if entry.listed is None and total < entry.options.holes:
            yield f"{name}: its tests decide only {total} of the {entry.options.holes} holes asked for."
        flaws = Counter(hole.flaw for hole in each.holes)
        fate = "scored all the same" if self._options.score_all else "left out of the score"
        free = {hole.place for hole in each.holes if hole.flaw is Flaw.ANSWER_FREE}
        if count := sum(hole.place in free for hole in each.holes) if self._options.score_all else len(free):
            yield f"{name}: {count} of {total} holes need no answer; {fate}."
        if count := flaws[Flaw.DUPLICATE]:
            yield f"{name}: {count} of {total} holes repeat another; {fate}."
        if count := flaws[Flaw.STALE]:
            yield f"{name}: {count} of {total} holes are stale; `ci-eval holes check` lists them."
