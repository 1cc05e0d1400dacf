import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import jsonschema
import pytest

from ci_eval.cli.app import COMMANDS
from ci_eval.cli.schemas import report_schema
from tests.support.cli import ci_eval
from tests.support.scenario import KEY

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(scenario, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    return scenario.start().edit("break 7").repo.root


def test_a_regression_exits_1_and_writes_the_four_files(folder):
    ran = ci_eval(folder, "run", "--base", "HEAD")
    assert ran.code == 1
    assert re.search(r"csv +regressed +100\.0% +12\.5%", ran.out)
    assert "16 of 16 answers judged" in ran.err
    assert "does not isolate" in ran.err
    assert {"report.json", "comment.md", "report.html", "junit.xml"} <= {*os.listdir(folder / "ci-eval-out")}


def test_json_is_alone_on_stdout_and_fits_the_published_schema(folder):
    report = json.loads(ci_eval(folder, "run", "--base", "HEAD", "--json").out)
    jsonschema.validate(report, report_schema())
    assert (report["schema"], report["verdict"]) == (1, "regressed")


def test_the_comments_command_reruns_one_case_with_its_log(folder, scenario):
    scenario.server.script = lambda call: "print('::error::from the model')" if "break" in call.prompt else "pass"
    command = json.loads(ci_eval(folder, "run", "--base", "HEAD", "--json").out)["command"]
    ran = ci_eval(folder, *shlex.split(command)[1:], "--suite", "csv", "--case", "case-3")
    assert set(re.findall(r"== (\S+),", ran.out)) == {"case-3"}
    assert "-- log" in ran.out
    assert not re.search(r"^\s*::", ran.out, re.MULTILINE)


def test_a_dry_run_needs_no_key_and_bounds_the_real_cost(folder, scenario, monkeypatch):
    monkeypatch.delenv("TEST_KEY")
    shown = ci_eval(folder, "run", "--base", "HEAD", "--dry-run").out
    assert "would run 8 cases" in shown
    assert re.search(r"case-\d break 7", shown)
    (suite,) = json.loads(ci_eval(folder, "run", "--base", "HEAD", "--dry-run", "--json").out)["suites"]
    assert (scenario.server.calls, suite["worst"]["calls"]) == ([], 16)
    assert 0 < scenario.run().spend.usd <= suite["worst"]["usd"]


def test_shards_and_reports_join_from_their_folders(folder):
    for index in (1, 2):
        assert ci_eval(folder, "run", "--base", "HEAD", "--shard", f"{index}/2", "--out", f"s{index}").code == 0
    assert ci_eval(folder, "merge", "s1", "s2", "--out", "whole").code == 1
    assert ci_eval(folder, "merge", "s1", "missing").code == 3
    assert ci_eval(folder, "merge", "s1", "s1").code == 2
    assert ci_eval(folder, "merge", "s1", "whole").code == 2
    assert ci_eval(folder, "compare", "whole/report.json", "whole/report.json").code == 0


def test_calibrate_says_what_a_target_needs(folder):
    ran = ci_eval(folder, "calibrate", "--base", "HEAD", "--target", "0.1")
    assert ran.code == 0
    assert "0 of 8 cases changed" in ran.out
    assert re.search(r"A drop of 10 points needs \d+ cases, at \$", ran.out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--nope"], "No such option"),
        (["run", "--jobs", "0"], "--jobs"),
        (["run", "--shard", "3/2"], "such as 2/4"),
        (["run", "--config", "none.yml"], "ci-eval init"),
        (["run", "--out", "prompt.j2/out"], "another folder with --out"),
        (["compare", "prompt.j2", "prompt.j2"], "not valid JSON"),
        (["compare", "cases.json", "cases.json"], "no `schema` number"),
        (["compare", "none.json", "none.json"], "cannot read none.json"),
        (["init"], "add --yes"),
    ],
)
def test_bad_usage_exits_2_with_one_message(folder, scenario, arguments, message):
    ran = ci_eval(folder, *arguments)
    assert (ran.code, scenario.server.calls) == (2, [])
    assert message in ran.err
    assert "Traceback" not in ran.err


def test_a_crash_does_not_look_like_a_regression(folder, monkeypatch):
    monkeypatch.setattr("ci_eval.run.engine.read_configs", lambda request: 1 / 0)
    ran = ci_eval(folder, "run")
    assert ran.code == 3
    assert "ZeroDivisionError" in ran.err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(tmp_path, command):
    name = command.strip("_").replace("_", "-")
    ran = ci_eval(tmp_path, name, "--help")
    assert ran.code == 0
    assert re.search(rf"Examples?:\s+ci-eval {name}|Commands:", ran.out)


def test_help_and_a_skipped_change_import_nothing_heavy(folder, scenario):
    scenario.edit("good")
    for arguments, heavy in ((["--help"], "pydantic|rich|jinja2|"), (["run", "--base", "HEAD"], "")):
        command = [sys.executable, "-X", "importtime", "-m", "ci_eval", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        assert not re.findall(rf"\| +({heavy}docker|openai|numpy|github|genai_prices)$", done.stderr, re.MULTILINE)


def test_the_shell_can_complete_commands():
    environ = os.environ | {"_CI_EVAL_COMPLETE": "complete_bash", "COMP_WORDS": "ci-eval cal", "COMP_CWORD": "1"}
    done = subprocess.run([sys.executable, "-m", "ci_eval"], env=environ, capture_output=True, text=True)
    assert done.stdout.split() == ["calibrate"]


@pytest.mark.parametrize(("variables", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False), ({"CI": "true"}, False)])
def test_a_terminal_gets_colour_unless_told_otherwise(folder, variables, has_colour):
    environ = {name: value for name, value in os.environ.items() if name not in ("CI", "NO_COLOR")}
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "ci_eval", "run", "--base", "HEAD"]
    shown = b""
    with subprocess.Popen(
        command, cwd=folder, env=environ | {"TERM": "xterm"} | variables, stdout=writer, stderr=writer
    ):
        os.close(writer)
        with suppress(OSError), open(reader, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"regressed" in shown
    assert bool(re.search(rb"\x1b\[[0-9;]*3\dm", shown)) == has_colour


def test_a_reader_that_leaves_does_not_alter_the_exit_code(folder, scenario):
    scenario.edit("good")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "ci_eval", "run", "--base", "HEAD"], cwd=folder, stdout=writer)
    os.close(writer)
    assert done.returncode == 0
