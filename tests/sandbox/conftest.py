import os
import secrets
from contextlib import closing

import pytest

from ci_eval.sandbox.base import Recipe
from tests.support.context import make_context

KINDS = ["process", pytest.param("docker", marks=pytest.mark.docker)]


@pytest.fixture(scope="module", params=KINDS)
def sandbox(request, tmp_path_factory):
    """Small limits, so that the tests which reach them are quick."""
    folder = tmp_path_factory.mktemp("sandbox")
    environ = {"TMPDIR": str(folder), "OPENAI_API_KEY": "sk-of-the-host"}
    limits = {"memory": "192m", "disk": "32m", "processes": 48}
    with make_context(folder, request.param, environ=environ, limits=limits) as context:
        yield context.sandbox
        if request.param == "docker":
            remove_images(context.sandbox)


@pytest.fixture
def job(sandbox):
    with closing(sandbox.start(sandbox.prepare(Recipe(name="empty")))) as job:
        yield job


@pytest.fixture
def unique():
    """For a recipe that was never set up before."""
    return secrets.token_hex(6)


def remove_images(sandbox):
    from ci_eval.sandbox import engine, leftovers

    label = f"{engine.RUN_LABEL}={sandbox.labels[engine.RUN_LABEL]}"
    for leftover in leftovers.find_in_engine(os.environ, float("inf"), label):
        if leftover.name.startswith("ci-eval-env:"):
            leftover.remove()
