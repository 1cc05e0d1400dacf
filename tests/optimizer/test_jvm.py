"""Two Maven builds serve every test here: one with JUnit 5, and one with JUnit 4."""

import re
import shutil
from pathlib import Path

import pytest

from ci_eval.config.tree import Tree
from ci_eval.sources import fetch_source
from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.embedding import LexicalEmbedder
from ci_eval.testgen.jvm.target import open_target
from ci_eval.testgen.loop import LoopPlan, optimize
from ci_eval.testgen.options import Settings, TargetOptions
from ci_eval.testgen.strategies import make_strategy
from ci_eval.testgen.strategies.base import Tuning
from ci_eval.testgen.target import Request, RunStatus, Test, Unusable
from ci_eval.trust import Trust
from tests.support.context import make_context
from tests.support.needs import need_program
from tests.support.repos import write_files

pytestmark = pytest.mark.slow(minutes=1)

PROJECTS = Path(__file__).parents[1] / "projects"


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    need_program("mvn")
    with make_context(tmp_path_factory.mktemp("jvm")) as context:
        yield context


def open_parcels(folder, context):
    options = TargetOptions(source={"type": "local", "path": "parcels", "src_path": "src/main/java"})
    return open_target(
        fetch_source(options.source, Tree.of_folder(folder), context.cache, {}, Trust()), options, context
    )


@pytest.fixture(scope="module")
def target(context):
    return open_parcels(PROJECTS, context)


@pytest.fixture
def session(target):
    with target.session("shop.Parcel") as session:
        yield session


def written(body, *preamble):
    return Test(name="check", code=f"@Test\nvoid check() throws Exception {{\n    {body}\n}}", preamble=preamble)


def ask(session, focus, kind="unit", **more):
    module = session.module
    gaps = {"lines": module.lines, "branches": module.branches, "mutants": tuple(each.id for each in module.mutants)}
    return session.generate(Request(kind=kind, seed=1, size=30, effort=300, focus=focus, **gaps, **more)).tests


def test_the_totals_are_those_in_the_reports_of_jacoco_and_pit(session):
    assert (len(session.module.lines), len(session.module.branches), len(session.module.mutants)) == (26, 17, 26)


def test_the_search_reaches_a_private_method_and_tells_branches_apart(session):
    (zone,) = (each for each in session.module.functions if each.name == "zone")
    runs = session.run(ask(session, "zone"))
    assert {run.status for run in runs} == {RunStatus.PASSED}
    inside = {branch for branch in session.module.branches if zone.first_line <= branch[0] <= zone.last_line}
    assert len(inside) == 3
    assert inside <= {branch for run in runs for branch in run.branches}


METHOD = "public int applyAsInt(String code) { return code.hashCode() == 93166550 ? 1 : 0; }"
JUNIT_4_SOURCES = {
    "main/java/shop/Hidden": f"""import java.util.function.ToIntFunction;
    public class Hidden implements ToIntFunction<String> {{
        Hidden() {{}}
        public static ToIntFunction<String> ranking() {{ return new Hidden(); }}
        {METHOD}
    }}""",
    "main/java/shop/Built": f"""public class Built {{
        private Built() {{}}
        public Built(Built other) {{ other.toString(); }}
        public static class Builder {{ public Built build() {{ return new Built(); }} }}
        {METHOD}
    }}""",
    "main/java/shop/Sums": """public class Sums {
        public static Integer boxed(int a) { return a + 1; }
        public static float half(int a) { return a / 2f; }
        public static double[] pair(int a) { return new double[] {a, a + 1}; }
        public static float negated(float a) { return -a; }
        public static int checked(int a) { if (a < 0) throw new IllegalStateException(); return a; }
    }""",
    "test/java/shop/ParcelTest": """import static org.junit.Assert.*;
    import org.junit.*;
    import org.junit.runners.Parameterized;
    @org.junit.runner.RunWith(Parameterized.class)
    public class ParcelTest {
        @Parameterized.Parameters public static Object[] items() { return new Object[] {1, 12}; }
        @Parameterized.Parameter public int items;
        @Test public void countsBoxes() { assertEquals(1, Parcel.boxes(items)); }
    }""",
    "test/java/shop/OldTest": """public class OldTest extends junit.framework.TestCase {
        public void testLabel() { assertEquals("unknown", Parcel.label("")); }
    }""",
    "test/java/shop/OtherTest": """import org.junit.*;
    public class OtherTest {
        @Test(expected = IllegalArgumentException.class) public void refuses() { new Parcel("US").add(0); }
        @Test @Ignore public void later() {}
        @Test public void fails() { Assert.fail(); }
    }""",
    "test/java/shop/Helper": "class Helper {}",
}


