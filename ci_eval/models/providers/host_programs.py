"""Without a container, a job sees this machine's programs. One made from the checkout runs one side for both."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Command, Job

_SECONDS = 60
# They hold no code of the project, and run what they are given.
_RUNNERS = re.compile(
    r"(?:python|pypy|ruby|perl|php)[\d.]*|node(?:js)?|np[mx]|pnpm|yarn|bunx?|deno|tsx|ts-node|uvx?|poetry|pdm|pipenv"
    r"|hatch|bundle|java|mvn|gradle|go|cargo|dotnet|Rscript|julia|make|just|env|(?:ba|da|z)?sh"
)
_SYSTEM_FOLDERS = ("/bin/", "/usr/bin/")
_WORD = re.compile(r"[\w./+-]+")
_STARTED = re.compile(r"(?:^|[;&|(`])\s*(?:(?:exec|env|\w+=\S*)\s+)*([\w./+-]+)(?![\w=./+-])", re.MULTILINE)
_LOCATE = 'echo "$HOME"; for word; do command -v "$word" || echo; done'
_FIND_MODULES = """
import importlib.util, json, sys
sys.path[0] = sys.argv[1]
print(json.dumps([spec.origin for spec in map(importlib.util.find_spec, sys.argv[2:]) if spec and spec.has_location]))
"""


def outside_code(job: Job, command: Command, folder: str, files: Sequence[File], checkout: Path) -> str | None:
    """A program or a module that the job would take from this machine, and that may hold the project's code."""
    scripts = [file.data.decode(errors="replace") for file in files if re.match(rb"#![^\n]*sh\b", file.data)]
    scripts += [file.data.decode(errors="replace") for file in files if file.path.endswith((".sh", ".bash"))]
    lines = [" ".join(command), *(command[2:3] if command[1:2] == ("-c",) and command[0].endswith("sh") else ())]
    started = list(dict.fromkeys(word for line in (command[0], *lines[1:]) for word in _STARTED.findall(line)))
    named = [word for text in (*lines, *scripts) for word in _WORD.findall(text) if not word.startswith("-")]
    words: list[str] = list(dict.fromkeys([*started, *named]))
    home, *places = _lines(job, ("sh", "-c", _LOCATE, "sh", *words))
    own = tuple(os.path.realpath(each) + "/" for each in (job.root, home))
    root = os.path.realpath(checkout)
    for word, place in zip(words, places, strict=False):
        path = os.path.realpath(place) if place.startswith("/") else ""
        if word.startswith(f"{root}/") and not _RUNNERS.fullmatch(os.path.basename(word)):
            return word
        is_foreign = path and not path.startswith((*own, *_SYSTEM_FOLDERS))
        is_runner = _RUNNERS.fullmatch(os.path.basename(place))
        if is_foreign and not is_runner and (word in started or _leads_into(root, Path(path))):
            return place
    return next((path for path in _modules(job, command, folder, files) if not path.startswith(own)), None)


def _leads_into(root: str, program: Path) -> bool:
    """By its place, its text, or a package of its own environment that was installed from there."""
    records = program.parent.parent.glob("lib/python*/site-packages/*.dist-info/direct_url.json")
    installed = (each for each in records if program.name.encode() in _head(each.with_name("entry_points.txt")))
    texts = [_head(program).partition(b"\n")[2], *map(_head, installed)]
    is_tool = bool({"node_modules", ".venv", "venv"} & set(program.parts))
    return (program.is_relative_to(root) and not is_tool) or any(os.fsencode(root) in text for text in texts)


def _modules(job: Job, command: Command, folder: str, files: Sequence[File]) -> Iterator[str]:
    """Where Python finds the project's packages. After `pip install -e .`, that is the checkout."""
    folders = {PurePosixPath(file.path).parent for file in files if file.path.endswith("/__init__.py")}
    packages = {each.name for each in folders if each.parent not in folders and each.name.isidentifier()}
    if packages:
        python = command[0] if os.path.basename(command[0]).startswith("python") else "python3"
        script = next((word for word in command if word.endswith(".py")), "")
        first = os.path.join(job.root, folder, os.path.dirname(script))
        for line in _lines(job, (python, "-c", _FIND_MODULES, first, *sorted(packages - sys.stdlib_module_names)))[-1:]:
            yield from map(os.path.realpath, json.loads(line))


def _lines(job: Job, command: Command) -> list[str]:
    return job.run(command, timeout=_SECONDS).stdout.decode(errors="replace").splitlines()


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(2**16)
    except OSError:
        return b""
