"""`kind: codegen`: does the code that a prompt produces still work?"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from ci_eval.cache import digest, unordered_digest
from ci_eval.config.prompts import PromptTemplate, Syntax
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.suites.codegen.case_files import READERS, read_entries
from ci_eval.suites.codegen.entry import CaseEntry
from ci_eval.suites.codegen.evaluator import CodegenEvaluator
from ci_eval.suites.codegen.languages.base import load_language
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.suites.prompt_files import load_prompt, names_a_file
from ci_eval.suites.subjects import PromptedSubject, choose_model, make_grid
from ci_eval.suites.variables import CaseVariables

OPTIONS = CodegenOptions
_SUITE_VARIABLES = ("language", "dialect", "function", "returns")


@dataclass(frozen=True)
class CodegenSuite:
    options: CodegenOptions
    subjects: tuple[PromptedSubject, ...]
    measures: Yardstick
    other_models: tuple[ModelSpec, ...] = ()

    @property
    def yardstick(self) -> str:
        return digest(self.measures.fingerprint, self.options.measures())

    @property
    def case_names(self) -> list[str]:
        return [task.id for task in self.measures.tasks]

    def open(self, context: RunContext) -> CodegenEvaluator:
        return CodegenEvaluator(self.measures, context)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> CodegenSuite:
    options = section.parse(OPTIONS)
    measures = Yardstick.read(section, tree, _entries(section.at("cases"), options.cases, tree))
    variables = {task.id: task.variables for task in measures.tasks}
    names = {*_SUITE_VARIABLES, *(name for each in variables.values() for name in each)}
    hidden = {
        task.id: unordered_digest([(pair.arguments, pair.expected) for pair in task.pairs], task.test)
        for task in measures.tasks
    }
    by_case = CaseVariables(variables, {case.id: case.fingerprint for case in measures.cases}, hidden)

    def template(place: Section, syntax: Syntax | None) -> PromptTemplate:
        found = load_prompt(place, tree, syntax, names, may_be_inline=True)
        if leaked := sorted(measures.hidden_files.intersection(found.sources)):
            raise place.error(f"`{place.value}` includes `{leaked[0]}`, which holds the answers; take that out")
        return found

    system = {"system": template(section.at("system"), options.system_format)} if options.system else {}

    def subject(name: Section, text: Section) -> PromptedSubject:
        model = choose_model(name, models)
        hidden = {path for path in model.files if Tree(tree.store).locate(path) in measures.hidden_files}
        model = model.keeping_from(hidden)
        if leaked := sorted(hidden.intersection(model.files)):
            raise name.error(
                f"`{model.name}` is given `{leaked[0]}`, which holds the answers; take it out of that model's files"
            )
        prompt = (
            _default_prompt(options.language, names, model)
            if text.value is None
            else template(text, options.prompt_format)
        )
        prompts = {"prompt": prompt, **system}
        return PromptedSubject(model=model, prompts=prompts, settings=options.settings(), variables=by_case)

    subjects = make_grid(
        section, subject, lambda text, number: text if names_a_file(text, tree) else f"prompt {number}"
    )
    return CodegenSuite(options, subjects, measures)


def _default_prompt(language: str, variables: Collection[str], model: ModelSpec) -> PromptTemplate:
    """A program reads the variables on its stdin, whatever the prompt shows."""
    prompt = PromptTemplate.built_in(load_language(language).default_prompt)
    own = {*variables} - {*CaseEntry.model_fields, *_SUITE_VARIABLES}
    if model.style == "program" or not own or "vars" in prompt.variables:
        return prompt
    warning = f"The default prompt does not show the cases' `{min(own)}`; give the suite a `prompt` that does."
    return replace(prompt, warning=warning)


def _entries(place: Section, patterns: tuple[str, ...], tree: Tree) -> Iterator[Section]:
    paths: dict[str, str] = {}
    for pattern in patterns:
        try:
            found = tree.glob(pattern)
        except ConfigError as error:
            raise place.error(str(error)) from error
        if found != [pattern]:  # a folder may also hold notes and scripts
            found = [path for path in found if posixpath.splitext(path)[1].lower() in READERS]
        if not found:
            raise place.error(f"no cases file matches `{pattern}`; paths are relative to the config file")
        paths |= {tree.locate(path): path for path in found}
    for located, path in paths.items():
        entries = list(read_entries(tree.read(path), located))
        if not entries:
            raise place.error(f"there is no case in {located}; add at least one, or remove the file")
        yield from entries
