import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.suites.codegen.difference import JsonComparer
from ci_eval.suites.samples import pass_at_k


@pytest.mark.parametrize(
    ("rules", "expected", "actual", "text", "share"),
    [
        ({}, {"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, "", 1),
        ({}, [1, "1"], [True, 1], '$[0]: expected 1, got true; $[1]: expected "1", got 1', 0),
        ({}, {"a": 1, "b c": 2}, {"a": 1, "d": 3}, '$["b c"]: missing, expected 2; $.d: unexpected 3', 1 / 3),
        ({}, [{"a": 1, "b": 2}], [{"a": 1, "b": 3}, 4], "$[0].b: expected 2, got 3; $[1]: unexpected 4", 1 / 3),
        ({}, "\u00e9", "e\u0301", r'$: expected "\u00e9", got "e\u0301"', 0),
        ({}, "a" * 99 + "b", "a" * 99, f'$: expected "…{"a" * 30}b", got "…{"a" * 30}"', 0),
        ({}, [], {}, "$: expected [], got {}", 0),
        ({}, 9007199254740993, 9007199254740992.0, "$: expected 9007199254740993, got 9007199254740992.0", 0),
        ({"tolerance": 0.1}, [1.0, 1.0], [1.1, 1.11], "$[1]: expected 1.0, got 1.11", 1 / 2),
        ({"relative_tolerance": 0.01}, [1000, 0], [990, 0], "", 1),
        ({"unordered": True}, [1, 1, 2], [2, 2, 1], "$[1]: expected 1, got 2", 2 / 3),
        ({"unordered": True}, [[1, 2], [3, 4]], [[4, 5], [2, 1]], "$[1][0]: expected 3, got 5", 3 / 4),
        ({"unordered": True, "tolerance": 0.1}, [1.0, 1.1], [1.1, 1.2], "", 1),
    ],
)
def test_differences_name_their_paths(rules, expected, actual, text, share):
    found = JsonComparer(**rules).compare(expected, actual)
    assert (str(found), found.matched / found.fields) == (text, share)


def test_a_long_list_of_differences_is_cut():
    assert str(JsonComparer().compare([0] * 1000, [1] * 1000)).endswith("$[4]: expected 0, got 1; and 995 more")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3),
    lambda x: st.lists(x) | st.dictionaries(st.text("ab"), x),
    max_leaves=12,
)


def shuffled(value):
    if isinstance(value, list):
        return random.Random(len(value)).sample([shuffled(each) for each in value], len(value))
    return {key: shuffled(each) for key, each in value.items()} if isinstance(value, dict) else value


@given(JSON)
def test_order_matters_only_when_asked(value):
    assert JsonComparer().compare(value, value).count == 0
    assert JsonComparer(unordered=True).compare(value, shuffled(value)).count == 0


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=5))
def test_unordered_matching_with_a_tolerance_agrees_with_trying_every_order(pairs):
    expected, actual = [a for a, _ in pairs], [b for _, b in pairs]
    possible = any(
        all(abs(a - b) <= 1 for a, b in zip(expected, order, strict=True)) for order in itertools.permutations(actual)
    )
    assert (JsonComparer(tolerance=1, unordered=True).compare(expected, actual).count == 0) == possible


@pytest.mark.parametrize(("k", "passed"), list(itertools.product((1, 5, 7), range(8))))
def test_pass_at_k_is_the_share_of_draws_with_a_pass(k, passed):
    draws = list(itertools.combinations(range(7), k))
    share = sum(min(draw) < passed for draw in draws) / len(draws)
    assert pass_at_k(7, passed)[f"pass_at_{k}"] == pytest.approx(share)
