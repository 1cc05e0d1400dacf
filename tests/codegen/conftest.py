import json
import re
from contextlib import ExitStack, closing

import pytest

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.models import read_model
from ci_eval.models.base import Reply
from ci_eval.suites.codegen.suite import load
from tests.support.context import make_context
from tests.support.repos import write_files


def judged(evaluator, case, reply):
    return evaluator.judge(case, [Reply(text=reply)])


def flaws_of(evaluator):
    """By case, as the report's notes list them."""
    notes = (note.removeprefix("Flaw: ").rpartition(". Cases: ") for note in evaluator.notes[1:])
    flaws = {case: cause for cause, _, names in notes for case in re.findall("`(.*?)`", names)}
    return {case.id: flaws[case.id] for case in evaluator.cases if case.id in flaws}


def load_suite(folder, files, **settings):
    """`files` may give cases.json as a list."""
    write_files(folder, {name: json.dumps(each) if isinstance(each, list) else each for name, each in files.items()})
    tree = Tree.of_folder(folder)
    models = {name: read_model(name, Section.from_value({"provider": "ngram"}, "models"), tree) for name in "ab"}
    section = {"kind": "codegen", "model": "a", "cases": next(iter(files)), **settings}
    return load(Section.from_value(section, "ci-eval.yml"), tree, models)


@pytest.fixture
def suite_of(tmp_path):
    return lambda files, **settings: load_suite(tmp_path / "project", files, **settings)


@pytest.fixture(scope="module")
def evaluator_of(tmp_path_factory):
    """Benches live as long as their module, so that its tests can share their jobs."""
    with ExitStack() as stack:

        def make(cases, *, kind="process", files=None, context=None, **settings):
            folder = tmp_path_factory.mktemp("evaluator")
            opened = stack.enter_context(make_context(folder, kind, **(context or {})))
            suite = load_suite(folder / "project", {"cases.json": cases, **(files or {})}, **settings)
            return stack.enter_context(closing(suite.open(opened)))

        yield make
