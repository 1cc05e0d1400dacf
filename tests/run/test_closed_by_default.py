"""Edits that are easy to take for none, and histories that could turn a block into a pass."""

import json
import shutil

import pytest

from ci_eval.errors import ConfigError
from ci_eval.results import Shard
from ci_eval.run.shards import merge_reports
from tests.support.provider import Say
from tests.support.scenario import RIGHT, WRONG, case_of

pytestmark = pytest.mark.slow

HOSTED_KEYS = dict.fromkeys(("model", "base_url", "api_key_env", "price"))
ANSWER = f"ANSWER = {RIGHT!r}"


def app(command, **entry):
    return {"coder": HOSTED_KEYS | {"provider": "command", "command": command} | entry}


def watching(scenario, count=8):
    return scenario.start(count, files={"server.py": "good"}, suites={"csv": {"watch": ["server.py"]}})


def test_a_base_that_the_cache_lacks_is_not_asked_of_a_changed_endpoint(scenario):
    watching(scenario).edit(files={"server.py": "bad"}).server.script = WRONG
    report, calls = scenario.calls_during()
    assert (report.exit_code, len(calls), "ci-eval-baseline.yml" in report.suites[0].cause) == (3, 8, True)


def test_a_change_that_is_not_checked_out_is_not_asked_of_the_bases_endpoint(scenario):
    head = watching(scenario).edit(files={"server.py": "bad"}).repo.commit()
    scenario.repo.git("checkout", "-q", scenario.base)
    report, calls = scenario.calls_during(head=head)
    assert (report.exit_code, len(calls), {case.base.score for case in report.suites[0].cases}) == (3, 8, {1})


def test_the_few_replies_that_a_cache_lacks_cannot_hide_a_break(scenario):
    scenario.edit(gate={"rule": "strict"})
    watching(scenario, 20).run(base=None, cases=tuple(f"case-{n}" for n in range(1, 20)))
    scenario.edit(files={"server.py": "bad"}).server.script = lambda call: RIGHT if case_of(call) else WRONG
    report = scenario.run()
    assert (report.exit_code, "as passes there" in report.suites[0].cause) == (3, True)


def test_a_submodule_under_watch_counts_and_one_among_a_programs_files_is_refused(scenario):
    def pin(digit):
        (scenario.repo.root / "lib/inner").mkdir(parents=True, exist_ok=True)
        scenario.repo.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},lib/inner")

    scenario.start(1, files={"lib/own.py": ""}, suites={"csv": {"watch": ["lib/**"]}})
    pin("1")
    scenario.base = scenario.repo.commit()
    pin("2")
    assert [change.summary for change in scenario.run().suites[0].changes] == ["lib/inner"]
    with pytest.raises(ConfigError, match="`lib/inner` is a submodule"):
        scenario.edit(models=app("true", files=["lib"])).run()


def test_a_reply_that_came_later_than_the_new_timeout_is_not_replayed(scenario):
    scenario.server.script = Say(RIGHT, delay=0.3)
    scenario.start(2).run(base=None)
    report = scenario.edit(models={"coder": {"timeout": 0.05, "retries": 0}}).run()
    assert (report.exit_code, "no reply within 0.05 seconds" in report.suites[0].cause) == (3, True)


@pytest.mark.parametrize(
    ("command", "files", "edited"),
    [
        ("python3 app.py", {"app.py": "from util import ANSWER; print(ANSWER)"}, "util.py"),
        (
            "python3 bin/app.py",
            {"bin/app.py": "def f():\n from util import ANSWER\n print(ANSWER)\nf()"},
            "bin/util.py",
        ),
        (
            "python3 -m pkg",
            {"pkg/__main__.py": "from .a import *; print(ANSWER)", "pkg/a.py": "from .b import *"},
            "pkg/b.py",
        ),
        (
            "python3 app.py",
            {"app.py": "import sys; sys.path += ['lib']; import util; print(util.ANSWER)"},
            "lib/util.py",
        ),
        (
            "python3 app.py",
            {"app.py": "import os; exec(open(os.path.join('d', 'a.txt')).read()); print(ANSWER)"},
            "d/a.txt",
        ),
        ("sh run.sh", {"run.sh": "python3 app.py", "app.py": "import util; print(util.ANSWER)"}, "util.py"),
        ("node app.js", {"app.js": "const m = {}; require('./lib')(m); console.log(m.a)"}, "lib/index.js"),
    ],
)
def test_a_program_is_given_what_it_imports_or_names_and_an_edit_to_that_is_measured(scenario, command, files, edited):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    source = f"module.exports = (m) => m.a = {json.dumps(RIGHT)}" if edited.endswith(".js") else ANSWER
    scenario.start(1, files=files | {edited: source}, models=app(command), gate={"resample": False})
    [suite] = scenario.edit(files={edited: source.replace("[1]", "[2]")}).run().suites
    assert (suite.base, suite.head, suite.changes[0].summary) == (1, 0, f"file {edited} edited")


def test_naming_a_file_gives_a_program_no_answer_config_secret_or_ignored_file(scenario):
    names = ["cases.json", "ci-eval.yml", ".env", "local.txt", "notes.txt"]
    program = f"import os; print('#', [name for name in {names} if os.path.exists(name)]); print({RIGHT!r})"
    files = {"app.py": program, ".gitignore": "local.txt", **dict.fromkeys(names[2:], "")}
    report = scenario.start(1, files=files, models=app("python3 app.py")).run(base=None)
    assert report.suites[0].cases[0].head.output.startswith("# ['notes.txt']")


def test_a_program_that_crashes_on_every_case_is_not_green_on_the_default_branch(scenario):
    report = scenario.start(2, files={"app.py": "import nowhere"}, models=app("python3 app.py")).run(base=None)
    assert (report.exit_code, "No module named 'nowhere'" in report.suites[0].cause) == (3, True)


def test_what_must_pass_must_pass_with_no_baseline_too(scenario):
    scenario.base = scenario.repo.commit()
    listed = [{"id": f"case-{n}", "name": f"case-{n}", "input": 1, "expected": [1], "must_pass": True} for n in (0, 1)]
    assert scenario.edit("break 1", listed).run().verdict == "regressed"


@pytest.mark.parametrize(
    "other", [{"prompt": "mended"}, {"models": {"coder": {"max_tokens": 65}}}, {"exhaustive": True}]
)
def test_shards_that_measured_different_things_are_not_merged(scenario, other):
    first = scenario.start(2).edit("break 2").run(shard=Shard(index=1, count=2))
    flags = other if "exhaustive" in other else {}
    second = scenario.edit(**({} if flags else other)).run(shard=Shard(index=2, count=2), **flags)
    with pytest.raises(ConfigError, match="these shards differ"):
        merge_reports([first, second])
