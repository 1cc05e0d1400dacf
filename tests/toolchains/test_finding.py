"""What is found from a project's files alone: its runner, its source folders, and the advice when that fails."""

import pytest
from pydantic import ValidationError

from ci_eval.config.tree import File
from ci_eval.errors import ConfigError
from ci_eval.languages.layout import source_folders
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.finding import find_toolchain


def project(paths, src_path="", **options):
    files = tuple(File(path, b"") for path in paths.split())
    return Project(name="shop", files=files, src_path=src_path, options=ProjectOptions(**options))


@pytest.mark.parametrize(
    ("family", "paths", "folders"),
    [
        ("python", "setup.py src/a/__init__.py src/as/__init__.py tests/t.py docs/conf.py", "src/a src/as"),
        ("python", "manage.py one.py app/__init__.py app/x/__init__.py app/tests/__init__.py", "app one.py"),
        (
            "python",
            "libs/a/pyproject.toml libs/a/a/__init__.py libs/b/setup.py libs/b/src/b.py",
            "libs/a/a libs/b/src/b.py",
        ),
        ("typescript", "index.js lib/a.js eslint.config.js index.d.ts test/a.js examples/src/a.js", "index.js lib"),
        ("typescript", "packages/a/package.json packages/a/src/a.ts packages/a/tsup.config.ts", "packages/a/src"),
        ("rust", "build.rs src/lib.rs tests/a.rs one/Cargo.toml one/src/lib.rs fuzz/src/a.rs", "one/src src"),
        ("java", "core/pom.xml core/src/main/java/a/example/A.java core/src/test/java/B.java", "core/src/main/java"),
    ],
)
def test_source_folders(family, paths, folders):
    assert source_folders(paths.split(), family) == folders.split()


@pytest.mark.parametrize(
    ("paths", "runner"),
    [
        ("go.mod a.go scripts/test_release.py", "go"),
        ("setup.py a/__init__.py tests/data/go.mod tests/data/a.go tests/data/b.go", "pytest"),
        ("go.mod a.go setup.py a/__init__.py a/b.py examples/a.go examples/b.go", "pytest"),
        ("settings.gradle.kts app/src/main/java/A.java", "gradle"),
        ("pom.xml build.gradle src/main/java/A.java", "maven"),
    ],
)
def test_the_runner_is_that_of_most_of_the_code(paths, runner):
    assert find_toolchain(project(paths)).runner == runner


@pytest.mark.parametrize(
    ("paths", "advice"), [("Makefile a.c", "`junit` with"), ("web/package.json web/a.js", "`workdir: web`")]
)
def test_a_project_with_no_known_runner_is_told_what_to_give(paths, advice):
    with pytest.raises(ConfigError, match=advice):
        find_toolchain(project(paths))


def test_any_command_gets_generated_holes_where_there_is_a_grammar():
    keys = {"runner": "junit", "runner_command": "make", "reports": "*.xml"}
    assert [find_toolchain(project(paths, **keys)).language for paths in ("a.c", "src/a.rs")] == ["", "rust"]


def test_a_member_of_a_cargo_workspace_is_tested_by_its_own_tests():
    member = project("Cargo.toml src/lib.rs one/Cargo.toml one/src/lib.rs", "one/src")
    assert find_toolchain(member).settings(member)["extra"] == ("--manifest-path", "one/Cargo.toml")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"runner": "junit"}, "needs `runner_command`"),
        ({"reports": "*.xml"}, "only by `runner: junit`"),
        ({"runner": "junit", "runner_command": "make", "reports": "../*.xml"}, "leaves the project"),
        ({"packages": ["--index-url=x"]}, "is an option"),
    ],
)
def test_keys_that_cannot_work_are_refused(options, complaint):
    with pytest.raises(ValidationError, match=complaint):
        ProjectOptions(**options)


def test_packages_are_refused_where_nothing_would_install_them():
    rust = project("Cargo.toml src/lib.rs", packages=["serde"])
    with pytest.raises(ConfigError, match="build file"):
        find_toolchain(rust).recipe(rust)


def test_new_keys_leave_stored_hashes_alone():
    assert not {"packages", "reports"} & ProjectOptions().model_dump().keys()
