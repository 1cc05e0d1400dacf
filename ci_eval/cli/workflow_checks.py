"""The part of `ci-eval doctor` that reads the repository's workflows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ci_eval.cli.check import Check
from ci_eval.cli.scaffold.action_name import ADVICE, unfinished_workflows
from ci_eval.config.section import Section
from ci_eval.errors import ConfigError

_RUNS_US = re.compile(rb"uses: *\S*ci-eval(/pods)?@|ci-eval run\b")


def check_workflows(root: Path) -> Iterator[Check]:
    if paths := unfinished_workflows(root):
        yield Check(subject="workflows", state="note", message=f"in {', '.join(path.name for path in paths)}, {ADVICE}")
    for path in filter(_misses_retargeting, sorted(root.glob(".github/workflows/*.y*ml"))):
        message = (
            f"{path.name} does not run when a pull request moves to another base branch, so an old pass would stand; "
            "give `pull_request` the `types: [opened, synchronize, reopened, edited]`"
        )
        yield Check(subject="workflows", state="problem", message=message)


def _misses_retargeting(path: Path) -> bool:
    with suppress(ConfigError, OSError):
        if _RUNS_US.search(data := path.read_bytes()):
            events = Section.from_yaml(data, path.name).at("on")
            names = events.value if isinstance(events.value, list | dict) else [events.value]
            return "pull_request" in names and "edited" not in (events.at("pull_request", "types").value or ())
    return False
