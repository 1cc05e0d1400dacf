import codecs
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.errors import ConfigError
from ci_eval.models.base import Reply
from ci_eval.suites.holes.anchors import Finder, anchor
from ci_eval.suites.holes.hole import Hole, read_holes, write_holes
from ci_eval.suites.holes.text import HoleSpan, Text

line_text = st.text("ab \t=é漢😀(", max_size=8)
endings = st.sampled_from(["\n", "\r\n", "\r"])


def saved(lines, ending="\n", mark=b"", last=True):
    return mark + (ending.join(lines) + ending * last).encode()


@given(
    lines=st.lists(line_text, min_size=2, max_size=6),
    answer=st.lists(line_text, min_size=1, max_size=3),
    ending=endings,
    mark=st.sampled_from([b"", codecs.BOM_UTF8]),
    last=st.booleans(),
    data=st.data(),
)
def test_filling_changes_the_hole_and_no_other_byte(lines, answer, ending, mark, last, data):
    first = data.draw(st.integers(0, len(lines) - 1))
    count = data.draw(st.integers(1, len(lines) - first))
    column = data.draw(st.integers(0, len(lines[first])))
    cut = HoleSpan.at(Text("a.py", saved(lines, ending, mark, last)), first, column, count)

    assert cut.original == "\n".join(lines[first : first + count])[column:]
    assert cut.prefix == ending.join([*lines[:first], lines[first][:column]])
    assert cut.filled(cut.original) == saved(lines, ending, mark, last)
    expected = [*lines[:first], lines[first][:column] + answer[0], *answer[1:], *lines[first + count :]]
    assert cut.filled("\n".join(answer)) == saved(expected, ending, mark, last)


@pytest.mark.parametrize("place", [(2, 0, 1), (0, 3, 1), (1, 0, 2), (10**30, 0, 1)])
def test_a_place_outside_the_file_is_no_cut(place):
    assert HoleSpan.at(Text("a.py", b"ab\r\ncd"), *place) is None


def test_lines_are_numbered_as_testbed_numbers_them():
    assert HoleSpan.at(Text("a.py", b"a\n\x0c\nb\n"), 3, 0).original == "b"


def test_half_a_surrogate_pair_can_be_filled_in():
    assert HoleSpan.at(Text("a.py", b"x = 1\n"), 0, 4).filled(Reply(text="'\ud83d'").text) == b"x = '?'\n"


@given(
    target=st.integers(0, 5),
    inserted=st.lists(st.tuples(st.integers(0, 6), st.sampled_from(["", "# note", "    return None"])), max_size=8),
    ending=endings,
    deeper=st.booleans(),
)
def test_a_hole_is_found_again_among_lines_with_the_same_text(target, inserted, ending, deeper):
    functions = [[f"def f{n}():", f"    step({n})", "    return None", f"x{n} = {n}"] for n in range(6)]
    before = [line for function in functions for line in function]
    hole = anchor(HoleSpan.at(Text("a.py", saved(before)), 4 * target + 2, 4), "line")
    after = []
    for number, function in enumerate(functions):
        after += [line for place, line in inserted if place == number]
        if number == target:
            expected = len(after) + 2
        after += ["  " * deeper + line for line in function]

    found = Finder(Text("a.py", saved(after, ending))).find(hole)

    assert (found.line, found.original) == (expected, "return None")


def test_a_hole_whose_text_is_gone_is_not_found_in_a_lookalike():
    others = [f"other{n}()" for n in range(4)] + ["    return 1"] + [f"more{n}()" for n in range(4)]
    own = ["def a():", "    x()", "    y()", "    return 1", "p", "q", "r"]
    hole = anchor(HoleSpan.at(Text("a.py", saved(own + others)), 3, 4), "line")
    edited = [line.replace("1", "2") for line in own]

    assert Finder(Text("a.py", saved(edited))).find(hole) is None
    assert Finder(Text("a.py", saved(edited + others))).find(hole) is None


@given(
    st.lists(
        st.builds(
            Hole,
            file=st.sampled_from(["a.py", "süd/b c.rs"]),
            line=st.integers(0, 10**6),
            character=st.integers(0, 99),
            kind=st.just("block"),
            lines=st.none() | st.integers(1, 9),
            hash=st.none() | st.just("ab"),
        ),
        min_size=1,
    )
)
def test_a_written_file_reads_back_the_same(holes):
    assert read_holes(write_holes(holes), "h.json") == holes


@given(st.binary(max_size=30) | st.text('[]{}":,01 file', max_size=30).map(str.encode))
def test_garbage_is_a_config_error(data):
    with pytest.raises(ConfigError, match=r"h\.json"):
        read_holes(data, "h.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "lists no holes"),
        ("{}", "is a list"),
        ("[" * 100_000, "nested more than"),
        ('[{"file": "a.py"}]', r"\[0\]: `cursor` is missing"),
        ('[{"file": "a.py", "cursor": {"line": -1, "character": 0}}]', r"cursor\.line: is -1"),
        (
            '[{"file": "a.py", "file": "b.py", "cursor": {"line": 0, "character": 0}}]',
            "h.json:1: .*`file` is there twice",
        ),
        ('[\n{"file": "a.py"},\n]', "remove the comma"),
        ('[{"version": 2, "spot": 1}]', "upgrade ci-eval"),
    ],
    ids=range(8),
)
def test_a_bad_file_names_the_cause(text, message):
    with pytest.raises(ConfigError, match=message):
        read_holes(text.encode(), "h.json")


def test_the_stored_sample_loads():
    sample = Path(__file__).parents[1] / "fixtures/formats/holes-1.json"

    assert [(hole.kind, hole.lines) for hole in read_holes(sample.read_bytes(), "s")] == [("line", 1), ("function", 2)]
