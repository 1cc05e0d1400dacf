import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.results import Cap, Spend
from ci_eval.study.design import BudgetLevel, load_design
from ci_eval.study.engine import describe_cost
from ci_eval.study.journal import JOURNAL_FILE, Journal
from ci_eval.study.metrics import measure
from ci_eval.study.paying import cap_left
from ci_eval.study.plan import later_tasks, pilot_tasks, tuned_weights
from ci_eval.testgen.result import Bug, LoopResult, Step

ROOT = Path(__file__).parents[2]
SCORES = ("line_coverage", "branch_coverage", "path_coverage", "mutation_score")
FILE = {
    "repositories": [{"name": name, "source": {"type": "local", "path": "."}} for name in ("one", "two", "trial")],
    "strategies": ["bandit", "b2"],
    "budgets": [{"cpu_seconds": 30}, {"cpu_seconds": 60}],
    "seeds": 2,
    "pilot": {"repository": "trial", "gains": [[1, 0, 0]], "penalties": [[0, 0]]},
}


def design_of(tmp_path, **changes):
    (tmp_path / "study.yml").write_text(json.dumps(FILE | changes, indent=1))
    return load_design(Tree.of_folder(tmp_path), "study.yml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "upgrade ci-eval"),
        ({"strategies": ["bandid"]}, "did you mean `bandit`"),
        ({"strategies": ["b2", "b2"]}, "twice"),
        ({"budgets": [{"usd": 1}]}, "would never end"),
        ({"budgets": [{"cpu_seconds": 2}, {"cpu_seconds": 1}], "share_runs": True}, "smallest first"),
        ({"pilot": {"repository": "trail"}}, "did you mean `trial`"),
        ({"pilot": {"repository": "trial", "gains": [[1, 1, 0]]}}, "add up to 2"),
        ({"ablations": {"repositories": "trial"}}, "`trial` cannot be used here"),
        ({"transfer": [{"learn_on": "one", "apply_to": "two", "strategies": ["ppo"]}]}, "`ppo` cannot be used"),
        ({"prompts": "missing.j2"}, "prompts"),
        ({"seeds": 1000, "budgets": [{"iterations": n} for n in range(1, 40)]}, "at most 200,000"),
    ],
)
def test_a_bad_study_file_is_refused_at_its_line(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=rf"study\.yml:\d+: .*{message}"):
        design_of(tmp_path, **changes)


@pytest.mark.parametrize(
    ("path", "fewest"),
    [("examples/study/smoke.yml", 8), ("benchmarks/study/modules.yml", 8), ("benchmarks/study/packages.yml", 3)],
)
def test_the_committed_studies_load(path, fewest):
    folder, _, name = path.rpartition("/")
    assert len(load_design(Tree.of_folder(ROOT, folder), name).options.strategies) >= fewest


def test_the_cost_is_known_beforehand(tmp_path):
    # The pilot has 3 weights and 5 seeds, and the main phase 2 repositories, 2 strategies and 2 seeds.
    assert describe_cost(design_of(tmp_path)).startswith("46 runs of the optimizer: at most 34.5 CPU minutes")
    assert describe_cost(design_of(tmp_path, share_runs=True)).startswith("23 runs of the optimizer: at most 23.0")


def test_the_pilot_changes_only_what_it_shows_to_be_better(tmp_path):
    options = design_of(tmp_path, share_runs=True).options

    def quality(run):
        lucky = {"α=1 β=0 γ=0": 0.3 if run.seed % 2 else -0.01, "λ=0 μ=0": 0.1 * (run.budget == "30 s")}
        return {"metrics": {"quality": 0.5 + lucky.get(run.variant, 0)}}

    runs = [run.model_copy(update=quality(run)) for task in pilot_tasks(options) for run in task.blanks]
    weights, given = tuned_weights(options, runs), options.reward.model_dump()
    assert weights == {"30 s": given | {"redundancy": 0, "cost": 0}, "60 s": given}
    tasks = later_tasks(options, weights)
    assert {task.repositories for task in tasks} == {("one",), ("two",)}
    assert {(task.strategy, len(task.budgets)) for task in tasks} == {("bandit", 1), ("b2", 2)}


def test_each_ablation_removes_one_term(tmp_path):
    options = design_of(tmp_path, seeds=1, ablations={"repositories": "one"}).options
    found = {task.variant: task.weights for task in later_tasks(options, tuned_weights(options, [])) if task.variant}
    assert len(found) == 7
    for term in options.reward.model_dump():
        weights = found[f"no {term} term"]
        assert weights[term] == 0
        assert weights["coverage"] + weights["mutation"] + weights["failures"] == pytest.approx(1)


def result_of(whole, final, *steps):
    idle = dict.fromkeys(("candidates", "kept", "reward", "tokens", "executions", "seconds"), 0)
    curve = [
        Step(
            iteration=n,
            action={},
            terms={},
            cost=cpu,
            cpu_seconds=cpu,
            usd=0.01 * n,
            **dict.fromkeys(SCORES, score),
            **idle,
        )
        for n, (cpu, score) in enumerate(steps, 1)
    ]
    return LoopResult(
        **dict.fromkeys(LoopResult.__dataclass_fields__, 0)
        | {"curve": curve, "tallies": dict.fromkeys(SCORES, (final * whole, whole)), "counts": {"flaky": 1, "rerun": 4}}
        | {"bugs": [Bug(id=id, error="", test="") for id in "abc"]}
    )


def test_a_budget_counts_only_the_batches_that_ended_within_it():
    result = result_of(10, 0.9, (0.5, 0.49), (1.0, 0.5), (2.5, 0.9))
    marks = {"a": "confirmed", "b": "dismissed"}
    metrics, curve = measure([result], BudgetLevel(cpu_seconds=2), marks, is_whole=True)
    expected = {"mutation_score": 0.5, "coverage_per_minute": 30, "kills_per_dollar": 250, "seconds_to_95": 0.5}
    expected |= {"iterations_to_95": 1, "flake_rate": 0.25, "suspected_bugs": 1, "confirmed_bugs": 1}
    assert {name: metrics[name] for name in expected} == expected
    assert [point.cpu_seconds for point in curve] == [0.5, 1.0]
    early, _ = measure([result], BudgetLevel(cpu_seconds=2, usd=0.015), marks, is_whole=False)
    assert (early["mutation_score"], "flake_rate" in early) == (0.49, False)


def test_modules_are_pooled_and_flaky_tests_do_not_score():
    results = [result_of(10, 1.0, (1, 1.0)), result_of(30, 0.1, (1, 0.2))]
    assert measure(results, BudgetLevel(cpu_seconds=2), {}, is_whole=False)[0]["mutation_score"] == 0.4
    assert measure(results, BudgetLevel(cpu_seconds=2), {}, is_whole=True)[0]["mutation_score"] == 0.325


def test_a_journal_cut_by_a_kill_keeps_its_runs_and_its_spend(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/formats/study-journal-1.jsonl", tmp_path / JOURNAL_FILE)
    for _ in range(2):
        with closing(Journal(tmp_path, "0123456789abcdef")) as journal:
            journal.pay(Spend(usd=0.25))
            with pytest.raises(ConfigError, match="another study is writing"):
                Journal(tmp_path, "0123456789abcdef")
    assert len(journal.runs) == 1
    assert cap_left(Cap(usd=2, calls=1, minutes=3), journal.paid, 2) == Cap(usd=0.25, calls=0, minutes=3)
    with pytest.raises(ConfigError, match="runs of another study"):
        Journal(tmp_path, "other")
