"""Files of `NAME=value` lines, and the `${NAME}` in them and in Compose files."""

from __future__ import annotations

import io
import posixpath
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from dotenv.parser import parse_stream

from ci_eval.config.text import decode, decode_leniently
from ci_eval.errors import ConfigError

Files = Mapping[str, bytes]

EXAMPLES = tuple(
    form.format(word)
    for form in (".env.{}", ".env-{}", ".env_{}", "env.{}", "{}.env", ".{}.env", ".env.local.{}")
    for word in ("example", "sample", "template", "dist")
)
FOR_TESTS = (
    *(".env.test", ".env.testing", ".env.ci", ".test.env", "test.env"),
    *(".env.test.example", ".env.test.sample", ".env.testing.example"),
)
_REFERENCE = re.compile(r"\$(?:\$|\{(\w+)(?:(:?)([-?+])((?:[^{}]|\{[^{}]*\})*))?\}|([A-Za-z_]\w*))")
# A job fills these in.
_OF_THE_JOB = {name: f"${{{name}}}" for name in ("HOME", "PATH", "CI_EVAL_ROOT", "CI_EVAL_SCRATCH")}


def read_env_file(files: Files, path: str, known: Mapping[str, str], *, is_strict: bool = False) -> dict[str, str]:
    """`known` is for its references; this machine's variables never are. Raises `ConfigError` if it `is_strict`."""
    found: dict[str, str] = {}
    text = decode(files[path], path) if is_strict else decode_leniently(files[path])
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string
        if line.key and line.value is not None and re.fullmatch(r"[A-Za-z_][\w.-]*", line.key):
            is_literal = written.partition("=")[2].lstrip().startswith("'")
            found[line.key] = line.value if is_literal else fill_in(line.value, {**known, **found}, is_compose=False)
        elif is_strict and (line.error or line.key):
            number = line.original.line + written[: -len(written.lstrip())].count("\n")
            raise ConfigError(f"{path}:{number}: this is not NAME=value; write it so, or begin the line with #")
    return found


def fill_in(text: str, known: Mapping[str, str], *, is_compose: bool = True) -> str:
    """Only Compose takes `$NAME` and `$$`; elsewhere they are more likely part of a password."""

    def value_of(match: re.Match[str]) -> str:
        name, needs_text, operator, other = match[1] or match[5], match[2], match[3], match[4]
        if not match[1] and not is_compose:
            return match[0]
        value = {**_OF_THE_JOB, **known}.get(name) if name else "$"
        is_set = value is not None and (bool(value) or not needs_text)
        if operator == ("+" if is_set else "-"):
            return fill_in(other, known, is_compose=is_compose)
        return value or ""

    return _REFERENCE.sub(value_of, text)


def first_of(files: Files, folders: Iterable[str], names: Iterable[str]) -> str | None:
    """The first that is there and that git would not ignore."""
    paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders for name in names)
    return next((path for path in paths if path in files and not is_private(files, path)), None)


def is_private(files: Files, path: str) -> bool:
    """Whether it is someone's own `.env`. A source leaves those out, unless it is a plain folder or an archive."""
    name, folder, is_ignored = posixpath.basename(path), "", False
    if name in EXAMPLES or name in FOR_TESTS:
        return False
    for part in path.split("/"):
        for line in decode_leniently(files.get(f"{folder}.gitignore", b"")).splitlines():
            pattern = line.strip().removeprefix("!").removeprefix("**/")
            inner = PurePosixPath(path.removeprefix(folder))
            ways = [way for each in (inner, *inner.parents[:-1]) for way in (each.name, str(each))]
            if any(fnmatchcase(way, pattern.strip("/")) for way in ways):
                is_ignored = not line.startswith("!")
        folder += f"{part}/"
    return is_ignored
