import shutil
import subprocess
import sys

import pytest
import yaml

from ci_eval.action.events import HANDLERS
from ci_eval.action.settings import INPUTS
from ci_eval.cache import DEFAULT_FOLDER
from tests.support.needs import PROJECT, need_program
from tests.support.repos import Repo

OURS = sorted((PROJECT / ".github/workflows").iterdir())
FOR_USERS = sorted((PROJECT / "templates/init/workflows").iterdir())
each_for_users = pytest.mark.parametrize("path", FOR_USERS, ids=lambda path: path.name)


def load(path):
    return yaml.load(path.read_text(), yaml.BaseLoader)


def using(job, action):
    return [step for step in job["steps"] if step.get("uses", "").startswith(action)]


def test_actionlint_passes_every_workflow(repo):
    """Ours stands in for the published action, so that its inputs and outputs are checked too."""
    repo.write({name: (PROJECT / name).read_bytes() for name in ("action.yml", "Dockerfile")})
    repo.write({f".github/workflows/{path.name}": path.read_bytes() for path in OURS})
    for path in FOR_USERS:
        repo.write({f".github/workflows/user-{path.name}": path.read_bytes().replace(b"org/ci-eval@v1", b"./")})
    done = subprocess.run([need_program("actionlint"), "-no-color"], cwd=repo.root, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_action_yml_is_valid_and_lists_what_the_code_reads():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.github-actions"]
    subprocess.run([*check, PROJECT / "action.yml"], check=True)
    action = load(PROJECT / "action.yml")
    assert tuple(action["inputs"]) == INPUTS
    assert list(action["outputs"]) == ["verdict", "report", "spend-usd"]


def test_the_action_for_pods_passes_on_every_input_and_output():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.github-actions"]
    subprocess.run([*check, PROJECT / "pods/action.yml"], check=True)
    action, usual = load(PROJECT / "pods/action.yml"), load(PROJECT / "action.yml")
    assert (tuple(action["inputs"]), list(action["outputs"])) == (INPUTS, list(usual["outputs"]))
    passed = {f"INPUT_{name.upper()}": f"${{{{ inputs.{name} }}}}" for name in INPUTS}
    assert passed.items() <= action["runs"]["steps"][-1]["env"].items()


@each_for_users
def test_a_workflow_always_reports_and_keeps_what_was_paid_for(path):
    workflow = load(path)
    assert set(workflow["on"]) <= set(HANDLERS)
    assert not any(word in str(workflow["on"]) for word in ("paths", "branches-ignore"))
    for job in workflow["jobs"].values():
        assert all(step["if"].startswith("always()") for step in using(job, "actions/cache/save"))
        assert all("ref" not in step["with"] for step in using(job, "actions/checkout"))
        if "pull_request" in workflow["on"]:
            assert job.get("if", "always()") == "always()"
            assert bool(using(job, "actions/cache/restore")) == bool(using(job, "actions/cache/save"))


def test_pull_requests_and_commands_restore_what_the_baseline_saves():
    jobs = {name: job for path in FOR_USERS if "sharded" not in path.name for name, job in load(path)["jobs"].items()}
    [saved] = (step["with"] for step in using(jobs["baseline"], "actions/cache/save"))
    for name in ("ci-eval", "command", "baseline"):
        restored = using(jobs[name], "actions/cache/restore")[0]["with"]
        assert saved["key"].startswith(restored["restore-keys"])
        assert saved["path"] == restored["path"] == DEFAULT_FOLDER
    assert not using(jobs["command"], "actions/cache/save")


def test_the_relay_finds_the_gates_report_and_has_no_key():
    bot, gate, sharded = (load(FOR_USERS[0].with_name(f"ci-eval{end}.yml")) for end in ("-bot", "", "-sharded"))
    relay = bot["jobs"]["relay"]
    assert "secrets." not in str(relay)
    for workflow in (gate, sharded):
        assert bot["on"]["workflow_run"]["workflows"] == [workflow["name"]]
        [upload] = using(workflow["jobs"]["ci-eval"], "actions/upload-artifact")
        assert upload["with"]["name"] == using(relay, "actions/download-artifact")[0]["with"]["name"]


def test_a_release_names_the_image_and_moves_the_major_tag(repo, tmp_path):
    origin = Repo(tmp_path / "origin")
    repo.git("remote", "add", "origin", str(origin.root))
    shutil.copy(PROJECT / "action.yml", repo.root)
    for version in ("1.0.0", "1.1.0"):
        tip = repo.commit()
        image = f"registry.invalid/org/ci-eval@sha256:{version}"
        subprocess.run([PROJECT / ".github/tag-release.sh", version, image], cwd=repo.root, check=True)
        repo.git("switch", "-q", "main")
        assert yaml.safe_load(origin.git("show", "v1:action.yml"))["runs"]["image"] == f"docker://{image}"
        assert origin.git("rev-parse", "v1^", f"v{version}^").split() == [tip, tip]
    assert origin.git("tag").split() == ["v1", "v1.0.0", "v1.1.0"]
