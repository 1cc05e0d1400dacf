"""Runs the code that a model writes, for a base and for a change, and blocks real regressions.

The names here and the exceptions in `ci_eval.errors` are public. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ci_eval.run.api import evaluate_codegen

__version__ = "1.0.0"
__all__ = ["__version__", "evaluate_codegen"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts quickly.
    if name == "evaluate_codegen":
        return import_module("ci_eval.run.api").evaluate_codegen
    raise AttributeError(f"module 'ci_eval' has no attribute {name!r}")
