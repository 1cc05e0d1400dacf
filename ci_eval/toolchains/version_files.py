"""Finds the versions that a project names for its version managers, in its workflows and in its Dockerfiles."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import yaml

from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import WORKFLOW, file_text, table, texts
from ci_eval.toolchains.versions import Declaration, Force, Runtime, dotted

_NUMBER = r"(\d+(?:\.\d+)*)"
# The version may follow a vendor's name, as in `temurin-17.0.9` or `temurin64-17`.
_VALUE = rf"[\"'\[ ]*(?:v|[a-z][\w-]*?[-@])?{_NUMBER}"
_ALONE = rf"^{_VALUE}"
_OWN_FILES = {
    "python": {".python-version": _ALONE, "runtime.txt": _ALONE, "Pipfile": rf"^python_(?:full_)?version *={_VALUE}"},
    "node": {".nvmrc": _ALONE, ".node-version": _ALONE},
    "java": {".java-version": _ALONE, ".sdkmanrc": rf"^java *={_VALUE}", "system.properties": rf"version *={_VALUE}"},
    "go": {".go-version": _ALONE},
}
_SHARED_FILES = (".tool-versions", "mise.toml", ".mise.toml", ".config/mise.toml")
_NODE_NAMES = {"fermium": 14, "gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}
_IMAGES = {
    "python": r"python:|uv:\S*python",
    "node": r"node:",
    "java": r"(?:eclipse-temurin|openjdk|amazoncorretto):|(?:maven|gradle):\S*?(?:jdk|temurin|corretto)-?",
}


def enclosing_folders(project: Project) -> list[str]:
    """Those whose files speak for the code under test, the nearest first."""
    inner = PurePosixPath(project.src_path)
    return [str(each).removeprefix(".") if each == PurePosixPath() else str(each) for each in (inner, *inner.parents)]


def pins(project: Project, runtime: Runtime) -> Iterator[Declaration]:
    shared = rf"^{runtime.name}(?:js|lang)?[ \t=]+(?:\{{ *version *=)?{_VALUE}"
    for folder in enclosing_folders(project):
        for name, pattern in (_OWN_FILES[runtime.name] | dict.fromkeys(_SHARED_FILES, shared)).items():
            text = file_text(project.contents, path := posixpath.join(folder, name))
            text = re.sub(r"lts/(\w+)", lambda match: str(_NODE_NAMES.get(match[1].lower(), "")), text)
            if found := re.findall(pattern, text, re.MULTILINE):
                yield Declaration(_as_range(found, runtime), path, Force.PIN)


def hints(project: Project, runtime: Runtime) -> Iterator[Declaration]:
    files = project.contents
    tested = {path: list(_in_workflow(files, path, runtime)) for path in sorted(files) if WORKFLOW.fullmatch(path)}
    if versions := [each for found in tested.values() for each in found]:
        yield Declaration(_as_range(versions, runtime), max(tested, key=lambda path: len(tested[path])), Force.HINT)
    pattern = rf"(?im)^FROM\s+(?:--\S+\s+)*(?:\S+/)?(?:{_IMAGES[runtime.name]}){_NUMBER}"
    for folder in enclosing_folders(project):
        for path in (posixpath.join(folder, name) for name in ("Dockerfile", "Containerfile", "docker/Dockerfile")):
            if found := re.findall(pattern, file_text(files, path)):
                yield Declaration(_as_range(found[:1], runtime), path, Force.HINT)


def _as_range(versions: list[str], runtime: Runtime) -> str:
    if runtime.name == "java":
        versions = [each.removeprefix("1.") for each in versions]
    return " || ".join(dict.fromkeys(versions))


def _in_workflow(files: Mapping[str, bytes], path: str, runtime: Runtime) -> Iterator[str]:
    workflow: Any = None
    with suppress(yaml.YAMLError, RecursionError):
        workflow = yaml.load(file_text(files, path), yaml.BaseLoader)  # which keeps 3.10 apart from 3.1
    for job in map(table, table(workflow, "jobs").values()):
        matrix = table(job, "strategy", "matrix")
        places = [matrix, *_items(matrix.get("include")), table(job, "env"), table(workflow, "env")]
        for step in (job, *_items(job.get("steps"))):
            values = texts([table(step, "with").get(f"{runtime.name}-version")])
            if values and (name := re.search(r"\{\{\s*(?:matrix|env)\.([\w-]+)\s*\}\}", values[0])):
                values = [each for place in places for each in texts(_items(table(place).get(name[1])))]
            for value in (line for each in values for line in each.split()):
                if found := re.fullmatch(rf"v?{_NUMBER}(?:\.[x*])*", value):
                    yield found[1]
                elif re.fullmatch(r"lts/\*|latest|current|node", value):
                    yield dotted(runtime.usual)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
