"""Wrong answers that a project's own commands reject, though its runner's usual tests do not."""

import os
from contextlib import closing, contextmanager

import pytest

from ci_eval.config.tree import File
from ci_eval.projects.judge import Judge
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.external.checks import checks_of
from ci_eval.toolchains.external.workspace import Workspace
from ci_eval.toolchains.finding import find_toolchain
from tests.support.context import make_context
from tests.support.needs import PROJECT, lacking, need_program
from tests.toolchains.external.test_scripts import encoded

pytestmark = pytest.mark.slow

# TypeScript's own declarations take longer to check than all else here.
COMPILER = {"strict": True, "noUnusedLocals": True, "lib": ["es5"], "types": [], "skipLibCheck": True}
NODE_TEST = "require('node:test')('it', () => require('node:assert').equal({}));"


@contextmanager
def opened(folder, files, program, **options):
    if not (is_docker := "image" in options):
        need_program(program)
    files = tuple(File(path, data) for path, data in encoded(files).items())
    project = Project(name="sample", files=files, options=ProjectOptions(**options))
    toolchain = find_toolchain(project)
    with make_context(folder, "docker" if is_docker else "process") as context:
        environment = context.sandbox.prepare(toolchain.recipe(project))
        with closing(context.sandbox.start(environment)) as job, closing(toolchain.open(job, project)) as session:
            yield project, session


def judging(project, session):
    intact = session.run_intact(lambda done: None)

    def judge(path, old, new, **manner):
        assert old.encode() in project.contents[path]
        return session.judge(intact, {path: project.contents[path].replace(old.encode(), new.encode())}, **manner)

    return intact, judge


def test_a_member_that_another_imports_as_built_output_is_built_and_its_types_are_checked(tmp_path):
    scripts = {"build": "mkdir -p dist && cp src/index.js dist", "test": "node --test"}
    source = "packages/core/src/index.js"
    files = {
        "package.json": {"workspaces": ["packages/*"], "devDependencies": {"typescript": "5.9.3"}},
        "packages/core/package.json": {"name": "core", "version": "1.0.0", "main": "dist/index.js", "scripts": scripts},
        "packages/core/tsconfig.json": {"compilerOptions": COMPILER | {"checkJs": True}, "include": ["src"]},
        source: "/** @type {(a: number) => number} */\nexports.twice = (a) => { return a * 2; };",
        "packages/core/test/a.test.js": NODE_TEST.format("require('../src').twice(0), 0"),
        "packages/app/package.json": {"dependencies": {"core": "1.0.0"}, "scripts": {"test": "node --test"}},
        "packages/app/test/b.test.js": NODE_TEST.format("require('core').twice(2), 4"),
    }
    with opened(tmp_path, files, "npm") as (project, session):
        intact, judge = judging(project, session)
        assert not intact.notes
        assert judge(source, "a * 2", "a * 3", fail_fast=True).failed_tests == ("packages/app/test/b.test.js > it",)
        ill_typed = judge(source, "a * 2", "`${a * 2}`")
        assert (ill_typed.passed, ill_typed.tests_passed) == (False, 0)
        assert ill_typed.reason.startswith("`tsc --noEmit` in packages/core fails: src/index.js(2,")
        assert judge(source, "a * 2", "`${a * 2}`", fail_fast=True, seeks_failure=True).passed
        assert judge(source, "return a * 2", "const unused = 1; return a + a").passed


@pytest.mark.docker
def test_maven_runs_failsafes_tests(tmp_path):
    if "CI_EVAL_TEST_JVM_IMAGE" not in os.environ:
        lacking("CI_EVAL_TEST_JVM_IMAGE names no image")
    plugin = "<plugin><artifactId>maven-failsafe-plugin</artifactId><version>3.5.2</version></plugin></plugins>"
    files = {
        "pom.xml": (PROJECT / "tests/projects/tally-maven/pom.xml").read_text().replace("</plugins>", plugin),
        "src/test/java/a/AIT.java": "package a; class AIT { @org.junit.jupiter.api.Test void runs() {} }",
    }
    with opened(tmp_path, files, "mvn", image=os.environ["CI_EVAL_TEST_JVM_IMAGE"]) as (_, session):
        assert session.builder.run({}).passed == {"a.AIT#runs"}


