"""What a change makes run, and that it cannot loosen its own test."""

import pytest

from ci_eval.errors import ConfigError, MissingKeyError
from tests.support.provider import Fail, Provider
from tests.support.scenario import KEY, RIGHT, by_prompt, cases

pytestmark = pytest.mark.slow


def test_a_harmful_prompt_is_blocked_and_named(scenario):
    report = scenario.start().edit("\nbreak 7").run()
    (suite,) = report.suites
    assert (report.verdict, report.exit_code, suite.base, suite.head) == ("regressed", 1, 1, 1 / 8)
    assert [(change.what, change.path, change.line) for change in suite.changes] == [("prompt", "prompt.j2", 1)]
    assert report.spend.usd == pytest.approx(scenario.server.bill.usd)
    assert report.command == f"ci-eval run --base {scenario.base}"


def test_a_harmless_change_passes_unless_the_gate_says_to_block(scenario):
    assert scenario.start().edit("reworded").run().exit_code == 0
    report = scenario.start(gate={"inconclusive": "block"}).edit("reworded").run()
    assert (report.verdict, report.exit_code) == ("inconclusive", 1)


def test_an_advisory_suite_reports_but_does_not_block(scenario):
    report = scenario.start(suites={"csv": {"gate": {"advisory": True}}}).edit("break 8").run()
    assert (report.suites[0].verdict, report.exit_code) == ("regressed", 0)


@pytest.mark.parametrize(
    "edit",
    [
        {"files": {"README.md": "words"}},
        {"budget": {"usd": 9}},
        {"allow": [{"base_url": "http://127.0.0.1:1/v1", "api_key_env": "OTHER"}]},
        {"models": {"coder": {"price": "free"}}},
        {"suites": {"csv": {"prompt": "moved.j2"}}, "files": {"moved.j2": "{{ name }} good"}},
    ],
)
def test_a_change_that_alters_no_subject_runs_nothing_and_needs_no_key(scenario, edit):
    report = scenario.start().edit(**edit).run(environ={})
    assert (report.verdict, report.exit_code, scenario.server.calls) == ("skipped", 0, [])


@pytest.mark.parametrize(
    ("edit", "what", "summary"),
    [
        ({"models": {"coder": {"model": "large"}}}, "model", "model: small → large"),
        ({"models": {"coder": {"params": {"top_p": 0.5}}}}, "model", "params.top_p: unset → 0.5"),
        ({"files": {"part.j2": "edited"}}, "prompt", "part.j2"),
        ({"files": {"lib/new.py": ""}}, "watch", "lib/new.py"),
        ({"cases": cases(range(2), description="edited")}, "variables", "case-0, case-1"),
    ],
)
def test_each_part_of_the_subject_starts_a_comparison(scenario, edit, what, summary):
    scenario.start(2, "{% include 'part.j2' %}", {"part.j2": "good"}, suites={"csv": {"watch": ["lib/**"]}})
    scenario.run(base=None)
    (suite,) = scenario.edit(**edit).run().suites
    assert [(change.what, change.summary) for change in suite.changes] == [(what, summary)]
    assert suite.measured == 2


@pytest.mark.parametrize(
    "loosening",
    [
        {"gate": {"margin": 0.99, "advisory": True}},
        {"suites": {"csv": {"gate": {"advisory": True}}}},
        {"cases": cases([7])},
        {"cases": cases(range(8), expected_json_out=[2])},
    ],
)
def test_a_change_cannot_loosen_its_own_test(scenario, loosening):
    report = scenario.start().edit("break 7", **loosening).run()
    assert (report.verdict, report.suites[0].measured) == ("regressed", 8)


def test_edited_expectations_are_scored_both_ways(scenario):
    (suite,) = scenario.start().edit("break 8", cases(range(8), expected_json_out=[2])).run().suites
    assert (suite.head, [case.head.score for case in suite.proposed]) == (0, [1] * 8)
    assert any("0.0% by the base's" in note and "100.0% by its own" in note for note in suite.notes)


def test_new_cases_alone_run_without_gating(scenario):
    report, calls = scenario.start().edit(cases=cases(range(8)) + cases([9], expected_json_out=[5])).calls_during()
    assert (report.verdict, len(calls)) == ("skipped", 1)
    assert [(case.id, case.head.outcome) for case in report.suites[0].proposed] == [("case-9", "failed")]


