"""What the search learns from hints, use and docs, and how it writes down what comes back."""

import re

import pytest

from ci_eval.testgen.target import Request, RunStatus
from tests.optimizer.python_kit import open_rig

pytestmark = pytest.mark.slow

HINTED = """
    from __future__ import annotations

    import collections.abc
    import decimal
    import numbers
    from typing import TYPE_CHECKING, Annotated, Literal, NewType, Optional, TypeVar

    if TYPE_CHECKING:
        import typing as t
        from collections.abc import Callable, Iterator, Mapping

        from not_installed import Stamp

        Size: t.TypeAlias = tuple[int, int]

    Grams = NewType("Grams", int)
    Text = TypeVar("Text", str, bytes)

    class Crate:
        sides = 6

    def new_type(a: Grams): return a.bit_length() + 1
    def variable(a: Text): return a.upper()
    def optional(a: Optional["int"]): return "none" if a is None else a + 1
    def literal(a: Literal["north", "south"]): return a.title()
    def annotated(a: Annotated[bytes, "raw"]): return a.hex()
    def record(a: Size): return a[0] - a[1]
    def iterator(a: Iterator[int]): return next(a, 0) + 1
    def group(a: frozenset[int]): return sorted(a | {0})
    def table(a: Mapping[str, int]): return sum(a.values()) + 1
    def function(a: Callable[[int], int]): return [a(3)]
    def kind(a: type): return a.__name__.upper()
    def own_kind(a: type[Crate]): return a.sides + 1
    def plain_kind(a: type[float]): return a.fromhex("0x1p1")
    def number(a: numbers.Real): return a / 2
    def exact(a: decimal.Decimal): return a.copy_negate()
    def partly_known(a: list[Stamp]): return a.count(0) + 1
    def spread(*a: int, **b: int): return (sum(a) + 1, len(b) + 1)
"""
UNHINTED = '''
    import re

    from parcels.codes import is_depot

    def sphinx(a):
        """:type a: bytes"""
        return [a]

    def google(b):
        """Args:
            b (float or int, optional): a weight.
        """
        return [b]

    def called(a): return [a(3)]
    def ducked(a): return a.isoformat()[:4]
    def indexed(a): return [a[0]]
    def rounded(a): return round(a) + 1
    def defaulted(a=b"x"): return [a]

    def checked(a):
        if isinstance(a, (bytes, set)):
            return "odd"
        return "usual"

    def matched(a):
        if re.fullmatch(r"[^a-z].-\\d{4}", a):
            return "code"
        return "text"

    def prefixed(a):
        if a.startswith(("urn:x:", "urn:y:")):
            return "urn"
        return "text"

    def between(a):
        if 7310 < a < 7313:
            return "inside"
        return "outside"

    def routed(a):
        if is_depot(a):
            return "depot"
        return "door"
'''
CODES = """
    def is_depot(code):
        return code == "ZX-depot-9"
"""
RESULTS = """
    import collections.abc
    import dataclasses
    import datetime
    import decimal
    import enum
    import fractions
    import functools

    class Way(enum.Enum):
        AIR = 1

    class Refused(Exception):
        def __init__(self, code):
            self.code = code + 1

    class Stock(collections.abc.Mapping):
        def __getitem__(self, key): return {"box": 1}[key]
        def __iter__(self): return iter(["box"])
        def __len__(self): return 1

    class Route:
        def __iter__(self): return iter(["a", "b"])
        def __len__(self): return 2

    @dataclasses.dataclass
    class Crate:
        side: int

        def __post_init__(self): self._load = 1
        @classmethod
        def cube(cls, side: int): return cls(side + 1)
        @staticmethod
        def most(): return 40
        @functools.cached_property
        def volume(self): return self.side**3
        @property
        def load(self): return self._load
        @load.setter
        def load(self, value: int): self._load = value + 1

    def undefined(): return float("nan")
    def money(): return decimal.Decimal("1.50")
    def share(): return fractions.Fraction(1, 3)
    def day(): return datetime.date(2020, 1, 2)
    def way(): return Way(1)
    def kind(): return [int, Way][1]
    def many(): return list(range(100))
    def stock(): return [Stock()][0]
    def route(): return [Route()][0]
    def crates(): return [Crate(2)]
    def refuse(): raise Refused(6)
    def test_mode(): return 3
"""
DOCUMENTED = '''
    class Van:
        """
        >>> from parcels import documented
        >>> van = documented.Van(9173)
        >>> van.load(4051)
        5122
        """

        def __init__(self, room): self.room = room

        def load(self, weight):
            self.room -= weight
            return self.room

    def total(vans):
        """
        >>> total([documented.Van(8111), Van(1)])
        8113
        """
        return sum(van.room for van in vans) + 0

    def double(a):
        """
        >>> for _ in range(1): double = abs
        >>> double(-6007)
        6007
        >>> double(
        """
        return a * 2
'''
STATEFUL = """
    issued = 0

    class Counter:
        made = 0

        @classmethod
        def make(cls):
            cls.made += 1
            return cls.made

    def ticket():
        global issued
        issued += 1
        return issued

    def share(total: int, people: int):
        return total // people
"""
REPLY = """
import os
import pytest
from parcels.stateful import share, ticket

def test_ends_the_process_while_loading() -> os._exit(0):
    assert ticket() == 1

def test_sound():
    assert ticket() == 1

def test_in_a_group():
    raise ExceptionGroup("several", [AssertionError("one")])

@pytest.mark.xfail(strict=True)
def test_fails_as_marked():
    assert share(4, 2) == 3

@pytest.mark.xfail(strict=True)
def test_passes_against_its_mark():
    assert share(4, 2) == 2

@pytest.mark.parametrize("total", nowhere)
def test_cannot_be_collected(total):
    assert share(total, 1) == total
"""
FILES = {
    f"parcels/{name}.py": text
    for name, text in {
        "hinted": HINTED,
        "unhinted": UNHINTED,
        "codes": CODES,
        "results": RESULTS,
        "documented": DOCUMENTED,
        "stateful": STATEFUL,
    }.items()
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with open_rig(tmp_path_factory.mktemp("inputs"), FILES) as rig:
        yield rig


class Searched:
    """A few batches, each aimed at what the last ones left."""

    def __init__(self, rig, name, batches=2, effort=600):
        self.passing, self.crashed = [], []
        with rig.target.session(f"parcels.{name}") as session:
            self.lines_left, branches = session.module.lines, session.module.branches
            mutants = tuple(each.id for each in session.module.mutants)
            for seed in range(batches):
                wanted = {"lines": self.lines_left, "branches": branches, "mutants": mutants}
                tests = session.generate(Request(kind="unit", seed=seed, size=100, effort=effort, **wanted)).tests
                tests = list(dict.fromkeys(tests))  # as the gates do
                for test, run in zip(tests, session.run(tests), strict=True):
                    assert run.status in (RunStatus.PASSED, RunStatus.CRASHED), f"{test.code}\n{run.error}"
                    (self.passing if run.status is RunStatus.PASSED else self.crashed).append(test)
                    self.lines_left, branches = self.lines_left - run.lines, branches - run.branches
        self.text = "\n".join(test.code for test in self.passing)


@pytest.fixture(scope="module")
def hinted(rig):
    return Searched(rig, "hinted", batches=1)


@pytest.fixture(scope="module")
def unhinted(rig):
    return Searched(rig, "unhinted")


@pytest.fixture(scope="module")
def results(rig):
    return Searched(rig, "results", batches=1)


@pytest.mark.parametrize(
    "call",
    [
        r"new_type\(-?\d",
        r'variable\(b?"',
        r"optional\(None",
        r'literal\("(north|south)"',
        r'annotated\(b"',
        r"record\(\(-?\d+, -?\d+\)\)",
        r"iterator\(iter\(\[",
        r"group\((\{|set\()",
        r"table\(\{",
        r"function\((lambda|str|float)",
        r"kind\((int|str|list|dict)\)",
        r"own_kind\(Crate\)",
        r"plain_kind\(float\)",
        r"number\(-?\d",
        r"exact\(decimal.Decimal",
        r"partly_known\(\[",
    ],
)
def test_an_argument_follows_its_hint(hinted, call):
    assert re.search(f"assert {call}", hinted.text)


def test_code_that_keeps_to_its_hints_is_covered_and_not_suspected(hinted):
    assert (hinted.lines_left, hinted.crashed) == (set(), [])


@pytest.mark.parametrize("call", [r'sphinx\(b"', r"google\(-?\d", r"called\((lambda|str|scale)", r"ducked\(datetime\."])
def test_with_no_hint_an_argument_follows_the_docstring_or_its_use(unhinted, call):
    assert re.search(f"assert {call}", unhinted.text)


@pytest.mark.parametrize("answer", ["odd", "code", "urn", "inside", "depot"])
def test_it_gets_behind_a_check_that_chance_would_not_pass(unhinted, answer):
    assert f') == "{answer}"' in unhinted.text


@pytest.mark.parametrize(
    "assertion",
    [
        "math.isnan(result)",
        'money() == decimal.Decimal("1.50")',
        "share() == fractions.Fraction(1, 3)",
        "day() == datetime.date(2020, 1, 2)",
        "way() == Way.AIR",
        "kind() == Way",
        "len(result) == 100",
        'dict(the_stock) == {"box": 1}',
        'list(the_route) == ["a", "b"]',
        'repr(result[0]) == "Crate(side=2)"',
        "Crate.most() == 40",
        "results_test_mode() == 3",  # under its own name, pytest would take the function for a test
    ],
)
def test_a_result_is_pinned_as_a_person_would_write_it(results, assertion):
    assert f"assert {assertion}" in results.text


def test_factories_properties_and_setters_are_reached(results):
    assert (results.lines_left, results.crashed) == (set(), [])


def test_a_doctest_that_fails_is_a_suspected_bug_unless_its_script_was_not_followed(rig):
    bugs = "\n".join(test.code for test in Searched(rig, "documented", batches=1, effort=100).crashed)
    assert "total([Van(8111), Van(1)]) == 8113" in bugs
    assert "double" not in bugs


def test_each_test_starts_from_the_state_after_import(rig):
    searched = Searched(rig, "stateful", batches=1, effort=100)
    assert set(re.findall(r"assert (ticket|Counter.make)\(\) == (\d+)", searched.text)) == {
        ("ticket", "1"),
        ("Counter.make", "1"),
    }


def test_a_models_tests_are_told_apart_by_how_they_fail(rig):
    with rig.target.session("parcels.stateful") as session:
        tests = rig.target.syntax.split(REPLY, session.module)
        runs = dict(zip((test.name for test in tests), session.run(tests), strict=True))
    assert {name: run.status for name, run in runs.items()} == {
        "test_ends_the_process_while_loading": RunStatus.BROKEN,
        "test_sound": RunStatus.PASSED,
        "test_in_a_group": RunStatus.WRONG,
        "test_fails_as_marked": RunStatus.PASSED,
        "test_passes_against_its_mark": RunStatus.WRONG,
        "test_cannot_be_collected": RunStatus.BROKEN,
    }
    assert runs["test_ends_the_process_while_loading"].error == "it ended the interpreter"
    assert "nowhere" in runs["test_cannot_be_collected"].error