def test_cargo_tests_the_members_beside_a_root_package(tmp_path):
    package = '[package]\nname = "{}"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    files = {
        "Cargo.toml": package.format("top") + '[workspace]\nmembers = ["inner"]',
        "inner/Cargo.toml": package.format("inner"),
    } | dict.fromkeys(("src/lib.rs", "inner/src/lib.rs"), "#[test]\nfn passes() {}")
    with opened(tmp_path, files, "cargo") as (_, session):
        assert session.builder.run({}).passed == {"src/lib.rs::passes", "inner/src/lib.rs::passes"}


@pytest.mark.parametrize(
    ("scripts", "checks"),
    [
        ({"test": "vitest"}, ["tsc --noEmit"]),
        ({"test": "eslint . && tsc -p a --noEmit && jest && tsd", "build": "tsc"}, ["tsc -p a --noEmit", "tsd"]),
        ({"test": "jest", "lint": "eslint . && vue-tsc", "check:watch": "tsc --watch"}, ["vue-tsc"]),
        ({"test": "jest", "build": "tsc -b && vite build"}, ["tsc -b"]),
        ({"test": "tsc && jest && node smoke.js && c8 report && prettier -c ."}, ["node smoke.js"]),
        ({"test": "vitest --typecheck"}, ["tsc --noEmit", "vitest run --typecheck.only"]),
    ],
)
def test_the_projects_own_checks_are_found(scripts, checks):
    files = {"package.json": {"scripts": scripts, "devDependencies": {"typescript": "5"}}, "tsconfig.json": "{}"}
    assert [command for _, command in checks_of(Workspace(encoded(files)), "jest")] == checks


def test_a_change_rebuilds_its_member_and_those_that_use_it_in_order():
    def member(name, main, *used):
        manifest = {"name": name, "main": main, "dependencies": dict.fromkeys(used, "*"), "scripts": {"build": "x"}}
        return {f"{name}/package.json": manifest, f"{name}/src/index.ts": ""}

    files = (
        member("a", "lib/a.js", "b") | member("b", "out.js", "c") | member("c", "src/index.ts") | member("d", "dist/d")
    )
    workspace = Workspace(encoded(files | {"package.json": {"workspaces": ["*"]}, "a/lib/a.js": "committed"}))
    builds = {each.folder: workspace.unrelated_to(each) for each, _ in workspace.builds()}
    assert list(builds.items()) == [("d", ["a", "b", "c"]), ("b", ["a", "d"]), ("a", ["d"])]


def test_a_check_that_now_fails_on_the_intact_code_blames_no_answer(tmp_path):
    need_program("npm")
    moved = tmp_path / "new-release"
    files = {
        "package.json": {"scripts": {"test": "node --test && node smoke.js"}},
        "smoke.js": f"process.exit(+require('fs').existsSync({str(moved)!r}));",
        "src/index.js": "exports.twice = (a) => a * 2;",
        "test/a.test.js": NODE_TEST.format("require('../src').twice(2), 4"),
    }
    project = Project(name="sample", files=tuple(File(path, data) for path, data in encoded(files).items()))
    with make_context(tmp_path, jobs=1) as context:
        earlier = Judge(project, find_toolchain(project), context)
        assert earlier.intact.checks == ("`node smoke.js`",)
        moved.touch()
        judge = Judge(project, find_toolchain(project), context)
        assert judge.passes({"src/index.js": b"exports.twice = (a) => a + a;"})
        assert not judge.passes({"src/index.js": b"exports.twice = (a) => a;"})
    assert judge.key != earlier.key
    assert any("`node smoke.js` passed on the intact code in an earlier run" in note for note in judge.notes)
