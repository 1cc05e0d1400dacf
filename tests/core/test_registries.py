"""A new implementation takes one file, and one line in its registry."""

import json
import sys

import jsonschema
import pytest

from ci_eval.cli.schemas import config_schema
from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models import PROVIDERS
from ci_eval.run.sides import read_side
from ci_eval.suites.codegen.scorers import SCORERS
from ci_eval.toolchains import TOOLCHAINS
from tests.support.repos import write_files

NEWCOMER = """
    from typing import Literal
    from ci_eval.models.providers import ngram
    from ci_eval.suites.codegen.scorers import equals
    from ci_eval.toolchains.cargo import Cargo

    class Go(Cargo):
        language = "go"

    class OPTIONS(ngram.NgramOptions):
        provider: Literal["new"]

    class ScorerOptions(equals.EqualsOptions):
        type: Literal["new"]

    def load(*arguments):
        if len(arguments) == 2:
            return equals.Equals(arguments[0].parse(ScorerOptions))
        return ngram.NgramSpec(name=arguments[0], options=arguments[1].parse(OPTIONS))

    TOOLCHAIN = Go()
"""
REPOSITORY = {"source": {"type": "local", "path": "."}, "runner": "new", "language": "go"}
CONFIG = {
    "models": {"m": {"provider": "new"}},
    "suites": {
        "a": {"kind": "holes", "model": "m", "repositories": [REPOSITORY]},
        "b": {"kind": "codegen", "model": "m", "cases": "cases.yml", "scorers": [{"type": "new"}]},
    },
}


def test_a_provider_a_scorer_and_a_toolchain_need_only_be_registered(tmp_path, monkeypatch, request):
    files = {"newcomer.py": NEWCOMER, "ci-eval.yml": json.dumps(CONFIG), "cases.yml": "{id: a, input: 1, expected: 1}"}
    write_files(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("newcomer", None))
    config = load_config(Tree.of_folder(tmp_path))
    for registry, place in ((PROVIDERS, "provider"), (TOOLCHAINS, "language"), (SCORERS, "type")):
        with pytest.raises(ConfigError, match=rf"{place}: `\w+` is unknown; use one of"):
            read_side(config)
        monkeypatch.setitem(registry, "new", "newcomer")
    assert list(read_side(config).suites) == ["a", "b"]
    jsonschema.validate(CONFIG, config_schema())
