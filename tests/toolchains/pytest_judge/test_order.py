"""State that most tests share, and tests that need others, do not cost soundness."""

import pytest

from ci_eval.worker.toolchains.pytest.order import find_needs
from tests.toolchains.pytest_judge.kit import make_project, opened

PATH = "lib/app.py"
FILLERS = """
    import time, pytest
    from lib import app

    @pytest.mark.parametrize("number", range(100))
    def test_filler(number):
        time.sleep(0.002)
        assert app.handle(number) == number
"""
FILES = {
    "lib/__init__.py": "",
    PATH: """
        import csv, re
        STATE = {"calls": 0, "mode": "plain"}
        def handle(value):
            STATE["calls"] += 1
            assert STATE["mode"]
            return value
        def double(value):
            return handle(2 * value)
        def switch():
            STATE["mode"] = "fancy"
        def register():
            csv.register_dialect("ours", delimiter=";")
        def log_in():
            re._ours = True
        def private():
            return re._ours and 1
        def compute():
            return 42
        def answer():
            if not hasattr(re, "_answer"):
                re._answer = compute()
            return re._answer
    """,
    "tests/test_a.py": """
        from lib import app
        def test_double(): assert app.double(2) == 4
        def test_switch(): app.switch()
        def test_register(): app.register()
        def test_log_in(): app.log_in()
        def test_first_answer(): assert app.answer()
    """,
    "tests/test_b.py": FILLERS,
    "tests/test_c.py": """
        import csv
        from lib import app
        def test_dialect(): assert csv.get_dialect("ours").delimiter == ";"
        def test_private(): assert app.private() == 1
        def test_middle_answer(): assert app.answer() == 42
        def test_log_in_again(): app.log_in()
        def test_last_answer(): assert app.answer()
    """,
}


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("order"), make_project(FILES)) as evaluator:
        yield evaluator


@pytest.mark.parametrize(
    ("old", "new", "failures"),
    [
        pytest.param('= "fancy"', "= None", 100, id="shared state is dirty"),
        pytest.param('delimiter=";"', 'delimiter=","', 1, id="a library keeps it for a later test"),
        pytest.param("return 42", "return 41", 1, id="a cache that nothing watches keeps it"),
        pytest.param("re._ours and 1", "int(re._ours)", 0, id="any of several tests prepares for it"),
    ],
)
@pytest.mark.parametrize("fail_fast", [False, True])
def test_effects_on_other_tests_are_found(evaluator, old, new, failures, fail_fast):
    judgement = evaluator.quick(PATH, evaluator.edited(PATH, old, new), fail_fast)
    assert len(judgement.failed_tests) == (min(failures, 1) if fail_fast else failures)


def test_the_search_narrows_down_to_the_test_that_is_needed():
    names = [f"test_{index // 10}.py::test_{index}" for index in range(40)]
    needs = find_needs(names, 1 << 35, lambda tests, wanted: bool(tests >> 7 & 1), 60)
    assert needs == {1 << 35: 1 << 35 | 1 << 7}
