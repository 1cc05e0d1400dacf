"""A repository on the loopback GitHub, and a runner that starts the action as GitHub's would."""

import contextlib
import io
import json
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ci_eval.action.main import main
from ci_eval.results import read_report
from tests.support.events import own_payload
from tests.support.github import REPOSITORY
from tests.support.repos import Repo


@dataclass(frozen=True)
class Change:
    number: int
    head: str
    merge: str
    base: str
    facts: dict  # the pull request as the API gave it at the time


@dataclass(frozen=True)
class Trigger:
    name: str
    event: dict
    sha: str
    ref: str = "refs/heads/main"


@dataclass(frozen=True)
class Step:
    """One start of the action, with the folders that the runner would mount."""

    folder: Path
    environ: dict
    code: int | None = None
    log: str = ""

    @property
    def workspace(self):
        return self.folder / "workspace"

    @property
    def outputs(self):
        return dict(line.split("=", 1) for line in (self.folder / "file_commands/output").read_text().splitlines())

    @property
    def summary(self):
        return (self.folder / "file_commands/summary").read_text()

    @property
    def report(self):
        return read_report(self.workspace / self.outputs["report"])

    @property
    def result(self):
        return self.code, self.outputs["verdict"]

    @property
    def annotations(self):
        return re.findall("^::.*", self.log, re.MULTILINE)


class Hub:
    def __init__(self, folder, github, files):
        self.folder = folder
        self.github = github
        self.origin = Repo(folder / "origin")
        self.origin.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.origin.commit(files)
        self.url = self.origin.root.as_uri()
        self.environ = {}
        self.payload = own_payload
        self._runs = count(1)
        github.git_root = folder

    def serve_over_http(self):
        self.url = f"{self.github.server_url}/origin/.git"

    @property
    def tip(self):
        return self.origin.git("rev-parse", "main")

    def propose(self, files, number=2, **facts):
        """Pushes to a pull request, opening it if need be, and makes its test merge."""
        git, branch = self.origin.git, f"change-{number}"
        git("switch", "-q", *([] if git("branch", "--list", branch) else ["-c"]), branch)
        head = self.origin.commit(files)
        git("switch", "-q", "main")
        git("update-ref", f"refs/pull/{number}/head", head)
        self.github.put_pull(number, head, self.tip, branch=branch, **facts)
        return self.remerge(number)

    def remerge(self, number=2):
        """As GitHub does, this leaves the pull request's `base.sha` behind when main has moved."""
        git, facts, base = self.origin.git, self.github.pulls[number], self.tip
        head = facts["head"]["sha"]
        merge = git("commit-tree", "-p", base, "-p", head, "-m", "merge", git("merge-tree", "--write-tree", base, head))
        git("update-ref", f"refs/pull/{number}/merge", merge)
        return Change(number, head, merge, base, facts)

    def pull_request(self, change, example="opened.payload"):
        event = self.payload(f"pull_request/{example}")
        pull = event["pull_request"]
        event["number"] = pull["number"] = change.number
        pull["user"]["login"] = change.facts["user"]["login"]
        for side in ("head", "base"):
            pull[side] |= {"sha": change.facts[side]["sha"], "ref": change.facts[side]["ref"]}
            pull[side]["repo"]["id"] = change.facts[side]["repo"]["id"]
        return Trigger("pull_request", event, change.merge, f"refs/pull/{change.number}/merge")

    def comment(self, change, login, body):
        event = self.payload("issue_comment/created.payload")
        event["issue"] |= {"number": change.number, "pull_request": {"url": change.facts["url"]}}
        event["comment"] |= self.github.add_comment(change.number, login, body)
        return Trigger("issue_comment", event, self.tip)

    def merge_group(self, change):
        event = self.payload("merge_group/checks_requested.payload")
        ref = f"refs/heads/gh-readonly-queue/main/pr-{change.number}-{change.base}"
        queued = self.origin.git("commit-tree", "-p", change.base, "-m", "squashed", f"{change.merge}^{{tree}}")
        self.origin.git("update-ref", ref, queued)
        event["merge_group"] |= {"head_sha": queued, "head_ref": ref, "base_sha": change.base}
        return Trigger("merge_group", event, queued, ref)

    def workflow_run(self, change):
        event, head = self.payload("workflow_run/completed.payload"), change.facts["head"]
        event["workflow_run"] |= {
            "event": "pull_request",
            "head_sha": head["sha"],
            "head_branch": head["ref"],
            "head_repository": head["repo"],
            "actor": change.facts["user"],
        }
        return Trigger("workflow_run", event, self.tip)

    def push(self, branch="main", name="push"):
        sha, ref = self.origin.git("rev-parse", branch), f"refs/heads/{branch}"
        event = self.payload("push/with-new-branch.payload") | {"after": sha, "ref": ref}
        events = {"push": event, "workflow_dispatch": {"repository": event["repository"]}, "schedule": {}}
        return Trigger(name, events[name], sha, ref)

    def prepare(self, trigger, *, token="write-token", checkout=None, env=None, **inputs):
        """Does what the runner and actions/checkout do before the action starts."""
        number = next(self._runs)
        folder = self.folder / f"run-{number}"
        for name in ("file_commands", "home", "runner_temp", "workflow"):
            (folder / name).mkdir(parents=True)
        (folder / "workflow/event.json").write_text(json.dumps(trigger.event))
        clone = Repo(folder / "workspace")
        clone.git("remote", "add", "origin", self.url)
        clone.git("fetch", "-q", "--depth=1", self.origin.root.as_uri(), checkout or trigger.sha)
        clone.git("checkout", "-q", "FETCH_HEAD")
        environ = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": "octocat",
            "GITHUB_API_URL": self.github.api_url,
            "GITHUB_EVENT_NAME": trigger.name,
            "GITHUB_EVENT_PATH": f"{folder}/workflow/event.json",
            "GITHUB_OUTPUT": f"{folder}/file_commands/output",
            "GITHUB_REF": trigger.ref,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": str(number),
            "GITHUB_SERVER_URL": self.github.server_url,
            "GITHUB_SHA": trigger.sha,
            "GITHUB_STEP_SUMMARY": f"{folder}/file_commands/summary",
            "GITHUB_WORKSPACE": f"{folder}/workspace",
            "INPUT_GITHUB-TOKEN": token,
            "RUNNER_TEMP": f"{folder}/runner_temp",
            **self.environ,
            **{f"INPUT_{name.upper().replace('_', '-')}": str(value) for name, value in inputs.items()},
            **(env or {}),
        }
        return Step(folder, environ)

    def run(self, trigger, **options):
        return self.start(self.prepare(trigger, **options))

    def start(self, step):
        with contextlib.redirect_stdout(io.StringIO()) as log:
            code = main(step.environ)
        print(log.getvalue())  # pytest shows it if the test fails
        return Step(step.folder, step.environ, code, log.getvalue())
