import os

import pytest

from tests.action.project import KEY, files, model
from tests.support.github import GitHub
from tests.support.provider import Provider
from tests.support.runner import Hub


@pytest.fixture
def github():
    with GitHub() as server:
        server.permissions = {"maintainer": "write", "reader": "read"}
        yield server


@pytest.fixture
def provider():
    with Provider(model) as server:
        yield server


@pytest.fixture
def hub(tmp_path, github, provider):
    hub = Hub(tmp_path, github, files(provider.url))
    hub.environ = {"PATH": os.environ["PATH"], "KEY": KEY, "INPUT_SANDBOX": "process"}
    return hub
