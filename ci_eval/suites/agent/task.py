"""What an agent is given to do, wherever it came from, and what is the same in judging any task."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Recipe
from ci_eval.suites.agent.workspace import Edits, Grade, History, Work, WorkspaceClient

_LONGEST_COMPARED = 200_000  # bytes; a diff takes quadratic time at worst


class Handover(Protocol):
    """Takes more from an agent's job than its edits to the workspace."""

    @property
    def identity(self) -> str: ...

    def begin(self, files: WorkspaceClient) -> None: ...

    def end(self, files: WorkspaceClient, work: Work) -> Work: ...


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """What an agent gets of a task, and how its work is taken."""

    instruction: str
    recipe: Recipe
    edits: Edits = field(default_factory=dict)  # laid over what the recipe set up; their old text is hidden
    own_folders: Sequence[str] | None = None  # those of the project's files; None if they are not known
    seconds: float | None = None
    has_network: bool = False
    is_local: bool = False  # of the repository that the change edits
    history: History = History.REPLACED
    handover: Handover | None = None


class Task(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def group(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def fingerprint(self) -> str: ...

    @property
    def assignment(self) -> Assignment:
        """For one with no flaw."""

    @property
    def answers(self) -> Collection[bytes]:
        """The contents of its hidden tests and of its solution's files."""

    def flaw(self) -> str | None:
        """None if its solution passes twice and doing nothing fails. Raises `SetupError` if it cannot be set up."""

    def grade(self, work: Work, rerun: str = "") -> Grade:
        """Each `rerun` names a further run of the tests."""

    def grade_solution(self) -> Grade: ...


def diff_of(before: Edits, edits: Edits) -> str:
    return "".join(line for path in sorted(edits) for line in _file_diff(path, before.get(path), edits[path]))


def _file_diff(path: str, old: File | None, new: File | None) -> Iterable[str]:
    data = [(b"link to " * file.is_link + file.data) if file else b"" for file in (old, new)]
    if data[0] == data[1] and bool(old) == bool(new):
        return ()
    heading = [f"--- {f'a/{path}' if old else '/dev/null'}\n", f"+++ {f'b/{path}' if new else '/dev/null'}\n"]
    if (is_binary := any(b"\0" in each for each in data)) or max(map(len, data)) > _LONGEST_COMPARED:
        return [*heading, f"{'Binary' if is_binary else 'Large'} file: {len(data[0]):,} → {len(data[1]):,} bytes\n"]
    was, now = (each.decode(errors="replace").splitlines() for each in data)
    return [*heading, *(f"{line}\n" for line in list(difflib.unified_diff(was, now, lineterm=""))[2:])]
