"""A hole, and the file that lists holes: testbed's JSON, with keys added that testbed ignores."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from ci_eval.config.json_files import parse_json
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError

FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 * 2**20

Kind = Literal["line", "block", "function"]


@dataclass(frozen=True, slots=True)
class Hole:
    file: str  # from the repository's root
    line: int  # from 0
    character: int  # from 0, in code points
    kind: Kind = "line"
    lines: int | None = 1  # None leaves it to the syntax tree
    # Of the text that it cuts, and of the lines above and below, by which it is found again.
    hash: str | None = None
    context: str | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}:{self.character}"

    def as_entry(self) -> dict[str, Any]:
        entry = {
            "file": self.file,
            "cursor": {"line": self.line, "character": self.character},
            "kind": self.kind,
            "lines": None if self.kind == "line" else self.lines,
            "hash": self.hash,
            "context": self.context,
            "version": FORMAT_VERSION,
        }
        return {key: value for key, value in entry.items() if value is not None}


class _Cursor(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True)

    line: int = Field(ge=0)
    character: int = Field(ge=0)


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    file: str = Field(min_length=1)
    cursor: _Cursor
    kind: Kind = "line"
    lines: int | None = Field(None, ge=1, strict=True)
    hash: str | None = Field(None, pattern="^[0-9a-f]+$")
    context: str | None = Field(None, pattern="^[0-9a-f]+$")
    version: int = Field(FORMAT_VERSION, strict=True)

    @field_validator("file")
    @classmethod
    def _inside_the_repository(cls, file: str) -> str:
        path = posixpath.normpath(file.replace("\\", "/"))
        if path.startswith("/") or path.split("/")[0] == ".." or "\0" in path:
            raise ValueError(f"`{file}` leaves the repository; give a path from the repository's root")
        return path

    def hole(self) -> Hole:
        lines = 1 if self.kind == "line" else self.lines
        return Hole(self.file, self.cursor.line, self.cursor.character, self.kind, lines, self.hash, self.context)


def read_holes(data: bytes, name: str) -> list[Hole]:
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{name} is over {MAX_FILE_BYTES // 2**20} MiB; keep fewer holes in it")
    fix = "write it with `ci-eval holes generate`"
    entries = parse_json(decode(data, name), name, f"fix it, or {fix}")
    if not isinstance(entries, list):
        raise ConfigError(f"{name}: a holes file is a list of entries with `file` and `cursor`; {fix}")
    if not entries:
        raise ConfigError(f"{name} lists no holes; {fix}")
    root = Section.from_value(entries, name)
    return [_read_entry(root.at(index)) for index in range(len(entries))]


def _read_entry(section: Section) -> Hole:
    section.check_version(FORMAT_VERSION)
    return section.parse(_Entry).hole()


def write_holes(holes: Iterable[Hole]) -> bytes:
    """A line for each hole, so that diffs stay readable."""
    return ("[\n" + ",\n".join(f"  {json.dumps(hole.as_entry())}" for hole in holes) + "\n]\n").encode()
