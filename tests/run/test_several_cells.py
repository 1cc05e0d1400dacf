"""Suites that share an edit, and candidates beside the current model."""

import json

import pytest

from ci_eval.report.comment import render_comment
from ci_eval.report.grids import grid_tables
from tests.support.scenario import RIGHT, WRONG, case_of, cases

pytestmark = pytest.mark.slow


def test_a_shared_prompt_that_harms_each_small_suite_a_little_blocks(scenario):
    files = {f"{n}.json": json.dumps(cases(range(10 * n, 10 * n + 4))) for n in range(3)}
    suites = {f"s{n}": scenario.suite | {"cases": f"{n}.json"} for n in range(3)}
    scenario.server.script = lambda call: WRONG if "worse" in call.prompt and case_of(call) % 10 < 2 else RIGHT
    report = scenario.start(files=files, suites={"csv": None, **suites}).edit("worse").run()
    assert [suite.verdict for suite in report.suites] == ["regressed"] * 3
    assert report.suites[0].cause.startswith("6 of 12 cases broke, more than chance explains, and fresh samples")
    assert scenario.run(suites=("s0",)).exit_code == 0


def with_candidates(scenario, wrong):
    """`wrong` is how many cases each model fails."""
    scenario.server.script = lambda call: WRONG if case_of(call) < wrong[call.body["model"]] else RIGHT
    models = {name: scenario.model | {"model": name} for name in wrong if name != "small"}
    return scenario.start(8).edit(models=models, suites={"csv": {"model": ["coder", *models]}})


def test_candidates_are_compared_with_the_current_model_and_do_not_block(scenario):
    report = with_candidates(scenario, {"small": 1, "weak": 6, "equal": 1}).run()
    assert report.exit_code == 0
    [grid] = grid_tables(report)
    assert [row.cells[0:1] + row.cells[2:4] for row in grid.rows] == [
        ("coder", "current", "87.5%"),
        ("equal", "too close to tell", "87.5%"),
        ("weak", "ruled out", "25.0%"),
    ]
    assert grid.rows[2].cells[4].startswith("−62.5 (−")
    assert grid.headers[-2:] == ("Cost of 100 cases", "Latency")
    comment = render_comment(report)
    assert "1 of 2 candidates ruled out" in comment
    assert comment.count(" in csv (weak, prompt.j2)") == 5


def test_a_candidate_that_scores_nothing_is_not_green(scenario):
    assert with_candidates(scenario, {"small": 0, "broken": 8}).run().verdict == "unmeasured"


def test_with_no_base_the_model_that_is_listed_first_is_the_current_one(scenario):
    [grid] = grid_tables(with_candidates(scenario, {"small": 0, "weak": 7}).run(base=None))
    assert [(row.cells[0], row.cells[2]) for row in grid.rows] == [("coder", "listed first"), ("weak", "ruled out")]
