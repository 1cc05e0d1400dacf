"""Edits that are easy to take for none, and histories that could turn a block into a pass."""

import json
import os
import shutil

import pytest

from ci_eval.errors import CheckoutError, ConfigError
from ci_eval.results import Shard
from ci_eval.run.shards import merge_reports
from tests.support.provider import Fail, Say
from tests.support.scenario import KEY, RIGHT, WRONG, by_prompt, case_of, cases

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


def test_a_new_suite_that_is_not_checked_out_is_not_asked_of_the_bases_endpoint(scenario):
    added = scenario.suite | {"watch": ["server.py"]}
    head = (
        scenario.start(files={"server.py": "good"})
        .edit(files={"server.py": "bad"}, suites={"new": added})
        .repo.commit()
    )
    scenario.repo.git("checkout", "-q", scenario.base)
    report, calls = scenario.calls_during(head=head)
    assert (report.exit_code, calls) == (3, [])


def test_the_few_replies_that_a_cache_lacks_cannot_hide_a_break(scenario):
    scenario.edit(gate={"rule": "strict"})
    watching(scenario, 20).run(base=None, cases=tuple(f"case-{n}" for n in range(1, 20)))
    scenario.edit(files={"server.py": "bad"}).server.script = lambda call: RIGHT if case_of(call) else WRONG
    report = scenario.run()
    assert (report.exit_code, "as passes there" in report.suites[0].cause) == (3, True)


@pytest.mark.parametrize("glob", ["lib/**", "{app,lib}/**", "lib/inner/src/**", "lib/inner/server.py"])
def test_a_submodule_under_watch_counts_and_one_among_a_programs_files_is_refused(scenario, glob):
    def pin(digit):
        (scenario.repo.root / "lib/inner").mkdir(parents=True, exist_ok=True)
        scenario.repo.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},lib/inner")

    scenario.start(1, files={"lib/own.py": ""}, suites={"csv": {"watch": [glob]}})
    pin("1")
    scenario.base = scenario.repo.commit()
    pin("2")
    assert [change.summary for change in scenario.run().suites[0].changes] == ["lib/inner"]
    for pattern in ("lib", "lib/**/*.py"):
        with pytest.raises(ConfigError, match="`lib/inner` is a submodule"):
            scenario.edit(models=app("true", files=[pattern])).run()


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
    "other", [{"prompt": "fixed"}, {"models": {"coder": {"max_tokens": 65}}}, {"exhaustive": True}]
)
def test_shards_that_measured_different_things_are_not_merged(scenario, other):
    first = scenario.start(2).edit("break 2").run(shard=Shard(index=1, count=2))
    flags = other if "exhaustive" in other else {}
    second = scenario.edit(**({} if flags else other)).run(shard=Shard(index=2, count=2), **flags)
    with pytest.raises(ConfigError, match="these shards differ"):
        merge_reports([first, second])


def test_another_key_is_asked_itself(scenario):
    scenario.environ["CHEAP_KEY"] = "sk-cheap-0123456789abcdef"
    scenario.server.script = lambda call: WRONG if "cheap" in str(call.headers) else RIGHT
    scenario.start(allow=[{"base_url": scenario.server.url, "api_key_env": "CHEAP_KEY"}]).run(base=None)
    assert scenario.edit(models={"coder": {"api_key_env": "CHEAP_KEY"}}).run().verdict == "regressed"


def test_a_limit_field_that_the_server_refuses_gets_no_reply_of_the_fallbacks(scenario):
    refusal = Fail(400, {"error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."}})
    scenario.server.script = lambda call: refusal if "max_tokens" in call.body else RIGHT
    assert scenario.start().run(base=None).suites[0].head == 1
    assert scenario.edit(models={"coder": {"max_tokens_field": "max_tokens"}}).run().exit_code == 3


def at_length(call):
    """It makes 1,500 tokens, which go on reasoning if the prompt says `think`."""
    choice = {"message": {"content": RIGHT}, "finish_reason": "stop"}
    if call.body["max_tokens"] < 1500:
        choice = {"message": {"content": "" if "think" in call.prompt else RIGHT[:30]}, "finish_reason": "length"}
    usage = {"prompt_tokens": 9, "completion_tokens": min(1500, call.body["max_tokens"])}
    return Fail(200, {"choices": [choice], "usage": usage})


