"""Flawed cases are listed and left out, and that never turns a run green. Also `language: none`."""

import time

import pytest

from ci_eval.errors import ConfigError
from ci_eval.results import Outcome, Verdict
from ci_eval.suites.codegen.summary import summarise
from tests.codegen.conftest import flaws_of, judged, load_suite
from tests.support.context import make_context
from tests.support.scenario import RIGHT, WRONG, case_of, cases

TABLE = "CREATE TABLE t (a); INSERT INTO t VALUES (1), (2);"


def function(body):
    return f"import datetime, os, time\ndef execute(input):\n    return {body}"


def test_every_flawed_query_is_listed_at_once(evaluator_of):
    flawed = {
        "no such column": {"reference": "SELECT nope FROM t"},
        "TABEL": {"input": "CREATE TABEL t (a)", "expected": []},
        "gives no rows passes": {"reference": "SELECT a FROM t WHERE a > 5"},
        "only zero or NULL": {"reference": "SELECT count(*), sum(a) FROM t WHERE a > 5"},
        "run again": {"reference": "SELECT random()"},
        "expected 3, got 2": {"reference": "SELECT count(*) FROM t", "expected": [[3]]},
    }
    sound = [
        {"reference": "SELECT a FROM t WHERE a > 5", "expected": []},
        {"expected": [[0]]},
        {"input": None, "pairs": [{"input": "CREATE TABLE t (a)"}, {"input": TABLE}], "reference": "SELECT a FROM t"},
    ]
    entries = [{"id": str(n), "input": TABLE} | case for n, case in enumerate([*flawed.values(), *sound])]
    del entries[-1]["input"]
    evaluator = evaluator_of(entries, language="sql")
    assert [words in reason for words, reason in zip(flawed, flaws_of(evaluator).values(), strict=True)] == [True] * 6
    assert evaluator.notes[0] == "Left out as flawed: 6 of 9 cases."
    results = {case: judged(evaluator, case, "SELECT 1, 2, 3 WHERE 0") for case in "26"}
    assert [each.outcome for each in results.values()] == [Outcome.SKIPPED, Outcome.PASSED]
    assert list(summarise("g", results)["flawed"]) == ["2"]


def test_functions_are_audited_with_the_suites_own_scorers(evaluator_of):
    entries = [
        {"id": "empty", "input": 1, "reference": function("[]")},
        {"id": "waits", "input": 1, "reference": function("time.sleep(99)")},
        {"id": "said", "input": 1, "expected": []},
        {"id": "false", "input": 1, "reference": function("False")},
    ]
    evaluator = evaluator_of(entries, returns="value", timeout=0.5)
    assert list(flaws_of(evaluator)) == ["empty"]
    assert [case.settled and case.settled.outcome for case in evaluator.cases] == ["skipped", "errored", None, None]
    schemas = [{"type": "array"}, {"type": "array", "minItems": 1}]
    entries = [{"id": str(n), "input": 1, "desired_schema": each} for n, each in enumerate(schemas)]
    assert list(flaws_of(evaluator_of(entries, scorers=[{"type": "schema"}]))) == ["0"]


def test_a_test_that_an_empty_function_passes_is_flawed(evaluator_of):
    checks = {"lax": "assert not execute(1)", "sound": "assert execute(1) == 2"}
    entries = [{"id": name, "test": f"from solution import *\ndef test_it(): {each}"} for name, each in checks.items()]
    assert list(flaws_of(evaluator_of(entries, timeout=120))) == ["lax"]


def test_a_reference_that_reads_the_clock_holds_later_too(evaluator_of):
    evaluator = evaluator_of([{"id": "a", "input": 1, "reference": function("time.time() // 0.5")}], returns="value")
    time.sleep(0.5)
    assert [judged(evaluator, "a", function(f"time.time() // 0.5 + {more}")).score for more in (0, 9)] == [1, 0]


def test_what_a_reference_gave_yesterday_is_not_used(tmp_path, monkeypatch):
    reference = function(f"open({str(tmp_path / 'world')!r}).read()")
    entries = [{"id": "a", "input": 1, "reference": reference}]
    suite, scores = load_suite(tmp_path / "project", {"cases.json": entries}, returns="value"), []
    for day, world in enumerate(("old", "new")):
        (tmp_path / "world").write_text(world)
        monkeypatch.setattr(time, "gmtime", lambda day=day: time.localtime(day * 86400))
        with make_context(tmp_path) as context:
            scores.append(judged(suite.open(context), "a", function("'old'")).score)
    assert scores == [1, 0]


