from contextlib import closing

import pytest

from tests.sources.origins import Site


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr("ci_eval.download._FIRST_PAUSE_SECONDS", 0)
    with closing(Site()) as site:
        yield site
