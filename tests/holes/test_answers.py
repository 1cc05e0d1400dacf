import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.suites.holes.answers import cut_answer, past_the_cursor
from ci_eval.suites.holes.related import SnippetIndex
from ci_eval.suites.holes.text import HoleSpan, Text

PYTHON = Text("a.py", b"class A:\n    def f(self, x):\n        y = x + 1\n        return max(y, 2)\n\nz = 1\n")
RUST = Text("a.rs", b"fn f(x: u8) -> u8 {\n    let y = x;\n    y + 1\n}\n")
BODY = "if x:\n            return 1\n        return 2"


@pytest.mark.parametrize(
    "reply",
    [
        "max(y, 3)",
        " max(y, 3)\n",
        "return max(y, 3)",
        "`return max(y, 3)`",
        "return <CURSOR>max(y, 3)",
        "Here is the line:\n\nreturn max(y, 3)",
        "Sure!\n```python\n        return max(y, 3)\n```\nThis returns the larger.",
        "<think>\nreturn 0\n</think>\n```\nmax(y, 3)\n```",
        "```py\r\ndef f(self, x):\r\n    y = x + 1\r\n    return max(y, 3)\r\n```",
        "```python\nclass A:\n\n    def f(self, x):\n        y = x + 1\n        return max(y, 3)\n\nz = 1",
        "max(y, 3)\n```",
    ],
)
def test_a_chat_reply_gives_the_rest_of_the_line(reply):
    assert cut_answer(reply, HoleSpan.at(PYTHON, 3, 15), "line", "chat") == "max(y, 3)"


@pytest.mark.parametrize(("column", "expected"), [(0, "        return 3"), (5, "   return 3"), (11, "urn 3")])
def test_a_cursor_may_stand_in_the_indentation_or_in_a_word(column, expected):
    assert cut_answer("```\nreturn 3\n```", HoleSpan.at(PYTHON, 3, column), "line", "chat") == expected


@pytest.mark.parametrize(
    ("reply", "manner", "expected"),
    [
        ("y\r\n\nmore", "continuation", "y"),
        ("y<|endoftext|>junk", "continuation", "y"),
        ("\ny", "continuation", ""),
        ("y\n        z", "verbatim", "y\n        z"),
        ("```\n```", "chat", ""),
    ],
)
def test_a_line_ends_where_the_reply_leaves_it(reply, manner, expected):
    assert cut_answer(reply, HoleSpan.at(PYTHON, 3, 15), "line", manner) == expected


@pytest.mark.parametrize(
    ("reply", "manner"),
    [
        (f"{BODY}\n\n    def g(self):\n        pa", "continuation"),
        (BODY, "chat"),
        (f"```\n        {BODY}\n```", "chat"),
        ("```\nif x:\n    return 1\nreturn 2\n```", "chat"),
        ("```\ndef f(self, x):\n    if x:\n        return 1\n    return 2\n\ndef g():\n    pass\n```", "chat"),
    ],
)
def test_a_python_body_ends_at_the_dedent(reply, manner):
    assert cut_answer(reply, HoleSpan.at(PYTHON, 2, 8, 2), "function", manner) == BODY


@pytest.mark.parametrize(
    ("column", "is_trimmed", "reply", "expected"),
    [(8, True, "        x", "x"), (15, True, " x", "x"), (3, True, "        x", "     x"), (8, False, " x", " x")],
)
def test_space_that_the_prompt_left_out_is_not_inserted_twice(column, is_trimmed, reply, expected):
    cut = HoleSpan.at(PYTHON, 3, column)

    assert past_the_cursor(reply, cut, cut.prefix.rstrip(" ") if is_trimmed else cut.prefix) == expected


def test_a_dedent_inside_a_string_does_not_end_a_body():
    body = 'return """\nleft\n"""'

    assert cut_answer(f"{body}\n\nz = (", HoleSpan.at(PYTHON, 2, 8, 2), "function", "continuation") == body


@pytest.mark.parametrize(
    ("reply", "manner"),
    [
        ("if x > 0 {\n        return 1;\n    }\n    2\n}\n\nfn g() {\n}", "continuation"),
        ("```rust\nfn f(x: u8) -> u8 {\n    if x > 0 {\n        return 1;\n    }\n    2\n}\n```", "chat"),
    ],
)
def test_a_braced_body_ends_before_its_brace(reply, manner):
    answer = cut_answer(reply, HoleSpan.at(RUST, 1, 4, 2), "function", manner)

    assert answer == "if x > 0 {\n        return 1;\n    }\n    2"


@given(st.integers(0, 24), st.sampled_from(["{}", "{}\n", "```python\n{}\n```"]), st.booleans())
def test_the_right_answer_survives_however_it_is_wrapped(column, wrapping, whole_line):
    cut = HoleSpan.at(PYTHON, 3, min(column, 23))
    reply = wrapping.format(PYTHON.line(3) if whole_line else cut.original)

    assert cut_answer(reply, cut, "line", "chat") == cut.original


@given(st.text("`\n\r {}:#x'\"<>", max_size=40), st.sampled_from(["chat", "continuation"]))
def test_any_reply_gives_an_answer_of_the_right_shape(reply, manner):
    assert "\n" not in cut_answer(reply, HoleSpan.at(PYTHON, 3, 15), "line", manner)
    assert "\r" not in cut_answer(reply, HoleSpan.at(RUST, 1, 4, 2), "block", manner)


def test_related_snippets_resemble_the_prefix_and_never_hold_the_answer():
    own = Text("own.py", b"def price(basket, tax):\n    net = sum(basket)\n    return net * (1 + tax)\n")
    texts = [
        own,
        Text("copy.py", b"def price(basket, tax):\n    net = sum(basket)\n    return net*(1+tax)\n"),
        Text("far.py", b"def colour(name):\n    return NAMES[name]\n"),
        Text("near.py", b"def cost(basket, tax):\r\n    return sum(basket) + tax\r\n"),
    ]
    index = SnippetIndex(texts)

    assert [path for path, _ in index.search(HoleSpan.at(own, 2, 4), 5)] == ["near.py", "far.py"]
    assert index.search(HoleSpan.at(own, 1, 4, 2), 1) == (
        ("near.py", "def cost(basket, tax):\n    return sum(basket) + tax"),
    )


DOCUMENTED = Text("b.py", b'def total(prices):\n    """The sum.\n\n    Of all."""\n    return 0\n')


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("if not prices:  # empty\n    return 0\nreturn 1", "if not prices:  # empty\n        return 0\n    return 1"),
        ("x = sum(p for p\n        in prices)\nreturn x", "x = sum(p for p\n            in prices)\n    return x"),
        ("def total(prices):\n    return sum(prices)", "return sum(prices)"),
        ('def total(prices):\n    """Adds."""\n    return sum(prices)', "return sum(prices)"),
    ],
)
def test_a_body_may_be_flush_left_or_repeat_its_signature_loosely(reply, expected):
    assert cut_answer(f"```python\n{reply}\n```", HoleSpan.at(DOCUMENTED, 4, 4, 1), "function", "chat") == expected


def test_a_comment_before_the_line_is_not_the_line():
    assert cut_answer("# the larger\nreturn max(y, 3)", HoleSpan.at(PYTHON, 3, 15), "line", "chat") == "max(y, 3)"
