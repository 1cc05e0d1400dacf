import json
import subprocess

import pytest

from ci_eval.toolchains.external.imports import ImportGraph
from ci_eval.toolchains.finding import find_toolchain, load_toolchain
from tests.support.needs import PROJECT, need_program
from tests.toolchains.tally import make_project

BASE = {
    "package.json": '{"name": "me", "devDependencies": {"lodash": "^4", "execa": "^8", "near": "workspace:*"}}',
    "src/a.ts": "export const a = 1",
    "src/b/index.ts": "export * from '../a.js'",
    "src/c.ts": "/**\n * import { c } from 'me'\n */\nexport const c = 1",
    "a.test.ts": "import { a } from './src/a'",
    "x.test.ts": "import { c } from './src/c'",
}


def related(files, changed="export const a = 2"):
    graph = ImportGraph({path: text.encode() for path, text in (BASE | files).items()})
    return graph.related(["a.test.ts", "x.test.ts"], "src/a.ts", changed.encode())


@pytest.mark.parametrize("test", ["import './src/c'", "import _ from 'lodash/fp'", "require('node:assert')"])
def test_a_test_that_cannot_load_the_file_is_not_run(test):
    assert related({"x.test.ts": test}) == ["a.test.ts"]


@pytest.mark.parametrize(
    "files",
    [
        {"x.test.ts": "import {\n a\n} from './src/b'"},
        {"x.test.ts": "import type { a } from './src/a'"},
        {"x.test.ts": "jest.requireActual<any>('./src/a')"},
        {"x.test.ts": "await import(`./src/${name}`)"},
        {"x.test.ts": "require('./src/' + name)"},
        {"x.test.ts": "const load = require;"},
        {"x.test.ts": "import.meta.glob('./src/*')"},
        {"x.test.ts": "import '@/a'"},
        {"x.test.ts": "import 'me'"},
        {"x.test.ts": "import 'near'"},
        {"x.test.ts": "import './dist/a'"},
        {"x.test.ts": "import 'execa'"},
        {"x.test.ts": "import './view.vue'", "view.vue": ""},
        {"src/c.ts": "import { execSync } from 'child_process'"},
        {"jest.config.js": "x = {setupFiles: ['<rootDir>/setup']}", "setup.js": "require('./src/b')"},
        {"vite.config.ts": "x = {alias: {lodash: './src/a.ts'}}"},
        {"__mocks__/lodash.js": "require('../src/a')"},
    ],
)
def test_a_test_that_may_load_the_file_is_run(files):
    assert related(files) == ["a.test.ts", "x.test.ts"]


def test_everything_runs_where_imports_do_not_tell():
    assert related({"vitest.config.ts": "x = {isolate: false}"}) is None
    assert related({}, "export {}; declare global { var x: 1 }") is None
    assert related({"a.test.ts": "", "package.json": "[not json"}) is None


def test_the_test_script_decides_between_two_runners():
    manifest = {"scripts": {"test": "eslint . && jest"}, "devDependencies": {"jest": "1", "vitest": "1"}}
    project = make_project("jest", {"package.json": json.dumps(manifest), "yarn.lock": "#"})
    assert find_toolchain(project) is load_toolchain("jest")


def test_the_runners_command_can_be_replaced():
    project = make_project("jest", runner_command="yarn", runner_args=["unit"], runner_extra_args=["-t", "a"])
    settings = load_toolchain("jest").settings(project)
    assert (settings["command"], settings["extra"]) == (("yarn", "unit"), ("-t", "a"))


@pytest.mark.parametrize(
    ("runner", "script", "given", "kept"),
    [
        ("jest", "jest/bin/jest.js", "--coverage --bail 1 --outputFile o -w 2 -- --no-colors", "-w 2 --no-colors -t a"),
        ("vitest", "vitest/vitest.mjs", "watch --reporter dot --coverage.enabled --config c", "--config c -t a"),
        ("jest", "eslint/bin/eslint.js", "--coverage", "--coverage"),
    ],
)
def test_the_hook_rewrites_the_arguments_of_the_runner_alone(tmp_path, runner, script, given, kept):
    (tmp_path / script).parent.mkdir(parents=True)
    (tmp_path / script).write_text("console.log(process.argv.slice(2).join(' '))")
    (tmp_path / "plan").write_text(json.dumps({"runner": runner, "folder": "/f", "extra": ["-t", "a"], "files": []}))
    hook = PROJECT / "ci_eval/worker/toolchains/node/node_hook.cjs"
    command = [need_program("node"), "--require", hook, tmp_path / script, *given.split()]
    shown = subprocess.check_output(command, env={"CI_EVAL_PLAN": str(tmp_path / "plan")}, text=True).strip()
    assert shown.partition(" --json" if runner == "jest" else " --run")[0] == kept
    assert ("--outputFile=/f/report-" in shown) == (runner in script)
