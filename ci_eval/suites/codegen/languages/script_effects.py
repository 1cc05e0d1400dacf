"""Lays what a script did beside what it should have done, as two values to compare."""

from __future__ import annotations

import posixpath
from typing import Any

from pydantic import Field

from ci_eval.config.section import Options

Output = dict[str, Any]


class ExpectedFile(Options):
    """One entry of `files`. Plain text stands for `text`, and `null` for a file or folder that is removed. `old/:
    {}` is a folder."""

    text: str | None = None
    """What it holds."""
    mode: str | None = Field(None, pattern=r"^[0-7]{1,4}$")
    """Such as `"755"`."""
    link: str | None = None
    """Where this symbolic link leads."""


class ScriptEffects(Options):
    """What a Bash case expects. Only what is given is compared. Plain text stands for `stdout`."""

    stdout: str | None = None
    """What the script prints."""
    # Those that it makes or changes; None for one that it removes. A folder's name ends in a slash.
    files: dict[str, ExpectedFile | None] | None = None
    """What it makes or changes, by path. All else must stay as it was."""
    status: int | None = None
    """Its exit status."""


def beside_reference(reference: Output, output: Output) -> tuple[Any, Any]:
    names = sorted({*reference["changed"], *output["changed"]})
    # Right scripts differ in which files they write again unaltered, so that counts only where nothing else is done.
    only_touches = reference["touched"] and not reference["changed"]

    def view(each: Output) -> Any:
        files = {name: entry for name in names if (entry := _entry(each, name)) is not None}
        whole = {key: each[key] for key in ("stdout", "status", *["touched"] * bool(only_touches))}
        return _trimmed(whole | ({"files": files} if names else {}))

    return view(reference), view(output)


def beside_expected(expected: ScriptEffects, output: Output) -> tuple[Any, Any]:
    wanted = expected.model_dump(exclude={"files"}, exclude_none=True)
    found = {key: output[key] for key in wanted}
    if expected.files is not None:
        wanted["files"], found["files"] = _files(expected.files, output)
    return _trimmed(wanted), _trimmed(found)


def _files(listed: dict[str, ExpectedFile | None], output: Output) -> tuple[dict[str, Any], dict[str, Any]]:
    wanted: dict[str, Any] = {}
    found: dict[str, Any] = {}
    for path, file in listed.items():
        name = posixpath.normpath(path)
        name += "/" * (path.endswith("/") or any(f"{name}/" in output[key] for key in ("entries", "changed")))
        if file:
            said = file.model_dump(exclude_none=True) | ({"mode": f"{int(file.mode, 8):o}"} if file.mode else {})
            is_folder = path.endswith("/")
            wanted[name if is_folder else name.rstrip("/")] = said
        if (entry := _entry(output, name)) is not None:
            found[name] = {key: value for key, value in entry.items() if not file or key in wanted.get(name, entry)}
    gone = [f"{posixpath.normpath(path)}/" for path, file in listed.items() if not file]
    for name, before in output["changed"].items():
        now = _entry(output, name)
        is_listed = name in wanted or name in found or (now is None and f"{name}/".startswith(tuple(gone)))
        # A folder may come or go with a file that is listed.
        is_implied = (
            None in (before, now) and name.endswith("/") and any(each.startswith(name) for each in (*wanted, *gone))
        )
        if not (is_listed or is_implied):
            found[name] = "new" if before is None else "removed" if now is None else "changed"
    return wanted, found


def _entry(output: Output, name: str) -> dict[str, Any] | None:
    entry: dict[str, Any] | None = output["entries"].get(name)
    return entry | {"text": output["files"][name]} if entry and name in output["files"] else entry


def _trimmed(value: Any) -> Any:
    """Line ends at the end do not count, as with the shell's own `$(...)`."""
    if isinstance(value, dict):
        return {key: _trimmed(each) for key, each in value.items()}
    return value.rstrip("\n") if isinstance(value, str) else value
