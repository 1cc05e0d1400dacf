"""A project whose state is too large to watch, so that no test can be left out before one that counts."""

import pytest

from tests.toolchains.pytest_judge.kit import make_project, opened

pytestmark = pytest.mark.slow

PATH = "lib/__init__.py"
FILES = {
    PATH: """
        import os

        HELD = [[] for _ in range(210_000)]
        ROWS = set()
        IMPORTER = os.getpid()

        def add(row: str) -> str:
            ROWS.add(row)
            return row

        def ensure(row):
            ROWS.add(row)

        def count():
            yield 1

        COUNTER = count()

        def last():
            return 1

        def idle():
            return 0
    """,
    "tests/test_a.py": """
        import lib, pytest

        def test_add(): assert lib.add("pen") == "pen"
        def test_what_the_first_left(): assert lib.ROWS == {"pen"}
        def test_counter(): assert next(lib.COUNTER) == 1

        @pytest.mark.parametrize("number", range(100))
        def test_other(number): pass

        def test_ensure():
            lib.ensure("pen")
            assert "pen" in lib.ROWS

        def test_last(): assert lib.last() == 1
    """,
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("large"), make_project(FILES)) as project:
        yield project


def names(judgement):
    return [each.partition("::")[2] for each in judgement.failed_tests]


@pytest.mark.parametrize(
    ("old", "new", "route", "failed"),
    [
        ("return 0", "return 2", "not reached", []),
        ("return row", "return str(row)", "warm fork", []),
        ("ROWS.add(row)", "ROWS.add(1)", "warm fork", ["test_what_the_first_left"]),
        ("ROWS.add(row)", "1 / 0", "warm fork", ["test_add", "test_what_the_first_left"]),
        ("yield 1", "yield 2", "whole suite", ["test_counter"]),
        ("ROWS = set()", "ROWS = {1}", "whole suite", ["test_what_the_first_left"]),
    ],
)
def test_all_tests_run_or_none(project, old, new, route, failed):
    answer = project.edited(PATH, old, new)
    quick, whole = project.quick(PATH, answer), project.whole(PATH, answer)
    assert (quick.route, names(quick), names(whole)) == (route, failed, failed)
    assert "too many objects" in project.reference.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "failed"),
    [
        ("return 1", "return 2", ["test_last"]),
        ("return 1", "raise SystemError", ["test_last"]),
        ("return 1", "return True", []),
        ("ROWS.add(row)\n\n", "pass\n\n", []),  # its test fails alone, and passes after the first
        ("ROWS.add(row)", "ROWS.add(1)", []),  # only a later test fails, which does not reach it
    ],
)
def test_a_failure_that_is_sought_is_one_of_the_whole_suite(project, old, new, failed):
    assert names(project.seek_failure(PATH, project.edited(PATH, old, new))) == failed


def test_a_test_that_fails_only_in_a_fork_is_not_held_against_an_answer(tmp_path):
    tests = "import lib, os\ndef test_last(): assert lib.last()\ndef test_pid(): assert lib.IMPORTER == os.getpid()"
    with opened(tmp_path, make_project(FILES | {"tests/test_a.py": tests})) as project:
        wrong, right = (project.quick(PATH, project.edited(PATH, "return 1", f"return {each}")) for each in (0, 2))
    assert (names(wrong), right.passed, right.route) == (["test_last"], True, "whole suite")
