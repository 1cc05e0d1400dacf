"""Any command that writes JUnit XML."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ci_eval.sandbox.base import Recipe
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.external.toolchain import ExternalToolchain


class JUnitCommand(ExternalToolchain):
    runner = "junit"
    has_shortcuts = False

    def __init__(self, language: str = "") -> None:
        self.language = language

    def detect(self, project: Project) -> bool:
        return False  # only the user knows the command

    def recipe(self, project: Project) -> Recipe:
        return self.make_recipe(project, (), {}, None)

    def settings(self, project: Project) -> dict[str, Any]:
        options = project.options
        command = (options.runner_command, *(options.runner_args or ()), *options.runner_extra_args)
        return {"module": "junit", "command": command, "reports": options.reports, "env": {}}

    def sources(self, project: Project) -> Sequence[str]:
        """None is altered in the reference run, as nothing is known of what the command does with them."""
        return ()


TOOLCHAIN = JUnitCommand()
