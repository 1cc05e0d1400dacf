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


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """A minute of outage takes 0.6 seconds."""
    for name in ("FIRST_BACKOFF_SECONDS", "OUTAGE_SECONDS"):
        monkeypatch.setattr(pacer, name, getattr(pacer, name) / 100)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def scenario(repo):
    from tests.support.provider import Provider
    from tests.support.scenario import Scenario, by_prompt

    with Provider(by_prompt) as server:
        yield Scenario(repo, server)
