"""The steps of a Python project's set-up, in a virtual environment that borrows this one's pytest and has no index."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from ci_eval.worker.toolchains.pytest import install
from tests.support.repos import write_files

# Stands in for pip, as `python -m` looks in the project's folder first.
PIP = """
    import os, sys
    print(*sys.argv[4:], os.environ.get("SETUPTOOLS_SCM_PRETEND_VERSION"))
    sys.exit("-e." in sys.argv or "absent" in sys.argv)
"""


class Project:
    def __init__(self, root, home):
        self.root = root
        root.mkdir()
        venv.create(home, symlinks=True)
        self.bin = home / "bin"
        self.site = Path(sysconfig.get_path("purelib", vars={"base": home}))

    def lend_packages(self):
        write_files(self.site, {"lent.pth": f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"})

    def step(self, *arguments):
        command = [self.bin / "python", "-m", install.__name__, *arguments]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    project = Project(tmp_path / "project", tmp_path / "project/.venv")
    project.lend_packages()
    write_files(project.root, {"pip.py": PIP})
    return project


def test_a_project_that_cannot_be_installed_in_place_is_copied(project):
    done = project.step("install", "-e.")
    assert (done.returncode, done.stdout.splitlines()) == (0, ["-e. 999.0.0", ". 999.0.0"])


def test_an_sdist_keeps_its_own_version(project):
    write_files(project.root, {"PKG-INFO": "Version: 1.2"})
    assert project.step("install", ".").stdout == ". None\n"


def test_only_an_optional_install_may_fail_and_it_leaves_a_note(project):
    write_files(project.root, {".ci-eval/notes.txt": ""})
    assert [project.step(step, "absent").returncode for step in ("install", "try-install")] == [1, 0]
    assert "without absent" in (project.root / ".ci-eval/notes.txt").read_text()


def test_a_users_command_finds_the_environment_first(project):
    shown = project.step("activate", "sh", "-c", "command -v python; echo $VIRTUAL_ENV").stdout
    assert shown.splitlines() == [str(project.bin / "python"), str(project.bin.parent)]
    assert "cannot run no-such-program" in project.step("activate", "no-such-program").stderr


def test_a_finished_project_uses_its_own_files_wherever_it_is_moved(project, tmp_path):
    script = f"#!{project.bin}/python\nimport shop, extra\nprint(shop.PRICE, extra.TAX)\n"
    write_files(project.root, {"src/shop/__init__.py": "PRICE = 3\n", "lib/extra.py": "TAX = 1\n"})
    write_files(project.site, {"shop/__init__.py": "PRICE = 3\n", "shop/built.py": "COMPILED = True\n"})
    write_files(project.bin, {"shop": script, "other": "#!/bin/sh\n"})
    (project.bin / "shop").chmod(0o755)
    done = project.step("finish", "src", "lib")
    assert done.returncode == 0, done.stderr
    assert (project.site / "shop/built.py").read_text() == "COMPILED = True\n"
    assert (project.bin / "other").read_text() == "#!/bin/sh\n"

    moved = project.root.rename(tmp_path / "moved")
    write_files(moved, {"src/shop/__init__.py": "PRICE = 40\n", "lib/extra.py": "TAX = 20\n"})
    assert subprocess.check_output([moved / ".venv/bin/shop"], text=True) == "40 20\n"


def test_an_environment_outside_the_project_is_left_alone(tmp_path):
    project = Project(tmp_path / "project", tmp_path / "outside")
    project.lend_packages()
    assert project.step("finish", ".").returncode == 0
    assert os.listdir(project.site) == ["lent.pth"]


def test_a_project_that_cannot_be_built_gets_its_dependencies_and_a_note(project):
    write_files(project.root, {".ci-eval/unbuilt.txt": "attrs\npytest"})
    done = project.step("install", "absent")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "attrs pytest 999.0.0")
    assert "cannot be built" in (project.root / ".ci-eval/notes.txt").read_text()
