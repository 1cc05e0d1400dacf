"""`kind: codegen`: does the code that a prompt produces still work?"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.section import Section, suggest
from ci_eval.config.tree import Tree
from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.suites.base import Subject
from ci_eval.suites.codegen.case_files import READERS, read_entries
from ci_eval.suites.codegen.evaluator import CodegenEvaluator
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.yardstick import Yardstick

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
    for key in ("model", "prompt"):
        if len(set(listed := getattr(options, key) or ())) < len(listed):
            raise section.at(key).error("lists the same one twice; keep one")
    measures = Yardstick.read(section, tree, _entries(section.at("cases"), options.cases, tree))
    specs = [_model(section.at("model"), name, models, measures) for name in options.model]
    prompts = {
        text if _is_path(text) else f"prompt {number}": _template(section.at("prompt"), text, tree, measures)
        for number, text in enumerate(options.prompt or (), 1)
    } or {"default": PromptTemplate.built_in(DEFAULT_PROMPT)}
    system = {"system": _template(section.at("system"), options.system, tree, measures)} if options.system else {}
    variables = {task.id: task.variables for task in measures.tasks}
    is_grid = len(specs) * len(prompts) > 1
    subjects = tuple(
        Subject(
            model=spec,
            prompts={"prompt": prompt, **system},
            variables=variables,
            cell=(spec.name, name) if is_grid else None,
        )
        for spec in specs
        for name, prompt in prompts.items()
    )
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


def _model(place: Section, name: str, models: Mapping[str, ModelSpec], measures: Yardstick) -> ModelSpec:
    if name not in models:
        raise place.error(f"`{name}` is not among `models`; {suggest(name, models)}")
    if models[name].style == "gap":
        raise place.error(f"`{name}` only fills holes in files; choose a chat or completions model")
    if leaked := sorted(measures.hidden_files.intersection(models[name].files)):
        raise place.error(
            f"`{name}` is given `{leaked[0]}`, which holds the answers; take it out of that model's files"
        )
    return models[name]


def _is_path(text: str) -> bool:
    return not re.search(r"\n|\{[{%]", text) and (" " not in text or text.endswith(_TEMPLATE_SUFFIXES))


def _template(place: Section, text: str, tree: Tree, measures: Yardstick) -> PromptTemplate:
    if not _is_path(text):
        name = f"{place.file} ({place.path[-1]})"
        template = PromptTemplate(name, {name: text}, {})
        _ = template.variables  # checks its syntax
        return template
    if not tree.exists(text):
        raise place.error(f"there is no file `{text}`; paths are relative to the config file")
    template = PromptTemplate.load(tree, text)
    if leaked := sorted(measures.hidden_files.intersection(template.sources)):
        raise place.error(f"`{text}` includes `{leaked[0]}`, which holds the answers; take that out")
    return template
