"""Finds the templates that ship with ci-eval."""

from importlib.resources import files
from pathlib import Path


def templates_folder() -> Path:
    # A wheel holds them inside the package; a checkout has them beside it.
    package = Path(str(files("ci_eval")))
    packaged = package / "templates"
    return packaged if packaged.is_dir() else package.parent / "templates"
