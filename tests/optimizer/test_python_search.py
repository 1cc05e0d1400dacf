"""The loop with no model, on real code, refereed by plain pytest, coverage.py and mutmut."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.options import Settings
from ci_eval.testgen.target import Request, RunStatus, Test, Unusable
from tests.optimizer.python_kit import LABELS, open_rig
from tests.support.repos import write_files

pytestmark = pytest.mark.slow(minutes=2)

PLANTED = (
    LABELS.replace("    if not weights:\n        return 0.0\n", "")
    .replace(
        'text.replace("_", "_u").replace(" ", "_s")', 'text.replace("_", "_u").replace("  ", " ").replace(" ", "_s")'
    )
    .replace("    400\n", "    450\n")
)
IMPORT = "from parcels.labels import mean_weight"
FILES = {
    "parcels/planted.py": PLANTED,
    "parcels/missing.py": "import no_such_package\ndef f(): return 1\n",
    "parcels/writes.py": "open('made-at-import', 'w').close()\ndef f(): return 1\n",
    "parcels/exits.py": "raise SystemExit(0)\ndef f(): return 1\n",
    "parcels/scaled.py": """
        def is_magic(number: int) -> str:
            return "yes" if 17 - number * 3 == -296278 else "no"
    """,
    "parcels/mean.py": "def mean(values: list[int]) -> float:\n    return sum(values) / len(values)\n",
    "parcels/bare.py": "def f(x): return x\n",
    "parcels/clears.py": """
        import glob, os, pathlib, shutil
        CACHE, BUILD = os.path.expanduser("~/.cache/parcels"), pathlib.Path(__file__).with_name("build")
        def clear_cache() -> bool:
            return os.path.isdir(CACHE) and shutil.rmtree(CACHE) is None
        def clear_each() -> int:
            return len([os.remove(path) for path in glob.glob(CACHE + "/*")])
        def clear_build() -> bool:
            return BUILD.exists() and shutil.rmtree(BUILD) is None
        def clear_data() -> bool:
            return os.path.exists("data") and shutil.rmtree("data") is None
        def clear_uploads() -> int:
            return len([path.unlink() for path in BUILD.parent.glob("*.upload")])
        def reset(name: str) -> bool:
            return shutil.rmtree("cache", ignore_errors=True) is None
        def is_named(name: str) -> bool:
            return name is not None
    """,
    "parcels/descriptors.py": """
        import os
        def number_of_input() -> int:
            with open("made", "w"), open(0, closefd=False) as file:
                return file.fileno()
        def append_to_own() -> int:
            with os.fdopen(os.open("made", os.O_CREAT | os.O_WRONLY), "a") as file:
                return file.write("ab")
    """,
    "calendar_library.py": "import datetime\ndef now(): return datetime.datetime.now()\n",
    "parcels/unusual.py": """
        import time, calendar_library
        memos = []
        class Base:
            @classmethod
            @property
            def name(cls):
                raise NotImplementedError
        def add_memo(text: str) -> int:
            memos.append(text)
            return len(memos)
        def year_by_library() -> int:
            return calendar_library.now().year
        def year_as_text() -> str:
            return time.strftime("%Y")
        def first_year() -> int:
            return calendar_library.now() and time.gmtime(0).tm_year
    """,
    "parcels/fatal.py": """
        import os
        def stop(code: int) -> int:
            os._exit(code)
        def after(number: int) -> int:
            return number + 1
    """,
    "parcels/timed.py": """
        import datetime, sys, threading
        from time import monotonic

        class Meter:
            def __init__(self):
                self.stream, self.last = sys.__stderr__, 0

        METER = Meter()

        class Timed:
            def __init__(self, number: int):
                began = monotonic()
                threading.Thread(target=threading.Event().wait, daemon=True).start()
                self.double, self.year = number * 2, datetime.date.today().year
                self.seconds = round(monotonic() - began)

        def is_sunday() -> bool:
            return datetime.datetime.now().weekday() == 6

        def is_new(clock=monotonic) -> bool:
            return clock() < 0

        def measure(number: int) -> int:
            METER.last = number + 1
            return METER.last
    """,
    "tests/test_own.py": """
        import pytest, unittest
        from parcels.labels import mean_weight, parse_label

        @pytest.mark.parametrize("weights, mean", [([], 0), ([1, 2], 1.5)])
        def test_mean(weights, mean):
            assert mean_weight(weights) == mean

        class TestBroken(unittest.TestCase):
            def test_fails(self):
                self.assertEqual(parse_label("ABC-1234"), 1)
    """,
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with open_rig(tmp_path_factory.mktemp("search"), FILES) as rig:
        yield rig


@pytest.fixture(scope="module")
def labels(rig):
    return rig.optimize("labels", iterations=12, reruns=1)


@pytest.fixture(scope="module")
def awkward(rig):
    return rig.optimize("awkward", iterations=4, reruns=1, settings=Settings(generators=["unit", "fuzz"]))


def python(folder, *arguments):
    # The coverage of ci-eval's own tests must not mix with the project's.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("COVERAGE_")}
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def with_suite(rig, result, folder):
    shutil.copytree(rig.project / "parcels", folder / "parcels")
    write_files(folder, {name: text.encode() for name, text in result.files.items()})


def test_it_gets_behind_formats_tables_and_computed_comparisons(labels):
    assert labels.score("branch_coverage") == 1
    assert labels.score("mutation_score") > 0.9
    suite = "".join(labels.files.values())
    assert "43207" in suite
    assert 'str(caught.value) == "the van is full"' in suite
    assert "ci_eval" not in suite


@pytest.mark.parametrize("seed", range(3))
def test_a_computed_boundary_is_solved_for_and_not_left_to_luck(rig, seed):
    result = rig.optimize("scaled", iterations=1, seed=seed, settings=Settings(generators=["unit"]))
    assert "98765" in "".join(result.files.values())


@pytest.mark.parametrize("seed", range(3))
def test_an_empty_argument_is_tried_even_when_no_goal_is_left(rig, seed):
    result = rig.optimize("mean", iterations=1, seed=seed, settings=Settings(generators=["unit"]))
    assert ["ZeroDivisionError" in bug.error for bug in result.bugs] == [True]


def test_a_batch_may_hold_the_same_test_twice(rig):
    test = Test(name="test_it", code="def test_it(): assert mean_weight([]) == 0", preamble=(IMPORT,))
    with rig.target.session("parcels.labels") as session:
        assert [run.status for run in session.run([test, test])] == [RunStatus.PASSED] * 2


def test_the_intact_module_has_no_suspected_bug(labels):
    assert labels.bugs == ()


@pytest.mark.parametrize("which", ["labels", "awkward"])
def test_plain_pytest_and_coverage_confirm_the_figures(rig, which, request, tmp_path):
    result = request.getfixturevalue(which)
    with_suite(rig, result, tmp_path)
    python(tmp_path, "coverage", "run", "--branch", f"--include=parcels/{which}.py", "-m", "pytest", "-Werror", "tests")
    python(tmp_path, "coverage", "json")
    totals = json.loads((tmp_path / "coverage.json").read_text())["totals"]
    assert result.tallies["line_coverage"] == (totals["covered_lines"], totals["num_statements"])
    assert result.tallies["branch_coverage"] == (totals["covered_branches"], totals["num_branches"])


def test_mutmut_confirms_each_verdict(rig, awkward, tmp_path):
    with_suite(rig, awkward, tmp_path)
    (tmp_path / "pyproject.toml").write_text(
        '[tool.mutmut]\nsource_paths = ["parcels"]\nonly_mutate = ["parcels/awkward.py"]\n'
        'process_isolation = "forkserver"\ntimeout_multiplier = 2.0\n'
    )
    for name in ("planted", "missing", "writes", "exits"):
        (tmp_path / f"parcels/{name}.py").unlink()
    python(tmp_path, "mutmut", "run", "--max-children", "1")
    codes = json.loads((tmp_path / "mutants/parcels/awkward.py.meta").read_text())["exit_code_by_key"]
    with rig.target.session("parcels.awkward") as session:
        assert {each.id for each in session.module.mutants if each.function != "twice"} == codes.keys()
    # On a busy machine mutmut may time a survivor out, so a time-out could be either.
    survived = {name for name, code in codes.items() if code in (0, 5, 33) and "_register" not in name}
    killed = {name for name, code in codes.items() if code in (1, 3)}
    ours = {each["id"] for each in awkward.survivors}
    assert survived <= ours
    assert not killed & ours
    assert len(killed) > 40


def test_awkward_code_gets_sound_tests(awkward):
    suite = "".join(awkward.files.values())
    for expected in ("asyncio.run(later(", "pytest.warns(DeprecationWarning)", "list(countdown(", "def fresh_names("):
        assert expected in suite
    assert "age(" not in suite, "it reads the clock"
    assert "erase(" not in suite, "it deletes files"
    assert "flaky" not in awkward.counts
    assert awkward.import_only_mutants == 2


def test_code_may_read_a_clock_start_a_daemon_or_change_a_global_that_cannot_be_copied(rig):
    result = rig.optimize("timed", iterations=3, strategy="b2", reruns=1)
    suite = "".join(result.files.values())
    assert "measure(" in suite
    assert "timed.double == " in suite
    for unsteady in ("is_sunday(", "is_new()", ".year", ".seconds"):
        assert unsteady not in suite
    assert "flaky" not in result.counts


def test_no_test_can_delete_a_folder_that_only_the_user_has(rig):
    suite = "".join(rig.optimize("clears", iterations=3, strategy="b2").files.values())
    assert "@isolated\ndef test_clear_data" in suite
    assert not [name for name in ("cache", "each", "build", "uploads") if f"clear_{name}(" in suite]
    with rig.target.session("parcels.clears") as session:
        requests = (Request(kind="property", seed=0, size=1, effort=20, focus=each) for each in ("is_named", "reset"))
        assert [len(session.generate(each).tests) for each in requests] == [1, 0]


def test_a_test_opens_by_number_only_a_file_that_it_made(rig):
    suite = "".join(rig.optimize("descriptors", iterations=3, strategy="b2").files.values())
    assert "append_to_own() == 2" in suite and "number_of_input(" not in suite


def test_a_librarys_date_is_not_asserted_and_a_list_of_memos_is_put_back(rig):
    suite = "".join(rig.optimize("unusual", iterations=3, strategy="b2").files.values())
    assert "first_year() == 1970" in suite and "def fresh_memos" in suite
    assert "year_by_library() ==" not in suite and "year_as_text() ==" not in suite


def test_planted_bugs_are_reported_shrunk_and_kept_apart(rig):
    result = rig.optimize("planted", iterations=3, strategy="b2", reruns=1)
    tests = "\n".join(bug.test for bug in result.bugs)
    assert "mean_weight([])" in tests
    assert 'price("packet", 100) == 450' in tests
    assert len(result.bugs) == 2
    assert "mean_weight([])" not in "".join(result.files.values())
    assert sum(step.terms["failures"] * step.candidates for step in result.curve) == pytest.approx(2)

    dismissed = frozenset(bug.id for bug in result.bugs)
    again = rig.optimize("planted", iterations=3, strategy="b2", dismissed=dismissed)
    assert again.bugs
    assert not again.bug_files
    assert not any(step.terms["failures"] for step in again.curve)


def test_a_broken_round_trip_is_a_suspected_bug(rig):
    (bug,) = rig.optimize("planted", iterations=1, settings=Settings(generators=["property"])).bugs
    assert bug.test.endswith('value = "  "\n    assert decode(encode(value)) == value')


def test_a_run_bounded_by_iterations_replays_in_a_new_job(rig, tmp_path):
    def essence(result):
        return result.files, [replace(step, seconds=0, cpu_seconds=0) for step in result.curve]

    first = rig.optimize("labels", iterations=3, seed=5)
    with open_rig(tmp_path, exhaustive=True) as other:
        assert essence(other.optimize("labels", iterations=3, seed=5)) == essence(first)
    assert rig.optimize("labels", iterations=1, seed=6).files != first.files


def test_the_reward_is_the_weighted_sum_of_its_terms(labels):
    for step in labels.curve:
        c, m, f, r, k = step.terms.values()
        weights = Settings().reward
        gain = weights.coverage * c + weights.mutation * m + weights.failures * f
        assert step.reward == pytest.approx(gain - weights.redundancy * r - weights.cost * k)
        assert all(0 <= term <= 1 for term in step.terms.values())
    assert sum(step.terms["mutation"] for step in labels.curve) == pytest.approx(labels.score("mutation_score"))


def test_it_says_why_it_stopped(rig):
    assert rig.optimize("labels", iterations=1).stop == "iterations"
    assert rig.optimize("labels", limits=LoopLimits(cpu_seconds=0.01)).stop == "CPU time"
    stalled = rig.optimize("labels", iterations=50, settings=Settings(min_gain=1, generators=["unit"]))
    assert (stalled.stop, len(stalled.curve)) == ("plateau", 3)


def test_properties_are_hypothesis_tests_that_pass(rig):
    request = Request(kind="property", seed=0, size=8, effort=20, focus="encode")
    with rig.target.session("parcels.labels") as session:
        tests = session.generate(request).tests
        assert "assert decode(encode(value)) == value" in "".join(test.code for test in tests)
        assert all("@given(" in test.code for test in tests)
        assert {run.status for run in session.run(tests)} == {RunStatus.PASSED}


def test_it_can_start_from_the_projects_own_tests(rig):
    result = rig.optimize("labels", iterations=3, existing_tests=True)
    assert result.counts["existing"] == 2
    assert not any("mean_weight" in each["id"] for each in result.survivors)
    assert "test_mean_weight" not in "".join(text for name, text in result.files.items() if "generated" in name)


def test_a_function_that_ends_the_interpreter_costs_only_itself(rig):
    result = rig.optimize("fatal", iterations=3, strategy="b2")
    assert [each["id"].rpartition(".")[2] for each in result.survivors] == ["x_stop__mutmut_1"]


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("missing", "cannot be imported .*no_such_package"),
        ("writes", "side effects on import: it writes a file"),
        ("exits", "side effects on import: it exits"),
        ("bare", "has no mutants"),
    ],
)
def test_an_unusable_module_gets_a_clear_message(rig, module, message):
    with pytest.raises(Unusable, match=f"parcels.{module} .*{message}"):
        rig.optimize(module)
