"""Each guard on a template's sizes, at a size that is harmless if the guard fails.

These render without the tracer that limits time and memory, so it cannot stand in for a guard.
"""

import pytest
from jinja2.exceptions import SecurityError

from ci_eval.config.rendering import LimitedEnvironment

TOO_LONG = "more than 16,000,000 characters"


def render(source):
    return LimitedEnvironment().from_string(source).render(long="x" * 9_000_000, short="x" * 40_000)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ 2 ** 5000 }}", "number is too large"),
        ("{{ 2 ** 2000 * 2 ** 2000 * 2 ** 2000 }}", "number is too large"),
        ("{{ long * 2 }}", TOO_LONG),
        ("{{ (2 * [long]) | length }}", TOO_LONG),
        ("{{ (long + long) | length }}", TOO_LONG),
        ("{{ (long ~ long) | length }}", TOO_LONG),
        ("{% set both %}{{ long }}{{ long }}{% endset %}", TOO_LONG),
        ("{{ ([short] * 2) | join(long) }}{{ long }}", TOO_LONG),
        ("{{ short.replace('y', short) }}", TOO_LONG),
        ("{{ '%20000s' % 'x' }}", "format is too wide"),
        ("{{ '%*s' | format(5, 'x') }}", "format is too wide"),
        ("{{ '{:20000}'.format('x') }}", "format is too wide"),
        ("{{ 'x'.ljust(20000) }}", "`ljust` is given a size over 10,000"),
        ("{{ 'x' | center(width=20000) }}", "`center` is given a size over 10,000"),
    ],
)
def test_what_would_grow_too_large_is_refused(source, message):
    with pytest.raises(SecurityError, match=message):
        render(source)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ 2 ** 10 + 7 % 4 }}", "1027"),
        ("{{ '-' * 3 }} {{ 2 * [1] }} {{ 1.5 * 2 }}", "--- [1, 1] 3.0"),
        ("{{ 'a' + 'b' ~ 1 }}", "ab1"),
        ("{{ '%03d' % 7 }} {{ '{:>3}'.format('x') }}", "007   x"),
        ("{{ 'a b'.replace(' ', '_') }} {{ [1, 2] | join }} {{ 'x' | center(3) }}", "a_b 12  x "),
        ("{{ {'b': '<é>', 'a': 1} | tojson }}", '{"b": "<é>", "a": 1}'),
    ],
)
def test_ordinary_sizes_render(source, text):
    assert render(source) == text
