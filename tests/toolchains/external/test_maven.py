import pytest

from tests.support.needs import PROJECT
from tests.toolchains.tally import open_tally

pytestmark = pytest.mark.slow

POM = (PROJECT / "tests/projects/tally-maven/pom.xml").read_text()
LOMBOK = "<dependency><groupId>org.projectlombok</groupId><artifactId>lombok</artifactId><version>1.18.34</version>"
TEST = """
package tally;

public class OldTest {
    @org.junit.Test
    public void doubles() {
        org.junit.Assert.assertEquals(4 * Sums.TWO, Sums.twice(4));
    }

    @org.junit.Test
    public void adds() throws Exception {
        org.junit.Assume.assumeTrue(Sums.add(0, 0) == 0);
        org.junit.Assert.assertEquals(Integer.parseInt(System.getProperty("sum")), Sums.add(2, 3));
    }
}
"""


@pytest.fixture(scope="module")
def tally(tmp_path_factory):
    pom = POM.replace("org.junit.jupiter", "junit").replace("junit-jupiter", "junit").replace("5.11.4", "4.13.2")
    pom = pom.replace("</dependencies>", f"{LOMBOK}</dependency></dependencies>")
    files = {"pom.xml": pom, "src/test/java/tally/TallyTest.java": None, "src/test/java/tally/OldTest.java": TEST}
    with open_tally("maven", tmp_path_factory.mktemp("maven"), files, runner_extra_args=["-Dsum=5"]) as tally:
        yield tally


def test_junit_4_runs_without_maven_and_gets_its_properties(tally):
    judgement = tally.judge("b + a")
    assert (judgement.passed, judgement.tests_passed, judgement.route) == (True, 2, "javac and JUnit")


def test_an_annotation_processor_works_on_an_answer_without_maven(tally):
    judgement = tally.judge("lombok.val sum = a + b; return sum", old="return a + b")
    assert (judgement.passed, judgement.route) == (True, "javac and JUnit")
    assert tally.judge("missing").reason.startswith("the build fails")


def test_an_answer_that_makes_a_test_skip_itself_fails(tally):
    assert tally.judge("5").failed_tests == ("tally.OldTest#adds",)


def test_a_constant_that_other_classes_have_copied_takes_a_whole_build(tally):
    assert tally.judge("TWO = 3", old="TWO = 2").failed_tests == ("tally.OldTest#doubles",)


def test_with_fail_fast_no_test_runs_after_the_first_failure(tally):
    both_wrong = tally.project.contents[tally.dialect.path].replace(b"a + b", b"a - b").replace(b"a * 2", b"a * 3")
    shortcuts = {"learned": tally.reference.data["learned"], "bodies_only": True}
    runs = [
        tally.session.builder.run({tally.dialect.path: both_wrong}, shortcuts=shortcuts | {"stop_early": stops})
        for stops in (False, True)
    ]
    assert [len(run.failed) for run in runs] == [2, 1]
