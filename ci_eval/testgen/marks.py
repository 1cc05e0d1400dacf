"""The file in which people mark suspected bugs as confirmed or dismissed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from ci_eval.config.section import Options, Section

MARKS_VERSION = 1
DEFAULT_FILE = "ci-eval-bugs.yml"

Mark = Literal["confirmed", "dismissed"]
ID_PATTERN = r"^[0-9a-f]{12}$"


class _Marks(Options):
    version: int
    confirmed: tuple[Annotated[str, Field(pattern=ID_PATTERN)], ...] = ()
    dismissed: tuple[Annotated[str, Field(pattern=ID_PATTERN)], ...] = ()


def read_marks(data: bytes, file: str) -> dict[str, Mark]:
    root = Section.from_yaml(data, file)
    root.check_version(MARKS_VERSION)
    marks = root.parse(_Marks)
    if both := sorted({*marks.confirmed} & {*marks.dismissed}):
        raise root.at("dismissed").error(f"`{both[0]}` is also confirmed; keep it in one list")
    found: dict[str, Mark] = dict.fromkeys(marks.confirmed, "confirmed")
    found.update(dict.fromkeys(marks.dismissed, "dismissed"))
    return found


def write_marks(marks: Mapping[str, Mark]) -> bytes:
    lines = [f"version: {MARKS_VERSION}"]
    for kind in ("confirmed", "dismissed"):
        if ids := sorted(id for id, mark in marks.items() if mark == kind):
            lines += [f"{kind}:", *(f'  - "{id}"' for id in ids)]
    return "\n".join([*lines, ""]).encode()
