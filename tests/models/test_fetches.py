"""A program that failed for want of a network is told from one that failed otherwise."""

import pytest

from ci_eval.models.providers.fetches import failed_fetch


@pytest.mark.parametrize(
    ("line", "is_of_network"),
    [
        ("E: Temporary failure resolving 'mirror.example'", True),
        ("wget: unable to resolve host address 'files.example'", True),
        ("npm error code ENOTFOUND", True),
        ("error: dns error: failed to lookup address information", True),
        ("Error: cannot resolve './missing' in /app", False),
    ],
)
def test_each_tools_words_are_known(line, is_of_network):
    assert failed_fetch(f"starting\n{line}\n") == (line if is_of_network else None)
