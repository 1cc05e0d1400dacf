import os
from collections import defaultdict
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, settings

from ci_eval.models.http import pacer
from tests.support.needs import need_engine
from tests.support.repos import Repo

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("docker"):
        need_engine()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if report := os.environ.get("CI_EVAL_TEST_PASSED"):
        passed = _passed_in(report)
        left = [item for item in items if _junit_name(item) not in passed]
        config.hook.pytest_deselected(items=[item for item in items if _junit_name(item) in passed])
        items[:] = left
    # The longest files start first, so that no worker is left with one at the end.
    minutes = defaultdict(lambda: -1)
    for item in items:
        if slow := item.get_closest_marker("slow"):
            minutes[item.path] = max(minutes[item.path], slow.kwargs.get("minutes", 0))
    items.sort(key=lambda item: -minutes[item.path])


def _passed_in(report):
    cases = ElementTree.parse(report).iter("testcase")
    return {f"{case.get('classname')}.{case.get('name')}" for case in cases if len(case) == 0}


def _junit_name(item):
    path, _, name = item.nodeid.partition("::")
    return f"{path.removesuffix('.py').replace('/', '.')}.{name}"


@pytest.fixture(autouse=True, scope="session")
def short_waits():
    """A minute of outage takes 0.6 seconds."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("FIRST_BACKOFF_SECONDS", "OUTAGE_SECONDS"):
            patch.setattr(pacer, name, getattr(pacer, name) / 100)
        yield


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def scenario(repo):
    from tests.support.provider import Provider
    from tests.support.scenario import Scenario, by_prompt

    with Provider(by_prompt) as server:
        yield Scenario(repo, server)