def test_a_change_cannot_raise_its_cap_or_cut_its_price(scenario):
    scenario.start(40, budget={"usd": 0.001}).edit("other", budget={"usd": 99}, models={"coder": {"price": "free"}})
    report = scenario.run()
    assert (report.verdict, report.exit_code) == ("unmeasured", 3)
    assert 0 < scenario.server.bill.usd <= 0.001
    assert "budget.usd" in report.suites[0].cause


def test_the_caller_can_only_lower_the_cap(scenario):
    scenario.start(budget={"usd": 1})
    assert [scenario.run(max_usd=limit).cap.usd for limit in (0.5, 5)] == [0.5, 1]


def test_a_key_goes_only_where_the_base_allows(scenario):
    with Provider(RIGHT) as other:
        listed = [{"base_url": other.url, "api_key_env": "TEST_KEY"}]
        moved = {"coder": {"base_url": other.url}}
        report = scenario.start().edit(models=moved, allow=listed).run()
        assert (report.verdict, other.calls) == ("unmeasured", [])
        assert "under `allow`" in report.suites[0].cause
        scenario.start(models={"coder": {"base_url": scenario.server.url}}, allow=listed)
        assert scenario.edit(models=moved).run().verdict == "inconclusive"
        assert len(other.calls) == 8


def test_a_change_cannot_name_another_secret_even_in_an_advisory_suite(scenario):
    scenario.start(gate={"advisory": True}).edit(models={"coder": {"api_key_env": "DEPLOY_TOKEN"}})
    report = scenario.run(environ=scenario.environ | {"DEPLOY_TOKEN": "deploy-secret"})
    assert (report.exit_code, scenario.server.calls) == (3, [])


def test_a_stranger_gets_no_key_when_the_base_has_no_config(scenario):
    scenario.base = scenario.repo.commit()
    head = scenario.edit("good", cases([0])).repo.commit()
    report = scenario.run(untrusted=True, head=head)
    assert (report.verdict, report.sandbox, scenario.server.calls) == ("unmeasured", "docker", [])


def test_a_key_that_a_reply_repeats_is_in_no_report(scenario):
    scenario.server.script = f"# {KEY}\n{RIGHT}"
    assert KEY not in scenario.start(1).run(base=None).model_dump_json()


def test_a_missing_key_is_bad_input_unless_keys_are_withheld_by_design(scenario):
    scenario.start().edit("other")
    with pytest.raises(MissingKeyError, match="TEST_KEY"):
        scenario.run(environ={})
    report = scenario.run(environ={}, keyless_advice="Ask a maintainer.")
    assert (report.verdict, report.suites[0].cause[-17:]) == ("unmeasured", "Ask a maintainer.")


def test_removing_a_suite_is_unmeasured_and_renaming_it_is_not(scenario):
    scenario.start().edit("break 7", suites={"csv": None, "tables": scenario.suite})
    assert {suite.name: suite.verdict for suite in scenario.run().suites} == {
        "tables": "no-baseline",
        "csv": "unmeasured",
    }
    report = scenario.edit(suites={"tables": {"renamed_from": "csv"}}).run()
    assert [(suite.name, suite.verdict) for suite in report.suites] == [("tables", "regressed")]


@pytest.mark.parametrize("config", ["ci-eval.yml", "moved.yml"])
def test_moving_the_config_is_unmeasured_whichever_path_the_workflow_names(scenario, config):
    scenario.start().repo.git("mv", "ci-eval.yml", "moved.yml")
    report = scenario.run(config=scenario.repo.root / config)
    assert (report.verdict, report.exit_code) == ("unmeasured", 3)
    assert "moves" in report.cause


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"ci-eval.yml": None}, "has no ci-eval.yml"),
        ({"ci-eval.yml": "suites: ["}, "not valid YAML"),
        ({"prompt.j2": None}, "prompt.j2"),
        ({"prompt.j2": "{{ nope }}"}, "'nope' is undefined"),
        ({"cases.json": "[]"}, "cases"),
    ],
)
def test_a_broken_base_does_not_block_its_repair(scenario, broken, cause):
    scenario.start(2)
    scenario.base = scenario.repo.commit(broken)
    report = scenario.edit("good", cases(range(2))).run()
    (suite,) = report.suites
    assert (report.verdict, report.exit_code, suite.base, suite.head) == ("no-baseline", 0, None, 1)
    assert cause in suite.cause


def test_a_retired_model_does_not_block_its_successor_but_an_outage_does(scenario):
    gone = Fail(404, {"error": {"message": "no such model", "code": "model_not_found"}})
    scenario.server.script = lambda call: gone if call.body["model"] == "small" else RIGHT
    report = scenario.start().edit(models={"coder": {"model": "new"}}).run()
    assert (report.verdict, report.suites[0].head) == ("no-baseline", 1)
    gone = Fail(503, headers={"x-should-retry": "false"})
    assert scenario.run().verdict == "unmeasured"