@pytest.fixture(scope="module")
def junit_4(context, tmp_path_factory):
    """The last release that has no `assertThrows`, and a JDK that is too old for the optimizer."""
    project = shutil.copytree(PROJECTS / "parcels", tmp_path_factory.mktemp("junit4") / "parcels")
    pom = re.sub(r"(org\.)?junit[.-]jupiter", "junit", (project / "pom.xml").read_text()).replace("5.11.4", "4.12")
    sources = {f"src/{name}.java": f"package shop;\n{text}" for name, text in JUNIT_4_SOURCES.items()}
    write_files(project, sources | {"pom.xml": pom, ".java-version": "11", "README.md": 'Call `applyAsInt("audio")`.'})
    return open_parcels(project.parent, context)


@pytest.mark.parametrize("module", ["shop.Hidden", "shop.Built"])
def test_classes_with_no_public_constructor_are_made_and_given_the_readmes_text(junit_4, module):
    with junit_4.session(module) as session:
        tests = [test for test in ask(session, "applyAsInt") if '(1, subject.applyAsInt("audio"))' in test.code]
        assert {run.status for run in session.run(tests)} == {RunStatus.PASSED}


def test_a_junit_4_project_gets_junit_4(junit_4):
    with junit_4.session("shop.Sums") as session:
        tests = [*ask(session, None), *ask(session, "negated", "property")]
        runs = session.run(tests)
        (text,) = junit_4.syntax.render(session.module, tests).values()
    assert [run.error for run in runs if run.status is not RunStatus.PASSED] == []
    assert frozenset().union(*(run.branches for run in runs)) == session.module.branches
    for part in ("import org.junit.Test;", "public class", "public void", "catch (IllegalStateException"):
        assert part in text
    assert {"boxed", "half", "pair", "negated"} <= set(re.findall(r"assert.*Sums\.(\w+)", text))
    assert "jupiter" not in text


def test_a_models_tests_run_on_junit_4_and_are_repaired(junit_4):
    reply = """import org.junit.jupiter.api.Test; import org.junit.Before;
    class ParcelTest {
        int one;
        @Before void set() { one = 1; }
        @Test void prepared() { assertEquals(one, Parcel.boxes(1)); }
        @Test(expected = IllegalArgumentException.class) public void refuses() { new Parcel("US").add(0); }
        @Test(expected = IllegalArgumentException.class) public void accepts() { new Parcel("US").add(1); }
        @Test void guesses() {
            assertEquals(5, Parcel.boxes(13));
            assertEquals("a", Parcel.label(""));
            assertTrue(Parcel.label("").isEmpty());
        }
    }"""
    with junit_4.session("shop.Parcel") as session:
        runs = session.run(junit_4.syntax.split(reply, session.module))
    assert [run.status for run in runs] == [RunStatus.PASSED] * 2 + [RunStatus.WRONG] * 2
    assert all(part in runs[-1].repaired.code for part in ("(2, ", '("unknown", ', "assertFalse"))


def test_a_projects_own_junit_4_tests_are_measured(junit_4):
    with junit_4.session("shop.Parcel") as session:
        tests = session.existing().tests
        results = list(zip(tests, session.run(tests), strict=True))
        passing = [test for test, run in results if run.status is RunStatus.PASSED]
        kills = session.kills(passing, [each.id for each in session.module.mutants], every=True)
    assert sorted(test.name for test in passing) == ["countsBoxes", "countsBoxes", "refuses", "testLabel"]
    assert {test.name: run.is_skipped for test, run in results if run.error} == {"fails": False, "later": True}
    assert all(kills)


def test_a_planted_bug_is_found_and_shrunk(session):
    tests = ask(session, "initial")
    crashed = [test for test, run in zip(tests, session.run(tests), strict=True) if run.status is RunStatus.CRASHED]
    assert ['Parcel.initial("");' in test.code for test in crashed] == [True]


def test_a_law_is_found(session):
    (law,) = ask(session, "label", "property")
    assert law.name == "labelIsIdempotent"
    assert session.run([law])[0].status is RunStatus.PASSED


