"""Guesses where a project keeps its own code."""

from __future__ import annotations

import re
from collections.abc import Sequence

_NOT_THE_PRODUCT = re.compile(r"tests?|testing|docs?|examples?|bench(es|marks?)?|scripts|tools|\..*")


def guess_src_path(name: str, paths: Sequence[str]) -> str:
    """The narrowest usual place that holds all of it, or else the root."""
    module = re.sub(r"[-.]", "_", name.rstrip("/").rpartition("/")[2]).lower()
    if any(path.startswith("src/main/java/") for path in paths):
        return "src/main/java"
    is_python = not {"Cargo.toml", "package.json"} & set(paths) or bool({"pyproject.toml", "setup.py"} & set(paths))
    if is_python:
        for parent in ("src/", "", "lib/"):
            if found := _python_code(parent, module, paths):
                return found
    for folder in ("src", "lib", "source"):
        if any(path.startswith(f"{folder}/") for path in paths):
            return folder
    return ""


def _python_code(parent: str, module: str, paths: Sequence[str]) -> str | None:
    below = [path.removeprefix(parent).split("/") for path in paths if path.startswith(parent)]
    packages = [
        parts[0] for parts in below if parts[1:] == ["__init__.py"] and not _NOT_THE_PRODUCT.fullmatch(parts[0])
    ]
    if parent == "src/" and packages[1:]:  # the one with the project's name may only be a front for another
        return "src"
    namesakes = [each for each in packages if each.lower() == module]
    if namesakes or len(packages) == 1:
        return parent + (namesakes or packages)[0]
    return f"{parent}{module}.py" if [f"{module}.py"] in below else None
