"""The images of a task in Harbor's layout, and which of them get a network."""

from __future__ import annotations

from dataclasses import replace

from ci_eval.config.schema import Network
from ci_eval.sandbox.base import ImageBuild, Recipe
from ci_eval.suites.agent.harbor import EnvironmentTable, TaskFolder
from ci_eval.suites.agent.workspace import WORKERS

REWARDS = "/logs/verifier"
ARTIFACTS = "/logs/artifacts"
_LOGS = (REWARDS, "/logs/agent", ARTIFACTS)


def agent_recipe(folder: TaskFolder, network: Network) -> Recipe:
    settings = folder.settings
    build = _build(folder, "environment", settings.environment, settings.environment.docker_image)
    return Recipe(
        name=f"the task `{folder.path}`",
        build=replace(build, user=settings.agent.user, folders=("/tests", "/solution", *_LOGS)),
        env=settings.environment.variables,
        workers=WORKERS,
        has_network=network == "all" and settings.environment.network_of(settings.agent) == "public",
    )


def verifier_recipe(folder: TaskFolder, network: Network, agents: Recipe) -> Recipe:
    settings, environment = folder.settings, folder.settings.verifiers_environment
    has_network = network != "none" and environment.network_of(settings.verifier) == "public"
    if not settings.verifier.is_separate and has_network == agents.has_network:
        return agents
    recipe = replace(agents, name=f"the tests of `{folder.path}`", env=environment.variables, has_network=has_network)
    if not folder.has_verifier_image:
        return recipe
    prebuilt = environment.docker_image if settings.verifier.environment else None
    return replace(recipe, build=_build(folder, "tests", environment, prebuilt))


def _build(folder: TaskFolder, name: str, environment: EnvironmentTable, prebuilt: str | None) -> ImageBuild:
    """As in Harbor, an image that has no Dockerfile gets the files of `environment` in its working directory."""
    files = folder.below(name)
    if f"{name}/Dockerfile" in folder.files:
        text = folder.text(f"{name}/Dockerfile")
    else:
        files = files if name == "environment" else ()
        text, prebuilt = f"FROM {prebuilt}" + f"\nCOPY . {environment.workdir or '.'}" * bool(files), None
    timeout, workdir = environment.build_timeout_sec, environment.workdir
    return ImageBuild(dockerfile=text, files=files, prebuilt=prebuilt, workdir=workdir, folders=_LOGS, timeout=timeout)