def test_tests_are_bred_from_parents(session):
    parents = ask(session, "boxes")[:2]
    for count in (1, 2):
        children = ask(session, "boxes", parents=parents[:count])
        assert children
        assert all(child.origin == "bred" and "Parcel.boxes(" in child.code for child in children)


def test_a_session_replays(target):
    def once():
        with target.session("shop.Parcel") as session:
            return ask(session, "price"), ask(session, "price", "fuzz")

    assert once() == once()


def test_one_bad_test_costs_no_other(session):
    expected = {
        written("assertEquals(1, Parcel.crates(1));"): RunStatus.BROKEN,
        written("while (Parcel.boxes(1) > 0) {}"): RunStatus.BROKEN,
        written("System.exit(0);"): RunStatus.BROKEN,
        written('Runtime.class.getMethod("halt", int.class).invoke(Runtime.getRuntime(), 0);'): RunStatus.BROKEN,
        written("org.junit.jupiter.api.Assumptions.assumeTrue(false);"): RunStatus.BROKEN,
        written("Parcel.label(null);"): RunStatus.BROKEN,
        written("assertEquals(5, Parcel.boxes(1));"): RunStatus.WRONG,
        written('System.out.println("{}"); assertEquals(1, Parcel.boxes(1));'): RunStatus.PASSED,
        written("assertEquals(1, one);", "int one;", "@org.junit.jupiter.api.BeforeEach void set() { one = 1; }"): (
            RunStatus.PASSED
        ),
    }
    assert [run.status for run in session.run(list(expected))] == list(expected.values())


def test_guessed_values_are_repaired(session):
    (run,) = session.run([written('assertEquals(5, Parcel.boxes(13));\n    assertEquals("a", Parcel.label(""));')])
    assert run.repaired == written('assertEquals(2, Parcel.boxes(13));\n    assertEquals("unknown", Parcel.label(""));')


def test_only_an_assertion_kills(session):
    tests = [written("Parcel.boxes(13);"), written("assertEquals(2, Parcel.boxes(13));")]
    session.run(tests)
    mutants = {each.id: each for each in session.module.mutants}
    idle, strict = session.kills(tests, list(mutants), every=True)
    assert idle == frozenset()
    assert {mutants[each].function for each in strict} == {"boxes"}


def test_a_test_that_depends_on_another_gets_mixed_results(session):
    tests = [written(f'assertNull(System.setProperty("taken", "{name}"));') for name in "ab"]
    first, _, steady = session.rerun([*tests, written("assertEquals(0, Parcel.boxes(0));")], 4, 0)
    assert set(first) == {True, False}
    assert all(steady)


def test_the_projects_own_tests_are_measured(session):
    tests = sorted(session.existing().tests, key=lambda test: test.name)
    assert [test.name for test in tests] == ["countsBoxes", "passesOnlyOnCleanFiles"]
    assert [run.status for run in session.run(tests)] == [RunStatus.PASSED] * 2
    mutants = [each.id for each in session.module.mutants]
    assert len(session.kills(tests, mutants)[0]) >= 4
    assert not any(session.kills(tests[1:], mutants))


def test_the_search_writes_no_test_that_depends_on_the_machine_or_changes_it(target):
    with target.session("shop.Store") as session:
        suite = "".join(test.code for test in ask(session, None))
    calls = ("shelves(", "kind(", "clear(", "discard(", "save(", "opened(", "/store")
    assert [call for call in calls if call in suite] == ["shelves(", "kind("]


def test_a_class_that_cannot_be_loaded_says_why(target):
    with pytest.raises(Unusable, match=r"shop\.Rates cannot be loaded.*NumberFormat"), target.session("shop.Rates"):
        pass


def test_the_loop_writes_a_strong_suite_with_no_model(target, context):
    strategy, limits = make_strategy("bandit", Tuning()), LoopLimits(iterations=14)
    plan = LoopPlan(module="shop.Parcel", strategy=strategy, limits=limits, settings=Settings(patience=0), reruns=1)
    result = optimize(target, plan, LexicalEmbedder(), context)
    assert result.score("branch_coverage") > 0.85
    assert result.score("mutation_score") > 0.85
    assert list(result.files) == ["tests/shop/ParcelGeneratedTest.java"]
    assert all("StringIndexOutOfBounds" in bug.error for bug in result.bugs)