def test_a_model_that_both_sides_have_lost_is_unmeasured(scenario):
    scenario.server.script = Fail(404, {"error": {"message": "no such model", "code": "model_not_found"}})
    assert scenario.start().edit("other").run().verdict == "unmeasured"


@pytest.mark.parametrize(
    ("edit", "request_", "message"),
    [
        ({"prompt": "{{ nope }}"}, {}, r"prompt.j2:1: 'nope' is undefined"),
        ({"suites": {"csv": {"kind": "codgen"}}}, {}, "did you mean `codegen`"),
        ({"prompt": "other"}, {"suites": ("cvs",)}, "did you mean `csv`"),
        ({"prompt": "other"}, {"cases": ("case-99",)}, "no case `case-99`"),
        ({}, {"base": "nowhere"}, "`nowhere` is not a commit"),
        ({"prompt": "other", "files": {".ci-eval-cache/forged": ""}}, {}, "git tracks the cache"),
    ],
)
def test_bad_input_is_refused_before_any_call(scenario, edit, request_, message):
    scenario.start().edit(**edit).repo.commit()
    with pytest.raises(ConfigError, match=message):
        scenario.run(**request_)
    assert scenario.server.calls == []


def test_no_engine_is_unmeasured_before_any_call(scenario, tmp_path):
    environ = scenario.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    report = scenario.start().edit("other").run(sandbox="docker", environ=environ)
    assert (report.exit_code, scenario.server.calls) == (3, [])
    assert "Docker" in report.suites[0].cause


def test_each_cell_of_a_grid_has_its_own_base_and_cannot_be_renamed_away(scenario):
    scenario.server.script = lambda call: by_prompt(call) if call.body["model"] != "worse" else "no"
    second = scenario.model | {"model": "second"}
    scenario.start(models={"second": second}, suites={"csv": {"model": ["coder", "second"]}})
    renamed = {"second": None, "third": second | {"model": "worse"}}
    report = scenario.edit(models=renamed, suites={"csv": {"model": ["coder", "third"]}}).run()
    assert {suite.cell.model: suite.verdict for suite in report.suites} == {"coder": "skipped", "third": "regressed"}


def test_a_suites_other_model_is_held_to_the_allowed_endpoints(scenario):
    with Provider() as other:
        suite = {"kind": "optimizer", "embedding": {"endpoint": "embedder"}}
        suite["repository"] = {"source": {"type": "local", "path": "."}}
        scenario.start().edit(models={"embedder": scenario.model | {"base_url": other.url}}, suites={"tests": suite})
        report = scenario.run()
        assert (report.verdict, other.calls) == ("unmeasured", [])
        assert "under `allow`" in report.suites[1].cause


def test_a_suite_that_becomes_a_grid_keeps_its_base(scenario):
    scenario.start(files={"old.j2": "{{ name }} good"}).edit(
        "break 8", suites={"csv": {"prompt": ["old.j2", "prompt.j2"]}}
    )
    verdicts = {suite.cell.prompt: suite.verdict for suite in scenario.run().suites}
    assert verdicts == {"old.j2": "inconclusive", "prompt.j2": "regressed"}


def test_a_copy_cannot_take_the_base_of_a_suite_that_remains(scenario):
    copy = scenario.suite | {"prompt": "old.j2", "renamed_from": "csv"}
    scenario.start(files={"old.j2": "{{ name }} good"}).edit("break 8", suites={"a": copy})
    assert {suite.name: suite.verdict for suite in scenario.run().suites} == {"a": "no-baseline", "csv": "regressed"}


def test_a_file_that_no_base_can_have_is_refused_and_not_a_free_pass(scenario):
    scenario.start(files={".gitignore": "cases.json"}).edit("break 8")
    with pytest.raises(ConfigError, match=r"`cases\.json` is ignored by git"):
        scenario.run()
    assert scenario.run(base=None).suites[0].measured == 8


def test_the_order_of_a_variables_keys_is_part_of_the_prompt(scenario):
    scenario.start().edit(cases=cases([0], desired_schema={"a": 1, "b": 2}))
    scenario.base = scenario.repo.commit()
    assert scenario.edit(cases=cases([0], desired_schema={"b": 2, "a": 1})).run().suites[0].measured == 1
