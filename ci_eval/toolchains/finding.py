"""Finds the toolchain of a project."""

from __future__ import annotations

import posixpath
from importlib import import_module
from typing import cast

from ci_eval.errors import ConfigError
from ci_eval.languages import all_languages, suffixes_of
from ci_eval.languages.layout import MANIFESTS, is_aside, is_under, source_folders
from ci_eval.toolchains import TOOLCHAINS
from ci_eval.toolchains.base import Project, Toolchain
from ci_eval.toolchains.wrappers import Equipped, InWorkdir


def load_toolchain(runner: str) -> Toolchain:
    return cast(Toolchain, import_module(TOOLCHAINS[runner]).TOOLCHAIN)


def find_toolchain(project: Project) -> Toolchain:
    """The one that the options name, or else the one that fits the files, with all that the options put around it."""
    options, toolchain = project.options, _find_runner(project.in_workdir)
    if project.in_workdir is not project:
        toolchain = InWorkdir(toolchain)
    return Equipped(toolchain) if options.services or options.system_packages or options.migrate_commands else toolchain


def _find_runner(project: Project) -> Toolchain:
    language = next((each.family for each in all_languages() if each.name == project.options.language), None)
    if project.options.runner == "junit":
        from ci_eval.toolchains.junit import JUnitCommand

        family = max((each.family for each in all_languages()), key=lambda each: _size(project, each))
        return JUnitCommand(language or (family if _size(project, family) else ""))
    if project.options.runner:
        return load_toolchain(project.options.runner)
    toolchains = [each for each in map(load_toolchain, TOOLCHAINS) if language in (None, each.language)]
    fitting = [each for each in toolchains if each.detect(project)]
    if not fitting and language and language != "typescript":
        return toolchains[0]
    # A project of several languages is judged in the one that most of its source is in.
    best = max(fitting, key=lambda each: _size(project, each.language), default=None)
    if best is None or (
        not _size(project, best.language) and any(_size(project, each.language) for each in toolchains)
    ):
        raise ConfigError(f"cannot tell how {project.name} is tested; {_advice(project)}")
    return best


def _size(project: Project, family: str) -> int:
    folders = [project.src_path] if project.src_path else source_folders(project.contents, family)
    paths = (path for path in project.contents if path.endswith(suffixes_of(family)))
    if folders == [""]:
        return sum(not is_aside(path.rpartition("/")[0]) for path in paths)
    return sum(any(is_under(path, folder) for folder in folders) for path in paths)


def _advice(project: Project) -> str:
    below = [path for path in project.contents if "/" in path and path.rpartition("/")[2] in MANIFESTS]
    if below and not any(name in project.contents for name in MANIFESTS):
        folder = min(below, key=lambda path: path.count("/")).rpartition("/")[0]
        folder = posixpath.normpath(posixpath.join(project.options.workdir or "", folder))
        return f"its root holds no project, so name the folder of one, as in `workdir: {folder}`"
    known = ", ".join(name for name in TOOLCHAINS if name != "junit")
    return (
        f"set `runner` to one of {known}, or to `junit` with a `runner_command` that writes JUnit XML "
        "and with `reports`, a glob of those files"
    )
