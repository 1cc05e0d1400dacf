"""The languages that the optimizer writes tests in. Adding one takes a `Target` and one line here."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from ci_eval.errors import ConfigError
from ci_eval.sources import Snapshot
from ci_eval.suites.base import Services
from ci_eval.suites.optimizer.options import RepositoryOptions
from ci_eval.suites.optimizer.target import Target


class Language(NamedTuple):
    suffix: str  # of its source files
    module: str  # has `open_target`


LANGUAGES = {
    "python": Language(".py", "ci_eval.suites.optimizer.python.target"),
    "java": Language(".java", "ci_eval.suites.optimizer.jvm.target"),
}


def open_target(snapshot: Snapshot, repository: RepositoryOptions, services: Services) -> Target:
    """For the language of most files under `src_path`."""
    paths = [file.path for file in snapshot.files if snapshot.includes(file.path)]
    counts = {language: sum(path.endswith(language.suffix) for path in paths) for language in LANGUAGES.values()}
    language = max(counts, key=lambda each: counts[each])
    if not counts[language]:
        raise ConfigError(
            f"{snapshot.name} has no {' or '.join(LANGUAGES)} files under `{snapshot.src_path or '.'}`; "
            "point `src_path` at the code to test"
        )
    target: Target = import_module(language.module).open_target(snapshot, repository, services)
    return target
