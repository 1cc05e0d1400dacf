"""A commit to a local repository's code installs no dependency again. In doubt, set-up stays in one layer."""

import json
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from ci_eval.sandbox.common import in_layers, recipe_digest
from ci_eval.toolchains.external.layers import again_with_code
from ci_eval.toolchains.finding import find_toolchain
from tests.support.context import make_context
from tests.support.repos import write_files
from tests.toolchains.pytest_judge.kit import make_project

CODE = {"lib/__init__.py": "", "tests/test_a.py": "def test_a(): pass"}
APP = CODE | {"requirements.txt": "-r base.txt", "base.txt": "six"}
PACKAGE = CODE | {
    "pyproject.toml": """\
        [build-system]
        requires = ["flit_core"]
        build-backend = "flit_core.buildapi"
        [project]
        name = "lib"
        version = "1"
        description = "A library"
        dependencies = ["six"]
        optional-dependencies = {test = ["lib[more]", "idna"], more = [], docs = ["sphinx"]}
        """
}


def node(**keys):
    manifest = {"scripts": {"test": "vitest", "prepare": "husky"}, "devDependencies": {"vitest": "1"}} | keys
    return {"package.json": json.dumps(manifest), "lib/a.js": ""}


def recipe_of(files, **options):
    project = replace(make_project(files, "", installs=True, **options), is_moving=True)
    return find_toolchain(project).recipe(project)


def own_paths(recipe):
    return {file.path for file in recipe.files if ".ci-eval/" not in file.path}


@pytest.mark.parametrize(
    ("files", "options", "paths"),
    [
        (APP, {}, {"requirements.txt", "base.txt"}),
        (APP, {"services": ["redis"]}, {"requirements.txt", "base.txt"}),
        (APP, {"setup_commands": [("pip", ("install", "-r", "base.txt")), ("make", ())]}, {"base.txt"}),
        ({f"api/{path}": APP[path] for path in APP}, {"workdir": "api"}, {"api/requirements.txt", "api/base.txt"}),
        (PACKAGE, {}, set()),
        (node() | {"pnpm-lock.yaml": ""}, {}, {"package.json", "pnpm-lock.yaml"}),
        (APP | {"base.txt": "./vendor/six"}, {}, None),
        (APP | {"base.txt": "--no-index\n--find-links wheels\nsix"}, {}, None),
        (APP, {"env": ["PIP_FIND_LINKS=wheels"]}, None),
        (APP, {"setup_commands": [("make", ())]}, None),
        (APP, {"setup_commands": [("pip", ("install", "six"))], "services": ["redis"]}, None),
        (APP | {"pyproject.toml": "[tool.uv.sources]\nsix = {path = 'vendor'}"}, {}, None),
        (node(scripts={"test": "vitest", "postinstall": "patch-package"}), {}, None),
        (node(pnpm={"patchedDependencies": {"a": "patches/a.patch"}}), {}, None),
        (node() | {"yarn.lock": '"a@file:vendor/a":'}, {}, None),
        (node() | {"package-lock.json": '{"packages": {"node_modules/prisma": {"hasInstallScript": true}}}'}, {}, None),
        ({f"web/{path}": text for path, text in node().items()} | {".npmrc": ""}, {"workdir": "web"}, None),
    ],
)
def test_the_lower_layer_has_only_what_declares_the_dependencies(files, options, paths):
    lower, upper = in_layers(recipe_of(files, **options))
    assert (lower and own_paths(lower)) == paths
    assert own_paths(upper) == files.keys() - (paths or set())


def test_a_packages_lower_layer_follows_its_requirements_and_not_its_code():
    def lower_layer(files):
        return in_layers(recipe_of(PACKAGE | files))[0]

    assert lower_layer({}).commands[-1][3:] == ("six", "idna", "pytest", "--")
    other = {"pyproject.toml": PACKAGE["pyproject.toml"].replace('"six"', '"six<2"')}
    first, edited, pinned = (recipe_digest(lower_layer(each)) for each in ({}, {"lib/__init__.py": "A = 1"}, other))
    assert first == edited != pinned


@pytest.mark.parametrize(
    ("package", "is_again"),
    [("esbuild", False), ("resolve/test/sample", False), ("prisma", True), (".pnpm/a@1/node_modules/@a/b", True)],
)
def test_packages_are_installed_again_if_an_unknown_script_may_read_the_code(tmp_path, package, is_again):
    write_files(tmp_path, {f"node_modules/{package}/package.json": '{"scripts": {"postinstall": "node a.js"}}'})
    subprocess.run(again_with_code(("touch", "again")), cwd=tmp_path, check=True)
    assert ((tmp_path / "again").exists(), (tmp_path / "node_modules").exists()) == (is_again, not is_again)


@pytest.mark.slow
def test_two_commits_of_a_package_share_their_installed_dependencies(tmp_path):
    show = "import lib, os, six; print(lib.A, os.stat(six.__file__).st_mtime_ns)"
    shown = []
    with make_context(tmp_path) as context:
        for number in (1, 2):
            environment = context.sandbox.prepare(recipe_of(PACKAGE | {"lib/__init__.py": f"A = {number}"}))
            with closing(context.sandbox.start(environment)) as job:
                shown += job.run([".ci-eval/venv/bin/python", "-I", "-c", show], timeout=60).stdout.split()
    assert shown == [b"1", shown[1], b"2", shown[1]]
