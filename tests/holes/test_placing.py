import ast
import textwrap
from types import SimpleNamespace

import pytest

from ci_eval.languages import is_test_file, language_of
from ci_eval.suites.holes.generate import _validated
from ci_eval.suites.holes.placing import Placer
from ci_eval.suites.holes.text import HoleSpan, Text
from ci_eval.toolchains.base import Judgement

# A line that may get a hole ends in `ok`.
SOURCES = {
    "a.py": '''
        """Größe."""
        import os
        LIMIT = 3

        def size(items):
            """Counts.

            total = 0
            """
            # total = 1
            total = len("é漢")  # ok
            text = """
                x = 1
            """
            for item in items:  # ok
                total += max(  # ok
                    item, 1  # ok
                )
            if total: return 1  # ok
            elif text:  # ok
                return 2  # ok
            else:
                pass
            return total  # ok

        def test_size():
            assert size([])
    ''',
    "a.go": """
        package a

        // total := 1
        func size(items []int) int {
            var total = 0 // ok
            for _, item := range items { // ok
                total += item // ok
                total++ // ok
            }
            return total // ok
        }

        func TestSize(t *testing.T) {
            size(nil)
        }
    """,
    "a.rs": """
        /// let doc = 1;
        pub fn size(items: &[u32]) -> u32 {
            /* let old = 1; */
            let mut total = 0; // ok
            for item in items { // ok
                total += item; // ok
                total += 1; // ok
            }
            match total { // ok
                0 => 1, // ok
                n => n, // ok
            }
        }

        #[cfg(test)]
        // A remark between.
        mod tests {
            fn helper() {
                run(1);
            }
        }

        #[tokio::test]
        async fn lone() {
            run(2);
        }
    """,
    "a.ts": """
        import { x } from "x";
        export function size(items: number[]): number {
          // let old = 1;
          let total = 0; // ok
          const text = `
            a = 1
          `;
          for (const item of items) { // ok
            total += item; // ok
            total += 1; // ok
          }
          return total; // ok
        }
    """,
    "A.java": """
        class A {
            int limit = 3;
            /** int doc = 1; */
            int size(int[] items) {
                int total = 0; // ok
                for (int item : items) { // ok
                    total += item; // ok
                    total += 1; // ok
                }
                return total; // ok
            }
            @Test
            void sizes() {
                size(null);
            }
        }
    """,
}
SOURCES["a.jsx"] = SOURCES["a.ts"].replace(": number[]): number", ")")


def placed(path, ending="\n"):
    text = Text(path, b"\xef\xbb\xbf" + textwrap.dedent(SOURCES[path]).replace("\n", ending).encode())
    return text, Placer(text, language_of(path)).sites()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("path", SOURCES)
def test_lines_of_code_in_functions_get_holes_and_no_others(path, ending):
    text, sites = placed(path, ending)

    lines = [text.line_at(site.cursors[0]) for site in sites if site.kind == "line"]

    assert sorted(lines) == [number for number in range(len(text)) if text.line(number).endswith(" ok")]
    assert all(text.string[cursor].strip() for site in sites for cursor in site.cursors)


@pytest.mark.parametrize("path", SOURCES)
def test_bodies_are_cut_whole_and_every_probe_parses(path):
    text, sites = placed(path)

    bodies = {site.kind: HoleSpan(text, site.cursors[0], site.end).original for site in sites if site.kind != "line"}

    assert bodies["block"].startswith("total += ")
    assert bodies["block"].count("\n") == (2 if path == "a.py" else 1)
    assert "total = " in bodies["function"].split("\n")[0]
    assert bodies["function"].split("\n")[-1].strip().startswith(("return total", "}"))
    for probed in (text.replaced(*edit) for site in sites for edit in site.probes):
        assert probed != text.data
        assert ast.parse(probed) if path == "a.py" else not language_of(path).parse(probed).has_error


def test_the_end_of_a_body_is_found_from_a_cursor():
    text, _ = placed("a.py")
    placer = Placer(text, language_of("a.py"))

    assert text.line_at(placer.end_of_body(text.string.index("    total += max"))) == 18
    assert placer.end_of_body(text.string.index("LIMIT")) is None


def test_files_of_tests_are_known_by_name():
    tests = "tests/a.py p/test_a.py a_test.py conftest.py s/__tests__/a.ts a.spec.ts a.d.ts s/tests.rs ATest.java"
    code = "p/contest.py p/latest.py p/testing/a.py src/a.ts Latest.java"

    assert [path for path in f"{tests} {code}".split() if is_test_file(path)] == tests.split()


@pytest.mark.parametrize("is_reached", [True, False])
def test_tests_that_fail_to_load_a_broken_file_do_not_make_a_hole_decided(is_reached):
    text = Text("a.ts", b"function f(a: number) {\n  return g(a);\n}\n")
    [site] = [each for each in Placer(text, language_of("a.ts")).sites() if each.kind == "line"]

    def as_jest_does(changes):
        contents = changes["a.ts"]
        fails = is_reached or b"g(\n" in contents
        return Judgement(passed=not fails, failed_tests=("t",) * fails)

    hole = _validated(HoleSpan(text, site.cursors[-1], site.end), site, SimpleNamespace(seek_failure=as_jest_does))

    assert bool(hole) is is_reached
