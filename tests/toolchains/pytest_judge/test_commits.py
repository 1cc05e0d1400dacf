"""A judgement outlasts a commit only if the commit cannot have touched it."""

import shutil
import textwrap
from dataclasses import replace

import pytest

from ci_eval.projects.earlier_judgements import KEPT
from ci_eval.projects.judge import Judge
from ci_eval.toolchains.finding import find_toolchain
from ci_eval.toolchains.pytest.commit_changes import NotUnderstood, commit_changes, reflecting_functions
from tests.support.context import make_context
from tests.toolchains.pytest_judge.kit import make_project

PATH = "lib/shop.py"
SHOP = """\
import inspect, subprocess, sys
from lib import rates
TABLE, SEEN = {}, []

def load():
    return 2

def spare():
    return 2

def lazy():
    return 2

def other():
    return 7

def size():
    return len(SEEN)

def double(n):
    return n * 2

TABLE["factor"] = load()
"""
TESTS = """\
import time
from lib import shop

def test_double():
    assert shop.double(2) == 4

def test_other():
    time.sleep(0.05)  # or it would be quicker to run it for every answer than to look at the state
    assert shop.other() > 0
"""
FILES = {
    PATH: SHOP,
    "lib/__init__.py": "",
    "lib/rates.py": "RATE = 2\n",
    "lib/late.py": "def two():\n    return 2\n",
    "tests/test_shop.py": TESTS,
    "conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef before():\n    pass\n",
    "data/factor.txt": "2",
    "pins.txt": "2",
    "README.md": "A shop.",
}
# Set-up makes a module from a file that no test opens, as an installer does from a list of requirements.
INSTALL = (("sh", ("-c", 'echo "N = $(cat pins.txt)" > installed.py')),)
# Each passes at first.
ANSWERS = {
    "plain": "n + n",
    "square": "n * n",
    "data": "n * int(open('data/factor.txt').read())",
    "spare": "n * spare()",
    "lazy": "n * 2 + inspect.isgeneratorfunction(lazy)",
    "table": "n * TABLE['factor']",
    "rate": "n * rates.RATE",
    "installed": "n * __import__('installed').N",
    "late": "n * __import__('lib.late').late.two()",
    "by name": "n * getattr(rates, 'ex' + 'tra', load)()",
    "text": "n * 2 + ('#' in inspect.getsource(rates))",
    "child": "n * int(subprocess.check_output([sys.executable, '-c', 'from lib.shop import *; print(spare())']))",
    "state": "SEEN.append(n) or n * 2",
}


def edited(path, old, new):
    assert FILES[path].count(old) == 1
    return {path: FILES[path].replace(old, new)}


def added(path, text):
    return {path: FILES[path] + textwrap.dedent(text)}


# The commit, the answers that it makes fail, and some that it must leave alone.
COMMITS = {
    "a file that nothing opens": ({"README.md": "A good shop."}, (), ANSWERS),
    "a function of another test": (edited(PATH, "return 7", "x = 8\n    return x"), (), ("plain", "data", "spare")),
    "a data file": ({"data/factor.txt": "3"}, ("data",), ()),
    "a dependency": ({"pins.txt": "3"}, ("installed",), ()),
    "a conftest": (edited("conftest.py", "pass", "from lib import rates; rates.RATE = 3"), ("rate",), ()),
    "a constant": ({"lib/rates.py": "RATE = 3\n"}, ("rate",), ()),
    "what runs at import": (edited(PATH, "load():\n    return 2", "load():\n    return 3"), ("table", "by name"), ()),
    "what only the answer calls": (
        edited(PATH, "spare():\n    return 2", "spare():\n    return 3"),
        ("spare", "child"),
        ("plain", "table"),
    ),
    "what only the answer imports": (edited("lib/late.py", "2", "3"), ("late",), ()),
    "a function that nothing enters": (edited(PATH, "lazy():\n    return", "lazy():\n    yield"), ("lazy",), ()),
    "a new function": (added("lib/rates.py", "def extra():\n    return 3\n"), ("by name",), ("plain", "spare")),
    "a comment": (added("lib/rates.py", "# Why.\n"), ("text",), ("plain", "rate")),
    "a new test": (added("tests/test_shop.py", "def test_more():\n    assert shop.double(3) == 6\n"), ("square",), ()),
    "an edited test": (edited("tests/test_shop.py", "double(2) == 4", "double(3) == 6"), ("square",), ()),
    "a new test of something else": (
        added("tests/test_shop.py", "def test_size():\n    assert shop.other() and not shop.size()\n"),
        ("state",),
        ("plain", "spare"),
    ),
    "a function that now calls the answer": (
        edited(PATH, "return 7", "return 7 - double(3)"),
        ("square",),
        (),
    ),
    "a function that now reads its state": (edited(PATH, "return 7", "return 1 - len(SEEN)"), ("state",), ("plain",)),
}


