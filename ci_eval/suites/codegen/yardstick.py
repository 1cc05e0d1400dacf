"""All that measures a codegen suite: its cases, its scorers, and how the code is run."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ci_eval.cache import digest, unordered_digest
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.suites.base import Case
from ci_eval.suites.codegen.attempt import Attempt, Mark
from ci_eval.suites.codegen.cases import CaseReader, CodegenCase
from ci_eval.suites.codegen.languages.base import load_language
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.scorers import read_scorer
from ci_eval.suites.codegen.scorers.base import Scorer
from ci_eval.suites.codegen.scorers.equals import Equals, EqualsOptions
from ci_eval.suites.codegen.scorers.pytest_file import PytestFile, PytestOptions

# Each tag is a way to break the scores down, and a report has room for only so many.
_MAX_LABELS = 20


@dataclass(frozen=True)
class Yardstick:
    options: CodegenOptions
    tasks: list[CodegenCase]
    scorers: tuple[Scorer, ...]
    hidden_files: frozenset[str]

    @classmethod
    def read(cls, section: Section, tree: Tree, entries: Iterable[Section]) -> Yardstick:
        options = section.parse(CodegenOptions)
        scorers = tuple(read_scorer(section.at("scorers", index), tree) for index in range(len(options.scorers)))
        reader = CaseReader(tree, options)
        tasks = reader.read(entries)
        if not tasks:
            raise section.at("cases").error(f"there is no case in {', '.join(options.cases)}; add at least one")
        hidden = {*reader.hidden_files, *(task.place.file for task in tasks), *(each.hidden_file for each in scorers)}
        yardstick = cls(options, tasks, scorers, frozenset(filter(None, hidden)))
        language = load_language(options.language)
        for key in sorted({"packages", "compiler_options", "dialect", "columns"} - language.suite_keys):
            if key in options.model_fields_set and getattr(options, key):
                raise section.at(key).error(f"has no effect with `language: {language.name}`; remove it")
        if language.name != "python" and (odd := [n for n, each in enumerate(scorers) if isinstance(each, PytestFile)]):
            raise section.at("scorers", odd[0]).error(
                "pytest tests only Python; remove it, and give each case a `test`"
            )
        for task in tasks:
            if task.compare_as and language.name != "sql":
                raise task.place.at("compare_as").error("is only for `language: sql`; remove it")
            language.check_case(task, options)
        _ = yardstick.cases  # each scorer checks that each case has what it needs
        return yardstick

    def scorers_of(self, task: CodegenCase) -> tuple[Scorer, ...]:
        """A case's own `test` always counts."""
        # A script's test is given the input. A function's is not, so there an input needs something to compare with.
        needs_output = self.options.language != "bash" or task.reference
        is_compared = not task.test or any(pair.has_expected or needs_output for pair in task.pairs)
        scorers = self.scorers or ((Equals(EqualsOptions(type="equals")),) if is_compared else ())
        if task.test and not any(isinstance(each, PytestFile) and not each.source for each in scorers):
            return (*scorers, PytestFile(PytestOptions(type="pytest")))
        return scorers

    def mark(self, attempt: Attempt) -> Mark:
        """The weighted mean of its scorers' marks."""
        marks = [(scorer.options.weight, scorer.mark(attempt)) for scorer in self.scorers_of(attempt.task)]
        score = math.fsum(weight * mark.score for weight, mark in marks) / math.fsum(weight for weight, _ in marks)
        failed = [mark for _, mark in marks if mark.step]
        reason = "; ".join(dict.fromkeys(mark.reason for mark in failed))
        return Mark(min(round(score, 12), 1.0), failed[0].step if failed else None, reason)

    def passes(self, mark: Mark) -> bool:
        return mark.score >= self.options.pass_score

    @property
    def unwraps(self) -> bool:
        """Whether an answer comes as {"result": "<JSON text>"}."""
        return load_language(self.options.language).is_function and self.options.returns == "result"

    @property
    def has_tests(self) -> bool:
        return any(task.test for task in self.tasks) or any(isinstance(each, PytestFile) for each in self.scorers)

    @cached_property
    def cases(self) -> list[Case]:
        shared = self.options.model_dump(include=set(self.options.MEASURING))
        tags = sorted(dict(Counter(tag for task in self.tasks for tag in task.tags).most_common(_MAX_LABELS)))

        def describe(task: CodegenCase) -> Case:
            scoring = [(each.options.model_dump(exclude={"file"}), each.basis(task)) for each in self.scorers_of(task)]
            pairs = [(digest(pair.arguments), pair.has_expected, pair.expected, pair.is_list) for pair in task.pairs]
            comparing = task.ordered, task.compare_as, task.reference
            return Case(
                id=task.id,
                fingerprint=unordered_digest(
                    shared, scoring, pairs, task.function, task.starter, task.suffix, comparing
                ),
                labels={tag: "yes" if tag in task.tags else "no" for tag in tags},
                must_pass=task.must_pass,
            )

        return [describe(task) for task in self.tasks]

    @cached_property
    def fingerprint(self) -> str:
        return digest(sorted((case.id, case.fingerprint, case.must_pass) for case in self.cases), self.options.seed)
