"""Ways for a test to see a wrong answer without calling the function that has it."""

import pytest

from tests.toolchains.pytest_judge.kit import make_project, opened

FILES = {
    "lib/__init__.py": "",
    "lib/shelf.py": """
        import logging

        LOG = logging.getLogger("shelf")
        STOCK = []

        def stock():
            STOCK.append("box")

        def quieten():
            LOG.setLevel(40)

        def double(number):
            return number * 2
    """,
    "tests/test_a.py": """
        from lib import shelf

        def test_stocks(): shelf.stock()
        def test_reflects(): assert [*vars(shelf).values()].count(["box"]) == 1
        def test_quietens(): shelf.quieten()
        def test_level(): assert shelf.LOG.level == 40
        def test_other(): assert getattr(shelf.double(2), "real") == 4
    """,
    "tests/test_b.txt": """
        >>> from lib import shelf
        >>> shelf.STOCK
        ['box']
    """,
}


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("reach"), make_project(FILES)) as evaluator:
        yield evaluator


@pytest.mark.parametrize(
    ("old", "new", "failed"),
    [
        ('"box"', '"bag"', ["test_reflects", "test_b.txt"]),
        ("setLevel(40)", "setLevel(10)", ["test_level"]),
        ("number * 2", "number * 3", ["test_other"]),
    ],
)
def test_reflection_doctests_and_loggers_are_followed(evaluator, old, new, failed):
    contents = evaluator.edited("lib/shelf.py", old, new)
    quick, whole = evaluator.quick("lib/shelf.py", contents), evaluator.whole("lib/shelf.py", contents)
    assert quick.route == "warm fork"
    assert quick.failed_tests == whole.failed_tests
    assert [name.rpartition("::")[2] for name in quick.failed_tests] == failed
