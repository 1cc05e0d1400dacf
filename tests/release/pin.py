"""Makes the newest release's fixtures by running it: `python -m tests.release.pin`. They are never edited after."""

import json
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.action.project import KEY, files, model
from tests.release.kit import PORT, RELEASES, SAMPLE_PROJECT, check_out_release, environment, lay_out, run_release
from tests.support.github import GitHub
from tests.support.provider import Provider
from tests.support.runner import Hub

# The rest of a cache may be worked out anew, and its logs name the machine's folders.
PAID_FOR = ("ci-eval-cache-format", "v1/reply", "v1/exchange", "v1/first-sampled", "v1/first-watched")
FIXTURES = RELEASES[-1].fixtures


def answer(call):
    if factor := re.search(r"Multiply by (\d)", call.prompt):
        return f"```python\ndef execute(x):\n    return {factor[1]} * x\n```"
    if "pytest" in call.prompt:
        return "```python\nfrom shop.prices import total\n\ndef test_total():\n    assert total([2, -3]) == 5\n```"
    source = (SAMPLE_PROJECT / "shop/shop/prices.py").read_text()
    if "tools" in call.body:
        return source
    return source.partition(call.prompt[-30:])[2].partition("\n")[0] or "amount"


def pin(folder):
    release, environ = check_out_release(RELEASES[-1], folder), environment(folder)
    draft = lay_out(RELEASES[-1], folder / "draft").root
    entry = yaml.safe_load((draft / "policy.yml").read_text())["suites"]["resumed"]["repository"]
    suite = {"kind": "agent", "agent": "none", "repositories": [entry | {"tasks": 1, "kinds": ["function"]}]}
    (draft / "ci-eval.yml").write_text(json.dumps({"sandbox": {"kind": "process"}, "suites": {"tasks": suite}}))
    run_release(release, draft, environ, "-m", "ci_eval", "tasks", "generate", "--out", FIXTURES / "project/tasks")
    root = lay_out(RELEASES[-1], folder).root

    def ci_eval(*arguments):
        run_release(release, root, environ, "-m", "ci_eval", *arguments)

    with Provider(answer, port=PORT):
        ci_eval("run", "--base", "HEAD", "--suite", "fill", "--suite", "multiply", "--suite", "write-tests")
        shutil.copy(root / "ci-eval-out/report.json", FIXTURES)
        ci_eval("run", "--suite", "fill-by-default")
        ci_eval("run", "--config", "later.yml", "--base", "HEAD")
        shutil.copy(root / "ci-eval-out/report.json", FIXTURES / "later-report.json")
    with tarfile.open(FIXTURES / "cache.tar.gz", "w:gz") as archive:
        for name in PAID_FOR:
            archive.add(root / ".ci-eval-cache" / name, name)
    ci_eval("optimize", "shop", "--strategy", "bandit", "--iterations", 4, "--sandbox", "process", "--out", "learned")
    shutil.copy(root / "learned/policy.json", FIXTURES)
    ci_eval("study", "study.yml", "--out", "studied")
    shutil.copy(root / "studied/journal.jsonl", FIXTURES)
    with GitHub() as github, Provider(model) as provider:
        hub = Hub(folder, github, files(provider.url))
        hub.environ = {"KEY": KEY, "INPUT_SANDBOX": "process"}
        run_release(release, folder, hub.prepare(hub.push()).environ, release / "entrypoint.py")
        (FIXTURES / "history.json").write_text(hub.origin.git("show", "ci-eval-data:ci-eval.yml/history.json") + "\n")
    (FIXTURES / "surface.txt").write_text(run_release(release, folder, {}, Path(__file__).with_name("surface.py")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        pin(Path(temporary))
