"""Whole runs, the Python function and the importer."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import ci_eval
from ci_eval.errors import ConfigError
from ci_eval.results import CaseResult, Outcome, Verdict
from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sandbox.process import ProcessSandbox
from ci_eval.suites.codegen.summary import summarise, write_codegen_files
from tests.support.needs import PROJECT
from tests.support.provider import Provider

GOOD = "import json\ndef execute(input):\n    return {'result': json.dumps(input['data'].split())}\n"
BAD = GOOD.replace("split()", "split()[:1]")
CASES = [
    {
        "id": f"c{n}",
        "name": f"Case {n}",
        "csv_sample": f"sample{n}",
        "desired_schema": {"type": "array", "title": "é"},
        "csv_full": f"hidden{n} row",
        "expected_json_out": [f"hidden{n}", "row"],
    }
    for n in range(8)
]


def evaluate(config, cache, **request):
    return run(
        RunRequest(config=config, environ=os.environ, cache=cache, **{"sandbox": "process", **request}), Progress()
    )


def config(url, **suite):
    model = {"provider": "openai", "model": "m", "base_url": url, "price": "free"}
    suites = {"csv": {"kind": "codegen", "model": "m", "cases": "cases.json", "timeout": 120, **suite}}
    return json.dumps({"version": 1, "models": {"m": model}, "suites": suites})


def test_each_cell_is_gated_and_a_rerun_starts_nothing(repo, tmp_path, monkeypatch):
    with Provider(lambda call: BAD if "hurry" in json.dumps(call.body) else GOOD) as server:
        files = {
            "a.j2": "{{ csv_sample }} {{ desired_schema }}",
            "b.j2": "B {{ name }}",
            "cases.json": json.dumps(CASES),
        }
        base = repo.commit(files | {"ci-eval.yml": config(server.url, prompt=["a.j2", "b.j2"], system="Be exact.")})
        # Loosening the expected outputs in the same change does not help it.
        loosened = [case | {"expected_json_out": case["expected_json_out"][:1]} for case in CASES]
        repo.write({"b.j2": "hurry {{ name }}", "a.j2": "Please. " + files["a.j2"], "cases.json": json.dumps(loosened)})
        report = evaluate(repo.root / "ci-eval.yml", tmp_path / "cache", base=base)
        sent = [call.body["messages"] for call in server.calls]
        monkeypatch.setattr(ProcessSandbox, "start", None)
        again = evaluate(repo.root / "ci-eval.yml", tmp_path / "cache", base=base)
        assert len(server.calls) == len(sent)
    assert [(suite.cell.prompt, suite.base, suite.head) for suite in report.suites] == [("a.j2", 1, 1), ("b.j2", 1, 0)]
    assert [suite.verdict is Verdict.REGRESSED for suite in report.suites] == [False, True]
    assert [suite.cases for suite in again.suites] == [suite.cases for suite in report.suites]
    assert ["Be exact.", 'sample0 {"type": "array", "title": "é"}'] in [[m["content"] for m in each] for each in sent]
    assert "hidden" not in json.dumps(sent)
    write_codegen_files(report, tmp_path / "out")
    written = json.loads((tmp_path / "out/codegen/csv-m-a-j2.json").read_text())
    assert written["summary"] == {"total": 8, "passed": 8, "failed": 0}


def test_a_hidden_field_in_a_template_stops_the_run_before_any_call(repo, tmp_path):
    with Provider(lambda call: GOOD) as server:
        files = {"p.j2": "Convert:\n{{ csv_full }}", "cases.json": json.dumps(CASES[:1])}
        repo.write(files | {"ci-eval.yml": config(server.url, prompt="p.j2")})
        with pytest.raises(ConfigError, match=r"p.j2:2: 'csv_full' is undefined.*case `c0`, cases.json:1"):
            evaluate(repo.root / "ci-eval.yml", tmp_path / "cache")
        assert not server.calls


def test_the_default_prompt_and_the_exhaustive_way(repo, tmp_path):
    with Provider(lambda call: GOOD if "sample0" in json.dumps(call.body) else BAD) as server:
        repo.write({"cases.json": json.dumps(CASES[:2]), "ci-eval.yml": config(server.url)})
        quick, slow = (
            evaluate(repo.root / "ci-eval.yml", tmp_path / "cache", exhaustive=each) for each in (False, True)
        )
        text = server.calls[0].body["messages"][-1]["content"]
    assert quick.suites[0].cases == slow.suites[0].cases and quick.suites[0].head == 0.5
    assert all(
        part in text for part in ("function `execute`", "```csv\nsample", '{"type": "array"', '{"result": text}')
    )


@pytest.mark.docker
def test_the_examples_references_pass_in_docker(tmp_path):
    example = PROJECT / "examples/csv-to-json/ci-eval.yml"
    suite = evaluate(example, tmp_path, use_reference=True, sandbox="docker").suites[0]
    assert suite.measured == len(suite.cases) >= 30
    assert (suite.head, suite.metrics.head) == (1, {"pass_at_1": 1})


def test_evaluate_codegen():
    def generate(desired_schema, csv_sample):
        assert desired_schema == CASES[0]["desired_schema"]
        return {"sample0": GOOD, "sample1": BAD, "sample2": None}[csv_sample]

    found = ci_eval.evaluate_codegen("mine", generate, CASES[:4], sandbox="process", timeout=120)
    first, *others = found.pop("test_case_details")
    assert found == {"generator_id": "mine", "summary": {"total": 4, "passed": 1, "failed": 3}, "overall_score": 0.25}
    assert first == {"id": "c0", "name": "Case 0", "passed": True, "details": "passed", "generated_code": GOOD}
    for case, cause in zip(others, ('$[1]: missing, expected "row"', "returned NoneType", "KeyError"), strict=True):
        assert cause in case["details"]


@pytest.mark.parametrize(
    ("cases", "settings", "message"),
    [
        ([], {}, "there is no case"),
        ([CASES[0], CASES[0]], {}, r"test_cases\[1\]: id: `c0` is also the id"),
        ([{"id": object()}], {}, "only what JSON can hold"),
        ([{"id": "a", "input": 1, "expected": 1}], {}, "is missing"),
        (CASES, {"model": "x"}, "no setting `model`"),
    ],
)
def test_evaluate_codegen_checks_its_input_first(cases, settings, message):
    with pytest.raises(ConfigError, match=message):
        ci_eval.evaluate_codegen("mine", pytest.fail, cases, sandbox="process", **settings)


def test_evaluate_codegen_takes_dataclasses_and_other_objects():
    @dataclass
    class Sum:
        id: str
        csv_sample: str
        csv_full: str
        desired_schema: dict
        expected_json_out: object
        description: str | None = None
        owner: str = "not a field of a case"

    given = Sum("a", "1", "1,2", {}, ("1", "2"))
    cases = [given, SimpleNamespace(**vars(given) | {"id": "b", "expected_json_out": []})]
    code = "def execute(input):\n    return input['data'].split(',')"
    found = ci_eval.evaluate_codegen("mine", lambda *_: code, cases, sandbox="process", returns="value")
    assert [each["passed"] for each in found["test_case_details"]] == [True, False]


def test_the_public_function_loads_lazily():
    code = "import ci_eval, sys; print('pydantic' in sys.modules, hasattr(ci_eval, 'other'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"


def test_an_outage_is_not_a_wrong_answer_in_the_json():
    results = {outcome.value: CaseResult(outcome=outcome, score=outcome is Outcome.PASSED) for outcome in Outcome}
    found = summarise("g", results)
    assert (found["summary"], found["overall_score"]) == ({"total": 3, "passed": 1, "failed": 1, "errored": 1}, 0.5)
