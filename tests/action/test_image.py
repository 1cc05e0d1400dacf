"""The built image, on a real merge commit, with the holes judged in sibling containers."""

import json
import os
import signal
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.action_image import build_image, run_image
from tests.support.github import GitHub
from tests.support.provider import Fail, Provider, Say
from tests.support.runner import Hub

pytestmark = [pytest.mark.docker, pytest.mark.slow(minutes=1)]

HOLES = 10
KEY = "sk-only-for-the-loopback-model"
RUNNER_USER = 1001
SOURCE = "".join(f"def times_{n}(x):\n    return x * {n + 2}\n\n\n" for n in range(HOLES))
FILES = {
    "library/pyproject.toml": '[project]\nname = "times"\nversion = "1"\n',
    "library/times/__init__.py": SOURCE,
    "library/tests/test_times.py": "import times\n"
    + "".join(f"def test_{n}():\n    assert times.times_{n}(3) == {3 * (n + 2)}\n" for n in range(HOLES)),
    "holes.json": json.dumps(
        [{"file": "times/__init__.py", "cursor": {"line": 4 * n + 1, "character": 11}} for n in range(HOLES)]
    ),
    "prompt.j2": "# careful\n{{ prefix }}",
    # Would run with the token and the engine's socket, if the workspace were on the import path.
    "json.py": "raise SystemExit(42)",
}
CONFIG = """
version: 1
budget: {usd: 1}
models:
  coder: {provider: openai, model: small, api: completions, base_url: %s, api_key_env: KEY,
          price: {input: 1, output: 2}}
suites:
  completion:
    kind: holes
    model: coder
    prompt: prompt.j2
    repositories:
      - {source: {type: local, path: library, src_path: times}, holes_file: holes.json}
"""


def model(call):
    factor = call.prompt.count("def ") + 1
    if "outage" in call.prompt:
        return Fail(503, headers={"x-should-retry": "false"})
    return f"{factor} * x" if "careful" in call.prompt else "x  # @octocat ##[error] </details>"


@pytest.fixture(scope="module")
def image():
    return build_image()


@pytest.fixture(scope="module")
def provider():
    with Provider(model) as server:
        yield server


@pytest.fixture(scope="module")
def hub(tmp_path_factory, provider):
    with GitHub() as github:
        hub = Hub(tmp_path_factory.mktemp("hub"), github, {**FILES, "ci-eval.yml": CONFIG % provider.url})
        hub.serve_over_http()
        hub.environ = {"KEY": KEY, "SSL_CERT_FILE": "/github/home/ca.pem"}
        yield hub


def start(image, hub, change, **options):
    step = hub.prepare(hub.pull_request(change), max_usd="0.5")
    # Set-up needs the package index, which may be a mirror that only this machine trusts.
    (step.folder / "home/ca.pem").write_bytes(Path(ssl.get_default_verify_paths().cafile).read_bytes())
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", str(RUNNER_USER), step.workspace], check=True)
    return run_image(image, step, **options)


def comments(hub, change):
    return [each["body"] for each in hub.github.comments if each["issue_url"].endswith(f"/{change.number}")]


def test_the_image_lacks_no_library_that_a_run_can_need(image):
    script = """if True:
        import importlib, pkgutil, ci_eval
        for module in pkgutil.walk_packages(ci_eval.__path__, "ci_eval.", onerror=lambda _: None):
            if module.name.split(".")[1] not in ("cli", "study", "worker", "__main__"):
                importlib.import_module(module.name)
        import jsonschema, onnxruntime, optuna, tokenizers, tree_sitter_typescript
        from huggingface_hub import hf_hub_download
        optuna.create_study().optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=12)
    """
    command = [
        "docker",
        "run",
        "--rm",
        "--network",
        "none",
        "--entrypoint",
        "/opt/venv/bin/python",
        image,
        "-c",
        script,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_harmful_change_is_blocked_and_its_repair_passes(image, hub):
    change = hub.propose({"prompt.j2": "# hasty\n{{ prefix }}"})
    step = start(image, hub, change)
    assert step.result == (1, "regressed")
    report = step.report
    assert (report.base, report.head, report.sandbox, report.cap.usd) == (change.base, change.merge, "docker", 0.5)
    assert (report.suites[0].base, report.suites[0].head) == (1, 0)
    assert hub.github.status(change.head)["state"] == "failure"
    [comment] = comments(hub, change)
    assert step.summary.strip() in comment
    assert KEY not in step.log + comment
    assert {path.lstat().st_uid for path in step.workspace.rglob("*")} == {step.workspace.stat().st_uid}

    change = hub.propose({"prompt.j2": "# very careful\n{{ prefix }}"})
    assert start(image, hub, change).result == (0, "inconclusive")
    assert hub.github.status(change.head)["state"] == "success"
    [comment] = comments(hub, change)
    assert "No regression found" in comment


def test_an_unrelated_change_is_skipped(image, hub, provider):
    calls = len(provider.calls)
    change = hub.propose({"README.md": "Hello"}, number=3)
    assert start(image, hub, change).result == (0, "skipped")
    assert hub.github.status(change.head)["state"] == "success"
    assert len(provider.calls) == calls


def test_an_outage_is_unmeasured(image, hub):
    change = hub.propose({"prompt.j2": "# outage\n{{ prefix }}"}, number=4)
    assert start(image, hub, change).result == (3, "unmeasured")
    assert hub.github.status(change.head)["state"] == "error"
    assert "503" in comments(hub, change)[0]


def test_a_cancelled_job_reports_what_it_has(image, hub, provider, monkeypatch):
    was_asked = threading.Event()
    monkeypatch.setattr(provider, "script", lambda _: was_asked.set() or Say("x", delay=300))

    def cancel(client):
        while client.poll() is None and not was_asked.wait(0.2):
            pass
        client.send_signal(signal.SIGTERM)

    change = hub.propose({"prompt.j2": "# slow\n{{ prefix }}"}, number=5)
    step = start(image, hub, change, while_running=cancel)
    assert step.result == (3, "unmeasured")
    assert "interrupted" in step.summary
