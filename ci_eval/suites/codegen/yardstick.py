"""All that measures a codegen suite: its cases, its scorers, and how the code is run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ci_eval.cache import digest, unordered_digest
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.suites.base import Case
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
        reader = CaseReader(tree, options.function)
        tasks = reader.read(entries)
        if not tasks:
            raise section.at("cases").error(f"there is no case in {', '.join(options.cases)}; add at least one")
        hidden = {*reader.hidden_files, *(task.place.file for task in tasks), *(each.hidden_file for each in scorers)}
        yardstick = cls(options, tasks, scorers, frozenset(filter(None, hidden)))
        language = load_language(options.language)
        for key in {"packages", "compiler_options"} - language.suite_keys:
            if getattr(options, key):
                raise section.at(key).error(f"has no effect with `language: {language.name}`; remove it")
        if language.name != "python" and (odd := [n for n, each in enumerate(scorers) if isinstance(each, PytestFile)]):
            raise section.at("scorers", odd[0]).error(
                "pytest tests only Python; remove it, and give each case a `test`"
            )
        for task in tasks:
            language.check_case(task)
        _ = yardstick.cases  # each scorer checks that each case has what it needs
        return yardstick

    def scorers_of(self, task: CodegenCase) -> tuple[Scorer, ...]:
        """A case's own `test` always counts."""
        scorers = self.scorers or ((Equals(EqualsOptions(type="equals")),) if task.pairs or not task.test else ())
        if task.test and not any(isinstance(each, PytestFile) and not each.source for each in scorers):
            return (*scorers, PytestFile(PytestOptions(type="pytest")))
        return scorers

    @property
    def has_tests(self) -> bool:
        return any(task.test for task in self.tasks) or any(isinstance(each, PytestFile) for each in self.scorers)

    @cached_property
    def cases(self) -> list[Case]:
        language = load_language(self.options.language)
        shared = self.options.model_dump(include=set(self.options.MEASURING))
        tags = sorted(dict(Counter(tag for task in self.tasks for tag in task.tags).most_common(_MAX_LABELS)))

        def describe(task: CodegenCase) -> Case:
            scoring = [(each.options.model_dump(exclude={"file"}), each.basis(task)) for each in self.scorers_of(task)]
            pairs = [(digest(pair.arguments), pair.has_expected, pair.expected, pair.is_list) for pair in task.pairs]
            reference = "" if all(pair.has_expected for pair in task.pairs) and language.is_function else task.reference
            return Case(
                id=task.id,
                fingerprint=unordered_digest(
                    shared, scoring, pairs, task.function, task.starter, task.suffix, task.ordered, reference
                ),
                labels={tag: "yes" if tag in task.tags else "no" for tag in tags},
                must_pass=task.must_pass,
            )

        return [describe(task) for task in self.tasks]

    @cached_property
    def fingerprint(self) -> str:
        return digest(sorted((case.id, case.fingerprint, case.must_pass) for case in self.cases), self.options.seed)