def test_the_bases_reasoning_gives_the_change_no_longer_answer(scenario):
    scenario.server.script = at_length
    [suite] = scenario.start(prompt="think", models={"coder": {"max_tokens": None}}).edit("write").run().suites
    assert (suite.base, suite.head) == (1, 0)


def test_the_default_limit_takes_no_stored_answer_that_it_would_cut_off(scenario):
    scenario.server.script = at_length
    scenario.start(models={"coder": {"max_tokens": 8192}}).run(base=None)
    assert scenario.edit(models={"coder": {"max_tokens": None}}).run().verdict == "regressed"


ASKING = """
import json, os, sys, urllib.request
body = json.dumps({"messages": [{"role": "user", "content": json.load(sys.stdin)["prompt"]}]}).encode()
try:
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, timeout=%s)
except OSError:
    %s
print(json.load(reply)["choices"][0]["message"]["content"])
"""
CALLING_APP = {"coder": {"provider": "command", "command": "python3 app.py"}}


@pytest.mark.parametrize("models", [{}, CALLING_APP], ids=["hosted", "app"])
def test_stored_replies_cost_what_todays_price_says(scenario, models):
    first = scenario.start(2, files={"app.py": ASKING % (60, "raise")}, models=models).run(base=None)
    report, calls = scenario.edit(models={"coder": {"price": {"input": 10, "output": 20}}}).calls_during(base=None)
    before, after = (each.suites[0].cases[0].head.cost.usd for each in (first, report))
    assert (after, calls) == (pytest.approx(10 * before), [])


@pytest.mark.parametrize(("then", "outcome"), [("raise", "errored"), ("print('sorry'); sys.exit()", "failed")])
def test_what_an_app_does_when_it_stops_waiting_is_not_stored(scenario, then, outcome):
    scenario.server.script = Say(RIGHT, delay=2)
    scenario.start(1, files={"app.py": ASKING % (1, then)}, models=CALLING_APP)
    assert scenario.run(base=None).suites[0].cases[0].head.outcome == outcome
    scenario.server.script = RIGHT
    report, calls = scenario.calls_during(base=None)
    assert (report.suites[0].head, len(calls)) == (1, 1)


def test_renamed_cases_are_known_whatever_else_the_suite_edits(scenario):
    def apart(first, description):
        return [cases([first + n], description=f"{description} {n}", csv_full=f"a\n{n}\n")[0] for n in range(8)]

    scenario.base = scenario.edit("{{ description }}", apart(0, "fine")).repo.commit()
    assert scenario.edit(cases=apart(100, "break 999"), suites={"csv": {"timeout": 20}}).run().verdict == "regressed"


@pytest.mark.parametrize("worse", ["coder", "renamed"])
def test_a_cell_put_in_front_does_not_take_the_bases_place(scenario, worse):
    scenario.server.script = lambda call: WRONG if call.body["model"] == "weak" and case_of(call) else RIGHT
    models = {"extra": scenario.model | {"model": "other"}, worse: scenario.model | {"model": "weak"}}
    suites = {"csv": {"model": ["extra", worse], "prompt": "moved.j2"}}
    report = scenario.start().edit(files={"moved.j2": "{{ name }}"}, models=models, suites=suites).run()
    assert [suite.cell.model for suite in report.suites if suite.verdict == "regressed"] == [worse]


@pytest.mark.parametrize(
    ("glob", "path"),
    [("services/*/src", "services/a/src/x"), ("api/[model]/**", "api/[model]/x"), ("lib/*.{py,txt}", "lib/x.txt")],
)
def test_a_glob_watches_all_that_it_may_mean(scenario, glob, path):
    scenario.start(1, files={path: "good"}, suites={"csv": {"watch": [glob]}}).edit(files={path: "bad"})
    assert [change.summary for change in scenario.run().suites[0].changes] == [path]


