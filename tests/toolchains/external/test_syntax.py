import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.toolchains.external.syntax import differs_only_in_bodies, is_same_code

FRAMES = {"a.rs": "fn f() { %s\n}", "a.ts": "function f() { %s\n}", "A.java": "class A { int f() { %s\n} }"}


def same(path, old, new):
    return is_same_code(path, (FRAMES[path] % old).encode(), (FRAMES[path] % new).encode())


@pytest.mark.parametrize("path", FRAMES)
@given(gaps=st.lists(st.text(" \t", max_size=2), min_size=7, max_size=7), end=st.sampled_from(["", " // the sum"]))
def test_spaces_and_prose_change_nothing(path, gaps, end):
    assert same(path, "g(a, b);", "".join(gap + token for gap, token in zip(gaps, "g(a,b);", strict=True)) + end)


@pytest.mark.parametrize("path", FRAMES)
@given(place=st.integers(0, 13), text=st.text(st.characters(codec="utf-8", exclude_characters=" \t\r"), min_size=1))
def test_any_other_character_is_a_change(path, place, text):
    code = 'g("a b", -1);'
    assert not same(path, code, code[:place] + text + code[place:])


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.rs", 'g("a b");', 'g("a  b");'),
        ("a.rs", "stringify!(a+b);", "stringify!(a + b);"),
        ("a.rs", "/// one\nfn g() {}", "/// two\nfn g() {}"),
        ("a.rs", "g();", "g();\u00a0"),
        ("a.ts", "g(`a ${b}`);", "g(`a  ${b}`);"),
        ("a.ts", "g(/a b/);", "g(/a  b/);"),
        ("a.ts", "return g();", "return\ng();"),
        ("a.ts", "// @ts-ignore\ng();", "\ng();"),
        ("a.ts", "g(;", "g( ;"),
        ("A.java", "g(); // a", "g(); // \\u000a h();"),
    ],
)
def test_what_only_looks_like_layout_is_a_change(path, old, new):
    assert not same(path, old, new)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("return 1;", "int a = 2;\n return a;", True),
        ("N = 1", "N = 2", False),
        ("int f", "long f", False),
        ("return 1;", "return 1; } int g() { return 2;", False),
        ("return 1;", "return 1; // \\u000a } int g() { return 2;", False),
        ("return 1;", "return (", False),
    ],
)
def test_java_tells_a_change_that_other_files_can_see(old, new, expected):
    code = "class A { static final int N = 1; int f() { return 1;\n} }"
    assert differs_only_in_bodies("A.java", code.encode(), code.replace(old, new).encode()) == expected
