"""The languages that the optimizer writes tests in. Adding one takes a `Target` and one line here."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from ci_eval.context import RunContext
from ci_eval.errors import ConfigError
from ci_eval.sources import Snapshot
from ci_eval.testgen.options import TargetOptions
from ci_eval.testgen.target import Target


class Language(NamedTuple):
    suffix: str  # of its source files
    module: str  # has `open_target`


LANGUAGES = {
    "python": Language(".py", "ci_eval.testgen.python.target"),
    "java": Language(".java", "ci_eval.testgen.jvm.target"),
}


def open_target(snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> Target:
    """For the language of most files under `src_path`."""
    paths = [file.path for file in snapshot.files if snapshot.includes(file.path)]
    counts = {language: sum(path.endswith(language.suffix) for path in paths) for language in LANGUAGES.values()}
    language = max(counts, key=lambda each: counts[each])
    if not counts[language]:
        raise ConfigError(
            f"{snapshot.name} has no {' or '.join(LANGUAGES)} files under `{snapshot.src_path or '.'}`; "
            "point `src_path` at the code to test"
        )
    target: Target = import_module(language.module).open_target(snapshot, repository, context)
    return target