@pytest.mark.parametrize("entry", [{"files": ["notes.txt"]}, {}])
def test_an_app_is_not_run_on_a_pointer_of_git_lfs(scenario, entry):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"
    files = {"app.py": "print(open('notes.txt').read())", "notes.txt": pointer}
    scenario.start(1, files=files, models=app("python3 app.py", **entry))
    with pytest.raises(CheckoutError, match=r"`notes\.txt` is in Git LFS"):
        scenario.edit(files={"notes.txt": RIGHT}).run()


@pytest.mark.parametrize("typo", [{"suites": {"csv": {"prompt": "typo.j2"}}}, {"bugdet": {}}])
@pytest.mark.parametrize("loosening", [{"floor": None}, {"advisory": True}])
def test_a_repair_is_held_to_the_bases_gate(scenario, typo, loosening):
    scenario.edit(suites={"csv": {"gate": {"floor": 0.9}}}).start(**typo)
    scenario.edit("break 7", bugdet=None, suites={"csv": {"prompt": "prompt.j2", "gate": loosening}})
    assert scenario.run().exit_code == 1


def test_a_repair_that_renames_a_suite_is_held_to_its_gate(scenario):
    scenario.edit(suites={"csv": {"gate": {"floor": 0.9}}}).start(bugdet={})
    scenario.edit("break 7", bugdet=None, suites={"csv": None, "tables": scenario.suite | {"renamed_from": "csv"}})
    assert scenario.run().exit_code == 1


@pytest.mark.parametrize("leaves_link", [False, True])
def test_what_is_left_where_the_config_was_does_not_hide_its_move(scenario, leaves_link):
    root = scenario.start().repo.root
    scenario.repo.git("mv", "ci-eval.yml", "moved.yml")
    (root / "ci-eval.yml").symlink_to("moved.yml") if leaves_link else scenario.repo.write({"ci-eval.yml": "# moved"})
    scenario.repo.commit()
    report = scenario.run(config=root / "moved.yml")
    assert (report.exit_code, "moves the config" in report.cause) == (3, True)


def test_a_prompt_file_with_a_space_in_its_path_is_a_file(scenario):
    scenario.start(1, files={"My Prompts/system": "Good"}, suites={"csv": {"system": "My Prompts/system"}})
    _, calls = scenario.edit(files={"My Prompts/system": "Bad"}).calls_during()
    assert {call.body["messages"][0]["content"] for call in calls} == {"Good", "Bad"}


def test_a_text_too_long_to_be_a_path_is_a_prompt(scenario):
    _, calls = scenario.start(1, suites={"csv": {"system": "Be calm. " * 600}}).calls_during(base=None)
    assert calls[0].body["messages"][0]["content"].count("calm") == 600


def test_a_base_that_is_refused_in_part_still_counts_where_it_ran(scenario):
    refusal = Fail(400, {"error": {"message": "max_tokens is too large for this request"}})

    def answer(call):
        if call.body["max_tokens"] == 64:
            return RIGHT if case_of(call) else refusal
        return WRONG if case_of(call) else RIGHT

    scenario.server.script = answer
    assert scenario.start(5).edit(models={"coder": {"max_tokens": 32}}).run().exit_code != 0


def test_a_mode_that_a_later_push_edits_gets_samples_of_its_own(scenario):
    script = scenario.repo.root / "server.py"
    scenario.server.script = lambda call: RIGHT if os.access(script, os.X_OK) else WRONG
    watching(scenario)
    script.chmod(0o755)
    scenario.base = scenario.repo.commit()
    scenario.run(base=None)
    script.write_text("harmless")
    assert scenario.run().exit_code == 0
    script.chmod(0o644)
    assert scenario.run().verdict == "regressed"


@pytest.mark.parametrize(("fault", "outcome"), [("kill -9 $$", "errored"), ("exit 1", "failed")])
def test_an_apps_crash_is_not_stored(scenario, tmp_path, fault, outcome):
    files = {"app.sh": f"[ -e {tmp_path}/well ] || {fault}; cat answer.txt", "answer.txt": RIGHT}
    scenario.start(1, files=files, models=app("sh app.sh"))
    assert scenario.run(base=None).suites[0].cases[0].head.outcome == outcome
    (tmp_path / "well").touch()
    assert scenario.run(base=None).suites[0].head == 1


