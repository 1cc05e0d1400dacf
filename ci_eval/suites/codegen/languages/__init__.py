"""The languages that a codegen suite can run."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from ci_eval.suites.codegen.languages.base import CodeLanguage

# Each module has a `LANGUAGE`.
CODE_LANGUAGES = {name: f"{__name__}.{name}" for name in ("python", "javascript", "typescript", "sql", "bash")}


def load_language(name: str) -> CodeLanguage:
    return cast("CodeLanguage", import_module(CODE_LANGUAGES[name]).LANGUAGE)
