"""The programming languages, found by a file's name."""

from __future__ import annotations

import posixpath
import re
from importlib import import_module

from ci_eval.languages.base import Language

# Each module has `DIALECTS`, with one record for each grammar.
LANGUAGES = [
    "ci_eval.languages.python",
    "ci_eval.languages.rust",
    "ci_eval.languages.typescript",
    "ci_eval.languages.java",
    "ci_eval.languages.go",
]

_TEST_PATH = re.compile(r"(^|/)((tests?|__tests__|__mocks__|benches|node_modules)/|tests?\.\w+$)")


def all_languages() -> list[Language]:
    return [language for module in LANGUAGES for language in import_module(module).DIALECTS]


def language_of(path: str) -> Language | None:
    return next((language for language in all_languages() if path.endswith(language.suffixes)), None)


def suffixes_of(family: str) -> tuple[str, ...]:
    return tuple(suffix for language in all_languages() if language.family == family for suffix in language.suffixes)


def is_test_file(path: str) -> bool:
    language = language_of(path)
    return bool(_TEST_PATH.search(path) or (language and language.test_file.fullmatch(posixpath.basename(path))))