def test_a_base_that_is_refused_for_a_moment_is_still_the_baseline(scenario):
    loading = iter([Fail(404, {"error": {"message": "no such model", "code": "model_not_found"}})])
    scenario.server.script = lambda call: by_prompt(call) if "break" in call.prompt else next(loading, RIGHT)
    scenario.start(models={"coder": {"concurrency": 1}})
    assert scenario.edit("break 7", models={"coder": {"timeout": 200}}).run().verdict == "regressed"


def test_a_model_of_unknown_price_is_not_free(scenario):
    scenario.start(gate={"max_cost_growth": 0.25}).edit(models={"coder": {"model": "large", "price": None}})
    report, calls = scenario.calls_during()
    assert (report.exit_code, calls, "`max_cost_growth` cannot hold" in report.suites[0].cause) == (3, [], True)


def test_a_link_does_not_give_an_app_the_answers(scenario):
    scenario.start(1, files={"app/a.txt": ""}, models=app("true", files=["app"]))
    (scenario.repo.root / "app/examples.json").symlink_to("../cases.json")
    with pytest.raises(ConfigError, match="holds the answers"):
        scenario.run()


def test_the_repair_of_an_apps_set_up_needs_no_baseline(scenario):
    files = {"build.sh": "exit 1", "answer.txt": RIGHT}
    scenario.start(1, files=files, models=app("cat answer.txt", setup_commands=["sh build.sh"]))
    assert scenario.edit(files={"build.sh": "true"}).run().verdict == "no-baseline"


def test_what_a_prompt_in_the_config_includes_is_measured(scenario):
    prompt = '{{ name }} {% include "tone.j2" ignore missing %}'
    scenario.start(files={"tone.j2": "good"}, suites={"csv": {"prompt": prompt}})
    assert scenario.edit(files={"tone.j2": "break 8"}).run().verdict == "regressed"


@pytest.mark.parametrize(
    ("code", "entry", "path"),
    [
        ("ROOT / 'prompts' / 'sql' / 'rules.md'", {}, "prompts/sql/rules.md"),
        ("open('prompts/house rules.md')", {}, "prompts/house rules.md"),
        ("open('prompts/RULES')", {}, "prompts/RULES"),
        ("os.popen('bin/rules.sh || true')", {}, "bin/rules.sh"),
        ("open(os.environ['RULES'])", {"env": {"RULES": "rules.md"}}, "rules.md"),
        ("Path('prompts').glob('*.md')", {}, "prompts/listed.md"),
        ("glob.glob('prompts/**/*.md')", {}, "prompts/sql/listed.md"),
        ("open('settings.json')", {}, "prompts/named.md"),
        ("import urllib.request", {}, "email.py"),
    ],
)
def test_an_app_gets_a_file_however_its_path_is_written(scenario, code, entry, path):
    files = {"app.py": code, "settings.json": '{"rules": "prompts/named.md"}', path: ""}
    scenario.start(1, files=files, models=app("python3 app.py", **entry))
    [change] = scenario.edit(files={path: "# edited"}).run().suites[0].changes
    assert change.summary == f"file {path} edited"


def test_a_machines_secrets_in_a_listed_folder_reach_no_job_or_report(scenario):
    scenario.start(1, files={"app/a.txt": ""}, models=app("grep -r PASSWORD app", files=["app"]))
    names = (".env", "prod.env", ".npmrc", "gha-creds-1f.json", "credentials.json", "server.key")
    report = scenario.edit("other", files={f"app/{name}": "PASSWORD=hunter2" for name in names}).run()
    assert "hunter2" not in report.model_dump_json()


def test_a_key_that_is_pasted_for_its_variable_is_not_shown(scenario):
    with pytest.raises(ConfigError, match="never the key") as caught:
        scenario.start(1, models={"coder": {"api_key_env": "Zq9Xw8Vu7Ts6Rp5On4Ml3Kj2Ab1Cd0Ef"}}).run(base=None)
    assert "Zq9X" not in str(caught.value)


