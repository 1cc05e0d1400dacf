"""What the action tells the runner: log lines, annotations, outputs and the step summary."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_eval.errors import CiEvalError
from ci_eval.report.escape import clip, log_text, workflow_command
from ci_eval.run.progress import LineProgress

_MAX_ANNOTATION = 4000


class WorkflowLog(LineProgress):
    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(lambda line: _print(log_text(line)))
        self._outputs = environ.get("GITHUB_OUTPUT")
        self._summary = environ.get("GITHUB_STEP_SUMMARY")

    def annotate(self, level: str, message: str, file: str | None = None, line: int | None = None) -> None:
        _print(workflow_command(level, clip(message, _MAX_ANNOTATION), file=file, line=line or None, title="ci-eval"))

    @contextmanager
    def trying(self, deed: str) -> Iterator[None]:
        """For whatever the verdict must outlive: a failure is a warning."""
        try:
            yield
        except (CiEvalError, OSError) as error:
            self.annotate("warning", f"Could not {deed}: {error}")

    def set_outputs(self, outputs: Mapping[str, str]) -> None:
        end = uuid.uuid4().hex
        # A line break in a plain value would start another output.
        lines = (
            f"{name}={value}\n" if value.isprintable() else f"{name}<<{end}\n{value}\n{end}\n"
            for name, value in outputs.items()
        )
        with self.trying("set the outputs"):
            _append(self._outputs, "".join(lines))

    def summarise(self, markdown: str) -> None:
        with self.trying("write the step summary"):
            _append(self._summary, f"{markdown}\n")


def hand_back(workspace: Path, folders: Iterable[Path]) -> None:
    """We run as root, and what root leaves in a workspace breaks the next checkout on a runner that is reused."""
    with suppress(OSError):
        owner = workspace.stat()
        if os.geteuid() != 0 or owner.st_uid == 0:
            return
        for folder in (each for each in folders if not each.is_symlink()):
            inside = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
            for path in (folder, *(each for each in folder.parents if workspace in each.parents), *inside):
                with suppress(OSError):
                    if path.lstat().st_uid == 0:
                        os.lchown(path, owner.st_uid, owner.st_gid)


def _print(line: str) -> None:
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def _append(path: str | None, text: str) -> None:
    if path:
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
