"""What each kind of answer comes to, by the shortcuts and by the whole suite."""

import sys

import pytest

from ci_eval.errors import SetupError
from ci_eval.sandbox.worker_client import CodeFault
from tests.toolchains.pytest_judge.kit import make_project, opened

pytestmark = pytest.mark.slow

PATH = "lib/sums.py"
FILES = {
    "lib/__init__.py": "",
    PATH: """\
        LIMIT = 5
        def add(a, b):
            return a + b
        def clip(a):
            if a < -100:
                raise ValueError(a)
            return min(a, LIMIT)
        """,
    "tests/test_sums.py": """\
        import os, pytest
        from lib.sums import add, clip
        def test_clean(): assert not os.path.exists("litter") and not os.path.exists(os.environ["TMPDIR"] + "/litter")
        def test_add(): assert add(1, 2) == 3
        def test_add_zero(): assert add(1, 0) == 1
        def test_clip(): assert clip(9) == 5
        def test_broken(): assert False
        @pytest.mark.skip
        def test_skipped(): pass
        """,
}


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("sums"), make_project(FILES)) as made:
        yield made


def adding(evaluator, statement):
    return evaluator.edited(PATH, "return a + b", statement)


def test_the_reference_holds_only_the_tests_that_pass(evaluator):
    names = [name.partition("::")[2] for name in evaluator.reference.passing]
    assert names == ["test_clean", "test_add", "test_add_zero", "test_clip"]
    assert evaluator.reference.failing == ("tests/test_sums.py::test_broken",)


@pytest.mark.parametrize(
    ("old", "new", "route", "count"),
    [
        ("a + b", "a + b", "same tree", 4),
        ("a + b", "(a +\n b)  # sum", "same tree", 4),
        ("ValueError(a)", "KeyError", "not reached", 4),
        ("a + b", "a +", "syntax", 0),
        ("a + b", "b + a", "warm fork", 4),
        ("a + b", "a - b", "warm fork", 3),
        ("LIMIT = 5", "LIMIT = 6", "new import", 3),
        ("def add(a, b)", "def plus(a, b)", "new import", 0),
        ("a + b", "a + b\nprint(1)", "whole suite", 4),
    ],
)
def test_each_change_takes_the_cheapest_sound_route(evaluator, old, new, route, count):
    judgement = evaluator.quick(PATH, evaluator.edited(PATH, old, new))
    assert (judgement.route, judgement.tests_passed, judgement.passed) == (route, count, count == 4)


def test_a_failure_names_its_test_and_its_cause(evaluator):
    judgement = evaluator.quick(PATH, adding(evaluator, "return a - b"))
    assert judgement.reason.startswith("1 test fails: tests/test_sums.py::test_add (AssertionError: assert -1 == 3")
    assert judgement.failed_tests == ("tests/test_sums.py::test_add",)
    assert "assert add(1, 2) == 3" in judgement.log
    assert judgement.test_seconds > 0


@pytest.mark.parametrize("route", ["quick", "whole"])
def test_stopping_at_the_first_failure_gives_no_count(evaluator, route):
    judgement = getattr(evaluator, route)(PATH, adding(evaluator, "return None"), fail_fast=True)
    assert (judgement.tests_passed, judgement.failed_tests) == (None, ("tests/test_sums.py::test_add",))
    renamed = getattr(evaluator, route)(PATH, evaluator.edited(PATH, "def add", "def plus"), fail_fast=True)
    assert "cannot import name 'add'" in renamed.reason


@pytest.mark.parametrize("route", ["quick", "whole"])
@pytest.mark.parametrize(
    ("statement", "count", "reason"),
    [
        ("raise SystemExit(0)", 2, "SystemExit"),
        ("import os; os._exit(0)", 0, "test_add ended the process"),
        ("import pytest; pytest.exit('done', 0)", 0, "test_add ended the process"),
        ("import pytest; pytest.skip()", 2, "skipped"),
        ("import pytest; pytest.xfail()", 2, "marked as failing"),
        ("import os; os.abort()", 0, "killed by signal 6"),
        ("return sum(iter(int, 1))", 0, "test_add timed out"),
        ("import time; time.sleep(3600)", 0, "test_add timed out"),
        ("raise MemoryError", 0, "ran out of memory"),
    ],
)
def test_an_answer_cannot_pass_by_leaving(evaluator, route, statement, count, reason):
    judgement = getattr(evaluator, route)(PATH, adding(evaluator, statement))
    assert (judgement.passed, judgement.tests_passed) == (False, count)
    assert reason in judgement.reason
    assert evaluator.quick(PATH, adding(evaluator, "return b + a")).passed


