"""What a release stored has to open, whole, in every later one."""

import json

import pytest

from ci_eval.config.schema import load_config
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.results import read_report
from ci_eval.run.outputs import write_outputs
from ci_eval.run.plan.configs import read_side
from tests.support.needs import PROJECT

SAMPLES = PROJECT / "tests/fixtures/formats"


def is_within(stored, loaded):
    if isinstance(stored, dict):
        return all(key in loaded and is_within(value, loaded[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(loaded) and all(map(is_within, stored, loaded))
    return stored == loaded


def test_config_1_opens():
    side = read_side(load_config(Tree.of_folder(SAMPLES), "config-1.yml"))
    assert [suite.options.kind for suite in side.suites.values()] == ["holes", "codegen", "optimizer"]
    assert side.config.options.sandbox.memory == 2 * 2**30


def test_report_1_opens_and_loses_nothing(tmp_path):
    write_outputs(read_report(SAMPLES / "report-1.json"), tmp_path)
    stored, rewritten = (json.loads(path.read_text()) for path in (SAMPLES / "report-1.json", tmp_path / "report.json"))
    assert is_within(stored, rewritten)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"schema": 2, "verdict": "new"}', "has schema 2.*upgrade ci-eval"),
        ('{"schema": 1, "verdict": "fine"}', "verdict"),
        ('{"schema": 1, "verdict": "passed", "spend": {"usd": NaN}}', "spend.usd"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=["newer", "unknown verdict", "not a number", "nested"],
)
def test_a_newer_or_damaged_report_is_refused_and_left_alone(tmp_path, text, message):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_report(tmp_path / "report.json")
    assert (tmp_path / "report.json").read_text() == text
