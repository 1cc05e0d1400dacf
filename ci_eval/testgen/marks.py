"""The file in which people mark suspected bugs as confirmed or dismissed."""

from __future__ import annotations

import re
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


def write_marks(marks: Mapping[str, Mark], earlier: str = "") -> bytes:
    """Keeps the comments of the `earlier` text: those above or beside an id stay with it, and the rest go first."""
    above, beside, pending, lines = dict[str, list[str]](), dict[str, str](), list[str](), list[str]()
    for line in earlier.splitlines():
        code, sign, comment = line.partition("#")
        if found := re.search(r"[0-9a-f]{12}", code):
            above[found[0]], beside[found[0]], pending = pending, f"  #{comment}" * bool(sign), []
            continue
        pending += [sign + comment] * bool(sign)
        if code.strip():
            lines, pending = lines + pending, []
    lines += [*pending, f"version: {MARKS_VERSION}"]
    for kind in ("confirmed", "dismissed"):
        ids = sorted(id for id, mark in marks.items() if mark == kind)
        lines += [f"{kind}:"] * bool(ids)
        for id in ids:
            lines += [*(f"  {comment}" for comment in above.get(id, ())), f'  - "{id}"{beside.get(id, "")}']
    return "\n".join([*lines, ""]).encode()
