import pytest

from tests.support.provider import Provider


@pytest.fixture
def server():
    with Provider("done") as server:
        yield server
