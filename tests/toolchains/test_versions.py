"""The version of Python, Node.js, Go, the JDK and Gradle is the one that the project declares."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from ci_eval.config.tree import File
from ci_eval.errors import SetupError
from ci_eval.projects.judge import Judge
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.containers import DEFAULT_IMAGE
from ci_eval.sandbox.dependency_files import with_lower_layer
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.finding import find_toolchain, load_toolchain
from ci_eval.toolchains.go import GO
from ci_eval.toolchains.runtime_retries import RetryingSandbox
from ci_eval.toolchains.runtimes import with_runtime
from ci_eval.toolchains.versions import Declaration, Force, choose_version
from ci_eval.worker.toolchains.external.build import write_script
from ci_eval.worker.toolchains.runtimes.install import from_conda_forge
from tests.support.context import make_context

WORKFLOW = ".github/workflows/test.yml"
WRAPPER = "gradle/wrapper/gradle-wrapper.properties"


def project(files, src_path="", **options):
    files = tuple(File(path, data if isinstance(data, bytes) else data.encode()) for path, data in files.items())
    return Project(name="shop", files=files, src_path=src_path, options=ProjectOptions(**options))


def image(runner, files, src_path=""):
    return load_toolchain(runner).recipe(project(files, src_path)).default_image or "python:3.12-bookworm"


def workflow(tool, value, matrix="{}"):
    step = f'{{with: {{{tool}-version: "{value}"}}}}'
    return {WORKFLOW: f"jobs:\n  test:\n    strategy: {{matrix: {matrix}}}\n    steps: [{step}]\n"}


def requires(versions):
    return {"pyproject.toml": f"project.requires-python = '{versions}'"}


def engines(versions):
    return {"package.json": json.dumps({"engines": {"node": versions}})}


def pom(text):
    return {"pom.xml": f"<project>{text}</project>"}


def wrapper(version):
    return {WRAPPER: rf"distributionUrl=https\://example.com/gradle-{version}-bin.zip"}


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, "3.12"),
        (requires(">=3.9"), "3.12"),
        (requires(">=3.14,<4.0"), "3.14"),
        (requires("<3.12"), "3.11"),
        (requires("~=3.11.2"), "3.11"),
        (requires(">3.11, !=3.11.*, !=3.12.*"), "3.13"),
        (requires("new"), "3.12"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '~3.10 || ~3.11'"}, "3.11"),
        ({"setup.cfg": "[options]\npython_requires = >=3.13"}, "3.13"),
        ({"setup.py": "setup(python_requires='>=3.13')"}, "3.13"),
        ({".python-version": "# ours\n3.13.1\n"} | requires(">=3.9"), "3.13"),
        ({".python-version": "3.10\n"} | requires(">=3.13"), "3.13"),
        ({".python-version": "3.8.18\n"}, "3.10"),
        ({".python-version": "shop-env\n"}, "3.12"),
        ({"runtime.txt": "python-3.11.4"}, "3.11"),
        ({"Pipfile": '[requires]\npython_version = "3.11"'}, "3.11"),
        ({".tool-versions": "nodejs 20.1.0\npython 3.14.0\n"}, "3.14"),
        ({"mise.toml": '[tools]\npython = { version = "3.13" }'}, "3.13"),
        (workflow("python", "${{ matrix.py }}", "{py: [3.9, 3.10]}"), "3.10"),
        (workflow("python", "${{ matrix.py }}", "{include: [{py: 3.13}, {py: pypy3.10}]}"), "3.13"),
        (workflow("python", "3.7"), "3.12"),
        (workflow("python", "3.x"), "3.12"),
        (workflow("python", "3.10") | {".python-version": "3.13"}, "3.13"),
        ({WORKFLOW: "jobs: [", "Dockerfile": "FROM node:18 AS web\nFROM docker.io/python:3.13-slim"}, "3.13"),
        ({"api/pyproject.toml": "project.requires-python = '>=3.14'"}, "3.14"),
    ],
)
def test_python(files, version):
    assert image("pytest", files) == f"python:{version}-bookworm"


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, 22),
        (engines(">=12"), 22),
        (engines(">= 23"), 24),
        (engines("^18.17 || 20.x"), 20),
        (engines("16 - 20"), 20),
        (engines(">20 <22"), 21),
        (engines(18), 22),
        ({".nvmrc": "v20.11.0\n"}, 20),
        ({".nvmrc": "lts/Hydrogen\n"}, 18),
        ({".nvmrc": "lts/*\n"}, 22),
        ({".node-version": "12"}, 16),
        ({".tool-versions": "nodejs 24.1.0"}, 24),
        ({"package.json": '{"volta": {"node": "20.5.1"}}'}, 20),
        (workflow("node", "${{ matrix.node }}", "{node: [18.x, 20.x]}"), 20),
        (workflow("node", "${{ matrix.node }}", "{node: [18, lts/*]}"), 22),
    ],
)
def test_node(files, version):
    assert image("jest", files) == f"node:{version}-bookworm"


@pytest.mark.parametrize(
    ("lines", "version"), [("", "1"), ("go 1.13", "1"), ("go 1.23.4", "1.23"), ("go 1.22\ntoolchain go1.24.2", "1.24")]
)
def test_go(lines, version):
    assert image("go", {"go.mod": f"module shop\n{lines}\n"}) == f"golang:{version}-bookworm"


@pytest.mark.parametrize(
    ("files", "version"),
    [
        (pom(""), 21),
        (pom("<java.version>17</java.version>"), 17),
        (pom("<java.version>1.8</java.version>"), 11),
        (pom("<maven.compiler.release>25</maven.compiler.release>"), 25),
        (pom("<source>1.7</source><!-- <release>21</release> --><profiles><release>25</release></profiles>"), 17),
        (pom("<release>11</release><requireJavaVersion><version>[21,)</version></requireJavaVersion>"), 21),
        (pom("<jdk>25</jdk><level>${jdk}</level><release>${level}</release>"), 25),
        (pom("<least>25</least><requireJavaVersion><version>${least}</version></requireJavaVersion>"), 25),
        (pom("<jdk>11</jdk>") | {"api/pom.xml": "<release>${jdk}</release>"}, 11),
        (pom("<release>11</release>") | workflow("java", "21"), 21),
        (pom("") | {".sdkmanrc": "java=17.0.9-tem"}, 17),
        (pom("") | {".java-version": "temurin64-11.0.2"}, 11),
        (pom("") | {".tool-versions": "java temurin-25.0.1+8"}, 25),
        (pom("") | {"Dockerfile": "FROM maven:3.9-eclipse-temurin-17 AS build"}, 17),
    ],
)
def test_the_jdk_of_maven(files, version):
    assert image("maven", files) == f"maven:3-eclipse-temurin-{version}"


@pytest.mark.parametrize(
    ("script", "files", "tag"),
    [
        ("", {}, "8-jdk21"),
        ("java { toolchain { languageVersion = JavaLanguageVersion.of(17) } }", wrapper("9.2.1"), "9-jdk17"),
        ("kotlin { jvmToolchain(25) }", {}, "9-jdk25"),
        ("sourceCompatibility = JavaVersion.VERSION_11", {}, "8-jdk11"),
        ("sourceCompatibility = '1.8'", wrapper("6.8"), "7-jdk11"),
        ("// sourceCompatibility = 25", wrapper("7.6"), "7-jdk17"),
        ("", wrapper("8.2"), "8-jdk17"),
    ],
)
def test_gradle_and_a_jdk_that_it_runs_on(script, files, tag):
    assert image("gradle", {"build.gradle": script, **files}) == f"gradle:{tag}"


def test_the_nearest_folder_to_the_source_counts():
    files = {".nvmrc": "24", "web/.nvmrc": "20"}
    assert [image("jest", files, each) for each in ("web/src", "api")] == ["node:20-bookworm", "node:24-bookworm"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(encoding):
    assert image("pytest", {".python-version": "3.13\r\n".encode(encoding)}) == "python:3.13-bookworm"


OTHER = "3.14"
SHOP = {
    "shop.py": "def price():\n    return 3\n",
    "test_shop.py": f"import shop, sys\ndef test_price(): assert (sys.version[:4], shop.price()) == ('{OTHER}', 3)\n",
}


def judge(context, files, **options):
    made = project(files, **options)
    return Judge(made, find_toolchain(made), context)


@pytest.mark.slow
@pytest.mark.docker
def test_a_version_that_the_image_lacks_is_installed(tmp_path):
    with make_context(tmp_path, "docker", limits={"image": os.environ.get("CI_EVAL_IMAGE", DEFAULT_IMAGE)}) as context:
        found = judge(context, SHOP | {".python-version": OTHER})
        assert found.notes[0].startswith(
            f"shop: it asks for Python {OTHER} (in .python-version), which the image lacks"
        )
        assert not found.passes({"shop.py": b"def price():\n    return 4\n"})
        assert found.passes({"shop.py": b"def price():\n    return 1 + 2\n"})


def test_a_version_that_cannot_be_had_is_the_first_thing_said(tmp_path):
    files = {"package.json": '{"engines": {"node": ">=99"}, "scripts": {"test": "node --test"}}', "a.js": ""}
    with make_context(tmp_path) as context, pytest.raises(SetupError) as failed:
        judge(context, files, setup_commands=())
    assert str(failed.value).startswith("shop: it asks for Node.js >=99 (in package.json) but ")


@pytest.mark.slow
def test_a_version_that_conda_forge_lacks_gives_way_to_the_next(tmp_path):
    program = "from_conda_forge(['zlib >=99', 'tzdata'], Path('found')); os._exit(0)"
    imports = f"import os; from pathlib import Path; from {from_conda_forge.__module__} import from_conda_forge"
    environ = os.environ | {"CI_EVAL_SCRATCH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", f"{imports}; {program}"], cwd=tmp_path, env=environ, check=True)
    assert (tmp_path / "found/share/zoneinfo/UTC").exists()


def test_an_image_of_the_user_s_own_is_left_as_it_is(tmp_path):
    recipe = load_toolchain("jest").recipe(project(engines("59"), image="ours:1", setup_commands=()))
    with make_context(tmp_path) as context, context.pool.lease(recipe, lambda job: job):
        [warning] = context.pool.remarks(recipe).warnings
    assert warning.endswith("as its `image` is ours:1; remove `image`, or give one that has it.")


def test_a_registry_that_cannot_be_reached_leaves_a_warning_and_the_image_s_version(tmp_path):
    recipe = load_toolchain("jest").recipe(project(engines("58"), setup_commands=()))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environ = {"PIP_INDEX_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", "PIP_RETRIES": "0"}
        with make_context(tmp_path, environ=environ) as context, context.pool.lease(recipe, lambda job: job):
            [warning] = context.pool.remarks(recipe).warnings
    assert warning.endswith("as it could not be installed; give `image: node:58-bookworm`.")


def test_a_failed_download_is_tried_again_and_its_results_are_kept_only_until_that_works(tmp_path):
    """The `go` on the PATH is too old, and names the folder of the right one once that has been "downloaded"."""
    old, new = tmp_path / "bin/go", tmp_path / "release/bin/go"
    write_script(str(old), f"[ $1 = version ] && echo go version go1.21.0 || ls -d {tmp_path}/release")
    choice = choose_version(GO, [Declaration(">=1.30", "go.mod", Force.LIMIT)])
    recipe = with_runtime(Recipe(name="shop", env={"UNIQUE": str(tmp_path)}), choice)  # set-ups outlive a test
    recipe = with_lower_layer(recipe, recipe.commands[0], ())

    def run(code=b""):
        commit = replace(recipe, files=(*recipe.files, File("a.go", code)))
        with make_context(tmp_path, environ={"PATH": f"{old.parent}:{os.environ['PATH']}"}) as context:
            sandbox = RetryingSandbox(context.sandbox, context.cache)
            identity = sandbox.fingerprint(commit)
            with closing(sandbox.start(sandbox.prepare(commit))) as job:
                return job.run(["go", "version"], timeout=60).stdout.split()[-1], identity

    first = run()
    assert first[0] == b"go1.21.0"
    assert run() == first
    write_script(str(new), "echo go version go1.30.0")
    assert run(b"a later commit")[0] == b"go1.30.0"
    third = run()
    assert third[0] == b"go1.30.0"
    assert third[1] != first[1]
    assert run() == third
