"""An answer is run only by the files of tests that call its function, and its types are checked by a warm tsc."""

import pytest

from ci_eval.toolchains.base import FileEdit
from ci_eval.toolchains.external.function_coverage import FunctionCoverage, probe_name
from tests.toolchains.external.test_checks import COMPILER, judging, opened

SOURCE = """import { floor } from './floor';
export function twice(a: number, by = 2) { return a * by; }
export function half(a: number) { return floor(a / 2); }
export function name(): string { return 'sums'; }
export const NAME = name();
export const TEXT = () => `${twice}`;
export type Floor = typeof floor;
"""
FILES = ["half", "loads", "other", "twice"]


def selected(old, new, calling=("twice",)):
    bodies = {SOURCE.index("{ return a * by"): calling, SOURCE.index("{ return floor"): ["half"], "loaded": FILES}
    coverage = FunctionCoverage({probe_name("a.ts", place): files for place, files in bodies.items()}, FILES[1:])
    selection = coverage.select(FileEdit("a.ts", SOURCE.encode(), SOURCE.replace(old, new).encode()), FILES)
    return selection and selection.files


def test_the_callers_run_with_one_that_only_loads_the_module_and_those_that_are_not_steady():
    assert selected("a * by", "a + by") == ["half", "loads", "twice"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("by = 2", "by = 3"),
        ("a * by; }", "a * by; } function more() { return 1; }"),
        ("a * by", "a * ("),
        ("a * by", "require('./other')"),
        ("floor(a / 2)", "a >> 1"),
    ],
)
def test_an_edit_that_may_reach_outside_its_function_selects_nothing(old, new):
    assert selected(old, new) is None


def test_a_function_that_runs_outside_any_file_of_tests_selects_nothing():
    assert selected("a * by", "a + by", calling=("", "twice")) is None


@pytest.mark.slow
def test_vitest_gives_the_results_of_the_whole_suite_and_of_tsc(tmp_path):
    def test(expression, value):
        imports = "import { expect, it } from 'vitest'; import * as sums from '../src/sums';"
        return f"{imports} it('holds', () => expect(sums.{expression}).toBe({value}));"

    packages = {"vite": "6.3.5", "vitest": "3.2.4", "typescript": "5.9.3"}
    files = {
        "package.json": {"type": "module", "scripts": {"test": "vitest"}, "devDependencies": packages},
        "tsconfig.json": {"compilerOptions": COMPILER, "include": ["src"]},
        "src/sums.ts": SOURCE,
        "src/floor.ts": "export const floor = Math.floor;",
        "src/user.ts": "import { half } from './sums'; export const one: number = half(2);",
        "test/a.test.ts": test("NAME", "'sums'"),
        "test/b.test.ts": test("NAME.length", 4),
        "test/c.test.ts": test("TEXT().includes('* by')", "true"),
        "test/half.test.ts": test("half(5)", 2),
        "test/twice.test.ts": test("twice(2)", 4),
    }
    with opened(tmp_path, files, "npm") as (project, session):
        _, judge = judging(project, session)

        def outcome(old, new):
            judgement = judge("src/sums.ts", old, new)
            return judgement.route, judgement.tests_passed, judgement.test_seconds > 0, judgement.reason[:32]

        assert outcome("a * by", "a * by + 1")[:2] == ("related tests", 4)
        assert outcome("'sums'", "'sum'")[:2] == ("whole suite", 3)  # every file calls it as it loads
        # tsc accepts this and Vite cannot load it, so the files that do not call it fail too.
        unloadable = "\n// @ts-ignore\nconst b = 1, b = 1;\nreturn a * by * b;"
        assert outcome("return a * by;", unloadable)[1] == 0
        assert outcome("a * by", "a * by.size") == ("build", 0, False, "`tsc --noEmit` fails: src/sums.t")
        assert outcome("floor(a / 2)", "`${floor(a)}`") == ("build", 0, True, "`tsc --noEmit` fails: src/user.t")
        assert judge("src/sums.ts", "a * by", "by * a").failed_tests == ("test/c.test.ts > holds",)
        assert outcome("a / 2", "a * 0.5") == ("related tests", 5, True, "")