def test_a_variable_called_prompt_reaches_an_app(scenario):
    entries = [{"id": "a", "vars": {"prompt": "mine"}, "input": 1, "expected": 1}]
    scenario.edit(cases=entries, models=app("cat"), suites={"csv": {"prompt": None}})
    assert '"prompt": "mine"' in scenario.run().suites[0].cases[0].head.output


def test_a_watched_link_counts_though_its_target_is_not_in_the_repository(scenario):
    link = scenario.edit(suites={"csv": {"watch": ["*.gguf"]}}).repo.root / "model.gguf"
    link.symlink_to("weights/q8")
    scenario.start(1)
    link.unlink()
    link.symlink_to("weights/q2")
    assert [change.summary for change in scenario.run().suites[0].changes] == ["model.gguf"]


@pytest.mark.parametrize("edited", [["new", "break 7", "b"], ["new", "a", "break 7"]])
def test_a_prompt_put_in_before_numbered_ones_frees_none(scenario, edited):
    def grid(texts):
        return {"csv": {"prompt": ["{{ name }} " + text for text in texts]}}

    assert scenario.start(suites=grid("ab")).edit(suites=grid(edited)).run().verdict == "regressed"


def test_a_context_that_other_requests_have_filled_is_no_fault_of_the_prompt(scenario):
    crowded = Fail(500, {"error": {"message": "Context size has been exceeded."}})
    scenario.server.script = lambda call: RIGHT if call.number else crowded
    assert scenario.start(1).run(base=None).suites[0].head == 1


def test_code_that_was_killed_is_run_again(scenario, tmp_path):
    scenario.server.script = f"import os\nos.path.exists('{tmp_path}/well') or os.kill(os.getpid(), 9)\n{RIGHT}"
    assert scenario.start(1).run(base=None).suites[0].head == 0
    (tmp_path / "well").touch()
    assert scenario.run(base=None).suites[0].head == 1


def test_no_diff_shows_a_watched_env_file_or_a_key_that_it_cuts(scenario):
    scenario.start(1, files={"server/a": ""}, suites={"csv": {"watch": ["server"]}})
    scenario.edit(files=dict.fromkeys(("server/.env", "server/credentials.json"), "PASSWORD=hunter2"))
    for padding in range(0, 24, 6):
        text = scenario.edit("x" * padding + " ".join([KEY] * 600)).run().model_dump_json()
        assert ("server/.env" in text, "hunter2" in text, KEY[:16] in text) == (True, False, False)


@pytest.mark.parametrize(("prompt", "verdict"), [("{{ name }} break 7", "unmeasured"), (None, "no-baseline")])
def test_cases_do_not_move_to_a_new_suite_with_another_prompt(scenario, prompt, verdict):
    files = {"moved.json": json.dumps(cases(range(4, 8))), **({"other.j2": prompt} if prompt else {})}
    added = scenario.suite | {"cases": "moved.json", "prompt": "other.j2" if prompt else "prompt.j2"}
    report = scenario.start().edit(cases=cases(range(4)), files=files, suites={"moved": added}).run()
    assert {suite.name: suite.verdict for suite in report.suites} == {"csv": "skipped", "moved": verdict}


def test_a_yardstick_under_which_nothing_passes_is_not_green(scenario):
    scenario.server.script = lambda call: RIGHT + "\n" + RIGHT.replace("execute", "other")
    assert scenario.start().edit(suites={"csv": {"function": "other"}}).run().verdict == "skipped"
    assert scenario.edit(suites={"csv": {"function": "absent"}}).run().verdict == "unmeasured"


def test_an_edit_to_a_file_that_is_not_kept_in_memory_is_measured_and_shown(scenario):
    files = {"data/a.bin": "x" * 9 * 2**20, "data/b.txt": RIGHT}
    scenario.start(2, files=files, models=app("cat data/b.txt", files=["data"]))
    assert scenario.run().verdict == "skipped"
    [suite] = scenario.edit(files={"data/b.txt": WRONG}).run().suites
    assert (suite.base, suite.head) == (1, 0)
    assert '+    return {"result": "[2]"}' in suite.changes[0].diff
