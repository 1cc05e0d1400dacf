import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_eval.errors import ConfigError
from ci_eval.study import analysis, tables
from ci_eval.study.merge import merge_studies
from ci_eval.study.outputs import render_csv, render_html, write_study
from ci_eval.study.records import RepositoryRecord, Study, StudyRun, parse_study, read_study


def finished(strategy, seed, score, repository="one", cpu=1.0, **more):
    metrics = dict.fromkeys(("branch_coverage", "mutation_score", "quality"), score) | {"cpu_seconds": cpu, "usd": 0.0}
    fields = {"metrics": metrics, "curve": [(1, cpu, 0, score, score)]} | more
    return StudyRun(strategy=strategy, repository=repository, budget="1 s", seed=seed, **fields)


def study_of(runs, **more):
    fields = {
        "design": "d",
        "strategies": tuple(dict.fromkeys(run.strategy for run in runs)),
        "budgets": ("1 s",),
        "repositories": [RepositoryRecord(name=name) for name in dict.fromkeys(run.repository for run in runs)],
        "planned": len(runs),
    }
    return Study(runs=runs, **fields | more)


RUNS = [finished(name, seed, base + seed / 100) for name, base in (("bandit", 0.7), ("b2", 0.5)) for seed in range(8)]


def test_a_gain_is_paired_tested_and_corrected():
    first, second = analysis.against_baselines(study_of(RUNS), "1 s")
    assert (first.subject, first.baseline, second.metric) == ("bandit", "b2", "mutation_score")
    assert (first.gain.mean, *first.gain.interval) == pytest.approx((0.2, 0.2, 0.2))
    assert (first.cliffs_delta, first.p, first.corrected_p) == (1, 2 / 2**8, 4 / 2**8)


def test_the_time_to_match_random_choice_is_taken_at_the_lower_end_of_each_pair():
    def climbing(strategy, seed, *scores):
        curve = [(second, second, 0, score, score) for second, score in enumerate(scores, 1)]
        return finished(strategy, seed, scores[-1], curve=curve)

    ahead = [climbing("genetic", 0, 0.4, 0.5, 0.6, 0.7), climbing("random", 0, 0.1, 0.2, 0.3, 0.4)]
    behind = [climbing("genetic", 1, 0.1, 0.1, 0.1, 0.2), climbing("random", 1, 0.1, 0.2, 0.3, 0.4)]
    rows = [tables.against_random(study_of(runs), "1 s").rows for runs in (ahead, behind, RUNS)]
    assert rows == [[["genetic", "1", "+30.0", "25.0"]], [["genetic", "1", "-20.0", "200.0"]], []]


def test_a_failed_run_is_listed_and_in_no_mean():
    failed = finished("bandit", 0, 0, status="failed", reason="the job died", metrics={})
    study = study_of([failed, *RUNS[1:]])
    assert tables.scores(study, "1 s").rows[0][:2] == ["bandit", "7"]
    assert analysis.estimate(analysis.select(study.runs, strategy="bandit"), "quality").mean == pytest.approx(0.74)
    assert analysis.against_baselines(study, "1 s")[0].gain.count == 7
    assert tables.unfinished(study).rows == [["failed", "one", "bandit", "the job died", "1"]]
    assert tables.status(study) == "15 of 16 runs finished, 1 failed."


def test_the_frontier_leaves_out_a_strategy_that_missed_a_repository():
    runs = [finished("bandit", 0, 0.6), finished("bandit", 0, 0.0, "two"), finished("b0", 0, 0.2, cpu=0.1)]
    places = analysis.frontier(
        study_of([*runs, finished("b2", 0, 0.5), finished("b2", 0, 1, "two")]), "small", "cpu_seconds"
    )
    assert [(each.strategy, each.quality, each.on_frontier) for each in places] == [
        ("bandit", 0.3, False),
        ("b2", 0.75, True),
    ]


def test_ablations_and_transfer_are_compared_with_the_main_phase():
    runs = [
        *RUNS,
        finished("ucb", 0, 0.75),
        finished("bandit", 0, 0.6, phase="ablation", variant="no cost term"),
        finished("bandit", 1, 0.81, phase="transfer", variant="from two"),
    ]
    assert [row[:4] for row in tables.ablations(study_of(runs)).rows] == [
        ["no cost term", "bandit", "1", "-10.0"],
        ["swapped for ucb", "bandit", "1", "+5.0"],
    ]
    assert [row[:4] for row in tables.transfer(study_of(runs)).rows] == [["from two, on one", "bandit", "1", "+10.0"]]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(["=", "+", "-", "@", "\t=", " =", "a;=", "<script>", '"><img ']), st.text(max_size=6))
def test_names_stay_text_in_the_spreadsheet_and_the_page(start, rest):
    name = start + rest
    study = study_of([finished("bandit", 0, 0.5, name), finished("b2", 0, 0, name, status="failed", reason=name)])
    rows = list(csv.reader(io.StringIO(render_csv(study))))
    assert len(rows) == 3
    assert not any(part.strip().startswith(tuple("=+-@")) for row in rows for cell in row for part in cell.split(";"))
    page = render_html(study)
    assert "<script" not in page
    assert "<img" not in page


def test_the_page_has_its_charts_and_loads_nothing():
    page = render_html(study_of(RUNS))
    assert page.count("<figure>") == 3
    assert "+20.0 [+20.0, +20.0]" in page
    assert not any(word in page for word in ("http:", "https:", "src=", "href=", "url("))


def test_shards_merge_to_the_whole(tmp_path):
    lost = finished("bandit", 0, 0, status="failed", metrics={})
    for name, runs in (("a", [lost, *RUNS[1:9]]), ("b", [RUNS[0], *RUNS[9:]]), ("whole", RUNS)):
        write_study(study_of(runs, planned=16, strategies=("bandit", "b2")), tmp_path / name)
    assert not merge_studies([tmp_path / "a"], tmp_path / "out").is_complete
    assert merge_studies([tmp_path / "a", tmp_path / "b", tmp_path / "a"], tmp_path / "out").is_complete
    merged, whole = (json.loads((tmp_path / name / "study.json").read_text()) for name in ("out", "whole"))
    assert merged == whole
    assert merged["runs"][0]["metrics"]["mutation_score_over_b2"] == 0.2


def test_another_studys_shard_and_a_missing_one_are_refused(tmp_path):
    for name in "ab":
        write_study(study_of(RUNS[:1], design=name), tmp_path / name)
    with pytest.raises(ConfigError, match="different studies"):
        merge_studies([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    with pytest.raises(ConfigError, match="there is no"):
        merge_studies([tmp_path / "a", tmp_path / "c"], tmp_path / "out")


def test_the_stored_sample_loads():
    assert read_study(Path(__file__).parents[1] / "fixtures/formats/study-1.json").runs[0].curve[0].cpu_seconds == 1


@pytest.mark.parametrize(("data", "message"), [(b"{", "not JSON"), (b'{"schema": 2}', "upgrade"), (b"{}", "missing")])
def test_a_bad_result_is_refused(data, message):
    with pytest.raises(ConfigError, match=message):
        parse_study(data, "study.json")