def test_a_flawed_case_costs_no_call_and_hides_no_regression(scenario):
    entries = [*cases(range(8), reference=RIGHT), *cases([8, 9], reference=WRONG)]
    scenario.start().edit(cases=entries)
    scenario.base = scenario.repo.commit()
    report, calls = scenario.edit("break 99").calls_during()
    [suite] = report.suites
    assert (suite.verdict, suite.measured, max(map(case_of, calls))) == (Verdict.REGRESSED, 8, 7)
    assert suite.notes[1].endswith("got 2. Cases: `case-8` (cases.json:1), `case-9` (cases.json:1).")
    checked = scenario.run(use_reference=True, base=None)
    assert (checked.exit_code, checked.suites[0].head) == (1, 0.8)


def test_flawed_cases_do_not_turn_off_the_floor(scenario):
    scenario.start(gate={"floor": 0.9}).edit(cases=[*cases(range(6), reference=RIGHT), *cases([6, 7], reference=WRONG)])
    scenario.base = scenario.repo.commit()
    [suite] = scenario.edit("break 1").run().suites
    assert (suite.verdict, "under the floor" in suite.cause) == (Verdict.REGRESSED, True)


def test_leaving_cases_out_never_makes_a_run_green(scenario):
    scenario.start().edit(cases=[*cases(range(20)), *cases([20], reference=WRONG, must_pass=True)])
    scenario.base = scenario.repo.commit()
    [suite] = scenario.edit("fine").run().suites
    assert (suite.verdict, "case-20 must pass" in suite.cause) == (Verdict.UNMEASURED, True)
    scenario.edit(cases=[*cases([0]), *cases([1], reference=WRONG)])
    scenario.base = scenario.repo.commit()
    assert scenario.edit("finer").run(cases=("case-1",)).verdict is Verdict.UNMEASURED
    scenario.edit(cases=cases([0, 1], reference=WRONG))
    scenario.base = scenario.repo.commit()
    with pytest.raises(ConfigError, match=r"(?s)every case is flawed.*`case-0`.*`case-1`"):
        scenario.edit("finest").run()


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        ({"expected": 42}, ["42", " 42.0\n", "<think>41</think>42"], ["41", "The answer is 42", '"42"', ""]),
        ({"expected": "42"}, ["42", '"42"'], ["42.0"]),
        ({"expected": "Hill\nVale\n"}, ["Hill\r\nVale"], ["Hill"]),
        ({"expected": ""}, [""], ["none"]),
        ({"expected_json_out": '{"a": [1]}'}, ['```json\n{"a": [1]}\n```'], ['{"a": [1, 1]}', "{'a': [1]}"]),
        ({"reference": "[1, 2]"}, ["[1,2]"], ["[2, 1]"]),
    ],
)
def test_with_no_language_the_reply_is_the_answer(evaluator_of, case, right, wrong):
    evaluator = evaluator_of([{"id": "a", **case}], language="none")
    assert [reply for reply in (*right, *wrong) if judged(evaluator, "a", reply).score] == right


def test_an_app_that_prints_its_answer_is_gated(scenario):
    app = "import json, sys\nprint(json.load(sys.stdin)['number'] * {})"
    entries = [{"id": f"c{n}", "vars": {"number": n}, "expected": 2 * n} for n in range(1, 9)]
    model = {"provider": "command", "command": "python3 app.py", "files": ["app.py"]}
    scenario.config |= {"models": {"app": model}}
    scenario.config["suites"] = {"s": {"kind": "codegen", "language": "none", "model": "app", "cases": "cases.json"}}
    scenario.edit(cases=entries, files={"app.py": app.format(2)})
    scenario.base = scenario.repo.commit()
    [suite] = scenario.edit(files={"app.py": app.format(3)}).run().suites
    assert (suite.verdict, suite.base, suite.head) == (Verdict.REGRESSED, 1, 0)
