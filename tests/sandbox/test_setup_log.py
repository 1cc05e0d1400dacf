"""A set-up shows its step and its last line, and keeps its log."""

import os
import queue
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SandboxError, SetupError
from ci_eval.masking import Secrets
from ci_eval.sandbox import make_sandbox, setup_log
from ci_eval.sandbox.base import Recipe, titled
from ci_eval.sandbox.setup_log import SetupLogs
from tests.support.repos import write_files

KEY = "sk-0123456789"


def kept(folder):
    return "".join(path.read_text() for path in folder.rglob("logs/*.log"))


@pytest.mark.parametrize("kind", ["process", pytest.param("docker", marks=pytest.mark.docker)])
def test_a_step_is_shown_while_it_runs_and_its_log_outlasts_the_sandbox(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(setup_log, "_FIRST_SECONDS", 0)
    monkeypatch.setattr(setup_log, "_NEW_LINE_SECONDS", 0)
    environ = os.environ | {"PIP_INDEX_URL": "http://me:hunter2@127.0.0.1/simple"}
    script = f"echo first >&2; printf '\\033[1mgot hunt'; sleep 0.1; echo er2 $PIP_INDEX_URL {KEY}; sleep 600"
    recipe = Recipe(name="shop", commands=(("true",), titled("fetching", "sh", "-c", script)))
    said, cache = queue.Queue(), Cache(tmp_path / "cache")
    options = SandboxOptions(kind=kind, credentials=["pip"])
    sandbox = make_sandbox(options, cache, environ, SetupLogs(cache, said.put, Secrets.of([KEY])))
    with ThreadPoolExecutor() as threads:
        with closing(sandbox):
            preparing = threads.submit(sandbox.prepare, recipe)
            while "got" not in (line := said.get(timeout=120)):
                pass
        with pytest.raises(SandboxError) as stopped:
            preparing.result()
    assert line.startswith("Setting up shop: step 2 of 2, fetching, ")
    assert line.endswith(" s: got *** http://127.0.0.1/simple ***")
    for log in (kept(tmp_path), stopped.value.log):
        assert log.endswith("\nfirst\ngot *** http://127.0.0.1/simple ***\n")
        assert KEY not in log


def test_a_log_that_is_flooded_keeps_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(setup_log, "_FILE_CHARACTERS", 2**18)
    with SetupLogs(Cache(tmp_path)).open("../shop", "key") as log:
        for _ in range(40):
            log.write(b"\xff" * 70_000)
        log.write(b"the end")
    assert kept(tmp_path).endswith("the end\n")
    assert len(kept(tmp_path)) < 2**19


def test_a_failure_starts_with_the_warnings_and_ends_with_the_advice_for_its_cause(tmp_path):
    warn = "mkdir .ci-eval; echo it gets another version. > .ci-eval/warnings.txt"
    commands = (("sh", "-c", warn), titled("building", "sh", "-c", "echo no header; exit 4"))
    recipe = Recipe(name="shop", commands=commands, diagnose=lambda output: f"it said {output.strip()}")
    sandbox = make_sandbox(SandboxOptions(kind="process"), Cache(tmp_path), os.environ)
    with closing(sandbox), pytest.raises(SetupError) as failed:
        sandbox.prepare(recipe)
    assert str(failed.value).startswith(
        "shop: it gets another version. Then set-up of shop failed: building exited with status 4; it said no header"
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_log(tmp_path, number):
    config = """
        version: 1
        models: {coder: {provider: ngram}}
        suites:
          holes:
            kind: holes
            model: coder
            repositories:
              - source: {type: local, path: shop}
                runner_command: go
                setup_commands: [[sh, [-c, "echo resolving $((6 * 7)); sleep 600"]]]
        """
    write_files(tmp_path, {"ci-eval.yml": config, "shop/go.mod": "module shop\n", "shop/a.go": "package shop\n"})
    command = [sys.executable, "-m", "ci_eval", "run", "--sandbox", "process"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        assert any(line.endswith("resolving 42\n") for line in run.stderr)
        run.send_signal(number)
        rest = run.stderr.read()
    [path] = tmp_path.rglob("logs/*.log")
    assert path.read_text().endswith("resolving 42\n")
    assert (f"Its log is in {path}" in rest) is (number == signal.SIGINT)
