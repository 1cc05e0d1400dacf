"""Java, with Gradle."""

from __future__ import annotations

from dataclasses import replace
from importlib import resources
from typing import Any

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Recipe
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.external.toolchain import ExternalToolchain

DEFAULT_IMAGE = "gradle:8-jdk21"
_BUILD_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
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
echo "exec $program \\"\\$@\\"" > {_LAUNCHER}"""


class Gradle(ExternalToolchain):
    runner = "gradle"
    language = "java"
    has_shortcuts_for_any_change = True

    def detect(self, project: Project) -> bool:
        return any(name in project.contents for name in _BUILD_FILES)

    def recipe(self, project: Project) -> Recipe:
        choose = [] if project.options.runner_command else [("sh", "-c", _CHOOSE)]
        fetch = (*_command(project), "--no-daemon", "-Dci-eval.fetch=true", *_tasks(project))
        recipe = self.make_recipe(project, [*choose, fetch], _ENV, DEFAULT_IMAGE)
        script = resources.files("ci_eval.worker.toolchains.gradle").joinpath("init.gradle").read_bytes()
        return replace(recipe, files=(*(file for file in recipe.files if file.path != _INIT), File(_INIT, script)))

    def settings(self, project: Project) -> dict[str, Any]:
        return {"module": "gradle", "command": (*_command(project), "--offline"), "tasks": _tasks(project), "env": {}}

    def shortcuts_to_verify(self, project: Project, learned: Any) -> dict[str, Any]:
        return {"daemon": True}


def _command(project: Project) -> tuple[str, ...]:
    program = project.options.runner_command
    return (*([program] if program else ["sh", _LAUNCHER]), *_FLAGS)


def _tasks(project: Project) -> tuple[str, ...]:
    return (*(project.options.runner_args or ["test"]), *project.options.runner_extra_args)


TOOLCHAIN = Gradle()
