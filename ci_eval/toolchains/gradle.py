"""Java, with Gradle."""

from __future__ import annotations

import re
from dataclasses import replace
from importlib import resources
from typing import Any

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Recipe, titled
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import file_text
from ci_eval.toolchains.external.toolchain import ExternalToolchain
from ci_eval.toolchains.jdk import choose_jdk, find_in_build_files, image_line, with_jdk
from ci_eval.toolchains.runtimes import version_check, with_runtime
from ci_eval.toolchains.versions import (
    Declaration,
    Force,
    Runtime,
    Version,
    VersionChoice,
    choose_version,
    parse_version,
)

GRADLE = Runtime(
    name="gradle", title="Gradle", package="gradle", probe=("gradle", "--version"), usual=(8,), oldest=(5,)
)
_WRAPPER = "gradle/wrapper/gradle-wrapper.properties"
# The JDKs that Gradle runs on, from each of these versions on.
_JDKS = {
    (9, 1): ">=17",
    (9,): ">=17 <=24",
    (8, 14): "<=24",
    (8, 10): "<=23",
    (8, 5): "<=21",
    (7, 3): "<=17",
    (): "<=11",
}
_IMAGES = {7: (11, 17), 8: (11, 17, 21), 9: (17, 21, 25)}
_TOOLCHAIN = r"(?:JavaLanguageVersion\.of|jvmToolchain)\s*\(\s*[\"']?"
_LEVEL = r"(?:(?:source|target)Compatibility|release)\s*(?:=|\.set\()?\s*(?:JavaVersion\.VERSION_|[\"'])?"
_BUILD_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_SCRIPTS = (".gradle", ".gradle.kts")
_INIT = ".ci-eval/init.gradle"
_LAUNCHER = ".ci-eval/gradle"
_ENV = {"GRADLE_USER_HOME": "${HOME}/.gradle"}
_FLAGS = (
    *("--init-script", _INIT, "--console=plain", "--no-build-cache", "--max-workers=2"),
    *("-Dorg.gradle.configuration-cache=false", "-Dorg.gradle.vfs.watch=false"),
)
# The wrapper has the version that the project wants, but downloads it from a host that a mirror may not reach.
_CHOOSE = f"""
if [ -f gradlew ] && sh gradlew --version; then program='sh gradlew'; else program=gradle; fi
echo "exec $program \\"\\$@\\"" > {_LAUNCHER}
[ "$program" = gradle ] || exit 0"""


class Gradle(ExternalToolchain):
    runner = "gradle"
    language = "java"
    has_shortcuts_for_any_change = True

    def detect(self, project: Project) -> bool:
        return any(name in project.contents for name in _BUILD_FILES)

    def recipe(self, project: Project) -> Recipe:
        named = re.search(r"(?m)^distributionUrl.*gradle-(\d{1,3}\.\d{1,3})", file_text(project.contents, _WRAPPER))
        version = parse_version(named[1]) if named else None
        gradle = choose_version(GRADLE, [Declaration(named[1], _WRAPPER, Force.PIN)] if named else ())
        jdk = _choose_jdk(project, version)
        choose = [] if project.options.runner_command else [version_check(gradle, _CHOOSE)]
        fetch = titled(
            "building it with Gradle", *_command(project), "--no-daemon", "-Dci-eval.fetch=true", *_tasks(project)
        )
        recipe = self.make_recipe(project, [*choose, fetch], _ENV, _image(gradle, jdk))
        recipe = with_jdk(with_runtime(recipe, gradle, ()), jdk)
        script = resources.files("ci_eval.worker.toolchains.gradle").joinpath("init.gradle").read_bytes()
        return replace(recipe, files=(*(file for file in recipe.files if file.path != _INIT), File(_INIT, script)))

    def settings(self, project: Project) -> dict[str, Any]:
        return {"module": "gradle", "command": (*_command(project), "--offline"), "tasks": _tasks(project), "env": {}}

    def shortcuts_to_verify(self, project: Project, learned: Any) -> dict[str, Any]:
        return {"daemon": True}


def _choose_jdk(project: Project, gradle: Version | None) -> VersionChoice:
    more = []
    if gradle:
        more.append(Declaration(next(_JDKS[first] for first in _JDKS if gradle >= first), _WRAPPER, Force.LIMIT))
    # Gradle takes no other JDK than the toolchain that the build names.
    if toolchain := max(find_in_build_files(project, _SCRIPTS, _TOOLCHAIN), default=None):
        more.insert(0, Declaration(str(toolchain[0]), toolchain[1], Force.LIMIT))
    return choose_jdk(project, find_in_build_files(project, _SCRIPTS, _LEVEL), more)


def _image(gradle: VersionChoice, jdk: VersionChoice) -> str:
    """The JDK counts for more, as the wrapper brings its own Gradle."""
    line = image_line(jdk)
    major = min((each for each in _IMAGES if line in _IMAGES[each]), key=lambda each: abs(each - gradle.line[0]))
    return f"gradle:{major}-jdk{line}"


def _command(project: Project) -> tuple[str, ...]:
    program = project.options.runner_command
    return (*([program] if program else ["sh", _LAUNCHER]), *_FLAGS)


def _tasks(project: Project) -> tuple[str, ...]:
    return (*(project.options.runner_args or ["test"]), *project.options.runner_extra_args)


TOOLCHAIN = Gradle()
