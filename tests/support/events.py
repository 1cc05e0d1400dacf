"""Webhook payloads by name: small ones of our own, and GitHub's full examples where they are at hand."""

import json

from tests.support.github import REPOSITORY, REPOSITORY_ID
from tests.support.needs import need_shared

_HOME = {"id": REPOSITORY_ID, "full_name": REPOSITORY, "default_branch": "main"}


def own_payload(name):
    """With the keys that `Hub` leaves as they are, or goes through to fill in."""
    kind, _, example = name.partition("/")
    action = example.partition(".")[0]
    pull = {"state": "open", "body": None, "user": {"type": "User"}, "head": {"repo": {}}, "base": {"repo": {}}}
    return {
        "pull_request": {"action": action, "pull_request": pull},
        "issue_comment": {"action": action, "issue": {"state": "open"}, "comment": {}},
        "merge_group": {"action": action, "merge_group": {"base_ref": "refs/heads/main"}},
        "workflow_run": {"action": action, "workflow_run": {"conclusion": "failure", "pull_requests": []}},
        "push": {"created": action == "with-new-branch", "deleted": action != "with-new-branch"},
    }[kind] | {"repository": dict(_HOME)}


def public_payload(name):
    """One of GitHub's own examples, moved to our repository."""
    event = json.loads(need_shared(f"events/{name}.json").read_bytes())
    event["repository"] |= _HOME
    return event
