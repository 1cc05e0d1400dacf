from tests.support.scenario import cases


def test_edited_variables_are_told_apart_from_a_renamed_prompt(scenario):
    scenario.start(8, "{{ description }}")
    renamed = {"files": {"new.j2": "{{ name }}: {{ description }}"}, "suites": {"csv": {"prompt": "new.j2"}}}
    (suite,) = scenario.edit(cases=cases(range(8), description="break 8"), **renamed).run().suites
    assert [change.what for change in suite.changes] == ["prompt", "variables"]
    assert suite.changes[0].summary == "prompt.j2 → new.j2"
    assert (suite.verdict, suite.culprit.what) == ("regressed", "variables")