def test_a_case_leaves_nothing_to_the_next(evaluator):
    litter = "import os; open('litter', 'w'); open(os.environ['TMPDIR'] + '/litter', 'w'); os.remove(__file__)"
    assert not evaluator.quick(PATH, adding(evaluator, litter)).passed
    assert evaluator.whole(PATH, adding(evaluator, "return b + a")).passed
    assert evaluator.job.get(PATH) == evaluator.project.contents[PATH]


def test_an_answer_that_ends_its_parent_is_the_code_s_fault(tmp_path):
    with opened(tmp_path, make_project(FILES)) as evaluator, pytest.raises(CodeFault, match="killed the process"):
        evaluator.quick(PATH, adding(evaluator, "import os; os.kill(os.getppid(), 9); os._exit(0)"))


def test_a_build_that_does_more_than_compile_judges_every_answer(tmp_path):
    check = f"import sys; sys.exit('no comments' if '#' in open('{PATH}').read() else 0)"
    with opened(tmp_path, make_project(FILES, build_command=sys.executable, build_args=("-c", check))) as evaluator:
        judgement = evaluator.quick(PATH, adding(evaluator, "return a + b  # sum"))
        assert (judgement.reason, judgement.log.strip(), judgement.failed_tests) == (
            "the build fails",
            "no comments",
            (),
        )
        assert evaluator.quick(PATH, adding(evaluator, "return b + a")).passed


def test_a_flaky_test_is_left_out_and_listed(tmp_path):
    flaky = """\
        import os
        def test_flaky():
            with open(os.environ["CI_EVAL_SCRATCH"] + "/runs", "a") as runs:
                runs.write("x")
                assert runs.tell() != 2
        """
    with opened(tmp_path, make_project({**FILES, "tests/test_flaky.py": flaky})) as evaluator:
        assert evaluator.reference.flaky == ("tests/test_flaky.py::test_flaky",)
        assert len(evaluator.reference.passing) == 4
        assert evaluator.quick(PATH, adding(evaluator, "return b + a")).route == "warm fork"


@pytest.mark.parametrize(
    "check",
    ["not add.__code__.co_names", "'ci_eval_worker.toolchains.pytest.state' not in sys.modules"],
    ids=["by probes", "by a fork"],
)
def test_an_upset_test_runs_for_every_answer_and_the_others_keep_their_shortcuts(tmp_path, check):
    nosy = (
        f"import sys\nfrom lib.sums import *\ndef test_nosy(): assert {check} and add(2, 2) == 4 and clip(-200) == 0\n"
    )
    source = FILES[PATH].replace("raise ValueError(a)", "return 0")
    with opened(tmp_path, make_project({**FILES, PATH: source, "tests/test_nosy.py": nosy})) as evaluator:
        assert (len(evaluator.reference.passing), evaluator.reference.notes) == (5, ())
        right = evaluator.quick(PATH, adding(evaluator, "return b + a"))
        assert (right.passed, right.route) == (True, "warm fork")
        wrong = evaluator.quick(PATH, evaluator.edited(PATH, "return 0", "return 1"))
        assert (wrong.failed_tests, wrong.route) == (("tests/test_nosy.py::test_nosy",), "warm fork")


def test_a_thread_started_at_import_rules_out_forks(tmp_path):
    serving = """\
        import queue, threading
        from lib.sums import add
        asked, told = queue.Queue(), queue.Queue()
        threading.Thread(target=lambda: told.put(add(*asked.get())), daemon=True).start()
        def test_server(): asked.put((2, 2)); assert told.get() == 4
        """
    with opened(tmp_path, make_project({**FILES, "tests/test_serving.py": serving})) as evaluator:
        judgement = evaluator.quick(PATH, adding(evaluator, "return b + a"))
        assert (judgement.passed, judgement.route) == (True, "new import")


def test_flags_for_other_ways_to_run_are_overruled(tmp_path):
    files = {**FILES, "pytest.ini": "[pytest]\naddopts = -x -p xdist.plugin -n 2\n"}
    with opened(tmp_path, make_project(files, runner_extra_args=("-k", "not clean"))) as evaluator:
        assert len(evaluator.reference.passing) == 3
        assert evaluator.quick(PATH, adding(evaluator, "return None")).tests_passed == 1


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        ("", {}, "pytest finds no tests"),
        ("def test_no(): assert False", {}, "none of its tests passes"),
        ("def test_yes(): pass", {}, "import nothing from `lib`"),
        ("", {"build_command": "false"}, "its build fails"),
    ],
)
def test_a_project_that_cannot_measure_says_why(tmp_path, test, options, message):
    project = make_project({**FILES, "tests/test_sums.py": test}, **options)
    with pytest.raises(SetupError, match=message), opened(tmp_path, project):
        pass


