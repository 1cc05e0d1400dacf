"""The comment says what changed, what was asked, and why."""

import json
import re

import pytest

from ci_eval.report.comment import render_comment
from ci_eval.report.explaining import first_error
from ci_eval.results import SourceLine
from tests.holes.kit import RETURN_AMOUNT, opened, write_shop
from tests.support.cli import ci_eval
from tests.support.reports import report, suite

pytestmark = pytest.mark.slow


def test_it_shows_the_diff_and_the_question_and_groups_cases_with_one_cause(scenario):
    scenario.start().run(base=None)
    comment = render_comment(scenario.edit("break 7").run())
    assert "-{{ name }} good\n+{{ name }} break 7" in comment
    assert comment.count("<sub>Asked</sub>") == comment.count("is not what is expected") == 1
    assert re.search("6 more cases broke in the same way: (`[^`]+`, ){5}`", comment)


def test_it_says_why_the_cost_is_not_what_was_spent(scenario):
    scenario.start(2, models={"coder": {"price": {"input": 1000, "output": 1000}}})
    assert "in the table" not in render_comment(scenario.run(base=None))
    assert "came from the cache" in render_comment(scenario.run(base=None))


def test_an_edit_to_a_model_s_file_is_a_diff_and_not_two_hashes(scenario):
    model = {"provider": "command", "command": "python3 app.py"}
    scenario.start(
        1, files={"app.py": "print(1)\n"}, models={"coder": None, "app": model}, suites={"csv": {"model": "app"}}
    )
    (change,) = scenario.edit(files={"app.py": "print(2)\n"}).run().suites[0].changes
    assert (change.summary, change.diff) == ("file app.py edited", "--- app.py\n@@ -1 +1 @@\n-print(1)\n+print(2)")


def test_a_program_is_shown_the_variables_that_it_got_and_a_skip_names_its_files(repo):
    model = {"provider": "command", "command": "python3 app.py"}
    cases = [{"id": "one", "vars": {"ask": "One?"}, "input": "", "expected": [[1]]}]
    suite = {"kind": "codegen", "language": "sql", "model": "app", "cases": "cases.json"}
    config = json.dumps({"version": 1, "models": {"app": model}, "suites": {"sql": suite}})
    repo.commit({"ci-eval.yml": config, "cases.json": json.dumps(cases), "app.py": "print('SELECT 1')"})

    def comment_on(files):
        repo.commit(files)
        ci_eval(repo.root, "run", "--base", "HEAD^", "--sandbox", "process")
        return (repo.root / "ci-eval-out/comment.md").read_text()

    assert "The program `app` is given only app.py; `files` adds more." in comment_on({"prompts.py": ""})
    comment = comment_on({"app.py": "print('SELECT 2')"})
    assert '<sub>Asked</sub>\n\n```text\n{\n "id": "one",\n "ask": "One?"\n}\n```' in comment
    assert "row 1, column 1: expected 1, got 2" in comment


def test_a_set_up_log_is_folded_under_its_first_error(scenario):
    comment = render_comment(scenario.start(1, suites={"csv": {"packages": ["./no-such-folder"]}}).run(base=None))
    heading, log = comment.split("<details><summary>The log</summary>")
    assert "ERROR" not in heading
    assert log.lstrip().startswith("Its first error: `ERROR: ")


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "error: subprocess-exited-with-error\n  raise OSError(x)\nOSError: no pg_config\nerror: see above",
            "OSError: no pg_config",
        ),
        (
            "$ npm ci\nnpm error code E404\nnpm error 404 Not Found - GET left-pad\ndone",
            "npm error 404 Not Found - GET left-pad",
        ),
        (
            "Compiling thiserror\nerror[E0432]: unresolved import\nerror: could not compile",
            "error[E0432]: unresolved import",
        ),
        ("all quiet\nKilled", "Killed"),
    ],
)
def test_the_first_error_is_the_one_that_says_something(log, error):
    assert first_error(log) == error


def test_a_hole_has_its_original_line_numbered_as_an_editor_does(tmp_path):
    write_shop(tmp_path, [RETURN_AMOUNT])
    with opened(tmp_path, context={"environ": {"GITHUB_REPOSITORY": "acme/shop", "GITHUB_SHA": "abc"}}) as found:
        link = "/acme/shop/blob/abc/shop/shop/prices.py#L10"
        assert found.cases[0].source == SourceLine(path="shop/prices.py", line=10, text="return amount", link=link)


@pytest.mark.parametrize(
    "link", ["/a/b/blob/c/d.py#L1", "//evil.invalid/b/blob/c#L1", "https://evil.invalid", "/a/b/blob/c#L1) x"]
)
def test_only_a_file_on_the_same_site_is_linked(link):
    plain = suite(broke=1)
    source = SourceLine(path="d.py", line=1, text="x", link=link)
    cases = [case.model_copy(update={"source": source}) for case in plain.cases]
    comment = render_comment(report(plain.model_copy(update={"cases": cases})))
    assert "`d.py:1`" in comment
    assert (f"]({link})" in comment) == link.endswith("d.py#L1")
