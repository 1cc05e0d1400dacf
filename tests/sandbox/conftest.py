import os
import secrets
from contextlib import closing, nullcontext

import pytest

from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.containers import RUN_LABEL
from tests.support.cluster import in_cluster
from tests.support.context import make_context
from tests.support.engines import over_tls, podman

ENGINES = {"docker": lambda _: nullcontext({}), "tls": over_tls, "podman": podman}
KINDS = ["process", "kubernetes", *(pytest.param(name, marks=pytest.mark.docker) for name in ENGINES)]


@pytest.fixture(scope="module", params=KINDS)
def sandbox(request, tmp_path_factory):
    """Small limits, so that the tests which reach them are quick."""
    folder = tmp_path_factory.mktemp("sandbox")
    environ = {"TMPDIR": str(folder), "OPENAI_API_KEY": "sk-of-the-host"}
    limits = {"memory": "192m", "disk": "32m", "processes": 48}
    reach = (ENGINES | {"kubernetes": in_cluster}).get(request.param)
    kind = "docker" if request.param in ENGINES else request.param
    with (
        reach(folder / "engine") if reach else nullcontext({}) as way,
        make_context(folder, kind, environ=environ | way, limits=limits) as context,
    ):
        yield context.sandbox
        if kind == "docker":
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
    from ci_eval.sandbox import leftovers

    label = f"{RUN_LABEL}={sandbox.labels[RUN_LABEL]}"
    for leftover in leftovers.find_in_engine(os.environ, float("inf"), label):
        if leftover.name.startswith("ci-eval-env:"):
            leftover.remove()
