"""`skipped` and `no-baseline` each need proof."""

import copy
import json
import random

import pytest

from ci_eval.cache import digest
from ci_eval.results import Shard
from ci_eval.run.shards import merge_reports
from tests.support.provider import Fail
from tests.support.scenario import RIGHT, WRONG, by_prompt, case_of, cases

pytestmark = pytest.mark.slow

REFUSED = Fail(400, {"error": {"message": "Unsupported parameter: 'temperature'", "param": "temperature"}})


def merged_shards(scenario):
    return merge_reports([scenario.run(shard=Shard(index=n, count=2)) for n in (1, 2)])


@pytest.mark.parametrize("name", ["cases.json", "prompt.j2", "ci-eval.yml"])
@pytest.mark.parametrize("placeholder", [None, "{{ ["])
def test_a_file_that_a_workflow_writes_earns_no_free_pass(scenario, name, placeholder):
    text = (scenario.start(2).repo.root / name).read_bytes()
    scenario.base = scenario.repo.commit({name: placeholder})
    scenario.repo.commit({"README.md": "any change"})
    scenario.repo.write({name: text})
    for report in (scenario.run(), merged_shards(scenario)):
        assert report.exit_code == 3
        assert f"`{name}` is not committed" in report.suites[0].cause
    scenario.repo.commit()
    scenario.repo.write({"unrelated.log": ""})
    assert scenario.run().verdict == merged_shards(scenario).verdict == "no-baseline"


@pytest.mark.parametrize(
    ("script", "cause"),
    [(WRONG, "it scores 0"), (lambda call: RIGHT if case_of(call) else Fail(503), "1 of its cases could not")],
)
def test_a_change_with_no_baseline_is_measured_in_full_and_scores_above_0(scenario, script, cause):
    scenario.base, scenario.server.script = scenario.repo.commit(), script
    scenario.edit("good", cases(range(20)), models={"coder": {"retries": 0}})
    for report in (scenario.run(), merged_shards(scenario)):
        assert (report.exit_code, cause in report.suites[0].cause) == (3, True)
    assert scenario.run(base=None).exit_code == (3 if script == WRONG else 0)


@pytest.mark.parametrize(
    ("edit", "answer"), [({"prompt": "other"}, RIGHT), ({"models": {"coder": {"model": "b"}}}, WRONG)]
)
def test_a_refusal_of_the_base_is_no_baseline_only_if_the_change_cures_it(scenario, edit, answer):
    def script(call):
        is_base = "good" in call.prompt and call.body["model"] == "small"
        return REFUSED if is_base and case_of(call) == 3 else answer

    scenario.server.script = script
    assert scenario.start(4).edit(**edit).run().verdict == "unmeasured"


@pytest.mark.parametrize("hidden", [{}, {"csv_full": "edited"}])
def test_renaming_the_cases_does_not_hide_an_edit_to_their_variables(scenario, hidden):
    scenario.start(prompt="{{ description }}").edit(cases=cases(range(100, 108), description="break 999", **hidden))
    assert scenario.run().verdict == "regressed"


def test_a_case_put_in_before_numbered_ones_gives_none_the_variables_of_another(scenario):
    def numbered(tasks):
        return [cases([n], name="case-0", description=task, csv_full=task)[0] for n, task in enumerate(tasks)]

    scenario.start().edit("{{ description }}", numbered("abc"))
    scenario.base = scenario.repo.commit()
    report, calls = scenario.edit(cases=numbered("zabc")).calls_during()
    assert sorted(call.prompt[-1] for call in calls) == [*"abcz"]
    assert all(case.head.receipts == case.base.receipts for case in report.suites[0].cases)


