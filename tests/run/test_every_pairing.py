"""Every provider with every kind of suite, and what all their workers have in common."""

import json
import os
import shutil

import pytest
import yaml

from ci_eval.errors import ConfigError
from ci_eval.models import PROVIDERS
from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sandbox import process
from ci_eval.sandbox.base import WORKER_PACKAGE
from ci_eval.sandbox.layout import worker_files
from ci_eval.suites import KINDS
from tests.release.kit import PORT, SAMPLE_PROJECT, environment
from tests.support.needs import OWN_PYTEST
from tests.support.provider import Provider, Say

pytestmark = pytest.mark.slow(minutes=1)

REPLY = "def execute(input):\n    return 1\n\ndef test_nothing_is_free():\n    assert 1"
SHOP = {
    "source": {"type": "local", "path": "shop", "src_path": "shop"},
    **OWN_PYTEST,
}
# With no prompt named, so that each provider gets its default.
SUITES = {
    "holes": {"repositories": [SHOP | {"holes_file": "holes.json"}]},
    "codegen": {"cases": "csv.json"},
    "agent": {"repositories": [SHOP | {"tasks": 2, "kinds": ["bug"]}]},
    "optimizer": {
        "repository": SHOP,
        "generators": ["model"],
        "iterations": 1,
        "reruns": 0,
        "embedding": {"model": "lexical"},
    },
}
AGENT = "import os, sys; open('shop/new.py', 'w').write(repr(os.environ['OPENAI_MODEL']))"
CASE = {"csv_sample": "a", "csv_full": "a", "desired_schema": {}, "expected_json_out": 1, "description": "d"}


@pytest.fixture
def server():
    with Provider(REPLY) as server:
        yield server


@pytest.fixture
def run_pairing(tmp_path, server):
    root = shutil.copytree(SAMPLE_PROJECT, tmp_path / "project")
    (root / "csv.json").write_text(json.dumps([{"id": f"case-{n}", **CASE, "csv_sample": str(n)} for n in range(4)]))
    (root / "replies.jsonl").write_text(json.dumps({"match": "", "reply": REPLY}))
    text = (root / "ci-eval.yml").read_text().replace(f"http://127.0.0.1:{PORT}", server.origin)
    models = {entry["provider"]: entry for entry in reversed(yaml.safe_load(text)["models"].values())}

    def run_it(provider, kind, jobs=2):
        suites = {"s": {"kind": kind, "model": "m", **SUITES[kind]}}
        config = {"sandbox": {"kind": "process"}, "models": {"m": models[provider]}, "suites": suites}
        if kind == "agent":
            suites["s"]["agent"] = "a"
            config["agents"] = {"a": {"command": ["python3", "-c", AGENT], "model": suites["s"].pop("model")}}
        (root / "ci-eval.yml").write_text(json.dumps(config))
        request = RunRequest(config=root / "ci-eval.yml", environ=os.environ | environment(tmp_path), jobs=jobs)
        return [case.head for case in run(request, Progress()).suites[0].cases]

    return run_it


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_pairing_is_measured_or_refused_with_the_reason(run_pairing, provider, kind):
    if provider == "llm-ls" and kind != "holes":
        with pytest.raises(ConfigError, match="only fills holes"):
            run_pairing(provider, kind)
    elif kind == "agent" and provider not in ("openai", "anthropic"):
        with pytest.raises(ConfigError, match="an agent cannot talk to `m`"):
            run_pairing(provider, kind)
    else:
        results = run_pairing(provider, kind)
        assert results
        assert [result.reason for result in results if not result.measured] == []


@pytest.mark.parametrize(("provider", "kind"), [("command", "codegen"), ("llm-ls", "holes")])
def test_jobs_bounds_the_jobs_of_a_model_too(run_pairing, server, provider, kind):
    server.script = Say(REPLY, delay=0.5)
    assert all(result.measured for result in run_pairing(provider, kind, jobs=1))
    assert (len(server.calls) > 1, server.most_at_once) == (True, 1)


@pytest.mark.parametrize("fault", ["1 / 0", "__import__('os')._exit(3)"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_of_our_own_worker_is_errored_and_is_not_stored(run_pairing, monkeypatch, server, kind, fault):
    def faulty_files(packages):
        files, name = worker_files(packages), f"{WORKER_PACKAGE}/core/rpc.py"
        guard = f"request['op'] in ('open', 'survey') or {fault}; value = getattr"
        return files | {name: files[name].replace(b"value = getattr", guard.encode())}

    run_pairing("anthropic" if kind == "agent" else "ngram", kind)  # checks the cases, which also takes a worker
    server.script = "// 7" if kind == "holes" else REPLY
    with monkeypatch.context() as patch:
        patch.setattr(process, "worker_files", faulty_files)
        results = [each for each in run_pairing("openai", kind) if each.details.get("route") != "syntax"]
    assert {result.outcome for result in results} == {"errored"}
    assert all(("ZeroDivisionError" in result.log) == (fault == "1 / 0") for result in results)
    assert all(result.measured for result in run_pairing("openai", kind))
