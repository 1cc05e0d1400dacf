"""What is kept of a `test` script, shown by running it with programs that only say their names."""

import json
import subprocess

import pytest

from ci_eval.toolchains.external import scripts
from ci_eval.toolchains.external.installers import install_commands
from tests.support.repos import write_files

PROGRAMS = ("jest", "vitest", "mocha", "c8", "eslint", "tsc", "tsd", "generate", "node")


def encoded(files):
    return {path: (text if isinstance(text, str) else json.dumps(text)).encode() for path, text in files.items()}


def commands_run(tmp_path, files, runner="jest"):
    write_files(tmp_path, {path: data.decode() for path, data in encoded(files).items()})
    for name in PROGRAMS:
        status = int(name not in ("generate", "tsc"))
        write_files(tmp_path, {f"node_modules/.bin/{name}": f'#!/bin/sh\necho {name} "$@"; exit {status}'})
        (tmp_path / "node_modules/.bin" / name).chmod(0o755)
    command = scripts.test_command(encoded(files), runner, ())
    env = {"CI_EVAL_ROOT": str(tmp_path), "PATH": "/usr/bin:/bin"}
    return subprocess.run(
        ["sh", "-c", command], cwd=tmp_path, env=env, capture_output=True, text=True
    ).stdout.splitlines()


@pytest.mark.parametrize(
    ("given", "run"),
    [
        ({"test": "eslint . && jest && tsd"}, ["jest"]),
        ({"test": "pnpm lint && vitest run", "lint": "generate"}, ["vitest run"]),
        ({"test": "tsc --noEmit; mocha 'a && b'", "posttest": "generate"}, ["mocha a && b"]),
        ({"pretest": "generate 2>&1", "test": "npm run -s unit -- -i", "unit": "jest"}, ["generate", "jest -i"]),
        ({"test": "run-s test:*", "test:a": "jest a", "test:types": "tsc", "test:b": "jest b"}, ["jest a", "jest b"]),
        ({"test": "yarn build && c8 --100 mocha && c8 report", "build": "tsc"}, ["tsc", "mocha"]),
        ({"test": "generate jest.config.js && mocha"}, ["generate jest.config.js", "mocha"]),
        ({"test": "eslint . && generate tests"}, ["generate tests"]),
        ({"test": 'echo "Error: no test specified" && exit 1'}, ["jest"]),
        ({"test": 'pnpm run "/^test:.*/"', "test:lint": "eslint", "test:unit": "vitest"}, ["vitest"]),
        ({"test": "vitest a && vitest --typecheck.only"}, ["vitest a"]),
        ({"test": "npm test"}, ["jest"]),
    ],
)
def test_only_what_leads_to_results_is_run(tmp_path, given, run):
    assert commands_run(tmp_path, {"package.json": {"scripts": given}}) == run


def test_tests_that_import_built_files_get_a_build_each_time(tmp_path):
    manifest = {"main": "dist/index.js", "scripts": {"build": "tsc", "test": "mocha"}}
    assert commands_run(tmp_path, {"package.json": manifest, "test/a.js": "require('..')"}) == ["tsc", "mocha"]


@pytest.mark.parametrize(
    "root",
    [
        {
            "package.json": {"scripts": {"test": "pnpm -r test"}},
            "pnpm-workspace.yaml": "packages:\n- 'libs/*'\n- '!libs/c'",
        },
        {"package.json": {"workspaces": {"packages": ["libs/a", "./libs/b"]}, "scripts": {"test": "turbo run test"}}},
    ],
)
def test_each_member_of_a_workspace_runs_its_own_tests(tmp_path, root):
    members = {f"libs/{name}/package.json": {"scripts": {"test": f"eslint && jest {name}"}} for name in "abc"}
    assert commands_run(tmp_path, root | members) == ["jest a", "jest b"]


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"package.json": {"packageManager": "pnpm@10.1.0+sha512.ab"}, "yarn.lock": ""}, "pnpm@10.1.0 "),
        ({"package.json": {"packageManager": "yarn@4.4.1"}}, "@yarnpkg/cli-dist@4.4.1 "),
        ({"package.json": {"packageManager": "pnpm@1; reboot"}}, "pnpm@1 "),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8 "),
        ({"yarn.lock": "#"}, "yarn@1 "),
        ({"package-lock.json": "{}"}, "npm ci "),
    ],
)
def test_the_projects_own_package_manager_is_used(files, wanted):
    assert wanted in install_commands(encoded(files))[0][2]


@pytest.mark.parametrize(
    "files",
    [{"test/a.js": "require('me/sums')"}, {"test/a.js": "require('../lib/a')", "lib/a.js": "", "src/a.ts": ""}],
)
def test_output_that_is_committed_or_imported_by_name_is_built_too(tmp_path, files):
    manifest = {"name": "me", "exports": {"./sums": "./dist/a.js"}, "scripts": {"build": "tsc", "test": "mocha"}}
    assert commands_run(tmp_path, {"package.json": manifest} | files) == ["tsc", "mocha"]
