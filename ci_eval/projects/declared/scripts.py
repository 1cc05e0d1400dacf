"""The commands of a shell script, and those that it comes to run through the project's own scripts and Makefile."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from ci_eval.projects.declared.env_files import Files
from ci_eval.toolchains.declared import file_text

# These only find the project's environment, which a job's commands have already.
LAUNCHER = r"(?:(?:uv|poetry|pipenv|pdm|hatch|rye) run(?: --(?:extra|group|with|python) \S+| --[\w=-]+)* )"
_SCRIPT_CALL = re.compile(rf"{LAUNCHER}?(?:(?:ba)?sh (?:-\w+ )?)?([\w./-]*/[\w.-]+|[\w.-]+\.sh)(?: .*)?")
_ASSIGNMENT = r"""\w+=(?:"[^"]*"|'[^']*'|[^\s"']*)"""
_MAKE_CALL = re.compile(rf"(?:{_ASSIGNMENT} )*{LAUNCHER}?make((?: (?:{_ASSIGNMENT}|[\w-]+))+)")
_MAX_DEPTH = 3
_MAX_CALLS = 30


def commands_of(script: str) -> list[str]:
    lines = re.sub(r"\\\r?\n\s*", " ", script).splitlines()
    parts = (part.strip() for line in lines if not line.lstrip().startswith("#") for part in line.split(" && "))
    return list(filter(None, parts))


def called_by(command: str, files: Files, folder: str, depth: int = 0) -> Iterator[str]:
    """Itself, unless it calls a shell script or targets of `make`."""

    def text(path: str) -> str:
        return file_text(files, posixpath.normpath(posixpath.join(folder, path)))

    inner: list[str] = []
    if (call := _SCRIPT_CALL.fullmatch(command)) and re.search(r"\bsh\b|bash", f"{call[1]} {text(call[1]):.30}"):
        inner = commands_of(text(call[1]))
    elif call := _MAKE_CALL.fullmatch(command):
        assigned, targets = re.findall(_ASSIGNMENT, command), re.sub(_ASSIGNMENT, "", call[1]).split()
        inner = [each for target in targets for each in _recipe(text("Makefile"), target, assigned)]
        inner = inner and [*(f"export {each}" for each in assigned), *inner]
    if not inner or depth == _MAX_DEPTH:
        yield command
        return
    for index, each in enumerate(inner):
        yield from called_by(each, files, folder, depth + 1 if index < _MAX_CALLS else _MAX_DEPTH)


def _recipe(makefile: str, target: str, assigned: Sequence[str]) -> list[str]:
    makefile = re.sub(r"\\\r?\n\s*", " ", makefile)
    rule = re.search(rf"(?m)^{re.escape(target)} *:(?!=)([^#\n]*).*((?:\n\t.*)*)", makefile)
    if not rule:
        return []
    values = dict(re.findall(r"(?m)^(\w+) *[:?]?= *(.*?)\s*$", makefile)) | {"MAKE": "make"}
    values |= {name: value.strip("\"'") for name, _, value in (each.partition("=") for each in assigned)}
    script = re.sub(r"\$[({](\w+)[)}]", lambda each: values.get(each[1], each[0]), rule[2])
    return [*(f"make {each}" for each in rule[1].split()), *commands_of(re.sub(r"\n\t[@+-]*", "\n", script))]
