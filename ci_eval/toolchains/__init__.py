"""The ways to build and test a project."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

from ci_eval.errors import ConfigError
from ci_eval.languages import all_languages, suffixes_of

if TYPE_CHECKING:
    from ci_eval.toolchains.base import Project, Toolchain

# By runner, in the order of detection. Each module has a `TOOLCHAIN`, and is imported only when needed.
TOOLCHAINS = {
    "pytest": "ci_eval.toolchains.pytest.toolchain",
    "cargo": "ci_eval.toolchains.cargo",
    "vitest": "ci_eval.toolchains.vitest",
    "jest": "ci_eval.toolchains.jest",
    "maven": "ci_eval.toolchains.maven",
}


def load_toolchain(runner: str) -> Toolchain:
    return cast("Toolchain", import_module(TOOLCHAINS[runner]).TOOLCHAIN)


def languages() -> list[str]:
    return [*dict.fromkeys(language.name for language in all_languages())]


def find_toolchain(project: Project) -> Toolchain:
    """The one that the options name, or else the one that fits the files."""
    if project.options.runner:
        return load_toolchain(project.options.runner)
    language = next((each.family for each in all_languages() if each.name == project.options.language), None)
    toolchains = [each for each in map(load_toolchain, TOOLCHAINS) if language in (None, each.language)]
    fitting = [each for each in toolchains if each.detect(project)]
    if not fitting and language and len(toolchains) == 1:
        return toolchains[0]
    if not fitting:
        raise ConfigError(f"cannot tell how {project.name} is tested; set `runner` to one of {', '.join(TOOLCHAINS)}")
    # A project of several languages is judged in the one that most of its source is in.
    paths = [path for path in project.contents if path.startswith(project.src_path)]
    return max(fitting, key=lambda each: sum(path.endswith(suffixes_of(each.language)) for path in paths))