def judge_at(context, files):
    project = replace(make_project(FILES | files, setup_commands=INSTALL), is_moving=True)
    judge = Judge(project, find_toolchain(project), context)

    def score(name, fail_fast=False):
        text = project.contents[PATH].decode().replace("n * 2\n", f"{ANSWERS.get(name, name)}\n")
        return judge.score({PATH: text.encode()}, fail_fast=fail_fast).judgement

    return score, len(judge.intact.passing)


@pytest.fixture(scope="module")
def first_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with make_context(folder) as context:
        score, _ = judge_at(context, {})
        assert [name for name in ANSWERS if not score(name).passed] == []
        assert not score("n * 3").passed
        assert not score("n * 3", fail_fast=True).passed
    return folder / "cache"


@pytest.fixture
def context(first_cache, tmp_path):
    shutil.copytree(first_cache, tmp_path / "cache")
    with make_context(tmp_path) as context:
        yield context


@pytest.mark.slow
@pytest.mark.parametrize("commit", COMMITS)
def test_a_commit_flips_what_it_touches_and_keeps_the_rest(context, commit):
    files, broken, kept = COMMITS[commit]
    score, tests = judge_at(context, files)
    assert [name for name in broken if score(name).passed] == []
    found = {name: (each.route, each.passed, each.tests_passed) for name in kept if (each := score(name))}
    assert found == dict.fromkeys(kept, (KEPT, True, tests))


@pytest.mark.slow
def test_a_kept_failure_has_todays_count_and_a_fixed_one_is_not_kept(context):
    score, _ = judge_at(context, added("tests/test_shop.py", "def test_more():\n    assert shop.other()\n"))
    assert (score("n * 3").route, score("n * 3").tests_passed) == (KEPT, 2)
    assert (score("n * 3", fail_fast=True).route, score("n * 3", fail_fast=True).passed) == (KEPT, False)
    score, _ = judge_at(context, edited("tests/test_shop.py", "== 4", "> 3"))
    assert score("n * 3", fail_fast=True).passed


@pytest.mark.parametrize(
    ("path", "before", "now"),
    [
        ("a.py", "def f(x=1): pass", "def f(x=2): pass"),
        ("a.py", "def f(): 'a'", "def f(): 'b'"),
        ("a.py", "def f(): pass", "async def f(): pass"),
        ("a.py", "", "import b"),
        ("a.py", "", "@register\ndef f(): pass"),
        ("a.py", "", "def f(x=register()): pass"),
        ("a.py", "", "def __getattr__(name): pass"),
        ("a.py", "def f(): len([])", "def f(): len([])\ndef len(x): pass"),
        ("a.py", "class A: x = 1", "class A:\n x = 1\n def visit_b(self): pass"),
        ("a.py", "def f(): pass", "def f(): pass ("),
        ("conftest.py", "", "def pytest_configure(): pass"),
        ("test_a.py", "", "def setup_function(): pass"),
        ("test_a.py", "", "@pytest.mark.parametrize('x', make())\ndef test_a(x): pass"),
        ("test_a.py", "def test_a(): pass\ndef test_b(): test_a()", "def test_a(): 1\ndef test_b(): test_a()"),
    ],
)
def test_what_an_import_could_notice_is_not_understood(path, before, now):
    with pytest.raises(NotUnderstood):
        commit_changes({path: before.encode()}, {path: now.encode()}, [path], {"test_a", "test_b"})


def test_a_lookup_by_a_computed_name_is_found():
    source = b"def a(m, n): getattr(m, n)\ndef b(m): getattr(m, 'x')\nclass C:\n def c(self, n): globals()[n]\n"
    assert reflecting_functions(source) == {"a", "C.c"}
    assert reflecting_functions(source + b"names = dir()") == {"a", "C.c", ""}
