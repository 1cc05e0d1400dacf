import ast
import re
import xml.etree.ElementTree as ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.results import CaseResult, Outcome
from ci_eval.suites.optimizer.chart import draw_chart
from ci_eval.testgen.finishing import minimise
from ci_eval.testgen.kept import KeptTest
from ci_eval.testgen.python.syntax import PythonSyntax
from ci_eval.testgen.target import Module, Run, RunStatus, Test
from ci_eval.worker.testgen.python.search.expressions import write_literal
from ci_eval.worker.testgen.python.search.regexes import sample

SYNTAX = PythonSyntax()
MODULE = Module(
    name="pkg.mod",
    path="pkg/mod.py",
    source="def f(x): return x\n",
    functions=(),
    lines=frozenset(),
    branches=frozenset(),
    mutants=(),
)
PIECES = [
    "def test_a():",
    "    assert f(1) == 1",
    "```",
    "```python",
    "class T:",
    "@x",
    "(",
    "import a.b",
    "\0",
    "x = 1",
]


def one(code):
    (test,) = SYNTAX.split(code, MODULE)
    return test


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=14))
def test_whatever_a_model_says_the_files_parse(lines):
    for text in SYNTAX.render(MODULE, SYNTAX.split("\n".join(lines), MODULE)).values():
        ast.parse(text)


@pytest.mark.parametrize("reply", ["(" * 100_000, "def test_a():\n    assert " + "-" * 500 + "1", "x" * 10**6])
def test_replies_past_the_limits_give_nothing(reply):
    assert SYNTAX.split(reply, MODULE) == []


def test_a_test_takes_the_helpers_it_needs_and_never_a_copy_of_the_function():
    test = one("import os, sys\nSEP = os.sep\ndef f(x): return 0\ndef test_a():\n    assert f(SEP)\n")
    assert set(test.preamble) == {"import os", "SEP = os.sep", "from pkg.mod import f"}


def test_names_comments_and_layout_do_not_make_a_test_new():
    first = one('def test_a():\n    """Why."""\n    x = f( 1 )\n    assert x == 1, "no"')
    assert SYNTAX.normalise(first) == SYNTAX.normalise(one("def test_b():\n    y = f(1)  # same\n    assert y == 1"))
    assert SYNTAX.normalise(first) != SYNTAX.normalise(one("def test_a():\n    x = f(2)\n    assert x == 1"))


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("f(1)", ["no assertion"]),
        ("assert True", ["tautology"]),
        ("assert f(1) == f(1)", ["tautology"]),
        ("assert f(1) or 1", ["tautology"]),
        ("assert len(f(1)) >= 0", ["tautology"]),
        ("assert f(1) == '<A at 0x7f00deadbeef>'", ["address"]),
        ("assert hash(f(1)) == -123456789", ["address"]),
        ("assert f(time.time()) > 0", ["clock"]),
        ("assert f(1)._inner == 1", ["private state"]),
        ("assert f(1)._asdict() == {}", []),
        ("assert Box(1) == Box(1)", []),
        ("with pytest.raises(ValueError): f(1)", []),
    ],
)
def test_weak_assertions_are_flagged(body, found):
    assert SYNTAX.weaknesses(one(f"def test_a():\n    {body}")) == found


def test_clashing_names_and_helpers_are_kept_apart():
    tests = [one(f"LIMIT = {n}\ndef test_a():\n    assert f(LIMIT) == {n}") for n in (1, 2)]
    first, second = SYNTAX.render(MODULE, tests).values()
    assert "LIMIT = 1" in first
    assert "LIMIT = 2\n\n\ndef test_a_2" in second


def test_breeding_twists_and_splices_inputs():
    mother, father = one("def test_a():\n    assert f(10) == 10"), one("def test_b():\n    assert f(77) == 77")
    assert any("f(11)" in child.code or "f(9)" in child.code for child in SYNTAX.breed([mother], 0, 8))
    assert all("f(77) == 10" in child.code for child in SYNTAX.breed([mother, father], 0, 8))


@given(st.lists(st.tuples(st.frozensets(st.integers(1, 8)), st.frozensets(st.sampled_from("abcdef"))), max_size=10))
def test_minimising_loses_nothing_and_leaves_nothing_spare(wins):
    def total(members):
        return {win for each in members for win in (*each.run.lines, *each.kills)}

    test = Test(name="t", code="")
    members = [KeptTest(test=test, run=Run(status=RunStatus.PASSED, lines=lines), kills=kills) for lines, kills in wins]
    kept = minimise(members)
    assert total(kept) == total(members)
    assert all(total(kept[:n] + kept[n + 1 :]) != total(kept) for n in range(len(kept)))


@given(st.text() | st.binary() | st.floats(allow_nan=False) | st.integers())
def test_a_written_literal_reads_back(value):
    assert eval(write_literal(value)) == value


@pytest.mark.parametrize("pattern", [r"^[A-Z]{3}-\d{4}(/X)?$", r"(a|bc)+\1\s[^\w-]", r"(?P<n>-?\d+(\.\d*)?)(?(n)x|y)"])
@given(st.randoms(use_true_random=False))
def test_samples_match_their_pattern(pattern, rng):
    assert re.fullmatch(pattern, sample(pattern, 0, rng))


def test_the_searchs_tests_that_differ_only_in_data_become_one():
    recipe = {"behaviour": "test_price"}
    tests = [
        Test(
            name=f"test_price_of_{kind}",
            code=f'def test_price_of_{kind}():\n    assert price("{kind}") == {cents}',
            recipe=recipe | {"case": kind},
        )
        for kind, cents in (("letter", 100), ("packet", 400), ("crate", 2500))
    ]
    (text,) = SYNTAX.render(MODULE, tests).values()
    assert re.search(r"@pytest\.mark\.parametrize\(\s*.text, expected", text)
    assert (text.count("def test_"), "2500" in text) == (1, True)


def test_the_chart_pools_modules_by_their_size_and_ends_at_the_final_suites_scores():
    def result(share, whole):
        names = ("line_coverage", "branch_coverage", "mutation_score")
        curve = [{"usd": 0, "cpu_seconds": 2} | dict.fromkeys(names, 1)]  # before flaky tests were dropped
        tallies = dict.fromkeys(names, (share * whole, whole))
        return CaseResult(outcome=Outcome.PASSED, tallies=tallies, details={"curve": curve})

    texts = list(ElementTree.fromstring(draw_chart([result(1, 30), result(0, 10)])).itertext())
    assert {"mutation score 75.0%", "cost in CPU seconds", "4"} <= set(texts)
