"""Finds the templates and the manual that ship with ci-eval."""

from importlib.resources import files
from pathlib import Path


def templates_folder() -> Path:
    return _shipped("templates")


def manual_folder() -> Path:
    return _shipped("docs")


def _shipped(name: str) -> Path:
    # A wheel holds them inside the package; a checkout has them beside it.
    package = Path(str(files("ci_eval")))
    return package / name if (package / name).is_dir() else package.parent / name
