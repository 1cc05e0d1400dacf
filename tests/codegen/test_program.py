from types import SimpleNamespace

import pytest

from ci_eval.suites.codegen.program import find_program

MAIN = "```python\ndef execute(xs):\n    result = add(xs) * SCALE\n    return result\n```\n"
HELPERS = '```python\ndef add(xs):\n    """Used by execute."""\n    return sum(xs)\n```\n```python\nSCALE = 2\n```\n'


def run(reply, starter=""):
    names = {}
    exec(find_program(reply, SimpleNamespace(suffix=None, function="execute", starter=starter), "python"), names)
    return names["execute"]([1, 2])


@pytest.mark.parametrize("example", ['result = [{"a": true}]', 'text = open("data.csv").read()'])
def test_helpers_are_kept_and_examples_are_not(example):
    assert run(f"{HELPERS}{MAIN}For example:\n```\n{example}\n```") == 6


@pytest.mark.parametrize(
    "reply",
    [
        "r = 0\n    for x in xs:\n        r += x\n    return r",
        "r = 0\nfor x in xs:\n    r += x\nreturn r",
        "Here is the body:\n\n    return sum(xs)",
    ],
)
def test_a_body_continues_its_starter_however_it_is_indented(reply):
    assert run(reply, "def execute(xs):\n") == 3
