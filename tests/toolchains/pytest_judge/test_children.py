"""A test that starts a program runs only for the answers that the program can see."""

import pytest

from tests.toolchains.pytest_judge.kit import make_project, opened

FILES = {
    "lib/__init__.py": "",
    "lib/words.py": """
        def greeting():
            return "hello"
        def farewell():
            return "bye"
        def unused():
            return "nothing"
    """,
    "lib/script.py": """
        def main():
            print("ran")
        main()
    """,
    "lib/optimised.py": """
        def level():
            return "high"
    """,
    "tests/test_programs.py": """
        import subprocess, sys

        def python(*arguments):
            return subprocess.check_output([sys.executable, "-S", *arguments], env={}, text=True).strip()

        def test_other_program(): assert subprocess.call(["true"]) == 0
        def test_greets(): assert python("-c", "from lib.words import *; print(greeting())") == "hello"
        def test_leaves():
            code = "from lib.words import *; print(farewell())"
            assert subprocess.check_output(["sh", "-c", '"$0" -c "$1"', sys.executable, code]) == b"bye\\n"
        def test_script(): assert python("lib/script.py") == "ran"
        def test_optimised(): assert python("-O", "-c", "from lib.optimised import *; print(level())") == "high"
    """,
}
SERVER = """
    import subprocess, sys, pytest
    CODE = "import sys, lib.words as w\\nfor _ in sys.stdin: print(w.unused(), flush=True)"

    @pytest.fixture(scope="module")
    def ask():
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, "-c", CODE], stdin=pipe, stdout=pipe, text=True, bufsize=1) as server:
            yield lambda: server.stdin.write("\\n") and server.stdout.readline()

    @pytest.mark.parametrize("number", range(3))
    def test_asks(ask, number): assert ask() == "nothing\\n"
"""


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("children"), make_project(FILES)) as evaluator:
        yield evaluator


@pytest.mark.parametrize(
    ("path", "old", "failed"),
    [
        ("lib/words.py", "hello", "test_greets"),
        ("lib/words.py", "bye", "test_leaves"),
        ("lib/script.py", "ran", "test_script"),
        ("lib/optimised.py", "high", "test_optimised"),
    ],
)
def test_other_interpreters_are_followed(evaluator, path, old, failed):
    judgement = evaluator.quick(path, evaluator.edited(path, old, "wrong"))
    assert (judgement.failed_tests, judgement.route) == ((f"tests/test_programs.py::{failed}",), "warm fork")


def test_what_no_program_reaches_runs_no_test(evaluator):
    assert evaluator.quick("lib/words.py", evaluator.edited("lib/words.py", "nothing", "wrong")).route == "not reached"


def test_a_program_that_serves_several_tests_fails_them_all(tmp_path):
    with opened(tmp_path, make_project({**FILES, "tests/test_server.py": SERVER})) as evaluator:
        judgement = evaluator.quick("lib/words.py", evaluator.edited("lib/words.py", "nothing", "wrong"))
    assert judgement.failed_tests == tuple(f"tests/test_server.py::test_asks[{number}]" for number in range(3))


def test_an_interpreter_started_at_import_is_followed(tmp_path):
    early = """
        import subprocess, sys
        SAID = subprocess.check_output([sys.executable, "-c", "from lib.words import *; print(unused())"])
        def test_early(): assert SAID == b"nothing\\n"
    """
    with opened(tmp_path, make_project({**FILES, "tests/test_early.py": early})) as evaluator:
        wrong = evaluator.quick("lib/words.py", evaluator.edited("lib/words.py", "nothing", "wrong"))
        other = evaluator.quick("lib/words.py", evaluator.edited("lib/words.py", "hello", "wrong"))
    assert (wrong.failed_tests, wrong.route) == (("tests/test_early.py::test_early",), "new import")
    assert other.route == "warm fork"
