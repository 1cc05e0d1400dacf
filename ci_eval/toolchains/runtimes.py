"""Adds to a recipe the step that checks the version of a runtime, and installs another if the image's will not do."""

from __future__ import annotations

import json
from dataclasses import replace
from importlib import resources

from ci_eval.config.tree import File
from ci_eval.sandbox.base import OWN_FOLDER, Command, Recipe, titled
from ci_eval.toolchains.versions import VersionChoice, dotted

RUNTIMES = "${HOME}/.ci-eval/runtimes"
_SCRIPT = f"{OWN_FOLDER}/runtime.py"
_LINES_TRIED = 3


def version_check(choice: VersionChoice, after: str = "") -> Command:
    """`after` is a script for `sh` that comes first.

    An image may have no Python until a sandbox adds it, and the Dockerfile of a task that is written out runs before.
    """
    script = f"{after}\ncommand -v python3 >/dev/null || exit 0\npython3 -I {_SCRIPT} {choice.runtime.name}"
    return titled(f"checking the version of {choice.runtime.title}", "sh", "-c", script.lstrip())


def installs_runtime(recipe: Recipe) -> bool:
    return any(file.path.endswith(_SCRIPT) for file in recipe.files)


def with_runtime(recipe: Recipe, choice: VersionChoice, check: Command | None = None) -> Recipe:
    """`check` comes before the recipe's commands. If it is empty, one of those must be a `version_check`."""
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
        commands=(*filter(None, [version_check(choice) if check is None else check]), *recipe.commands),
        env={**recipe.env, "PATH": path},
    )
