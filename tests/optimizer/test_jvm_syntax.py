import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_eval.config.tree import File
from ci_eval.testgen.jvm.classes import find_classes
from ci_eval.testgen.jvm.files import render_files
from ci_eval.testgen.jvm.syntax import JavaSyntax, with_expected
from ci_eval.testgen.jvm.trees import parse
from ci_eval.testgen.target import Module, Test

SYNTAX = JavaSyntax()
MODULE = Module(name="Parcel", path="", source="", functions=(), lines=frozenset(), branches=frozenset(), mutants=())
REPLY = """Here you are:
```java
import org.junit.Test;
import java.util.List;

public class ParcelTest {
    private final Parcel parcel = new Parcel("US");

    @Test
    public void weighs() {
        assertEquals(0, parcel.getGrams());
    }

    @Test
    void garbled() { assertEquals(1 2); }

    @ParameterizedTest @ValueSource(ints = {1})
    void adds(int grams) { parcel.add(grams); }

    @Test
    void cutShort() { assertEquals(
"""


def method(body, name="check", preamble=()):
    return Test(name=name, code=f"@Test\nvoid {name}() {{\n    {body}\n}}", preamble=preamble, origin="model")


def test_a_reply_is_split_into_the_tests_that_parse():
    tests = SYNTAX.split(REPLY, MODULE)
    assert [test.name for test in tests] == ["weighs", "adds"]
    assert tests[0].code == "@Test\npublic void weighs() {\n    assertEquals(0, parcel.getGrams());\n}"
    assert tests[0].preamble == ("import java.util.List;", 'private final Parcel parcel = new Parcel("US");')


def test_names_comments_and_layout_do_not_make_a_test_new():
    first = SYNTAX.normalise(method("int a = Parcel.boxes(1); assertEquals(1, a);"))
    assert first == SYNTAX.normalise(method("int b=Parcel.boxes(1); // why\n assertEquals(1,b);", "other"))
    assert first != SYNTAX.normalise(method("int a = Parcel.boxes(2); assertEquals(1, a);"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("assertEquals(1, Parcel.boxes(1));", []),
        ("assertNotNull(new Parcel());", ["tautology"]),
        ("Parcel.boxes(1);", ["no assertion"]),
        ("assertTrue(true); assertEquals(f(1), f(1));", ["tautology"]),
        ('assertEquals("Parcel@1b6d3586", parcel.toString());', ["address"]),
        ("assertTrue(f(System.nanoTime()));", ["clock"]),
        ('assertNotNull(Parcel.class.getDeclaredField("weights"));', ["private state"]),
    ],
)
def test_weak_assertions_are_flagged(body, expected):
    assert SYNTAX.weaknesses(method(body)) == expected


def test_breeding_changes_inputs_and_leaves_expected_values():
    one, other = method("assertEquals(7, Parcel.boxes(12));"), method("assertEquals(9, Parcel.boxes(99));")
    twisted = {test.code for test in SYNTAX.breed([one], 0, 40)}
    assert twisted == {method(f"assertEquals(7, Parcel.boxes({n}));").code for n in (0, 1, 11, 13, 24)}
    assert [test.code for test in SYNTAX.breed([one, other], 0, 4)] == [one.code.replace("12", "99")]


def test_only_a_guessed_value_is_replaced_by_the_observed_one():
    assert "assertEquals(2, f(1))" in with_expected(method("assertEquals(1, f(1));"), 3, "2").code
    assert "assertFalse(f(1))" in with_expected(method("assertTrue(f(1));"), 3, "false").code
    assert with_expected(method("assertEquals(input, decode(encode(input)));"), 3, "2") is None


def test_rendering_keeps_names_unique_and_clashing_tests_apart():
    tests = [method("a();"), method("b();"), method("c();", "check2", ("import java.sql.Date;",))]
    tests += [method("d();", preamble=("import java.util.Date;",)), method("e();", preamble=("int field;",))]
    files = render_files("shop.Parcel", tests)
    assert list(files) == [f"tests/shop/ParcelGenerated{number}Test.java" for number in ("", 2, 3)]
    first = next(iter(files.values()))
    assert [first.count(f"void {name}()") for name in ("check", "check2", "check3")] == [1, 1, 1]
    assert not any(parse(text).has_error for text in files.values())


def test_overloads_and_nested_classes_get_names_of_their_own():
    source = b"package a.b; class C { int f(int x) { return x; } int f() { return 0; } class D { D() {} } }"
    (found,) = find_classes([File("m/pom.xml", b""), File("m/src/main/java/a/b/C.java", source)]).values()
    assert (found.name, found.maven_module, found.is_test) == ("a.b.C", "m", False)
    assert [function.name for function in found.functions] == ["f(int)", "f()", "D.D"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, len(REPLY)), st.integers(0, 40), st.text(max_size=8))
def test_any_damaged_reply_gives_tests_that_can_be_handled(place, length, text):
    tests = SYNTAX.split(REPLY[:place] + text + REPLY[place + length :], MODULE)
    for test in tests:
        assert not parse(test.code).has_error
        assert SYNTAX.normalise(test)
        SYNTAX.weaknesses(test)
        SYNTAX.breed([test], 0, 2)
    assert sum(text.count("void ") for text in render_files("Parcel", tests).values()) >= len(tests)
