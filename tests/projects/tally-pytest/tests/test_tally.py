import os
import tempfile
from pathlib import Path

import pytest
from tally import shout
from tally.sums import add, double


def test_adds():
    assert add(2, 3) == 5


def test_adds_zero():
    assert add(2, 0) == 2


def test_doubles():
    assert double(4) == 8


def test_shouts():
    assert shout("a") == "A"


def test_already_fails():
    assert shout("a") == "a"


@pytest.mark.skip
def test_is_skipped():
    assert shout("") == ""


def test_sees_env():
    assert os.environ["TALLY"] == "a=b"


def test_starts_clean():
    for folder in (".", tempfile.gettempdir()):
        Path(folder, "litter").touch(exist_ok=False)