def test_a_watched_file_has_the_change_asked_afresh_and_once(scenario):
    scenario.start(files={"server.py": "good"}, suites={"csv": {"watch": ["server.py"]}}).run(base=None)
    scenario.server.script = WRONG
    report, calls = scenario.edit(files={"server.py": "bad"}).calls_during()
    assert (report.verdict, len(calls)) == ("regressed", 8)
    scenario.base = scenario.repo.commit()
    assert scenario.calls_during(base=None)[1] == []
    scenario.server.script = by_prompt
    assert scenario.edit(files={"server.py": "fixed"}).run().suites[0].delta == 1


def edit_at_random(state, draw):
    """One edit, to the subject, to the yardstick or to neither. A case's `csv_full` says which case it is."""
    model, suite, files, entries = state["model"], state["suite"], state["files"], state["cases"]
    word, entry = f"w{draw.randrange(3)}", draw.choice(entries)
    edits = [
        lambda: model.update(model=word),
        lambda: model.update(max_tokens=draw.choice([64, 65])),
        lambda: model.update(params={"top_p": draw.choice([0.5, 1])}),
        lambda: model.update(price={"input": draw.randrange(1, 9), "output": 1}),
        lambda: files.update({draw.choice(["part.j2", "system.j2", "style.txt", "optional.j2", "README.md"]): word}),
        lambda: files.update({"part.j2": files["system.j2"], "system.j2": files["part.j2"]}),
        lambda: suite.update(system=draw.choice(["system.j2", "part.j2", None])),
        lambda: suite.update(timeout=draw.randrange(5, 9)),
        lambda: state.update(name=word),
        lambda: entry["vars"].update(task=draw.choice([word, 1, True, {"a": 1, "b": 2}, {"b": 2, "a": 1}])),
        lambda: [each["vars"].update(tone=word) for each in entries],
        lambda: [each["vars"].pop("tone", None) for each in entries],
        lambda: [each.update(id=f"{word}{each['id']}") for each in entries],
        lambda: [each.update(id=f"n{number}") for number, each in enumerate(reversed(entries))],
        lambda: draw.shuffle(entries),
        lambda: entries.remove(entry) if len(entries) > 2 else None,
    ]
    draw.choice(edits)()


def test_no_random_edit_alters_what_a_case_is_asked_and_yet_goes_uncompared(scenario):
    def lay_out(state):
        (scenario.repo.root / "optional.j2").unlink(missing_ok=True)
        suite = {key: value for key, value in state["suite"].items() if value} | {"renamed_from": "csv"}
        scenario.config |= {"models": {"coder": state["model"]}, "suites": {state["name"]: suite}}
        scenario.edit(files=state["files"] | {"cases.json": json.dumps(state["cases"])}).repo.commit()

    def answers(state):
        outputs = {case.id: case.head.output for case in scenario.run(base=None).suites[0].cases}
        return {entry["csv_full"]: outputs[entry["id"]] for entry in state["cases"]}

    scenario.server.script = lambda call: f"# {digest(call.body)}\n{RIGHT}"
    prompt = (
        "{{ task }} {{ style }} {{ tone | default }} {% include 'part.j2' %}{% include 'optional.j2' ignore missing %}"
    )
    shared = {"style": {"$file": "style.txt"}, "tone": "calm"}
    base = {
        "name": "csv",
        "model": scenario.model,
        "suite": scenario.suite | {"system": "system.j2"},
        "files": {"prompt.j2": prompt, "part.j2": "p", "system.j2": "s", "style.txt": "plain"},
        "cases": [cases([n], csv_full=str(n), vars={"task": n, **shared})[0] for n in range(3)],
    }
    lay_out(base)
    scenario.base, before, verdicts = scenario.repo.git("rev-parse", "HEAD"), answers(base), set()
    for seed in range(60):
        state, draw = copy.deepcopy(base), random.Random(seed)
        for _ in range(draw.choice([1, 1, 2, 3])):
            edit_at_random(state, draw)
        lay_out(state)
        verdicts.add(verdict := scenario.run().verdict)
        if verdict in ("skipped", "no-baseline"):
            assert answers(state).items() <= before.items(), f"seed {seed}"
    assert verdicts == {"skipped", "inconclusive"}
