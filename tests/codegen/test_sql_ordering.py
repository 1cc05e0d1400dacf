"""Whether a reference orders its rows, so that an answer must too."""

import pytest

from ci_eval.suites.codegen.languages.sql.ordering import sorts


@pytest.mark.parametrize(
    ("query", "is_ordered"),
    [
        ("((SELECT a FROM t ORDER BY a));", True),
        ("SELECT a FROM t WHERE b = E'it\\'s' ORDER BY c = 'x', a", True),
        ("SELECT a FROM t WHERE b LIKE'\\' ORDER BY c = 'x'", True),
        ("(SELECT a FROM t ORDER BY a) UNION (SELECT a FROM u ORDER BY a)", False),
        ("SELECT a FROM (SELECT a FROM t ORDER BY a) AS s", False),
    ],
)
def test_only_an_order_of_the_whole_query_counts(query, is_ordered):
    assert sorts(query) is is_ordered
