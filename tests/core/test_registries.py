"""A new implementation takes one file, and one line in its registry."""

import json
import os
import sys

import jsonschema
import pytest

from ci_eval.cli.schemas import config_schema
from ci_eval.config.sandboxes import SANDBOXES
from ci_eval.errors import ConfigError
from ci_eval.languages import LANGUAGES
from ci_eval.models import PROVIDERS
from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest
from ci_eval.suites.codegen.scorers import SCORERS
from ci_eval.toolchains import TOOLCHAINS
from tests.holes.kit import SHOP, shop
from tests.support.repos import write_files

NEWCOMER = """
    from dataclasses import replace
    from typing import Literal

    from ci_eval.languages.python import PYTHON
    from ci_eval.models.providers import ngram
    from ci_eval.sandbox.process import ProcessSandbox
    from ci_eval.suites.codegen.scorers import equals
    from ci_eval.toolchains.pytest.toolchain import Pytest

    USED = set()
    DIALECTS = [replace(PYTHON, name="new", family="new")]

    class Toolchain(Pytest):
        language = "new"

        def open(self, job, project):
            USED.add("toolchain")
            return super().open(job, project)

    TOOLCHAIN = Toolchain()

    class SANDBOX(ProcessSandbox):
        def start(self, environment):
            USED.add("sandbox")
            return super().start(environment)

    class OPTIONS(ngram.NgramOptions):
        provider: Literal["new"]

    class Spec(ngram.NgramSpec):
        def open(self, context):
            USED.add("provider")
            return super().open(context)

    class ScorerOptions(equals.EqualsOptions):
        type: Literal["new"]

    class Scorer(equals.Equals):
        def mark(self, attempt):
            USED.add("scorer")
            return super().mark(attempt)

    def load(*arguments):
        if len(arguments) == 2:
            return Scorer(arguments[0].parse(ScorerOptions))
        return Spec(name=arguments[0], options=arguments[1].parse(OPTIONS))
"""
CODEGEN = {"model": "recorded", "prompt": "Give one.", "returns": "value", "cases": "cases.yml"}
CONFIG = {
    "sandbox": {"kind": "new"},
    "models": {"m": {"provider": "new"}, "recorded": {"provider": "replay", "file": "replies.jsonl"}},
    "suites": {
        "a": {"kind": "holes", "model": "m", "repositories": [shop(holes=2, runner="new", language="new")]},
        "b": {"kind": "codegen", **CODEGEN, "scorers": [{"type": "new"}]},
    },
}
FILES = {
    "newcomer.py": NEWCOMER,
    "ci-eval.yml": json.dumps(CONFIG),
    "cases.yml": "{id: a, input: 1, expected: 1}",
    "replies.jsonl": json.dumps({"match": "one", "reply": "def execute(input):\n    return 1"}),
}


def test_each_kind_of_implementation_runs_once_it_is_registered(tmp_path, monkeypatch, request):
    write_files(tmp_path, SHOP | FILES)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("newcomer", None))
    asked = RunRequest(config=tmp_path / "ci-eval.yml", environ=os.environ)
    for registry in (SANDBOXES, PROVIDERS, LANGUAGES, TOOLCHAINS, SCORERS):
        with pytest.raises(ConfigError, match="`new` is unknown"):
            run(asked, Progress())
        if registry is LANGUAGES:
            LANGUAGES.insert(0, "newcomer")
            request.addfinalizer(lambda: LANGUAGES.remove("newcomer"))
        else:
            monkeypatch.setitem(registry, "new", "newcomer")
    holes, codegen = run(asked, Progress()).suites
    assert [(case.labels["language"], case.head.measured) for case in holes.cases] == [("new", True)] * 2
    assert codegen.head == 1
    assert {"sandbox", "provider", "toolchain", "scorer"} == sys.modules["newcomer"].USED
    jsonschema.validate(CONFIG, config_schema())
