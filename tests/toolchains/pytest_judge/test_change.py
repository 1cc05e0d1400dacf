"""Comparing only the statements around a change gives what comparing whole files would."""

import ast
import re
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_eval.worker.toolchains.pytest.change import ChangeKind, compare

SOURCE = '''\
"""A module."""
from __future__ import annotations
import os; import sys
TEXT = """
def quoted(): pass
"""
@staticmethod
def outer(a: Missing, b=1):
    """Explained."""
    if a:
        return b
    def inner():
        return a
    return inner
# a comment
class Thing(dict):
    size = 1
    def grow(self):
        try:
            yield super().copy()
        except KeyError:
            pass
if os:
    LAST = 1
'''
LINES = SOURCE.split("\n")
PIECES = [
    *LINES,
    "else:",
    '"""',
    "(",
    ")",
    "\\",
    "\t",
    " ",
    "\n",
    "\r",
    "\f",
    "\0",
    "# x",
    "é",
    "@x",
    "nonlocal a",
    "'\\d'",
]


def kind_of(old, new):
    assert old in SOURCE
    return compare(SOURCE.encode(), SOURCE.replace(old, new, 1).encode(), "m.py")


@settings(max_examples=600)
@given(st.integers(0, len(LINES) - 1), st.integers(0, 12), st.lists(st.sampled_from(PIECES), max_size=3))
def test_broken_and_same_mean_what_they_say(line, column, pieces):
    changed = "\n".join([*LINES[:line], LINES[line][:column] + "".join(pieces), *LINES[line + 1 :]]).encode()
    with warnings.catch_warnings():
        kind = compare(SOURCE.encode(), changed, "m.py").kind
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            compile(changed, "m.py", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            # Only a warning, which a project's settings may turn into an error, leaves it open.
            assert kind is ChangeKind.BROKEN or (kind is ChangeKind.ANYTHING and warned)
            return
        is_same = ast.dump(ast.parse(changed)) == ast.dump(ast.parse(SOURCE))
    assert kind is not ChangeKind.BROKEN
    assert (kind is ChangeKind.SAME) == is_same or (warned and kind is ChangeKind.ANYTHING)


def test_an_edit_inside_a_function_is_never_taken_for_anything_at_all():
    returns = [n for n, line in enumerate(LINES) if re.fullmatch(r" +return \w+", line)]
    assert len(returns) > 1
    for n in returns:
        for tail, kind in ((" # why", ChangeKind.SAME), (" + 1", ChangeKind.BODY), (" +", ChangeKind.BROKEN)):
            changed = "\n".join([*LINES[:n], LINES[n] + tail, *LINES[n + 1 :]])
            assert compare(SOURCE.encode(), changed.encode(), "m.py").kind is kind


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("return b", "return (b)", ChangeKind.SAME),
        ("return b", "return b +", ChangeKind.BROKEN),
        ("size = 1", "return", ChangeKind.BROKEN),
        ("return b", "return a", ChangeKind.BODY),
        ("b=1", "b=True", ChangeKind.DEFINITION),
        ("Explained", "Told", ChangeKind.DEFINITION),
        ("yield super()", "return super()", ChangeKind.DEFINITION),
        ("LAST = 1", "os.last = 1", ChangeKind.ANYTHING),
        ("return b", "return b is 1", ChangeKind.ANYTHING),
        ("return b", "return " + "-" * 100_000 + "b", ChangeKind.ANYTHING),
    ],
    ids=lambda value: str(value)[:20],
)
def test_kinds(old, new, kind):
    assert kind_of(old, new).kind is kind


def test_a_new_local_affects_the_whole_function():
    assert kind_of("return b", "return a").probes == ("@m.py:11:8",)
    assert kind_of("return b", "os = b").probes == ("@m.py:11:8", "@m.py:8")


def test_new_code_keeps_the_closure_of_the_old():
    assert kind_of("super().copy()", "1").codes[-1].co_freevars == ("__class__",)
    assert kind_of("return a\n", "return 1\n").codes[-1].co_freevars == ("a",)
