"""One line of what `ci-eval doctor` finds."""

from __future__ import annotations

from typing import Literal

from ci_eval.results import Record


class Check(Record):
    subject: str
    state: Literal["ok", "note", "problem"]
    message: str  # of a problem or a note, with the fix
