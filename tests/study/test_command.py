import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from ci_eval.cli.app import main
from ci_eval.study import runner
from tests.optimizer.python_kit import lost_once
from tests.support.needs import OWN_PYTEST
from tests.support.repos import write_files

pytestmark = pytest.mark.slow(minutes=1)

EXAMPLE = Path(__file__).parents[2] / "examples/study"


def ci_eval(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(each) for each in arguments])
    return stop.value.code


def study(file, out, *more):
    code = ci_eval(
        "study", file, "--sandbox", "process", "--cache", out.parent / "cache", "--out", out, "--jobs", 1, *more
    )
    return code, json.loads((out / "study.json").read_text())


def variant(tmp_path, **changes):
    """The example, smaller, and on this interpreter as it stands."""
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", dirs_exist_ok=True)
    design = yaml.safe_load((EXAMPLE / "smoke.yml").read_text())
    shop = design["repositories"][0] | OWN_PYTEST
    others = [shop | each for each in changes.pop("others", [])]
    design |= {"repositories": [shop, *others], "budgets": [{"iterations": 2}], "reruns": 0, "strategies": ["b0"]}
    (folder / "study.yml").write_text(json.dumps(design | changes))
    return folder / "study.yml"


def scores(result):
    return {
        (run["phase"], run["variant"], run["repository"], run["strategy"], run["seed"]): run["metrics"].get("quality")
        for run in result["runs"]
    }


def test_the_smoke_study_runs_every_strategy(tmp_path):
    design = yaml.safe_load((EXAMPLE / "smoke.yml").read_text())
    kept = {key: design[key] for key in ("strategies", "budgets", "reruns")}
    code, result = study(variant(tmp_path, seeds=1, **kept), tmp_path / "out")
    assert code == 0
    assert {run["strategy"] for run in result["runs"]} == {"bandit", "ucb", "ppo", "bayes", "genetic", "b0", "b1", "b2"}
    assert len(result["runs"]) == result["planned"] == 16
    long = [run for run in result["runs"] if run["budget"] == "long"]
    assert all(run["metrics"]["mutation_score"] > 0 for run in long)
    assert all(
        (run["metrics"]["usd"] > 0) == (run["strategy"] == "b0") for run in long if run["strategy"] in ("b0", "b2")
    )
    assert (tmp_path / "out/study.csv").read_text().count("\n") == 17
    assert "shop: mutants" in (tmp_path / "out/study.html").read_text()


def test_a_package_is_one_run_within_the_budget(tmp_path):
    file = variant(tmp_path, others=[{"name": "whole", "scope": "package", "model": None}], strategies=["b2"], seeds=1)
    write_files(file.parent / "shop", {"shop/more.py": "def twice(number: int): return number * 2\n"})
    code, result = study(file, tmp_path / "out")
    (whole,) = [run["metrics"] for run in result["runs"] if run["repository"] == "whole"]
    assert (code, whole["iterations"], whole["mutation_score"] > 0.5) == (0, 2, True)


def test_shards_of_every_phase_merge_into_the_whole(tmp_path):
    file = variant(
        tmp_path,
        others=[{"name": "trial"}],
        strategies=["bandit"],
        generators=["model"],
        seeds=1,
        pilot={"repository": "trial", "seeds": 1, "gains": [], "penalties": [[0, 0]]},
        ablations={"repositories": "shop"},
        transfer=[{"learn_on": "trial", "apply_to": "shop"}],
    )
    shards = [study(file, tmp_path / str(number), "--shard", f"{number}/2") for number in (1, 2)]
    assert [code for code, _ in shards] == [0, 0]
    first, second = (scores(result) for _, result in shards)
    assert {key[0] for key in first.keys() & second.keys()} == {"pilot"}
    assert all(first[key] == second[key] for key in first.keys() & second.keys())
    assert ci_eval("merge", tmp_path / "1", "--out", tmp_path / "whole") == 3
    assert ci_eval("merge", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "whole") == 0
    whole = scores(json.loads((tmp_path / "whole/study.json").read_text()))
    assert whole == first | second
    assert sorted(key[0] for key in whole) == ["ablation"] * 7 + ["main", "pilot", "pilot", "transfer"]


def test_one_cap_holds_over_every_resumption(tmp_path, capsys):
    for _ in range(2):
        code, result = study(variant(tmp_path, cap={"calls": 3}), tmp_path / "out")
        assert (code, result["spend"]["calls"], len(result["runs"])) == (3, 3, 1)
    assert "raise `cap.calls`" in capsys.readouterr().err
    code, result = study(variant(tmp_path, cap={"calls": 4}), tmp_path / "out")
    assert (code, result["spend"]["calls"], len(result["runs"])) == (0, 4, 2)


def test_shards_that_began_from_one_folder_count_what_it_had_paid_once(tmp_path):
    assert study(variant(tmp_path, cap={"calls": 2}), tmp_path / "1")[1]["spend"]["calls"] == 2
    shutil.copytree(tmp_path / "1", tmp_path / "2")
    assert study(variant(tmp_path), tmp_path / "2")[1]["spend"]["calls"] == 4
    assert ci_eval("merge", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "whole") == 0
    assert json.loads((tmp_path / "whole/study.json").read_text())["spend"]["calls"] == 4


def test_a_run_whose_pod_is_lost_gives_the_same_result(tmp_path, monkeypatch):
    file = variant(tmp_path, seeds=1)
    _, usual = study(file, tmp_path / "usual")
    monkeypatch.setattr(runner, "optimize", lost_once(runner.optimize, times_before=1))  # the first only warms up
    _, lost = study(file, tmp_path / "lost")
    assert scores(lost) == scores(usual)


def test_it_resumes_after_a_kill(tmp_path):
    file, journal = variant(tmp_path, seeds=6), tmp_path / "out/journal.jsonl"
    command = [sys.executable, "-c", "from ci_eval.cli import main; main()", "study", file, "--sandbox", "process"]
    command += ["--out", journal.parent, "--cache", tmp_path / "cache", "--jobs", "1"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while process.poll() is None and not (journal.exists() and '"metrics"' in journal.read_text()):
            time.sleep(0.01)
        process.kill()
    code, result = study(file, journal.parent)
    assert (code, len(result["runs"])) == (0, 6)
    assert journal.read_text().count('"metrics"') == 6  # none was run twice


def test_a_repository_that_cannot_be_set_up_fails_alone(tmp_path):
    others = [{"name": "broken", "setup_commands": [["false", []]]}, {"name": "silent", "model": None}]
    code, result = study(variant(tmp_path, others=others, seeds=1), tmp_path / "out")
    assert code == 3
    assert [(run["status"], bool(run["metrics"])) for run in result["runs"]] == [
        ("finished", True),
        ("failed", False),
        ("skipped", False),
    ]


def test_bad_usage_and_an_estimate_run_nothing(tmp_path, capsys):
    file, out = variant(tmp_path), ["--out", tmp_path / "out", "--cache", tmp_path / "cache"]
    assert ci_eval("study", file, "--estimate", *out) == 0
    assert "2 runs of the optimizer" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    assert ci_eval("study", tmp_path / "missing.yml", *out) == 2
    assert ci_eval("study", file, "--source", "shop", *out) == 2
    assert ci_eval("study", file, "--source", f"shoe={tmp_path}", *out) == 2
    assert "did you mean `shop`" in capsys.readouterr().err
