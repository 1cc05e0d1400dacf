"""Adds to a recipe the step that checks the version of a runtime, and installs another if the image's will not do."""

from __future__ import annotations

import json
import shlex
from dataclasses import replace
from importlib import resources

from ci_eval.config.tree import File
from ci_eval.sandbox.base import OWN_FOLDER, Command, Recipe, titled
from ci_eval.toolchains.versions import VersionChoice, dotted

RUNTIMES = "${HOME}/.ci-eval/runtimes"
_SCRIPT = f"{OWN_FOLDER}/runtime.py"
_LINES_TRIED = 3


def check_command(choice: VersionChoice) -> Command:
    return titled(f"checking the version of {choice.runtime.title}", "python3", "-I", _SCRIPT, choice.runtime.name)


def check_after(script: str, choice: VersionChoice) -> Command:
    """The check as the end of a script for `sh`, and only if there is a Python to run it.

    Java's images have none until a sandbox adds it, and the Dockerfile of a task that is written out runs before that.
    """
    ending = f"command -v python3 >/dev/null || exit 0\n{shlex.join(check_command(choice))}"
    return titled(f"checking the version of {choice.runtime.title}", "sh", "-c", f"{script}\n{ending}")


def with_runtime(recipe: Recipe, choice: VersionChoice, check: Command | None = None) -> Recipe:
    """`check` comes before the recipe's commands. If it is empty, one of those must be a `check_after`."""
    runtime, obstacle = choice.runtime, ""
    fix = "give an `image` that has it"
    if not choice.usable:
        obstacle = f"ci-eval needs {dotted(runtime.oldest)} or later" if choice.accepted else "no such version is known"
        fix = "correct that file if the tests fail"
    elif recipe.image:  # it may hold the dependencies, built for its own version
        obstacle, fix = f"its `image` is {recipe.image}", "remove `image`, or give one that has it"
    elif recipe.default_image:
        fix = f"give `image: {recipe.default_image}`"
    wanted = {
        "title": runtime.title,
        "package": runtime.package,
        "probe": runtime.probe,
        "asked": choice.asked,
        "accepted": choice.accepted,
        "to_install": choice.usable[:_LINES_TRIED],
        "obstacle": obstacle,
        "fix": fix,
    }
    own = {
        _SCRIPT: resources.files("ci_eval.worker.toolchains.runtimes").joinpath("install.py").read_bytes(),
        f"{OWN_FOLDER}/{runtime.name}.json": json.dumps(wanted).encode(),
    }
    # Where the user has set a PATH, it goes in the place of the image's own.
    path = recipe.env.get("PATH", "${PATH}").replace("${PATH}", f"{RUNTIMES}/{runtime.name}/bin:${{PATH}}")
    return replace(
        recipe,
        files=(*(file for file in recipe.files if file.path not in own), *(File(*each) for each in own.items())),
        commands=(*filter(None, [check_command(choice) if check is None else check]), *recipe.commands),
        env={**recipe.env, "PATH": path},
    )
