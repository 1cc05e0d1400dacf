"""`kind: codegen`: does the code that a prompt produces still work?"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.suites.base import Subject
from ci_eval.suites.codegen.case_files import READERS, read_entries
from ci_eval.suites.codegen.evaluator import CodegenEvaluator
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.yardstick import Yardstick
from ci_eval.suites.subjects import choose_model, load_template, make_grid

OPTIONS = CodegenOptions
DEFAULT_PROMPT = "codegen.j2"
_TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".txt", ".md", ".tmpl", ".prompt")


@dataclass(frozen=True)
class CodegenSuite:
    options: CodegenOptions
    subjects: tuple[Subject, ...]
    measures: Yardstick
    other_models: tuple[ModelSpec, ...] = ()

    @property
    def yardstick(self) -> str:
        return self.measures.fingerprint

    def open(self, context: RunContext) -> CodegenEvaluator:
        return CodegenEvaluator(self.measures, context)


def load(section: Section, tree: Tree, models: Mapping[str, ModelSpec]) -> CodegenSuite:
    options = section.parse(OPTIONS)
    measures = Yardstick.read(section, tree, _entries(section.at("cases"), options.cases, tree))
    system = {"system": _template(section.at("system"), tree, measures)} if options.system else {}
    variables = {task.id: task.variables for task in measures.tasks}
    hashes = {case.id: case.fingerprint for case in measures.cases}

    def subject(name: Section, text: Section) -> Subject:
        model = choose_model(name, models)
        if leaked := sorted(measures.hidden_files.intersection(model.files)):
            raise name.error(
                f"`{model.name}` is given `{leaked[0]}`, which holds the answers; take it out of that model's files"
            )
        prompt = PromptTemplate.built_in(DEFAULT_PROMPT) if text.value is None else _template(text, tree, measures)
        return Subject(model=model, prompts={"prompt": prompt, **system}, variables=variables, case_fingerprints=hashes)

    subjects = make_grid(section, subject, lambda text, number: text if _is_path(text) else f"prompt {number}")
    return CodegenSuite(options, subjects, measures)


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
        yield from read_entries(tree.read(path), located)


def _is_path(text: str) -> bool:
    return not re.search(r"\n|\{[{%]", text) and (" " not in text or text.endswith(_TEMPLATE_SUFFIXES))


def _template(place: Section, tree: Tree, measures: Yardstick) -> PromptTemplate:
    if not _is_path(text := str(place.value)):
        key = next(key for key in reversed(place.path) if isinstance(key, str))
        return PromptTemplate.inline(f"{place.file} ({key})", text)
    template = load_template(place, tree)
    if leaked := sorted(measures.hidden_files.intersection(template.sources)):
        raise place.error(f"`{text}` includes `{leaked[0]}`, which holds the answers; take that out")
    return template