def test_tests_that_insist_on_another_copy_are_refused(tmp_path):
    conftest = """\
        import os, shutil, sys
        shutil.copytree("lib", os.environ["CI_EVAL_SCRATCH"] + "/copy/lib", dirs_exist_ok=True)
        sys.path.insert(0, os.environ["CI_EVAL_SCRATCH"] + "/copy")
        """
    project = make_project({**FILES, "tests/conftest.py": conftest})
    with pytest.raises(SetupError, match=r"in place of lib/sums\.py"), opened(tmp_path, project):
        pass


def test_a_change_to_a_function_spares_other_tests_and_one_to_the_import_does_not(tmp_path):
    # It passes in the reference run, and fails if it is run after that.
    tripwire = """\
        import os
        def test_tripwire(): assert not os.path.exists(os.environ["CI_EVAL_SCRATCH"] + "/armed")
        """
    with opened(tmp_path, make_project({**FILES, "tests/test_tripwire.py": tripwire})) as evaluator:
        evaluator.job.run(["touch", f"{evaluator.job.scratch}/armed"], timeout=60)
        contents = adding(evaluator, "return b + a")
        assert not evaluator.whole(PATH, contents).passed
        assert evaluator.quick(PATH, contents).passed
        assert evaluator.quick(PATH, evaluator.edited(PATH, "LIMIT = 5", "LIMIT = 2 + 3")).failed_tests == (
            "tests/test_tripwire.py::test_tripwire",
        )


def test_relative_imports_in_functions_and_ids_that_vary_leave_the_shortcuts_on(tmp_path):
    files = {
        "lib/__init__.py": "def __getattr__(name):\n    from . import sums\n    return sums.add\n",
        "lib/sums.py": "def add(a, b):\n    from . import sums\n    return a + b\n",
        "tests/test_lib.py": """\
            import time, pytest
            from lib.sums import add
            @pytest.mark.parametrize("now", [time.time_ns()])
            def test_now(now): assert add(now, 1) > now
            def test_zero(): assert add(1, 0) == 1
            """,
    }
    with opened(tmp_path, make_project(files)) as project:
        wrong = project.edited("lib/sums.py", "a + b", "a - b")
        quick, whole = project.quick("lib/sums.py", wrong), project.whole("lib/sums.py", wrong)
    assert quick.route == "warm fork"
    assert quick.failed_tests == whole.failed_tests == ("tests/test_lib.py::test_now[#1]",)


def test_the_caches_of_hypothesis_do_not_cost_a_project_its_warm_forks(tmp_path):
    files = {
        "pytest.ini": "[pytest]\naddopts = -p _hypothesis_pytestplugin\n",
        "lib/__init__.py": "def add(a, b):\n    return a + b\n",
        "tests/test_lib.py": """\
            from hypothesis import given, strategies
            from lib import add
            @given(strategies.text())
            def test_add(text): assert add(text, "!").endswith("!")
            """,
    }
    with opened(tmp_path, make_project(files)) as project:
        judgement = project.quick("lib/__init__.py", project.edited("lib/__init__.py", "a + b", "a"))
    assert (judgement.passed, judgement.route) == (False, "warm fork")


def test_a_failing_property_is_not_shrunk_until_it_times_out(tmp_path):
    files = {
        "pytest.ini": "[pytest]\naddopts = -p _hypothesis_pytestplugin\n",
        "lib/__init__.py": "import time\ndef total(numbers):\n    return sum(numbers)\n",
        "tests/test_lib.py": """\
            from hypothesis import given, settings, strategies as st
            from lib import total
            @settings(max_examples=10, deadline=None)
            @given(st.lists(st.integers(), min_size=60))
            def test_total(numbers): assert total(numbers) == sum(numbers)
            def test_nothing(): assert total([]) == 0
            """,
    }
    with opened(tmp_path, make_project(files)) as project:
        wrong = project.edited("lib/__init__.py", "sum(numbers)", "time.sleep(0.05) or len(set(numbers)) // 9")
        judgements = project.quick("lib/__init__.py", wrong), project.whole("lib/__init__.py", wrong)
    assert [(each.passed, each.tests_passed) for each in judgements] == [(False, 1)] * 2


def test_a_source_distribution_that_lacks_the_tests_helpers_is_told_to_use_git(tmp_path):
    files = {**FILES, "PKG-INFO": "", "tests/test_sums.py": "from tests.helpers import add\ndef test_add(): pass"}
    with pytest.raises(SetupError, match="use a `github` or `git` source"), opened(tmp_path, make_project(files)):
        pass
