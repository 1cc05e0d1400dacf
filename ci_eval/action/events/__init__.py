"""One module for each kind of event, with a function `handle(action)` that returns the exit code."""

HANDLERS = {
    "pull_request": "pull_request",
    "merge_group": "merge_group",
    "push": "branch",
    "workflow_dispatch": "branch",
    "schedule": "schedule",
    "issue_comment": "command",
    "workflow_run": "relay",
}
