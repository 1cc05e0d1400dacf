"""What of a Python project can be installed before its code is there."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ci_eval.sandbox.dependency_files import requirement_files
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import table, texts
from ci_eval.toolchains.pytest.manifest import Manifest

_EDITABLE = re.compile(r"-e\./?([^\[]*)(?:\[(.*)\])?")


@dataclass(frozen=True)
class EarlyRequirements:
    requirements: tuple[str, ...]
    paths: frozenset[str]  # the files that installing them reads
    is_all: bool  # whether nothing is left that needs the code


def early_requirements(project: Project, requirements: Sequence[str]) -> EarlyRequirements | None:
    """Those that come from an index, and what the project's own packages plainly declare.

    None if one of them is not understood. It may say where the others are to come from.
    """
    files = {file.path: file for file in project.files}
    root = Manifest(project.contents)
    own = {_name(each.name) for each in (root, *root.members())}
    kept: dict[str, None] = {}
    paths: set[str] = set()
    for requirement in requirements:
        editable = _EDITABLE.fullmatch(requirement)
        declared = _declared(Manifest(project.contents, editable[1]), editable[2] or "") if editable else [requirement]
        for each in (each for each in declared if not (editable and _name(each) in own)):
            if (read := requirement_files([each], files)) is None:
                return None
            kept[each] = None
            paths |= read
    return EarlyRequirements(tuple(kept), frozenset(paths), kept.keys() == set(requirements))


def installer_settings(project: Project) -> set[str] | None:
    """The files that steer pip or uv. None if a setting may point at any other."""
    root = Manifest(project.contents)
    uv = {key for each in (root, *root.members()) for key in table(each.pyproject, "tool", "uv")}
    if uv - {"package", "dev-dependencies", "default-groups"} or "uv.toml" in project.contents:
        return None
    if any(name.startswith(("PIP_", "UV_")) for name in project.options.variables):
        return None
    return {"PKG-INFO"} & project.contents.keys()


def _declared(manifest: Manifest, extras: str) -> list[str]:
    """Only the standard table says for certain what a build will ask for."""
    project = table(manifest.pyproject, "project")
    optional = table(project, "optional-dependencies")
    return [
        *texts(project.get("dependencies")),
        *(each for name in extras.split(",") for each in texts(optional.get(name))),
    ]


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]|[^\w.-].*", "", requirement).lower()
