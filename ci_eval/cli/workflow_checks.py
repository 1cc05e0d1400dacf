"""The part of `ci-eval doctor` that reads the repository's workflows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ci_eval.cli.check import Check
from ci_eval.cli.scaffold.action_name import ADVICE, unfinished_workflows
from ci_eval.config.section import Section
from ci_eval.config.text import decode_leniently
from ci_eval.errors import ConfigError

_RUNS_US = re.compile(r"uses: *\S*ci-eval(/pods)?@|ci-eval run\b")


def check_workflows(root: Path) -> Iterator[Check]:
    if paths := unfinished_workflows(root):
        yield Check(subject="workflows", state="note", message=f"in {', '.join(path.name for path in paths)}, {ADVICE}")
    for path in filter(Path.is_file, sorted(root.glob(".github/workflows/*.y*ml"))):
        if message := _fault_of(path):
            yield Check(subject="workflows", state="problem", message=message)


def _fault_of(path: Path) -> str:
    try:
        if not _RUNS_US.search(decode_leniently(data := path.read_bytes())):
            return ""
        events = Section.from_yaml(data, path.name).at("on")
    except (ConfigError, OSError) as error:
        return str(error)
    names = events.value if isinstance(events.value, list | dict) else [events.value]
    if "pull_request" not in names or "edited" in (events.at("pull_request", "types").value or ()):
        return ""
    return (
        f"{path.name} does not run when a pull request moves to another base branch, so an old pass would stand; "
        "give `pull_request` the `types: [opened, synchronize, reopened, edited]`"
    )
